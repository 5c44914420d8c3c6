// Transposes a small block of four-byte elements in vector registers.
#pragma once

#include <stdint.h>

#include "kernels/simd/dispatch.h"

enum { TRANSPOSE_MIN_ROWS = 4 };

typedef struct TransposeKernel {
    int min_columns;
    // to[row][column] = from[column][row]. Pitches are in bytes.
    void (*run)(char *to, int64_t to_pitch, const char *from, int64_t from_pitch, int64_t rows,
                int64_t columns);
    // The same for two or three columns, and `min_columns` rows or more, that `to` holds densely.
    void (*interleave)(char *to, const char *from, int64_t from_pitch, int64_t rows, int columns);
} TransposeKernel;

SIMD_DECLARE(TransposeKernel, transpose_kernel)
