// Loops that take quantised bytes to bytes, with no floats in memory.
#pragma once

#include "kernels/simd/dispatch.h"
#include "vm/value/element_loop.h"

enum { BYTE_VALUES = 256 };

// The steps of the result are the sum, or the product, of the operands less their zero points and
// times their factors. They are bounded, rounded, and then moved by the zero point.
typedef struct ByteArithmetic {
    DType dtypes[2];
    int32_t zeros[2];
    float factors[2];
    float low;
    float high;
    int32_t zero_point;
} ByteArithmetic;

// Some rows of a matrix of bytes, of which `width` columns count.
typedef struct ByteMatrix {
    const uint8_t *data;
    DType dtype;
    int64_t rows;
    int64_t stride;
    int64_t width;
} ByteMatrix;

typedef struct ByteLoops {
    ElementLoop *look_up; // its kernel's `parameters` are a table of BYTE_VALUES bytes
    ElementLoop *add;     // and for these two, a ByteArithmetic
    ElementLoop *multiply;
    // out = the sum of the rows, less `offset`, times `factor`
    void (*sum_rows)(float *out, const ByteMatrix *matrix, int32_t offset, float factor);
} ByteLoops;

SIMD_DECLARE(ByteLoops, byte_loops)
