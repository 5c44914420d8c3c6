// Elementwise loops on the int32 values that quantised operators compute with.
#pragma once

#include "kernels/simd/dispatch.h"
#include "vm/value/element_loop.h"

// Bytes that stand for `(byte ^ flip) - zero`.
typedef struct Centring {
    uint8_t flip;
    int16_t zero;
} Centring;

// The parameters of a loop on bytes, which are stored in its kernel's `ints`. Its `dtypes`
// are those of its operands and its result. Zero points lie within their dtypes, and each shift is
// within the bounds below.
typedef struct ByteScaling {
    union {
        int32_t multipliers[2];
        float scale; // to or from reals
    };
    int16_t zeros[2];
    int16_t result_zero;
    int8_t shifts[2];
} ByteScaling;

enum { LOWEST_BYTE_SHIFT = -16, HIGHEST_BYTE_SHIFT = 14 };
enum { LOWEST_SUM_SHIFT = -33, HIGHEST_SUM_SHIFT = -2 };

typedef enum ByteFormula {
    BYTES_QUANTIZE,
    BYTES_DEQUANTIZE,
    BYTES_REQUANTIZE,
    BYTES_ADD,
    BYTES_SUBTRACT,
    BYTES_MULTIPLY,
    BYTES_FROM_SUMS, // of int32, with multipliers and shifts as two more operands
    BYTE_FORMULA_COUNT,
} ByteFormula;

typedef struct QuantizedLoops {
    // Whole operators in 32-bit arithmetic. Fixed-point halves are rounded up.
    ElementLoop *bytes[BYTE_FORMULA_COUNT];
    // Writes centred bytes as int16: one run of them, or two runs by turns. Without a second run,
    // `interleave` puts zeros in its place.
    void (*centre)(int16_t *to, const uint8_t *from, int64_t count, Centring how);
    void (*interleave)(int16_t *to, const uint8_t *first, const uint8_t *second, int64_t count,
                       Centring how);
    // From and to the 8-bit and 16-bit integers. Narrowing saturates.
    ElementLoop *widen[DTYPE_COUNT];
    ElementLoop *narrow[DTYPE_COUNT];
    // `fixed_point_multiply` of three operands, with halves rounded up or away from zero. No
    // multiplier may be INT32_MIN.
    ElementLoop *scale_upward;
    ElementLoop *scale_to_nearest;
} QuantizedLoops;

SIMD_DECLARE(QuantizedLoops, quantized_loops)
