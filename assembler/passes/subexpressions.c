// Shares equal operations within a function.
#include "assembler/passes/passes.h"
#include "assembler/passes/rewriter.h"

typedef struct Seen {
    Arena arena;
    Map values; // by kind, details and operands
} Seen;

static bool is_shareable(IrKind kind) {
    return kind == IR_OPERATOR || kind == IR_TUPLE || kind == IR_PROJECT || kind == IR_IS ||
           kind == IR_FIELD;
}

static IrValue *share(Rewriter *rewriter, IrValue *old, IrValue **operands) {
    if (!is_shareable(old->kind) || ir_has_effects(old)) {
        return rewrite_as_is(rewriter, old, operands);
    }
    Seen *seen = rewriter->state;
    uintptr_t details[] = {old->kind, old->index,
                           old->kind == IR_OPERATOR ? (uintptr_t)old->operation
                                                    : (uintptr_t)old->constructor};
    size_t words = COUNT_OF(details) + old->count;
    uintptr_t *key = arena_new(&seen->arena.context->scratch, words, sizeof *key);
    for (size_t i = 0; key && i < words; i++) {
        key[i] = i < old->count ? (uintptr_t)operands[i] : details[i - old->count];
    }
    MapEntry *entry =
        key ? map_insert(&seen->arena, &seen->values, key, words * sizeof *key) : NULL;
    if (entry && !(entry->pointer && is_in_reach(entry->pointer, rewriter->builder.block))) {
        entry->pointer = rewrite_as_is(rewriter, old, operands);
    }
    return entry ? entry->pointer : NULL;
}

bool share_subexpressions(IrProgram *program) {
    bool done = true;
    for (size_t i = 0; done && i < program->globals.count; i++) {
        Seen seen = {{.context = program->context}};
        done = rewrite_function((Rewriter){share, &seen}, program, program->globals.items[i]);
        arena_release(&seen.arena);
    }
    return done;
}
