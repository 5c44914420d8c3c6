// What comes before a module's first call: binding weights, and planning.
#include "api/values/arguments.h"
#include "api/values/values.h"
#include "vm/plan/listing.h"

bool api_check_not_planning(Context *context, const tl_module *module) {
    return module->planning_thread != system_current_thread() ||
           fail(context, STATUS_USAGE, "a callback cannot use the module that is being planned");
}

bool api_check_unplanned(Context *context, const tl_module *module, const char *action) {
    return api_check_not_planning(context, module) &&
           (!module->code->draft_plan ||
            fail(context, STATUS_USAGE,
                 "the module is planned already; %s before tl_plan and the first call", action));
}

// The first of any parameters with one name is the one that is found.
static bool index_parameters(Context *context, tl_function *handle) {
    const Function *function = handle->code;
    Arena *arena = &handle->module->code->arena;
    Map indices = {0};
    arena->context = context;
    for (uint32_t i = function_arity(function); i-- > 0;) {
        const char *name = function->parameter_names[i];
        MapEntry *entry = map_insert(arena, &indices, name, strlen(name));
        if (!entry) {
            return false;
        }
        entry->index = i;
    }
    handle->parameter_indices = indices;
    return true;
}

static bool find_parameter(Context *context, const tl_function *function, const char *name,
                           uint32_t *out_index) {
    if (!function->parameter_indices.count && !index_parameters(context, (tl_function *)function)) {
        return false;
    }
    const MapEntry *entry = map_find(&function->parameter_indices, name, strlen(name));
    *out_index = entry ? (uint32_t)entry->index : NO_INDEX;
    return entry ||
           fail(context, STATUS_INPUT, "@%s has no parameter %%%s", function->code->name, name);
}

static bool add_binding(Context *context, const tl_function *handle, uint32_t parameter,
                        TensorObject *tensor) {
    Module *module = handle->module->code;
    Function *function = handle->code;
    module->arena.context = context;
    if (!function->bindings) {
        uint32_t *bindings = arena_new(&module->arena, function_arity(function), sizeof *bindings);
        for (uint32_t i = 0; bindings && i < function_arity(function); i++) {
            bindings[i] = NO_INDEX;
        }
        function->bindings = bindings;
    }
    uint32_t constant;
    if (!function->bindings || !module_add_constant(module, tensor, &constant)) {
        return false;
    }
    function->bindings[parameter] = constant;
    return true;
}

static bool bind_parameter(tl_vm *vm, const tl_function *function, const char *name, Value value) {
    Context *context = &vm->machine.context;
    ArgumentCheck check = {&vm->temporary, function->module->code, function->code};
    uint32_t parameter;
    if (!api_check_unplanned(context, function->module, "bind weights") ||
        !find_parameter(context, function, name, &parameter) ||
        !argument_check(&check, parameter, value)) {
        return false;
    }
    if (value.kind != VALUE_TENSOR && value.kind != VALUE_SCALAR) {
        return fail(context, STATUS_INPUT, "cannot bind %%%s: expected a tensor, but found %s",
                    name, value_label(value).text);
    }
    Tensor view = value_tensor(&value);
    bool can_share = value.kind == VALUE_TENSOR && !tensor_storage(value.boxed)->is_host_writable;
    TensorObject *tensor = can_share ? object_retain(value.object) : tensor_clone(context, &view);
    bool is_bound = tensor && add_binding(context, function, parameter, tensor);
    tensor_release(tensor);
    return is_bound;
}

tl_status tl_bind(tl_vm *vm, const tl_function *function, const char *parameter, tl_value *tensor) {
    API_RUN(vm, HOLD_FUNCTION(function) && REQUIRE(parameter) && HOLD(tensor) &&
                    bind_parameter(vm, function, parameter, value_borrow(object_of(tensor))));
}

bool api_plan(Context *context, tl_module *module) {
    if (atomic_load_explicit(&module->code->plan, memory_order_acquire)) {
        return true;
    }
    if (!api_check_not_planning(context, module)) {
        return false;
    }
    ThreadId nobody = 0;
    bool is_first =
        atomic_compare_exchange_strong(&module->planning_thread, &nobody, system_current_thread());
    bool is_planned = module_plan(context, module->code, module->optimise);
    if (is_first) {
        module->planning_thread = 0;
    }
    return is_planned;
}

tl_status tl_plan(tl_vm *vm, tl_module *module) {
    API_RUN(vm, HOLD(module) && api_plan(context, module));
}

static const char *list_plan(tl_vm *vm, const Module *module) {
    plan_list(api_start_text(vm), module->plan);
    return api_finish_text(vm);
}

tl_status tl_disassemble_plan(tl_vm *vm, tl_module *module, const char **out_text) {
    API_GIVE(vm, out_text,
             HOLD(module) && api_plan(context, module) ? list_plan(vm, module->code) : NULL);
}
