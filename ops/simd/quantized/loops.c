#include "ops/simd/quantized/loops.h"

#include "ops/elementwise/fixed_point.h"
#include "ops/simd/math/loops.h"

#define CONVERSIONS(name, Narrow, lowest, highest)                                                 \
    LOOP(widen_##name, Narrow, int32_t, 1, a)                                                      \
    LOOP(narrow_##name, int32_t, Narrow, 1, a<(lowest) ? (lowest) : a>(highest) ? (highest) : a)

CONVERSIONS(int8, int8_t, INT8_MIN, INT8_MAX)
CONVERSIONS(uint8, uint8_t, 0, UINT8_MAX)
CONVERSIONS(int16, int16_t, INT16_MIN, INT16_MAX)
CONVERSIONS(uint16, uint16_t, 0, UINT16_MAX)

// A negative product is rounded as its magnitude.
static inline int32_t multiply_to_nearest(int32_t x, int32_t multiplier, int32_t shift) {
    bool is_negative = (x ^ multiplier) < 0;
    uint32_t magnitude = fixed_point_multiply(x, is_negative ? -multiplier : multiplier, shift);
    return (int32_t)(is_negative ? -magnitude : magnitude);
}

#define SCALING(name, multiply)                                                                    \
    static void name(void *out, const void *const *in, size_t count, const ElementKernel *self) {  \
        (void)self;                                                                                \
        const int32_t *data = in[0];                                                               \
        const int32_t *multipliers = in[1];                                                        \
        const int32_t *shifts = in[2];                                                             \
        _Pragma("omp simd") for (size_t i = 0; i < count; i++) {                                   \
            ((int32_t *)out)[i] = multiply(data[i], multipliers[i], shifts[i]);                    \
        }                                                                                          \
    }

SCALING(scale_upward, fixed_point_multiply)
SCALING(scale_to_nearest, multiply_to_nearest)

static void centre(int16_t *restrict to, const uint8_t *from, int64_t count, Centring how) {
    for (int64_t i = 0; i < count; i++) {
        to[i] = (int16_t)((from[i] ^ how.flip) - how.zero);
    }
}

static void interleave(int16_t *restrict to, const uint8_t *first, const uint8_t *second,
                       int64_t count, Centring how) {
    int16_t kept = second ? -1 : 0;
    second = second ? second : first;
    for (int64_t i = 0; i < count; i++) {
        to[2 * i] = (int16_t)((first[i] ^ how.flip) - how.zero);
        to[2 * i + 1] = (int16_t)(((second[i] ^ how.flip) - how.zero) & kept);
    }
}

#define FOR_NARROW(name)                                                                           \
    [DTYPE_INT8] = name##_int8, [DTYPE_UINT8] = name##_uint8, [DTYPE_INT16] = name##_int16,        \
    [DTYPE_UINT16] = name##_uint16

const QuantizedLoops SIMD_SYMBOL(quantized_loops) = {
    centre, interleave, {FOR_NARROW(widen)}, {FOR_NARROW(narrow)}, scale_upward, scale_to_nearest};
