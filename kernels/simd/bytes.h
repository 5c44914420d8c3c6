// Between bytes in memory and the 32-bit lanes of a vector.
#pragma once

#include "kernels/simd/words.h"

typedef uint8_t LaneBytes __attribute__((vector_size(LANES)));

// A byte for each lane, as an unsigned number.
ALWAYS_INLINE Int32s load_uint8s(const void *from) {
#if defined(__AVX512F__)
    return (Int32s)_mm512_cvtepu8_epi32(_mm_loadu_si128(from));
#elif defined(__AVX2__)
    return (Int32s)_mm256_cvtepu8_epi32(_mm_loadl_epi64(from));
#else
    LaneBytes bytes;
    memcpy(&bytes, from, sizeof bytes);
    return __builtin_convertvector(bytes, Int32s);
#endif
}

// The first `count`, from 0 to LANES, and zeros. Touches nothing beyond them.
ALWAYS_INLINE Int32s load_some_uint8s(const void *from, int count) {
    if (__builtin_expect(count == LANES, 1)) {
        return load_uint8s(from);
    }
#if defined(__AVX512F__)
    return (Int32s)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8((__mmask16)((1U << count) - 1), from));
#else
    uint8_t bytes[LANES] = {0};
    memcpy(bytes, from, (size_t)count % LANES);
    return load_uint8s(bytes);
#endif
}

// The lowest byte of each of the first `count` lanes.
ALWAYS_INLINE void store_low_bytes(void *to, Int32s lanes, int count) {
    LaneBytes bytes;
#if defined(__AVX512F__)
    bytes = (LaneBytes)_mm512_cvtepi32_epi8((__m512i)lanes);
    if (count != LANES) {
        _mm_mask_storeu_epi8(to, (__mmask16)((1U << count) - 1), (__m128i)bytes);
        return;
    }
#elif defined(__AVX2__)
    __m256i halves = _mm256_shuffle_epi8((__m256i)lanes, _mm256_set1_epi32(0x0c080400));
    __m128i joined =
        _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
    memcpy(&bytes, &joined, sizeof bytes);
#else
    bytes = __builtin_convertvector(lanes, LaneBytes);
#endif
    if (__builtin_expect(count == LANES, 1)) {
        memcpy(to, &bytes, sizeof bytes);
    } else {
        memcpy(to, &bytes, (size_t)count % LANES);
    }
}

ALWAYS_INLINE Floats round_small(Floats x) { return x + ROUNDER - ROUNDER; }

// Rounds, adds the zero point, and stores the lowest bytes.
ALWAYS_INLINE void store_quantized(void *to, Floats steps, int32_t zero_point, int count) {
    store_low_bytes(to, (Int32s)(steps + ROUNDER) + zero_point, count);
}
