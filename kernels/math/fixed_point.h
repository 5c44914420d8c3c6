// Multiplication by a fraction that is held as an integer, as quantised networks rescale.
#pragma once

#include <stdint.h>

enum { FIXED_POINT_BITS = 31 };

// x * multiplier * 2^(shift - 31), with halves rounded up, wrapped to 32 bits. The shift is at most
// FIXED_POINT_BITS.
static inline int32_t fixed_point_multiply(int32_t x, int32_t multiplier, int64_t shift) {
    int64_t product = (int64_t)x * multiplier;
    int64_t dropped = FIXED_POINT_BITS - shift;
    if (dropped == 0) {
        return (int32_t)product;
    }
    return dropped > 63 ? 0 : (int32_t)(((product >> (dropped - 1)) + 1) >> 1);
}
