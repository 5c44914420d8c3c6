// The passes that apply patterns. While they run, a value's `number` counts its uses.
#include "assembler/passes/patterns/patterns.h"

#include "assembler/passes/passes.h"
#include "assembler/passes/rewriter.h"

static bool count_uses(Context *context, const IrBlock *block) {
    if (!context_enter(context)) {
        return false;
    }
    bool done = true;
    for (size_t i = 0; done && i < block->values.count; i++) {
        IrValue *value = block->values.items[i];
        value->number = 0;
        for (uint32_t j = 0; j < value->count; j++) {
            value->operands[j]->number++;
        }
        for (int j = 0; done && j < ir_block_count(value); j++) {
            done = count_uses(context, ir_block(value, j));
        }
    }
    block->result->number++;
    context_leave(context);
    return done;
}

static IrValue *rewrite(Rewriter *rewriter, IrValue *old, IrValue **operands) {
    const IrValues *added = &rewriter->builder.block->values;
    size_t count = added->count;
    uint32_t uses = old->number;
    IrValue *value = rewrite_as_is(rewriter, old, operands);
    if (value && added->count > count && (old->kind == IR_OPERATOR || old->kind == IR_PROJECT)) {
        Matcher *matcher = rewriter->state;
        matcher->builder = &rewriter->builder;
        value->number = 1;
        value = simplify(matcher, value);
    }
    // The old value's users take the place of the one use that was counted for it.
    if (value) {
        value->number += uses - 1;
    }
    return value;
}

static bool apply_tables(IrProgram *program, const PatternRow *const *tables) {
    bool done = true;
    for (size_t i = 0; done && i < program->globals.count; i++) {
        IrFunction *function = program->globals.items[i];
        Matcher matcher = {tables, .sizes = {program, {.context = program->context}}};
        done =
            !function->body || (count_uses(program->context, function->body) &&
                                rewrite_function((Rewriter){rewrite, &matcher}, program, function));
        arena_release(&matcher.sizes.arena);
    }
    return done;
}

#define EXACT_TABLES IDENTITY_PATTERNS, SHAPE_PATTERNS, TRANSPOSE_PATTERNS, PRODUCT_PATTERNS

bool simplify_program(IrProgram *program) {
    static const PatternRow *const TABLES[] = {EXACT_TABLES, NULL};
    return apply_tables(program, TABLES);
}

bool recognise_layers(IrProgram *program) {
    static const PatternRow *const TABLES[] = {
        EXACT_TABLES,    ACTIVATION_PATTERNS, NORM_PATTERNS,      POOLING_PATTERNS,
        ROTARY_PATTERNS, EINSUM_PATTERNS,     ATTENTION_PATTERNS, NULL,
    };
    return apply_tables(program, TABLES);
}
