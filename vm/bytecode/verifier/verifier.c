#include "vm/bytecode/verifier/verifier.h"

#include <inttypes.h>

#include "vm/bytecode/verify.h"

enum { BASE_WORK = 1 << 25, WORK_PER_INSTRUCTION = 1 << 10, WORK_BETWEEN_POLLS = 1 << 12 };

bool verifier_spend(Verifier *verifier, uint64_t steps) {
    bool is_time_to_poll = verifier->work % WORK_BETWEEN_POLLS + steps >= WORK_BETWEEN_POLLS;
    verifier->work += steps;
    if (verifier->work > verifier->work_limit) {
        return fail(verifier->context, STATUS_PROGRAM,
                    "verifying this program takes more than the limit of %" PRIu64
                    " steps: it uses very large types or attributes very often",
                    verifier->work_limit);
    }
    return !is_time_to_poll || context_poll(verifier->context);
}

bool verify_index(Verifier *verifier, const char *what, size_t index, size_t count) {
    return index < count ||
           refuse(verifier, "there is no %s %zu (there are %zu)", what, index, count);
}

bool verify_agreement(Verifier *verifier, const char *what, const Type *expected,
                      const Type *found) {
    return expected == found ||
           (verifier_spend(verifier, (uint64_t)min_int(expected->size, found->size)) &&
            (types_agree(expected, found) ||
             refuse(verifier, "expected %s to be %s, but found %s", what, type_label(expected).text,
                    type_label(found).text)));
}

static bool fail_in_code(Verifier *verifier, const Function *function, uint32_t at) {
    Context *context = verifier->context;
    const Module *module = verifier->module;
    if (at >= function->instruction_count) {
        return fail_within(context, "in @%s", function->name);
    }
    uint32_t site = function->instructions[at].site;
    if (site < module->sites.count) {
        status_locate(&context->status, module_source_at(module, site),
                      module->sites.items[site].span);
    }
    return fail_within(context, "in instruction %u of @%s", at, function->name);
}

static bool verify_code(Verifier *verifier, const Function *function) {
    verifier->work_limit += (uint64_t)WORK_PER_INSTRUCTION * function->instruction_count;
    uint32_t at = NO_INDEX;
    Arena mark = verifier->arena;
    bool is_sound =
        verify_structure(verifier, function, &at) && verify_typing(verifier, function, &at);
    arena_rewind(&verifier->arena, mark);
    return is_sound || fail_in_code(verifier, function, at);
}

bool module_verify(Context *context, Module *module) {
    // The types of constructors' fields are added to the module as they are needed.
    module->arena.context = context;
    Verifier verifier = {context, module, .arena.context = context, .work_limit = BASE_WORK};
    bool is_sound = verify_tables(&verifier);
    for (size_t i = 0; is_sound && i < module->functions.count; i++) {
        const Function *function = &module->functions.items[i];
        is_sound = function->is_extern || verify_code(&verifier, function);
    }
    arena_release(&verifier.arena);
    module->is_verified = is_sound;
    return is_sound;
}
