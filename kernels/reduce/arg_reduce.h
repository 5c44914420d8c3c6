// argmax and argmin.
#pragma once

#include "kernels/reduce/reduce.h"

// For each result of a REDUCE_MAX or REDUCE_MIN, the first or last position that holds it.
// Positions count through the reduced axes, and must fit int32. The dtype is not a 16-bit float.
bool arg_reduce(Context *context, bool tuned, Reduction reduction, const Tensor *tensor, Axes axes,
                bool takes_last, int32_t *out_positions);
