#include "vm/bytecode/module.h"

#include "vm/bytecode/opcode.h"

static void dispose_module(Resource *resource) {
    Module *module = (Module *)resource;
    object_release((Object *)module->draft_plan);
    for (size_t i = 0; i < module->constants.count; i++) {
        tensor_release(module->constants.items[i]);
    }
    for (size_t i = 0; i < module->functions.count; i++) {
        object_release(module->functions.items[i].link.owner);
    }
    arena_release(&module->arena);
}

Module *module_create(Context *context, const OpTable *ops) {
    Module *module = resource_create(context, sizeof *module, dispose_module);
    if (module) {
        module->arena.context = context;
        module->types.arena = &module->arena;
        module->ops = ops;
    }
    return module;
}

bool module_add_constant(Module *module, TensorObject *tensor, uint32_t *out_index) {
    *out_index = (uint32_t)module->constants.count;
    return ARRAY_PUSH(&module->arena, &module->constants, tensor) && object_retain(&tensor->object);
}

bool module_pool_constant(Module *module, Arena *arena, Map *pool, TensorObject *tensor,
                          uint32_t *out_index) {
    // An entry holds an index plus one, since a new one holds zero.
    MapEntry *entry = map_insert(arena, pool, &tensor, sizeof tensor);
    if (entry && !entry->index && module_add_constant(module, tensor, out_index)) {
        entry->index = module->constants.count;
    }
    *out_index = entry ? (uint32_t)entry->index - 1 : NO_INDEX;
    return *out_index != NO_INDEX;
}

bool module_add_operator(Module *module, const Op *op, const Attr *attrs) {
    int count = schema_size(op->attrs);
    Attr *kept = arena_copy(&module->arena, attrs, (size_t)count, sizeof *kept);
    bool done = kept;
    for (int i = 0; done && i < count; i++) {
        done = attr_keep(&module->arena, &kept[i]);
    }
    return done && ARRAY_PUSH(&module->arena, &module->operators, (OperatorUse){op, kept});
}

bool *module_find_mentions(const Module *module, Arena *arena) {
    bool *is_mentioned = arena_new(arena, module->functions.count, sizeof *is_mentioned);
    for (size_t i = 0; is_mentioned && i < module->functions.count; i++) {
        const Function *function = &module->functions.items[i];
        for (uint32_t at = 0; at < function->instruction_count; at++) {
            const Instruction *instruction = &function->instructions[at];
            if (OPCODE_FORMS[instruction->opcode].index == INDEX_FUNCTION) {
                is_mentioned[instruction->index] = true;
            }
        }
    }
    return is_mentioned;
}

size_t module_source_index(const Module *module, uint32_t site) {
    size_t low = 0;
    for (size_t high = module->linked_sources.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (module->linked_sources.items[middle].first_site <= site) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

bool function_names_are_hints(const Module *module, const Function *function) {
    size_t index = module_source_index(module, function->site);
    return index ? module->linked_sources.items[index - 1].names_are_hints
                 : module->names_are_hints;
}

bool function_allow_bindings(Function *function, Arena *arena) {
    if (!function->bindings) {
        uint32_t *bindings = arena_new(arena, function_arity(function), sizeof *bindings);
        for (uint32_t i = 0; bindings && i < function_arity(function); i++) {
            bindings[i] = NO_INDEX;
        }
        function->bindings = bindings;
    }
    return function->bindings;
}

static uint32_t caller_of(const Module *module, uint32_t site) {
    uint32_t caller = module->sites.items[site].caller;
    return caller < site ? caller : NO_INDEX;
}

void module_fail_through(Context *context, const Module *module, uint32_t site) {
    for (; site < module->sites.count; site = caller_of(module, site)) {
        context_explain(context, "in %s", module->sites.items[site].function);
        status_locate(&context->status, module_source_at(module, site),
                      module->sites.items[site].span);
    }
}

bool module_fail_at(Context *context, const Module *module, uint32_t site) {
    if (site < module->sites.count) {
        status_locate(&context->status, module_source_at(module, site),
                      module->sites.items[site].span);
        context_explain(context, "in %s", module->sites.items[site].function);
        module_fail_through(context, module, caller_of(module, site));
    }
    return false;
}
