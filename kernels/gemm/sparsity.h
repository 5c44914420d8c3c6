// Decides whether a product is faster for skipping the zeros of A. Its results are the same.
#pragma once

#include "kernels/gemm/gemm.h"

// With fewer sums than these in a tile, each product waits for the one before.
enum { BUSY_VECTORS = 8 };

// Whether the weights have a shape and a format that it could repay.
bool suits_sparse_loop(const Weights *weights);

// The share of its time that the product needs, at most 1, by a sample of runs of this length.
double time_without_zeros(const Gemm *gemm, int64_t run_length);

bool should_skip_zeros(const Gemm *gemm);
