#include "kernels/math/quantized_loops.h"

#include <math.h>

#include "kernels/math/elementwise_loops.h"
#include "kernels/math/fixed_point.h"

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

static ByteScaling scaling_of(const ElementKernel *kernel) {
    ByteScaling how;
    memcpy(&how, kernel->ints, sizeof how);
    return how;
}

// NaN gives a byte of 0.
static void quantize(void *out, const void *const *in, size_t count, const ElementKernel *self) {
    const float *reals = in[0];
    float scale = scaling_of(self).scale;
    int32_t zero = scaling_of(self).result_zero;
    float lowest = (float)((self->dtypes[1] == DTYPE_INT8 ? INT8_MIN : 0) - zero);
    float highest = lowest + UINT8_MAX;
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        float steps = reals[i] / scale;
        float away = steps + copysignf(0x1.fffffep-2F, steps);
        away = steps == steps ? away : (float)-zero;
        away = away > lowest ? away : lowest;
        away = away < highest ? away : highest;
        ((uint8_t *)out)[i] = (uint8_t)((int32_t)away + zero);
    }
}

static void dequantize(void *out, const void *const *in, size_t count, const ElementKernel *self) {
    const uint8_t *bytes = in[0];
    float scale = scaling_of(self).scale;
    uint8_t flip = self->dtypes[0] == DTYPE_INT8 ? 0x80 : 0;
    int32_t zero = scaling_of(self).zeros[0] + flip;
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        ((float *)out)[i] = (float)((bytes[i] ^ flip) - zero) * scale;
    }
}

// These are `fixed_point_multiply`, with the multiplier in pieces whose products fit 32 bits.
ALWAYS_INLINE int32_t scale_byte(int32_t x, int32_t multiplier, int shift) {
    int32_t upper = x * (multiplier >> 16) + (x * (multiplier & 0xffff) >> 16);
    return (upper + (1 << (HIGHEST_BYTE_SHIFT - shift))) >> (HIGHEST_BYTE_SHIFT + 1 - shift);
}

ALWAYS_INLINE int32_t scale_product(int32_t x, int32_t multiplier, int shift) {
    int32_t lower = x * (multiplier >> 8 & 0xff) + (x * (multiplier & 0xff) >> 8);
    return (((x * (multiplier >> 16) + (lower >> 8)) >> (HIGHEST_BYTE_SHIFT - shift)) + 1) >> 1;
}

// Signed bytes are made unsigned by adding 128.
ALWAYS_INLINE void run_formula(uint8_t *out, const void *const *in, int64_t count,
                               const ElementKernel *kernel, ByteFormula formula) {
    ByteScaling how = scaling_of(kernel);
    uint8_t flip = kernel->dtypes[0] == DTYPE_INT8 ? 0x80 : 0;
    uint8_t result_flip = kernel->dtypes[1] == DTYPE_INT8 ? 0x80 : 0;
    int32_t zeros[] = {how.zeros[0] + flip, how.zeros[1] + flip, how.result_zero + result_flip};
    int32_t multipliers[] = {how.multipliers[0], how.multipliers[1]};
    int shifts[] = {how.shifts[0], how.shifts[1]};

    const uint8_t *first = in[0];
    const uint8_t *second = in[formula > BYTES_REQUANTIZE];
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        int32_t a = (first[i] ^ flip) - zeros[0];
        int32_t b = (second[i] ^ flip) - zeros[1];
        int32_t x = formula == BYTES_MULTIPLY ? scale_product(a * b, multipliers[0], shifts[0])
                                              : scale_byte(a, multipliers[0], shifts[0]);
        if (formula == BYTES_ADD || formula == BYTES_SUBTRACT) {
            int32_t y = scale_byte(b, multipliers[1], shifts[1]);
            x = formula == BYTES_ADD ? x + y : x - y;
        }
        x += zeros[2];
        x = x > 0 ? x : 0;
        out[i] = (uint8_t)(x < UINT8_MAX ? x : UINT8_MAX) ^ result_flip;
    }
}

#define FORMULA(name, formula)                                                                     \
    static void name(void *out, const void *const *in, size_t count, const ElementKernel *self) {  \
        run_formula(out, in, (int64_t)count, self, formula);                                       \
    }

FORMULA(requantize, BYTES_REQUANTIZE)
FORMULA(add, BYTES_ADD)
FORMULA(subtract, BYTES_SUBTRACT)
FORMULA(multiply, BYTES_MULTIPLY)

static void requantize_sums(void *out, const void *const *in, size_t count,
                            const ElementKernel *self) {
    const int32_t *sums = in[0];
    const int32_t *multipliers = in[1];
    const int32_t *shifts = in[2];
    int32_t zero = scaling_of(self).result_zero;
    int32_t lowest = self->dtypes[1] == DTYPE_INT8 ? INT8_MIN : 0;
    int32_t highest = lowest + UINT8_MAX;
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        int32_t upper = (int32_t)((int64_t)sums[i] * multipliers[i] >> 32);
        int32_t x = (((upper >> (HIGHEST_SUM_SHIFT - shifts[i])) + 1) >> 1) + zero;
        x = x > lowest ? x : lowest;
        ((uint8_t *)out)[i] = (uint8_t)(x < highest ? x : highest);
    }
}

// Runs are often short, so the last block moves back to overlap its neighbour.
enum { BLOCK = 16 };

ALWAYS_INLINE void centre_block(int16_t *restrict to, const uint8_t *from, int64_t count,
                                Centring how) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        to[i] = (int16_t)((from[i] ^ how.flip) - how.zero);
    }
}

static void centre(int16_t *to, const uint8_t *from, int64_t count, Centring how) {
    for (int64_t i = 0; count < BLOCK && i < count; i++) {
        centre_block(to + i, from + i, 1, how);
    }
    for (int64_t i = 0; count >= BLOCK && i < count; i += BLOCK) {
        int64_t at = i + BLOCK < count ? i : count - BLOCK;
        centre_block(to + at, from + at, BLOCK, how);
    }
}

ALWAYS_INLINE void interleave_block(int16_t *restrict to, const uint8_t *first,
                                    const uint8_t *second, int16_t kept, int64_t count,
                                    Centring how) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        to[2 * i] = (int16_t)((first[i] ^ how.flip) - how.zero);
        to[2 * i + 1] = (int16_t)(((second[i] ^ how.flip) - how.zero) & kept);
    }
}

static void interleave(int16_t *to, const uint8_t *first, const uint8_t *second, int64_t count,
                       Centring how) {
    int16_t kept = second ? -1 : 0;
    second = second ? second : first;
    for (int64_t i = 0; count < BLOCK && i < count; i++) {
        interleave_block(to + 2 * i, first + i, second + i, kept, 1, how);
    }
    for (int64_t i = 0; count >= BLOCK && i < count; i += BLOCK) {
        int64_t at = i + BLOCK < count ? i : count - BLOCK;
        interleave_block(to + 2 * at, first + at, second + at, kept, BLOCK, how);
    }
}

#define FOR_NARROW(name)                                                                           \
    [DTYPE_INT8] = name##_int8, [DTYPE_UINT8] = name##_uint8, [DTYPE_INT16] = name##_int16,        \
    [DTYPE_UINT16] = name##_uint16

const QuantizedLoops SIMD_SYMBOL(quantized_loops) = {
    {quantize, dequantize, requantize, add, subtract, multiply, requantize_sums},
    centre,
    interleave,
    {FOR_NARROW(widen)},
    {FOR_NARROW(narrow)},
    scale_upward,
    scale_to_nearest};
