// Matrix products as their definition has them, for -O0.
#pragma once

#include "kernels/gemm/gemm.h"

// A sum in the widest dtype of its kind, which starts as `{0}`. Integers wrap.
typedef union Sum {
    double real;
    uint64_t integer;
} Sum;

// Elements of float32, float64, int32 or int64 that lie evenly apart.
typedef struct Strided {
    const void *data;
    int64_t first;
    int64_t stride;
} Strided;

void sum_add_products(Sum *sum, DType dtype, Strided a, Strided b, int64_t count);
void sum_store(Sum sum, DType dtype, void *elements, int64_t index);

// For stored weights of one of those dtypes, with no patches and no epilogue.
bool gemm_reference(Context *context, const Gemm *gemm);
