// The widest float vector of the instruction set that this file is being compiled for.
#pragma once

#include <stdint.h>
#include <string.h>

#include "kernels/simd/dispatch.h"
#include "vm/core/sanitizer.h"

// The full header takes longer to read than most files take to compile.
#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__x86_64__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if defined(__AVX512F__)
enum { LANES = 16, VECTOR_REGISTERS = 32 };
#elif defined(__AVX2__)
enum { LANES = 8, VECTOR_REGISTERS = 16 };
#elif defined(__aarch64__)
enum { LANES = 4, VECTOR_REGISTERS = 32 };
#else
enum { LANES = 4, VECTOR_REGISTERS = 16 };
#endif

// Loops with constant bounds must unroll, so that arrays of vectors stay in registers.
// With a sanitizer's checks or emulated instructions in each copy, that takes minutes to compile.
#if defined(SANITIZE_ADDRESSES) || defined(SIMDE_VERSION)
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif

typedef float Floats __attribute__((vector_size(LANES * sizeof(float))));
// Also the result of a comparison: all ones in each lane where it holds.
typedef int32_t Int32s __attribute__((vector_size(LANES * sizeof(int32_t))));

typedef uint32_t Uint32s __attribute__((vector_size(sizeof(Floats))));

// A float of this size has no fraction, so adding it rounds a small number to a whole one, which
// can then be read from the low bits.
static const float ROUNDER = 0x1.8p23F;

// Subtracting zero keeps every value, even -0, and compiles to a broadcast.
ALWAYS_INLINE Floats splat(float value) { return value - (Floats){0}; }

ALWAYS_INLINE Floats load(const float *from) {
    Floats vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

ALWAYS_INLINE void store(float *to, Floats vector) { memcpy(to, &vector, sizeof vector); }

// For results too large for any cache. `to` is aligned to a vector, and other threads see the
// store only after a full fence.
ALWAYS_INLINE void store_past_cache(float *to, Floats vector) {
#if defined(__AVX512F__)
    _mm512_stream_ps(to, vector);
#elif defined(__AVX2__)
    _mm256_stream_ps(to, vector);
#else
    store(to, vector);
#endif
}

// Hides where an address came from. Otherwise the compiler works out the offset of every vector
// near it in advance, to share that among arrays, and has nowhere to keep them.
ALWAYS_INLINE float *as_base(const float *address) {
    __asm__("" : "+r"(address));
    return (float *)address;
}

// An address is kept as an integer where it may lie outside its buffer, as when fetching ahead.
static inline const void *pointer_to(uintptr_t address) {
    return (const void *)address; // NOLINT(performance-no-int-to-ptr)
}

ALWAYS_INLINE Int32s lane_numbers(void) {
    Int32s numbers;
    for (int i = 0; i < LANES; i++) {
        numbers[i] = i;
    }
    return numbers;
}

// Out of line, since a copy in every unrolled kernel would bloat the library.
__attribute__((noinline, unused)) static void copy_lanes(float *to, const float *from, int count) {
    for (int i = 0; i < count && i < LANES; i++) {
        to[i] = from[i];
    }
}

// The first `count` lanes, from 0 to LANES, and zeros. Touches nothing beyond them.
ALWAYS_INLINE Floats load_some(const float *from, int count) {
#if defined(__AVX512F__)
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
#elif defined(__AVX2__)
    return _mm256_maskload_ps(from, (__m256i)(lane_numbers() < count));
#else
    float lanes[LANES] = {0};
    copy_lanes(lanes, from, count);
    return load(lanes);
#endif
}

ALWAYS_INLINE void store_some(float *to, Floats vector, int count) {
#if defined(__AVX512F__)
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), vector);
#else
    // AVX2's masked store is slower than this on AMD's processors.
    float lanes[LANES];
    store(lanes, vector);
    copy_lanes(to, lanes, count);
#endif
}

// a * b + c, with one rounding where the instruction set has that.
ALWAYS_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
#if defined(__AVX512F__)
    return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__)
    return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

ALWAYS_INLINE Floats choose(Int32s mask, Floats if_set, Floats if_clear) {
    return (Floats)((mask & (Int32s)if_set) | (~mask & (Int32s)if_clear));
}

// Lane i takes lane i ^ `pattern`, which is a constant.
ALWAYS_INLINE Floats exchange_lanes(Floats x, int pattern) {
#if defined(__clang__)
    Floats exchanged;
    for (int i = 0; i < LANES; i++) {
        exchanged[i] = x[i ^ pattern];
    }
    return exchanged;
#else
    return __builtin_shuffle(x, lane_numbers() ^ pattern);
#endif
}

// A comparison's result as a bit for each lane.
ALWAYS_INLINE unsigned lane_bits(Int32s mask) {
#if defined(__AVX512F__)
    return _mm512_movepi32_mask((__m512i)mask);
#elif defined(__AVX2__)
    return (unsigned)_mm256_movemask_ps((__m256)mask);
#else
    return (unsigned)((mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8));
#endif
}

ALWAYS_INLINE Floats magnitude_of(Floats x) { return (Floats)((Int32s)x & INT32_MAX); }

// These two give `x` when either is NaN.
ALWAYS_INLINE Floats at_least(Floats x, Floats low) {
#if defined(__AVX512F__)
    return _mm512_max_ps(low, x);
#elif defined(__AVX2__)
    return _mm256_max_ps(low, x);
#else
    return choose(low > x, low, x);
#endif
}

ALWAYS_INLINE Floats at_most(Floats x, Floats high) {
#if defined(__AVX512F__)
    return _mm512_min_ps(high, x);
#elif defined(__AVX2__)
    return _mm256_min_ps(high, x);
#else
    return choose(high < x, high, x);
#endif
}

// These two give NaN if either is.
ALWAYS_INLINE Floats larger(Floats a, Floats b) { return choose(b == b, at_least(a, b), b); }
ALWAYS_INLINE Floats smaller(Floats a, Floats b) { return choose(b == b, at_most(a, b), b); }

typedef Floats Combine(Floats a, Floats b);

// Combines lanes that lie ever closer, which leaves the result in all of them.
ALWAYS_INLINE float fold_lanes(Floats x, Combine combine) {
#if defined(__AVX512F__)
    x = combine(x, _mm512_shuffle_f32x4(x, x, _MM_SHUFFLE(1, 0, 3, 2)));
    x = combine(x, _mm512_shuffle_f32x4(x, x, _MM_SHUFFLE(2, 3, 0, 1)));
    x = combine(x, _mm512_permute_ps(x, _MM_SHUFFLE(1, 0, 3, 2)));
    return combine(x, _mm512_permute_ps(x, _MM_SHUFFLE(2, 3, 0, 1)))[0];
#elif defined(__AVX2__)
    x = combine(x, _mm256_permute2f128_ps(x, x, 1));
    x = combine(x, _mm256_permute_ps(x, _MM_SHUFFLE(1, 0, 3, 2)));
    return combine(x, _mm256_permute_ps(x, _MM_SHUFFLE(2, 3, 0, 1)))[0];
#else
    x = combine(x, __builtin_shufflevector(x, x, 2, 3, 0, 1));
    return combine(x, __builtin_shufflevector(x, x, 1, 0, 3, 2))[0];
#endif
}

ALWAYS_INLINE Floats plus(Floats a, Floats b) { return a + b; }

ALWAYS_INLINE float sum_lanes(Floats vector) { return fold_lanes(vector, plus); }
