#include "vm/bytecode/module.h"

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
        status_locate(&context->status, &module->source, module->sites.items[site].span);
    }
}

bool module_fail_at(Context *context, const Module *module, uint32_t site) {
    if (site < module->sites.count) {
        status_locate(&context->status, &module->source, module->sites.items[site].span);
        context_explain(context, "in %s", module->sites.items[site].function);
        module_fail_through(context, module, caller_of(module, site));
    }
    return false;
}
