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

// Only an object that nothing else holds can be lent, though its elements may be shared.
static bool take_object(Context *context, Cell *cell) {
    TensorObject *shared = cell->tensor;
    if (object_is_unique(&shared->object)) {
        return true;
    }
    TensorObject *own = tensor_share(context, &shared->tensor, &shared->object);
    if (own) {
        own->capacity = shared->capacity;
        cell->tensor = own;
        tensor_release(shared);
    }
    return own;
}

static TensorObject *open_cell(const StateCall *call, size_t index, tl_value *const *given) {
    Vm *machine = &call->vm->machine;
    const Pairing *pairing = call->state->pairing;
    Cell *cell = &call->state->cells[index];
    bool is_lent = pairing->lends && !pairing->pairs.items[index].is_written_once;
    if (cell->tensor && is_lent && !take_object(&machine->context, cell)) {
        return NULL;
    }
    TensorObject *tensor =
        cell->tensor ? cell->tensor : initial_tensor(&machine->context, pairing, index, given);
    if (tensor && is_lent) {
        bool may_grow = pairing->pairs.items[index].length_axis != NO_AXIS && !cell->is_steady;
        vm_lend(machine, tensor, may_grow ? LOAN_MOVABLE : LOAN_FIXED);
        tensor->zero_rows = cell->zero_rows;
    }
    return tensor;
}

static bool merge_arguments(StateCall *call, tl_value *const *given) {
    const Pairing *pairing = call->state->pairing;
    const Function *code = pairing->function->code;
    size_t next_pair = 0;
    for (uint32_t i = 0; i < function_arity(code); i++) {
        if (next_pair < pairing->pairs.count && pairing->pairs.items[next_pair].parameter == i) {
            call->before[next_pair] = open_cell(call, next_pair, given);
            if (!call->before[next_pair]) {
                return false;
            }
            call->arguments[call->count++] = (tl_value *)call->before[next_pair++];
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
        if (value->kind != VALUE_TENSOR && value->kind != VALUE_SCALAR) {
            return fail(context, STATUS_RUNTIME, "expected result %u to be a tensor", pair->result);
        }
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
    Record *tuple = count == 1 ? NULL : record_create(context, VALUE_TUPLE, count, NULL);
    bool done = count == 1 || tuple;
    for (size_t index = 0, filled = 0; done && filled < count; index++) {
        if (pairing->is_kept_result[index]) {
            continue;
        }
        Value *value = result_at(result, index);
        done = value_make_dense(context, value);
        if (!tuple) {
            return done ? value_box(context, *value) : NULL;
        }
        record_fill(tuple, filled++, value_retain(*value));
    }
    if (!done) {
        object_release((Object *)tuple);
    }
    return done ? (Object *)tuple : NULL;
}

static void finish(const StateCall *call, bool succeeded) {
    const Pairing *pairing = call->state->pairing;
    vm_end_loans(&call->vm->machine, succeeded);
    for (size_t i = 0; i < pairing->pairs.count && call->before[i]; i++) {
        const Pair *pair = &pairing->pairs.items[i];
        Cell *cell = &call->state->cells[i];
        TensorObject *before = call->before[i];
        bool is_changed = call->after[i] != before || before->loan == LOAN_OVERWRITTEN;
        bool is_lent = before->loan != LOAN_NONE;
        if (is_lent) {
            before->loan = LOAN_NONE;
        }
        if (succeeded) {
            cell->is_overwritten |=
                is_changed && pair->length_axis == NO_AXIS && !pair->is_written_once;
            cell->is_steady =
                call->after[i] != before && call->after[i]->tensor.count == before->tensor.count;
            cell->zero_rows = is_lent && call->after[i] == before ? before->zero_rows : 0;
            cell->tensor = call->after[i];
        } else {
            tensor_release(call->after[i]);
        }
        if (succeeded || !cell->tensor) {
            tensor_release(before);
        }
    }
}

// A signal that came since the last heartbeat would otherwise reach the host just after the state
// had changed. A beat may be slow, so a call that was shorter than this goes without.
static bool check_not_interrupted(Context *context, double start) {
    const double NOTICEABLE_SECONDS = 1e-3;
    if (context->heartbeat && monotonic_seconds() - start > NOTICEABLE_SECONDS) {
        context->heartbeat->next_time = 0;
    }
    return context_poll(context);
}

static Object *run(StateCall *call, tl_value *const *given) {
    tl_vm *vm = call->vm;
    const Pairing *pairing = call->state->pairing;
    const tl_function *function = pairing->function;
    Arguments arguments = {0};
    Value result = {0};
    double start = monotonic_seconds();
    bool done = merge_arguments(call, given) &&
                prepare_call(vm, function, call->arguments, call->count, &arguments) &&
                run_call(vm, function, &arguments, &result) &&
                check_not_interrupted(&vm->machine.context, start) &&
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
