// Decides whether a product is faster for skipping the zeros of A. Its results are the same.
#pragma once

#include "kernels/gemm/gemm.h"

// With fewer sums than these in a tile, each product waits for the one before.
enum { BUSY_VECTORS = 8 };

// Whether the weights have a shape and a format that it could repay.
bool suits_sparse_loop(const Weights *weights);

// Judges by a sample of A.
bool should_skip_zeros(const Gemm *gemm);
