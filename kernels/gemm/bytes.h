// Exact products of bytes with zero points.
#pragma once

#include "kernels/gemm/gemm.h"

typedef struct ZeroPoints {
    int32_t a;
    const int32_t *b; // one for all columns, or one for each column of each matrix
    bool b_varies;
} ZeroPoints;

#define NO_ZERO_POINTS ((ZeroPoints){0, &(const int32_t){0}})

// Computes (A - its zero point) (B - its zero points), modulo 2^32. `a` holds all of A's int8 or
// uint8 elements, and takes the place of `gemm.a`. Neither the depth nor A may be empty, and A may
// not be transposed.
bool gemm_run_bytes(Context *context, Gemm gemm, const Tensor *a, ZeroPoints zeros);
