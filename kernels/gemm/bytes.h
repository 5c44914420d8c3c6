// Exact products of bytes with zero points.
#pragma once

#include "kernels/gemm/gemm.h"

typedef struct ZeroPoints {
    int32_t a;
    const int32_t *b; // one for all columns, or one for each column of each matrix
    bool b_varies;
    const int32_t *bias; // for each column of each matrix, or NULL
} ZeroPoints;

#define NO_ZERO_POINTS ((ZeroPoints){0, &(const int32_t){0}})

// Makes the Gemm compute (A - its zero point) (B - its zero points) + bias, modulo 2^32, with what
// it needs in scratch. `a` holds all of A's int8 or uint8 elements, and takes the place of
// `gemm.a`. Neither the depth nor A may be empty, and A may not be transposed.
bool gemm_prepare_bytes(Context *context, Gemm *gemm, const Tensor *a, ZeroPoints zeros);

// The same for an A that is still to come, in the microkernel's dtype and with its zero point in
// that. The weights must be packed, and their zero points must be symmetric.
bool gemm_prepare_terms(Context *context, Gemm *gemm, ZeroPoints zeros);

// Whether the weights need no sums of A's rows: their zero points are the middle of their range.
bool has_symmetric_weights(DType dtype, ZeroPoints zeros, int64_t columns);

static inline bool gemm_run_bytes(Context *context, Gemm gemm, const Tensor *a, ZeroPoints zeros) {
    return gemm_prepare_bytes(context, &gemm, a, zeros) && gemm_run(context, &gemm);
}
