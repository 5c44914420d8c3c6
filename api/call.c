// Calls.
#include "api/call.h"

#include "api/values/arguments.h"
#include "api/values/open_values.h"
#include "api/values/values.h"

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

// A NULL argument is taken as empty.
static bool take_arguments(tl_vm *vm, tl_value *const *given, size_t count, Arguments *arguments) {
    if (count > FEW_ARGUMENTS) {
        arguments->values = arena_new(&vm->temporary, count, sizeof(Value));
    }
    for (size_t i = 0; arguments->values && i < count; i++) {
        arguments->values[arguments->count++] =
            given[i] ? value_retain(value_borrow(object_of(given[i]))) : (Value){0};
    }
    return arguments->values;
}

void release_arguments(Arguments *arguments) {
    for (size_t i = 0; i < arguments->count; i++) {
        value_clear(&arguments->values[i]);
    }
}

static bool check_arguments(tl_vm *vm, const tl_function *function, const Arguments *arguments) {
    Context *context = &vm->machine.context;
    const Function *code = function->code;
    ArgumentCheck check = {&vm->temporary, function->module->code, code};
    size_t taken = 0;
    for (uint32_t i = 0; i < function_arity(code); i++) {
        Value value;
        if (code->bindings && code->bindings[i] != NO_INDEX) {
            if (!code->type->items[i]->has_names) {
                continue;
            }
            value = value_of_tensor(check.module->constants.items[code->bindings[i]]);
        } else if (taken == arguments->count) {
            return fail_to_count(context, function, arguments->count);
        } else if (!code->type->items[i]->is_plain &&
                   !value_from_host(context, function->module->code, code->type->items[i],
                                    &arguments->values[taken])) {
            return false;
        } else if (arguments->values[taken].kind == VALUE_EMPTY) {
            return fail(context, STATUS_USAGE, "the argument %%%s is NULL",
                        code->parameter_names[i]);
        } else {
            value = arguments->values[taken++];
        }
        if (!argument_check(&check, i, value)) {
            return false;
        }
    }
    return taken == arguments->count || fail_to_count(context, function, arguments->count);
}

bool prepare_call(tl_vm *vm, const tl_function *function, tl_value *const *given, size_t count,
                  Arguments *arguments) {
    Context *context = &vm->machine.context;
    arguments->values = arguments->few;
    arguments->count = 0;
    if (!REQUIRE(function) || (count && !REQUIRE(given))) {
        return false;
    }
    // Threads that share a module would contend for its count, so it is held only if it must be.
    if (!function->calls_no_host || context->heartbeat || vm->observer ||
        vm->machine.cycles.count) {
        api_hold(vm, function->module);
    }
    // Quantising changes what the checks read, so no thread may check before it is over.
    if (function->module->weight_bits && !api_quantize(context, function->module)) {
        return false;
    }
    if (count > function_arity(function->code)) {
        return fail_to_count(context, function, count);
    }
    // A short call would never look for a request to stop.
    bool must_stop = atomic_load_explicit(&context->stop_requested, memory_order_relaxed);
    return take_arguments(vm, given, count, arguments) && (!must_stop || context_poll(context)) &&
           check_arguments(vm, function, arguments) && api_plan(context, function->module);
}

bool run_call(tl_vm *vm, const tl_function *function, Arguments *arguments, Value *out_result) {
    const Type *type = type_result(function->code->type);
    if (!vm_call(&vm->machine, function->module->code, function->index, arguments->values,
                 out_result)) {
        return false;
    }
    bool done = type->is_plain || value_to_host(&vm->machine.context, type, out_result);
    if (!done) {
        value_clear(out_result);
    }
    return done;
}

static Object *call(tl_vm *vm, const tl_function *function, tl_value *const *given, size_t count) {
    Arguments arguments;
    Value result;
    bool done = prepare_call(vm, function, given, count, &arguments) &&
                run_call(vm, function, &arguments, &result);
    release_arguments(&arguments);
    if (!done) {
        return NULL;
    }
    return result.kind == VALUE_SCALAR ? value_box(&vm->machine.context, result) : result.object;
}

tl_status tl_call(tl_vm *vm, const tl_function *function, tl_value *const *arguments, size_t count,
                  tl_value **out_result) {
    API_GIVE_FOR(vm, out_result, arguments, count, call(vm, function, arguments, count));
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

static bool call_into(tl_vm *vm, const tl_function *function, tl_value *const *given, size_t count,
                      tl_value *const *destinations, size_t destination_count) {
    TensorObject *few[FEW_ARGUMENTS];
    TensorObject **held = destination_count <= FEW_ARGUMENTS
                              ? few
                              : arena_new(&vm->temporary, destination_count, sizeof *few);
    if (!held) {
        return false;
    }
    for (size_t i = 0; i < destination_count; i++) {
        held[i] = object_retain(object_of(destinations[i]));
    }
    Arguments arguments;
    bool done = prepare_call(vm, function, given, count, &arguments) &&
                vm_call_into(&vm->machine, function->module->code, function->index,
                             arguments.values, held, destination_count);
    release_arguments(&arguments);
    for (size_t i = 0; i < destination_count; i++) {
        tensor_release(held[i]);
    }
    return done;
}

tl_status tl_call_into(tl_vm *vm, const tl_function *function, tl_value *const *arguments,
                       size_t count, tl_value *const *destinations, size_t destination_count) {
    API_RUN(vm, check_destinations(context, destinations, destination_count) &&
                    call_into(vm, function, arguments, count, destinations, destination_count));
}
