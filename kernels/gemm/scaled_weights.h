// Products whose data has a factor for each column, which goes into the rows of the weights.
#pragma once

#include "kernels/gemm/gemm.h"

// If both of these hold, no product of a weight and a factor leaves float32's range.
bool are_moderate_weights(const Weights *weights);
bool are_moderate_factors(const float *factors, int64_t count);

// For one product of packed float32 weights. Its rows are so many equal parts, and each part has
// its own factors.
bool gemm_run_scaled(Context *context, Gemm gemm, const float *factors, int64_t parts);
