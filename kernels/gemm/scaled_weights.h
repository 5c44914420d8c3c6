// Products whose data has a factor for each column, which goes into the rows of the weights.
#pragma once

#include "kernels/gemm/gemm.h"

// Whether no factor is so large or so small that it could take a weight out of float32's range.
bool may_scale_weights(const float *factors, int64_t count);

// For one product of packed float32 weights. Its rows are so many equal parts, and each part has
// its own factors.
bool gemm_run_scaled(Context *context, Gemm gemm, const float *factors, int64_t parts);
