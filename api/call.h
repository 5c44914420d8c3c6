// What a plain call shares with a call on a state.
#pragma once

#include "api/entry.h"

enum { FEW_ARGUMENTS = 8 };

// A call's own references to its arguments, since a callback may release the host's.
typedef struct Arguments {
    Value *values;
    size_t count;
    Value few[FEW_ARGUMENTS];
} Arguments;

// Does all that comes before a call. Release the arguments either way.
bool prepare_call(tl_vm *vm, const tl_function *function, tl_value *const *given, size_t count,
                  Arguments *arguments);

// Gives the result as the host sees it.
bool run_call(tl_vm *vm, const tl_function *function, Arguments *arguments, Value *out_result);

void release_arguments(Arguments *arguments);
