// Vectors of other things than floats, and parts of vectors by their size in bytes.
#pragma once

#include "kernels/simd/vector.h"
#include "vm/value/dtype.h"

enum { VECTOR_BYTES = sizeof(Floats) };

typedef double Doubles __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t Int64s __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t Uint64s __attribute__((vector_size(VECTOR_BYTES)));

ALWAYS_INLINE Doubles splat_double(double value) { return value - (Doubles){0}; }

#if defined(__AVX512F__)
#define INTRINSIC(name) _mm512_##name
typedef __m512i NativeIntegers;
typedef __m256i NativeHalf;
#elif defined(__AVX2__)
#define INTRINSIC(name) _mm256_##name
typedef __m256i NativeIntegers;
typedef __m128i NativeHalf;
#elif defined(__x86_64__)
#define INTRINSIC(name) _mm_##name
typedef __m128i NativeIntegers;
#endif

#if defined(__AVX2__)
// For elements that are to be widened.
ALWAYS_INLINE NativeHalf load_half_vector(const void *from) {
    NativeHalf half;
    memcpy(&half, from, sizeof half);
    return half;
}
#endif

ALWAYS_INLINE Doubles multiply_add_doubles(Doubles a, Doubles b, Doubles c) {
#if defined(__AVX2__)
    return INTRINSIC(fmadd_pd)(a, b, c);
#elif defined(__aarch64__)
    return vfmaq_f64(c, a, b);
#else
    return a * b + c;
#endif
}

ALWAYS_INLINE int bytes_left(int64_t bytes) {
    return bytes < VECTOR_BYTES ? (int)bytes : VECTOR_BYTES;
}

// A whole number of four-byte words, and zeros after them. Nothing beyond them is touched.
ALWAYS_INLINE Floats load_bytes(const void *from, int bytes) {
#if defined(__AVX2__)
    return __builtin_constant_p(bytes) && bytes == VECTOR_BYTES ? load(from)
                                                                : load_some(from, bytes >> 2);
#else
    if (bytes == VECTOR_BYTES) {
        return load(from);
    }
    int32_t words[3] = {0};
    UNROLLED for (int i = 0; i < 3; i++) {
        if (i < bytes >> 2) {
            memcpy(&words[i], (const char *)from + i * sizeof *words, sizeof *words);
        }
    }
    return (Floats)(Int32s){words[0], words[1], words[2]};
#endif
}

ALWAYS_INLINE void store_bytes(void *to, Floats vector, int bytes) {
#if defined(__AVX512F__)
    store_some(to, vector, bytes >> 2);
#else
    if (bytes == VECTOR_BYTES) {
        store(to, vector);
    } else {
        float words[LANES];
        store(words, vector);
        memcpy(to, words, (size_t)bytes);
    }
#endif
}

// Each word holds two int16, and gives the sum of their two products.
ALWAYS_INLINE Uint32s multiply_int16_pairs(Uint32s a, Uint32s b) {
#if defined(__x86_64__)
    return (Uint32s)INTRINSIC(madd_epi16)((NativeIntegers)a, (NativeIntegers)b);
#else
    Int32s lows = ((Int32s)(a << 16) >> 16) * ((Int32s)(b << 16) >> 16);
    return (Uint32s)lows + (Uint32s)(((Int32s)a >> 16) * ((Int32s)b >> 16));
#endif
}

ALWAYS_INLINE Floats load_float16s(const void *from) {
#if defined(__AVX2__)
    return INTRINSIC(cvtph_ps)(load_half_vector(from));
#elif defined(__aarch64__)
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
#else
    Floats wide;
    for (int i = 0; i < LANES; i++) {
        wide[i] = float16_to_float(((const uint16_t *)from)[i]);
    }
    return wide;
#endif
}

ALWAYS_INLINE Floats load_bfloat16s(const void *from) {
#if defined(__AVX2__)
    return (Floats)((Uint32s)INTRINSIC(cvtepu16_epi32)(load_half_vector(from)) << 16);
#else
    uint16_t __attribute__((vector_size(VECTOR_BYTES / 2))) halves;
    memcpy(&halves, from, sizeof halves);
    return (Floats)(__builtin_convertvector(halves, Uint32s) << 16);
#endif
}
