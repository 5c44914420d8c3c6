// Conversion between dtypes. The 32- and 64-bit types convert directly, and the others by way of
// one of those that holds them exactly.
#include <float.h>
#include <math.h>

#include "vm/core/processor.h"
#include "vm/value/dtype.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum { BATCH = 256, HALF_LANES = 8 };

// Precedes a function that converts `from` to `to`, where `dtype` says what one of them is.
#define CONVERSION(name)                                                                           \
    WIDE_LOOP(name, WIDEST_VECTOR, (void *to, const void *from, DType dtype), (to, from, dtype))

#define EACH(From, To, expression)                                                                 \
    _Pragma("omp simd") for (int64_t i = begin; i < end; i++) {                                    \
        const From x = ((const From *)from)[i];                                                    \
        ((To *)to)[i] = (To)(expression);                                                          \
    }
#define CASE(dtype, From, To, expression)                                                          \
    case dtype:                                                                                    \
        EACH(From, To, expression)                                                                 \
        break

// NOLINTBEGIN(bugprone-branch-clone): that check cannot see into a loop with the `omp simd` hint.
#define FROM_NARROW_INTEGER(name, To)                                                              \
    CONVERSION(name) {                                                                             \
        switch (dtype) {                                                                           \
            CASE(DTYPE_INT8, int8_t, To, x);                                                       \
            CASE(DTYPE_INT16, int16_t, To, x);                                                     \
            CASE(DTYPE_UINT16, uint16_t, To, x);                                                   \
        default:                                                                                   \
            EACH(uint8_t, To, x)                                                                   \
        }                                                                                          \
    }
FROM_NARROW_INTEGER(narrow_to_int32, int32_t)
FROM_NARROW_INTEGER(narrow_to_float32, float)

#define FROM_INTEGER(name, From)                                                                   \
    CONVERSION(name) {                                                                             \
        switch (dtype_in(dtype, UNSIGNED_INTEGERS) ? dtype - DTYPE_UINT8 + DTYPE_INT8 : dtype) {   \
            CASE(DTYPE_BOOL, From, uint8_t, x != 0);                                               \
            CASE(DTYPE_INT8, From, uint8_t, x);                                                    \
            CASE(DTYPE_INT16, From, uint16_t, x);                                                  \
            CASE(DTYPE_INT32, From, uint32_t, x);                                                  \
            CASE(DTYPE_INT64, From, uint64_t, x);                                                  \
            CASE(DTYPE_FLOAT32, From, float, x);                                                   \
        default:                                                                                   \
            EACH(From, double, x)                                                                  \
        }                                                                                          \
    }
FROM_INTEGER(from_int32, int32_t)
FROM_INTEGER(from_int64, int64_t)

// `beyond` is the first whole number that is too large. Where the float below that is less than the
// highest integer, the integer takes its place after converting.
#define SATURATE(From, Via, To, highest)                                                           \
    _Pragma("omp simd") for (int64_t i = begin; i < end; i++) {                                    \
        const From x = ((const From *)from)[i];                                                    \
        const From above = x > lowest ? x : lowest;                                                \
        const Via within = (Via)(above < below ? above : below);                                   \
        const bool is_short = sizeof(To) >= sizeof(From) && x >= beyond;                           \
        ((To *)to)[i] = (To)(is_short ? (highest) : x == x ? within : 0);                          \
    }                                                                                              \
    break

#define FROM_FLOAT(name, From, OtherFloat, epsilon)                                                \
    CONVERSION(name) {                                                                             \
        const bool is_signed = dtype_in(dtype, SIGNED_INTEGERS);                                   \
        const From beyond = (From)(1ULL << (8 * dtype_size(dtype) - 2)) * (is_signed ? 2 : 4);     \
        const From below = beyond * (1 - (epsilon) / 2);                                           \
        const From lowest = is_signed ? -beyond : 0;                                               \
        switch (dtype) {                                                                           \
            CASE(DTYPE_BOOL, From, uint8_t, x != 0);                                               \
        case DTYPE_INT8:                                                                           \
        case DTYPE_UINT8:                                                                          \
            SATURATE(From, int32_t, uint8_t, 0);                                                   \
        case DTYPE_INT16:                                                                          \
        case DTYPE_UINT16:                                                                         \
            SATURATE(From, int32_t, uint16_t, 0);                                                  \
        case DTYPE_INT32:                                                                          \
            SATURATE(From, int32_t, int32_t, INT32_MAX);                                           \
        case DTYPE_UINT32:                                                                         \
            SATURATE(From, uint32_t, uint32_t, UINT32_MAX);                                        \
        case DTYPE_INT64:                                                                          \
            SATURATE(From, int64_t, int64_t, INT64_MAX);                                           \
        case DTYPE_UINT64:                                                                         \
            SATURATE(From, uint64_t, uint64_t, UINT64_MAX);                                        \
        default:                                                                                   \
            EACH(From, OtherFloat, x)                                                              \
        }                                                                                          \
    }
FROM_FLOAT(from_float32, float, double, FLT_EPSILON)
FROM_FLOAT(from_float64, double, float, DBL_EPSILON)

// Rounding to odd keeps a second rounding, to a 16-bit float, from landing on a false tie.
static inline float round_to_odd(double value) {
    float nearest = (float)value;
    uint32_t odd = (float_to_bits(nearest) - (fabsf(nearest) > fabs(value))) | 1;
    return nearest == value || isnan(value) ? nearest : float_from_bits(odd);
}

// The conversions that have one source and one target, by their source.
CONVERSION(toward_target) {
    switch (dtype) {
        CASE(DTYPE_UINT32, uint32_t, int64_t, x);
        CASE(DTYPE_BFLOAT16, uint16_t, float, bfloat16_to_float(x));
        CASE(DTYPE_FLOAT32, float, uint16_t, bfloat16_from_float(x));
    default:
        EACH(double, float, round_to_odd(x))
    }
}

#if defined(__x86_64__)
// No compiler finds these instructions by itself.
__attribute__((target("avx2,f16c"))) static void widen_float16(float *to, const uint16_t *from,
                                                               int64_t count) {
    int64_t i = 0;
#pragma GCC unroll 4
    for (; i < (count & -HALF_LANES); i += HALF_LANES) {
        _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(from + i))));
    }
    for (; i < count; i++) {
        to[i] = _cvtsh_ss(from[i]);
    }
}

__attribute__((target("avx2,f16c"))) static void narrow_float16(uint16_t *to, const float *from,
                                                                int64_t count) {
    int64_t i = 0;
#pragma GCC unroll 4
    for (; i < (count & -HALF_LANES); i += HALF_LANES) {
        __m128i halves = _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT);
        _mm_storeu_si128((__m128i *)(to + i), halves);
    }
    for (; i < count; i++) {
        to[i] = (uint16_t)_mm_cvtsi128_si32(
            _mm_cvtps_ph(_mm_set_ss(from[i]), _MM_FROUND_TO_NEAREST_INT));
    }
}
#endif

static void convert_float16(void *to, const void *from, bool widens, int64_t end) {
    const int64_t begin = 0;
#if defined(__x86_64__)
    if (instruction_set() != INSTRUCTIONS_BASELINE) {
        widens ? widen_float16(to, from, end) : narrow_float16(to, from, end);
        return;
    }
#endif
    if (widens) {
        EACH(uint16_t, float, float16_to_float(x))
    } else {
        EACH(float, uint16_t, float16_from_float(x))
    }
}

// Only as a float does a uint64 differ from the int64 with the same bits.
static void from_uint64(void *to, const void *from, DType dtype, int64_t end) {
    const int64_t begin = 0;
    switch (dtype) {
        CASE(DTYPE_FLOAT32, uint64_t, float, x);
        CASE(DTYPE_FLOAT64, uint64_t, double, x);
    default:
        from_int64(to, from, dtype, end);
    }
}
// NOLINTEND(bugprone-branch-clone)

// The first dtype on the way.
static DType first_stop(DType from, DType to) {
    if (dtype_in(from, HALVES)) {
        return DTYPE_FLOAT32;
    }
    if (dtype_size(from) < sizeof(int32_t)) {
        return dtype_in(to, FLOATS) ? DTYPE_FLOAT32 : DTYPE_INT32;
    }
    if (from == DTYPE_UINT32) {
        return DTYPE_INT64;
    }
    if (from == DTYPE_FLOAT32 || !dtype_in(to, HALVES)) {
        return to;
    }
    return from == DTYPE_FLOAT64 ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
}

// Converts as far as `first_stop`.
static void take_step(void *to, DType goal, const void *from, DType dtype, int64_t count) {
    DType stop = first_stop(dtype, goal);
    if (dtype == DTYPE_FLOAT16 || stop == DTYPE_FLOAT16) {
        convert_float16(to, from, dtype == DTYPE_FLOAT16, count);
    } else if (dtype == DTYPE_UINT32 || dtype == DTYPE_BFLOAT16 || stop == DTYPE_BFLOAT16 ||
               (dtype == DTYPE_FLOAT64 && stop != goal)) {
        toward_target(to, from, dtype, count);
    } else if (dtype_size(dtype) < sizeof(int32_t)) {
        (stop == DTYPE_INT32 ? narrow_to_int32 : narrow_to_float32)(to, from, dtype, count);
    } else {
        static void (*const FROM[])(void *, const void *, DType,
                                    int64_t) = {[DTYPE_INT32] = from_int32,
                                                [DTYPE_INT64] = from_int64,
                                                [DTYPE_UINT64] = from_uint64,
                                                [DTYPE_FLOAT32] = from_float32,
                                                [DTYPE_FLOAT64] = from_float64};
        FROM[dtype](to, from, stop, count);
    }
}

void dtype_convert(void *to, DType to_dtype, const void *from, DType from_dtype, size_t count) {
    from_dtype = from_dtype == DTYPE_UTF8 ? DTYPE_UINT8 : from_dtype;
    to_dtype = to_dtype == DTYPE_UTF8 ? DTYPE_UINT8 : to_dtype;
    if (to_dtype == from_dtype && count) {
        memmove(to, from, count * dtype_size(to_dtype));
        return;
    }
    DType stop = first_stop(from_dtype, to_dtype);
    if (stop == to_dtype) {
        take_step(to, to_dtype, from, from_dtype, (int64_t)count);
        return;
    }
    _Alignas(WIDEST_VECTOR) char staged[BATCH * sizeof(double)];
    for (size_t done = 0; done < count; done += BATCH) {
        size_t batch = count - done < BATCH ? count - done : BATCH;
        take_step(staged, to_dtype, (const char *)from + done * dtype_size(from_dtype), from_dtype,
                  (int64_t)batch);
        dtype_convert((char *)to + done * dtype_size(to_dtype), to_dtype, staged, stop, batch);
    }
}
