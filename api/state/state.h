// A state: the results of a function's last call that are arguments of its next.
#pragma once

#include "api/entry.h"

enum { NO_AXIS = -1 };

// A parameter that the state fills, and the result that replaces it.
typedef struct Pair {
    uint32_t parameter;
    uint32_t result;
    int length_axis; // along which it starts empty, or NO_AXIS
    // A cache of an encoder's output. It does not count as length, and later calls of a merged
    // decoder return an empty tensor in its place.
    bool is_written_once;
} Pair;

// What a state shares with its copies. Its owner is the module.
typedef struct Pairing {
    Resource resource;
    Arena arena;
    const tl_function *function;
    ARRAY(Pair) pairs;    // in the order of the parameters
    bool *is_kept_result; // for each result
    size_t returned_count;
    size_t given_count; // of the parameters that the host passes
    bool lends; // the function passes only tensors and tuples, so it cannot keep what it is lent
} Pairing;

// The state's tensor for one pair.
typedef struct Cell {
    TensorObject *tensor; // NULL until the first call, whose arguments give its unknown sizes
    bool is_overwritten;  // by a call, so that nothing shows what it held at a shorter length
    bool is_steady;    // the last call did not lengthen it, as with a sliding window that is full
    int64_t zero_rows; // as in OpCall
} Cell;

// Its owner is the pairing.
struct tl_state {
    Resource resource;
    const Pairing *pairing;
    atomic_bool is_busy;
    Cell cells[];
};

// With no pairs, it finds them by their names.
Pairing *pairing_create(tl_vm *vm, const tl_function *function, const tl_pair *pairs, size_t count);

static inline const char *pair_name(const Pairing *pairing, size_t index) {
    return pairing->function->code->parameter_names[pairing->pairs.items[index].parameter];
}

// Sets each pair's `length_axis`.
bool find_length_axes(Pairing *pairing, Arena *temporary);

// The empty or zero tensor that a pair starts with. `given` has the host's arguments, or is NULL.
TensorObject *initial_tensor(Context *context, const Pairing *pairing, size_t index,
                             tl_value *const *given);

// Takes the state for one operation, and holds it. `state_leave` returns `succeeded`.
bool state_enter(tl_vm *vm, tl_state *state);
bool state_leave(tl_state *state, bool succeeded);

// A new reference to the tensor, or to a copy if the host could change its elements.
TensorObject *tensor_to_keep(Context *context, Value value);
