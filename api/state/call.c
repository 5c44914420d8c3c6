// Calls on a state, which change it only once nothing more can fail.
#include "api/call.h"

#include "api/state/state.h"
#include "api/values/values.h"

typedef struct StateCall {
    tl_vm *vm;
    tl_state *state;
    TensorObject **before; // for each pair
    TensorObject **after;
    tl_value **arguments; // the host's, and the state's among them
    size_t count;
} StateCall;

static bool check_count(Context *context, const Pairing *pairing, size_t count) {
    return count == pairing->given_count ||
           fail(context, STATUS_INPUT,
                "expected %zu argument%s for @%s besides its state, but found %zu",
                pairing->given_count, pairing->given_count == 1 ? "" : "s",
                pairing->function->code->name, count);
}

static bool merge_arguments(StateCall *call, tl_value *const *given) {
    const Pairing *pairing = call->state->pairing;
    const Function *code = pairing->function->code;
    size_t next_pair = 0;
    for (uint32_t i = 0; i < function_arity(code); i++) {
        if (next_pair < pairing->pairs.count && pairing->pairs.items[next_pair].parameter == i) {
            TensorObject *tensor = call->state->cells[next_pair].tensor;
            tensor = tensor ? tensor
                            : initial_tensor(&call->vm->machine.context, pairing, next_pair, given);
            if (!tensor) {
                return false;
            }
            call->before[next_pair++] = tensor;
            call->arguments[call->count++] = (tl_value *)tensor;
        } else if (!code->bindings || code->bindings[i] == NO_INDEX) {
            call->arguments[call->count] = given[call->count - next_pair];
            call->count++;
        }
    }
    return true;
}

static Value *result_at(Value *result, size_t index) {
    return result->kind == VALUE_TUPLE ? &result->record->fields[index] : result;
}

static bool take_next_tensors(const StateCall *call, Value *result) {
    Context *context = &call->vm->machine.context;
    const Pairing *pairing = call->state->pairing;
    for (size_t i = 0; i < pairing->pairs.count; i++) {
        const Pair *pair = &pairing->pairs.items[i];
        Value *value = result_at(result, pair->result);
        Tensor tensor = value_tensor(value);
        const Type *type = pairing->function->code->type->items[pair->parameter];
        if (pair->is_written_once && !tensor.count) {
            call->after[i] = object_retain(&call->before[i]->object);
        } else if (!type_admits(type, &tensor)) {
            return fail(context, STATUS_RUNTIME,
                        "expected result %u to fit %%%s, which is %s, but found %s", pair->result,
                        pair_name(pairing, i), type_label(type).text, tensor_label(&tensor).text);
        } else if (!(call->after[i] = tensor_to_keep(context, *value))) {
            return false;
        }
    }
    return true;
}

// One result by itself, and any other number as a tuple.
static Object *other_results(Context *context, const Pairing *pairing, Value *result) {
    size_t count = pairing->returned_count;
    size_t index = 0;
    if (count == 1) {
        while (pairing->is_kept_result[index]) {
            index++;
        }
        return value_box(context, *result_at(result, index));
    }
    Record *tuple = record_create(context, VALUE_TUPLE, count, NULL);
    for (size_t filled = 0; tuple && filled < count; index++) {
        if (!pairing->is_kept_result[index]) {
            record_fill(tuple, filled++, value_retain(*result_at(result, index)));
        }
    }
    return (Object *)tuple;
}

static void finish(const StateCall *call, bool succeeded) {
    const Pairing *pairing = call->state->pairing;
    for (size_t i = 0; i < pairing->pairs.count; i++) {
        const Pair *pair = &pairing->pairs.items[i];
        Cell *cell = &call->state->cells[i];
        if (succeeded) {
            cell->is_overwritten |= pair->length_axis == NO_AXIS && !pair->is_written_once &&
                                    call->after[i] != call->before[i];
            cell->tensor = call->after[i];
        } else {
            tensor_release(call->after[i]);
        }
        if (succeeded || !cell->tensor) {
            tensor_release(call->before[i]);
        }
    }
}

static Object *run(StateCall *call, tl_value *const *given) {
    tl_vm *vm = call->vm;
    const Pairing *pairing = call->state->pairing;
    const tl_function *function = pairing->function;
    Arguments arguments = {0};
    Value result = {0};
    bool done =
        merge_arguments(call, given) &&
        prepare_call(vm, function, call->arguments, call->count, &arguments) &&
        vm_call(&vm->machine, function->module->code, function->index, arguments.values, &result) &&
        take_next_tensors(call, &result);
    Object *others = done ? other_results(&vm->machine.context, pairing, &result) : NULL;
    release_arguments(&arguments);
    value_clear(&result);
    finish(call, others);
    return others;
}

static Object *call_state(tl_vm *vm, tl_state *state, tl_value *const *given, size_t count) {
    Context *context = &vm->machine.context;
    size_t pairs = state->pairing->pairs.count;
    bool can_call = check_count(context, state->pairing, count) && (!count || REQUIRE(given));
    TensorObject **lists =
        can_call ? arena_new(&vm->temporary, 3 * pairs + count, sizeof(TensorObject *)) : NULL;
    Object *result =
        lists ? run(&(StateCall){vm, state, lists, lists + pairs, (tl_value **)lists + 2 * pairs},
                    given)
              : NULL;
    state_leave(state, result);
    return result;
}

tl_status tl_state_call(tl_vm *vm, tl_state *state, tl_value *const *arguments, size_t count,
                        tl_value **out_result) {
    API_GIVE_FOR(vm, out_result, arguments, count,
                 state_enter(vm, state) ? call_state(vm, state, arguments, count) : NULL);
}
