// Vector kernels that reduce rows or columns, or find an element in rows, for any dtype. Each
// row is contiguous, and has at least WIDEST_VECTOR bytes.
#pragma once

#include "kernels/simd/dispatch.h"
#include "vm/value/dtype.h"

typedef enum Reduction {
    REDUCE_SUM,
    REDUCE_PRODUCT,
    REDUCE_MAX,
    REDUCE_MIN,
    REDUCTION_COUNT,
} Reduction;

typedef struct MatrixReducer {
    // Writes one element for each row. The rows are consecutive.
    void (*rows)(void *out, const void *in, int64_t rows, int64_t length);
    // Writes one element for each column. There are two rows at least, `pitch` bytes apart.
    void (*columns)(void *out, const void *in, int64_t rows, int64_t length, int64_t pitch);
} MatrixReducer;

// Writes the position in each row of the first element that is NaN or equals the row's own value.
// There must be one.
typedef void RowSearch(int32_t *out, const void *in, const void *values, int64_t rows,
                       int64_t length);

typedef struct ReduceLoops {
    const MatrixReducer *reducers[DTYPE_COUNT][REDUCTION_COUNT]; // NULL for the rare ones
    RowSearch *searches[DTYPE_COUNT];                            // NULL for the 16-bit floats
} ReduceLoops;

SIMD_DECLARE(ReduceLoops, reduce_loops)
