// Prefix sums and products.
#pragma once

#include "kernels/reduce/reduce.h"

// Scans a tensor of float32, float64, int32 or int64, which is not empty, with REDUCE_SUM or
// REDUCE_PRODUCT. An exclusive scan leaves each element out of its own result.
bool scan_into(Context *context, Reduction reduction, const Tensor *tensor, int axis,
               bool is_exclusive, void *out);
