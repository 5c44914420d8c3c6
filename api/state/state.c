// States: making and copying them, and reading and changing what they hold.
#include "api/state/state.h"

#include <inttypes.h>

#include "api/values/arguments.h"
#include "api/values/values.h"

static bool clear_cells(tl_state *state) {
    for (size_t i = 0; i < state->pairing->pairs.count; i++) {
        tensor_release(state->cells[i].tensor);
        state->cells[i] = (Cell){0};
    }
    return true;
}

static void dispose_state(Resource *resource) { clear_cells((tl_state *)resource); }

static tl_state *allocate_state(Context *context, const Pairing *pairing) {
    size_t size = sizeof(tl_state) + pairing->pairs.count * sizeof(Cell);
    tl_state *state = resource_create(context, size, dispose_state);
    if (state) {
        state->pairing = pairing;
        state->resource.object.owner = object_retain((Object *)pairing);
    }
    return state;
}

static tl_state *create(tl_vm *vm, const tl_function *function, const tl_pair *pairs,
                        size_t count) {
    Context *context = &vm->machine.context;
    // Planning settles which parameters are bound.
    bool can_pair = HOLD_FUNCTION(function) && (!count || REQUIRE(pairs)) &&
                    api_plan(context, function->module);
    Pairing *pairing = can_pair ? pairing_create(vm, function, pairs, count) : NULL;
    tl_state *state = pairing ? allocate_state(context, pairing) : NULL;
    object_release((Object *)pairing);
    return state;
}

tl_status tl_state_create(tl_vm *vm, const tl_function *function, const tl_pair *pairs,
                          size_t count, tl_state **out_state) {
    API_GIVE(vm, out_state, create(vm, function, pairs, count));
}

void tl_state_release(tl_state *state) { object_release((Object *)state); }

bool tl_state_pair(const tl_state *state, size_t index, tl_pair *out_pair) {
    bool exists = state && out_pair && index < state->pairing->pairs.count;
    if (exists) {
        *out_pair =
            (tl_pair){state->pairing->pairs.items[index].result, pair_name(state->pairing, index)};
    }
    return exists;
}

bool state_enter(tl_vm *vm, tl_state *state) {
    Context *context = &vm->machine.context;
    return HOLD(state) &&
           (!atomic_exchange_explicit(&state->is_busy, true, memory_order_acquire) ||
            fail(context, STATUS_USAGE,
                 "the state is in use by another operation; give each thread its own copy"));
}

bool state_leave(tl_state *state, bool succeeded) {
    atomic_store_explicit(&state->is_busy, false, memory_order_release);
    return succeeded;
}

static tl_state *copy(Context *context, tl_state *state) {
    tl_state *twin = allocate_state(context, state->pairing);
    for (size_t i = 0; twin && i < state->pairing->pairs.count; i++) {
        twin->cells[i] = state->cells[i];
        object_retain((Object *)twin->cells[i].tensor);
    }
    state_leave(state, twin);
    return twin;
}

tl_status tl_state_copy(tl_vm *vm, tl_state *state, tl_state **out_copy) {
    API_GIVE(vm, out_copy, state_enter(vm, state) ? copy(context, state) : NULL);
}

tl_status tl_state_reset(tl_vm *vm, tl_state *state) {
    API_RUN(vm, state_enter(vm, state) && state_leave(state, clear_cells(state)));
}

static bool find_cell(Context *context, const Pairing *pairing, const char *parameter,
                      size_t *out_index) {
    for (*out_index = 0; parameter && *out_index < pairing->pairs.count; ++*out_index) {
        if (strcmp(pair_name(pairing, *out_index), parameter) == 0) {
            return true;
        }
    }
    return REQUIRE(parameter) &&
           fail(context, STATUS_USAGE, "the state does not hold %%%s", parameter);
}

static TensorObject *read_cell(Context *context, tl_state *state, const char *parameter) {
    size_t index;
    TensorObject *tensor = NULL;
    if (find_cell(context, state->pairing, parameter, &index)) {
        TensorObject *held = state->cells[index].tensor;
        tensor = held ? tensor_clone(context, &held->tensor)
                      : initial_tensor(context, state->pairing, index, NULL);
    }
    state_leave(state, tensor);
    return tensor;
}

tl_status tl_state_get(tl_vm *vm, tl_state *state, const char *parameter, tl_value **out_tensor) {
    API_GIVE(vm, out_tensor, state_enter(vm, state) ? read_cell(context, state, parameter) : NULL);
}

TensorObject *tensor_to_keep(Context *context, Value value) {
    if (value.kind == VALUE_TENSOR && !tensor_storage(value.boxed)->is_host_writable) {
        return object_retain(value.object);
    }
    Tensor view = value_tensor(&value);
    return tensor_clone(context, &view);
}

// A tensor that will grow is copied to memory that the heap's cache will not hoard when it moves.
static TensorObject *tensor_to_set(Context *context, const Pair *pair, Value value) {
    if (pair->length_axis == NO_AXIS || !value.boxed->tensor.count) {
        return tensor_to_keep(context, value);
    }
    TensorObject *copy = tensor_share(context, &value.boxed->tensor, value.object);
    if (copy && !tensor_move(context, copy, 0, copy->tensor.dims[0])) {
        tensor_release(copy);
        return NULL;
    }
    return copy;
}

static bool write_cell(tl_vm *vm, tl_state *state, const char *parameter, tl_value *given) {
    Context *context = &vm->machine.context;
    const Pairing *pairing = state->pairing;
    size_t index;
    if (!find_cell(context, pairing, parameter, &index) || !HOLD(given)) {
        return false;
    }
    Value value = value_borrow(object_of(given));
    ArgumentCheck check = {&vm->temporary, pairing->function->module->code,
                           pairing->function->code};
    const Pair *pair = &pairing->pairs.items[index];
    TensorObject *tensor =
        argument_check(&check, pair->parameter, value) ? tensor_to_set(context, pair, value) : NULL;
    if (tensor) {
        tensor_release(state->cells[index].tensor);
        state->cells[index] = (Cell){tensor};
    }
    return tensor;
}

tl_status tl_state_set(tl_vm *vm, tl_state *state, const char *parameter, tl_value *tensor) {
    API_RUN(vm,
            state_enter(vm, state) && state_leave(state, write_cell(vm, state, parameter, tensor)));
}

static bool has_length(const Pair *pair) {
    return pair->length_axis != NO_AXIS && !pair->is_written_once;
}

static int64_t length_of(const tl_state *state, size_t index) {
    const Pair *pair = &state->pairing->pairs.items[index];
    const TensorObject *tensor = state->cells[index].tensor;
    return tensor && has_length(pair) ? tensor->tensor.dims[pair->length_axis] : 0;
}

static bool measure(const tl_state *state, int64_t *out_length) {
    *out_length = 0;
    for (size_t i = 0; i < state->pairing->pairs.count; i++) {
        *out_length = max_int(*out_length, length_of(state, i));
    }
    return true;
}

tl_status tl_state_length(tl_vm *vm, tl_state *state, int64_t *out_length) {
    API_RUN(vm, REQUIRE(out_length) && state_enter(vm, state) &&
                    state_leave(state, measure(state, out_length)));
}

static bool check_truncation(Context *context, const tl_state *state, int64_t length) {
    int64_t held;
    measure(state, &held);
    for (size_t i = 0; i < state->pairing->pairs.count; i++) {
        if (state->cells[i].is_overwritten && (length != held || !held)) {
            return fail(context, STATUS_USAGE,
                        "%%%s cannot be cut back, since calls replace it instead of adding to it; "
                        "reset the state, or go back to a copy",
                        pair_name(state->pairing, i));
        }
    }
    return (length >= 0 && length <= held) ||
           fail(context, STATUS_USAGE,
                "expected a length from 0 to %" PRId64 ", but found %" PRId64, held, length);
}

// Only a call that has loans expects a row stride.
static TensorObject *shortened(Context *context, const tl_state *state, size_t index,
                               int64_t length) {
    TensorObject *part = tensor_shortened(context, state->cells[index].tensor,
                                          state->pairing->pairs.items[index].length_axis, length);
    if (!part || state->pairing->lends) {
        return part;
    }
    TensorObject *dense = tensor_clone(context, &part->tensor);
    tensor_release(part);
    return dense;
}

// Nothing changes until every tensor has its replacement.
static bool cut_back(tl_vm *vm, tl_state *state, int64_t length) {
    Context *context = &vm->machine.context;
    size_t count = state->pairing->pairs.count;
    TensorObject **parts = check_truncation(context, state, length)
                               ? arena_new(&vm->temporary, count, sizeof(TensorObject *))
                               : NULL;
    bool done = parts;
    for (size_t i = 0; done && i < count; i++) {
        if (length_of(state, i) > length) {
            parts[i] = shortened(context, state, i, length);
            done = parts[i];
        }
    }
    for (size_t i = 0; parts && i < count; i++) {
        if (done && parts[i]) {
            tensor_release(state->cells[i].tensor);
            state->cells[i] = (Cell){parts[i]};
        } else {
            tensor_release(parts[i]);
        }
    }
    return done;
}

tl_status tl_state_truncate(tl_vm *vm, tl_state *state, int64_t length) {
    API_RUN(vm, state_enter(vm, state) && state_leave(state, cut_back(vm, state, length)));
}
