// Binding weights, planning and calling.
#include "api/values/arguments.h"
#include "api/values/values.h"
#include "vm/plan/listing.h"

static bool is_planned(const Module *module) {
    return atomic_load_explicit(&module->plan, memory_order_acquire);
}

static ArgumentCheck start_check(tl_vm *vm, const tl_function *function) {
    return (ArgumentCheck){&vm->temporary, function->module->code, function->code};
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
    ArgumentCheck check = start_check(vm, function);
    uint32_t parameter;
    if (function->module->code->draft_plan) {
        return fail(context, STATUS_USAGE,
                    "cannot bind %%%s: the module is planned already; bind weights before tl_plan "
                    "and the first call",
                    name);
    }
    if (!find_parameter(context, function, name, &parameter) ||
        !argument_check(&check, parameter, value)) {
        return false;
    }
    if (value.kind != VALUE_TENSOR && value.kind != VALUE_SCALAR) {
        return fail(context, STATUS_INPUT, "cannot bind %%%s: expected a tensor, but found %s",
                    name, value_label(value).text);
    }
    Tensor view = value_tensor(&value);
    bool can_share = value.kind == VALUE_TENSOR && !tensor_is_over_host(value.boxed);
    TensorObject *tensor = can_share ? object_retain(value.object) : tensor_clone(context, &view);
    bool is_bound = tensor && add_binding(context, function, parameter, tensor);
    tensor_release(tensor);
    return is_bound;
}

tl_status tl_bind(tl_vm *vm, const tl_function *function, const char *parameter, tl_value *tensor) {
    API_RUN(vm, REQUIRE(function) && REQUIRE(parameter) && REQUIRE(tensor) &&
                    bind_parameter(vm, function, parameter, value_borrow(object_of(tensor))));
}

static bool plan(Context *context, const tl_module *module) {
    return is_planned(module->code) || module_plan(context, module->code, module->optimise);
}

tl_status tl_plan(tl_vm *vm, tl_module *module) {
    API_RUN(vm, REQUIRE(module) && plan(context, module));
}

static const char *list_plan(tl_vm *vm, const Module *module) {
    plan_list(api_start_text(vm), module->plan);
    return api_finish_text(vm);
}

tl_status tl_disassemble_plan(tl_vm *vm, tl_module *module, const char **out_text) {
    API_GIVE(vm, out_text,
             REQUIRE(module) && plan(context, module) ? list_plan(vm, module->code) : NULL);
}

static bool fail_to_count(Context *context, const tl_function *function, size_t count) {
    Label names = {""};
    size_t expected = 0;
    for (size_t i = 0; i < tl_parameter_count(function); i++) {
        if (!tl_parameter_is_bound(function, i)) {
            label_append(&names, "%s%%%s", expected++ ? ", " : "", tl_parameter_name(function, i));
        }
    }
    return fail(context, STATUS_INPUT, "expected %zu argument%s for @%s(%s), but found %zu",
                expected, expected == 1 ? "" : "s", function->code->name, names.text, count);
}

// Checks the host's arguments, and borrows them as values.
static bool take_arguments(tl_vm *vm, const tl_function *function, tl_value *const *arguments,
                           size_t count, Value *out_values) {
    Context *context = &vm->machine.context;
    const Function *code = function->code;
    ArgumentCheck check = start_check(vm, function);
    size_t taken = 0;
    for (uint32_t i = 0; i < function_arity(code); i++) {
        Value value;
        if (code->bindings && code->bindings[i] != NO_INDEX) {
            if (!code->type->items[i]->has_names) {
                continue;
            }
            value = value_of_tensor(check.module->constants.items[code->bindings[i]]);
        } else if (taken == count) {
            return fail_to_count(context, function, count);
        } else if (!arguments[taken]) {
            return fail(context, STATUS_USAGE, "the argument %%%s is NULL",
                        code->parameter_names[i]);
        } else {
            value = value_borrow(object_of(arguments[taken]));
            out_values[taken++] = value;
        }
        if (!argument_check(&check, i, value)) {
            return false;
        }
    }
    return taken == count || fail_to_count(context, function, count);
}

enum { FEW_ARGUMENTS = 8 };

// Does all that comes before a call. The arguments go to `few` if they fit.
static const Value *prepare(tl_vm *vm, const tl_function *function, tl_value *const *arguments,
                            size_t count, Value few[FEW_ARGUMENTS]) {
    Context *context = &vm->machine.context;
    if (!REQUIRE(function) || (count && !REQUIRE(arguments))) {
        return NULL;
    }
    size_t room = count < function_arity(function->code) ? count : function_arity(function->code);
    Value *values = room <= FEW_ARGUMENTS ? few : arena_new(&vm->temporary, room, sizeof *values);
    // A short call would never look for a request to stop.
    bool must_stop = atomic_load_explicit(&context->stop_requested, memory_order_relaxed);
    bool is_ready = values && (!must_stop || context_poll(context)) &&
                    take_arguments(vm, function, arguments, count, values) &&
                    plan(context, function->module);
    return is_ready ? values : NULL;
}

static Object *call(tl_vm *vm, const tl_function *function, tl_value *const *arguments,
                    size_t count) {
    Value few[FEW_ARGUMENTS];
    const Value *values = prepare(vm, function, arguments, count, few);
    Value result;
    if (!values ||
        !vm_call(&vm->machine, function->module->code, function->index, values, &result)) {
        return NULL;
    }
    return result.kind == VALUE_SCALAR ? value_box(&vm->machine.context, result) : result.object;
}

tl_status tl_call(tl_vm *vm, const tl_function *function, tl_value *const *arguments, size_t count,
                  tl_value **out_result) {
    API_GIVE(vm, out_result, call(vm, function, arguments, count));
}

// Any other tensor may be one of a module's constants.
static bool check_destinations(Context *context, tl_value *const *destinations, size_t count) {
    if (count && !REQUIRE(destinations)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        const TensorObject *tensor = require_tensor(context, destinations[i]);
        if (!tensor) {
            return fail_within(context, "in destination %zu", i);
        }
        if (!tensor_is_over_host(tensor)) {
            return fail(
                context, STATUS_USAGE,
                "destination %zu is not over the host's buffer: make it with tl_tensor_wrap", i);
        }
    }
    return true;
}

tl_status tl_call_into(tl_vm *vm, const tl_function *function, tl_value *const *arguments,
                       size_t count, tl_value *const *destinations, size_t destination_count) {
    Value few[FEW_ARGUMENTS];
    const Value *values;
    API_RUN(vm, check_destinations(context, destinations, destination_count) &&
                    (values = prepare(vm, function, arguments, count, few)) != NULL &&
                    vm_call_into(&vm->machine, function->module->code, function->index, values,
                                 (TensorObject *const *)destinations, destination_count));
}
