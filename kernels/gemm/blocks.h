// Products of blocks of matrices as they lie in memory, in each dtype that sums are made in.
#pragma once

#include "kernels/simd/dispatch.h"
#include "vm/value/dtype.h"

// As the dtype of factors: each element is two int16 that follow each other along the depth, and
// the sums are int32.
#define DTYPE_PAIRS DTYPE_UINT32

// The most that one pass over the depth takes from each row on the right, on any instruction set.
enum { STRIP_BYTES = 256 };

// Strides are in bytes.
typedef struct Matrix {
    const char *data;
    int64_t row_stride;
    int64_t column_stride;
} Matrix;

typedef struct BlockProduct {
    int64_t rows;
    int64_t depth;
    int64_t columns;
    Matrix left;
    Matrix right;
    const int64_t *row_offsets; // of the right-hand rows, in bytes
    char *out;
    int64_t out_stride;
    bool resumes; // `out` holds sums to add to
} BlockProduct;

typedef void BlockLoop(const BlockProduct *block);

typedef struct BlockKernels {
    // The right-hand rows are dense, and are found by their offsets.
    BlockLoop *by_rows[DTYPE_COUNT];
    // The left-hand rows and the right-hand columns are dense.
    BlockLoop *by_dots[DTYPE_COUNT];
} BlockKernels;

SIMD_DECLARE(BlockKernels, block_kernels)
