// Vector kernels that reduce contiguous rows, or find an element in them, for any dtype. The rows
// are consecutive, and each has at least WIDEST_VECTOR bytes.
#pragma once

#include "ops/simd/instruction_set.h"
#include "vm/value/dtype.h"

typedef enum Fold { FOLD_SUM, FOLD_PRODUCT, FOLD_MAX, FOLD_MIN, FOLD_COUNT } Fold;

// Writes one element for each row.
typedef void RowFold(void *out, const void *in, int64_t rows, int64_t length);

// Writes the position in each row of the first element that is NaN or equals the row's own value.
// There must be one.
typedef void RowSearch(int32_t *out, const void *in, const void *values, int64_t rows,
                       int64_t length);

typedef struct FoldKernels {
    RowFold *folds[DTYPE_COUNT][FOLD_COUNT]; // NULL for the rare ones
    RowSearch *searches[DTYPE_COUNT];        // NULL for the 16-bit floats
} FoldKernels;

SIMD_DECLARE(FoldKernels, fold_kernels)
