// Vector helpers that the matrix kernels share.
#pragma once

#include "kernels/simd/epilogue.h"
#include "kernels/simd/vector.h"

// A panel of packed weights is this many vectors wide. With six rows, the sums fill three quarters
// of the registers.
enum { PANEL_VECTORS = VECTOR_REGISTERS / 8, PANEL_WIDTH = PANEL_VECTORS * LANES, TILE_ROWS = 6 };

ALWAYS_INLINE int lanes_left(int64_t count) { return count < LANES ? (int)count : LANES; }

ALWAYS_INLINE Floats load_lanes(const float *from, int count) {
    return __builtin_expect(count == LANES, 1) ? load(from) : load_some(from, count);
}

ALWAYS_INLINE void store_lanes(float *to, Floats vector, int count) {
    if (__builtin_expect(count == LANES, 1)) {
        store(to, vector);
    } else {
        store_some(to, vector, count);
    }
}

ALWAYS_INLINE Floats finish_lanes(Floats sum, const Finish *finish, int64_t element, int64_t column,
                                  int count) {
    if (finish->bias) {
        sum += load_lanes(finish->bias + column, count);
    }
    if (finish->residual) {
        sum += load_lanes(finish->residual + element, count);
    }
    return at_most(at_least(sum, splat(finish->low)), splat(finish->high));
}

// Lane `i` of the result is the sum of the lanes of `vectors[i]`, which are used up.
ALWAYS_INLINE Floats sum_each(Floats vectors[LANES]) {
#if defined(__AVX512F__)
    __m512i evens = (__m512i)(2 * lane_numbers());
    __m512i odds = (__m512i)(2 * lane_numbers() + 1);
    UNROLLED for (int count = LANES / 2; count > 0; count /= 2) {
        UNROLLED for (int i = 0; i < count; i++) {
            vectors[i] = _mm512_permutex2var_ps(vectors[2 * i], evens, vectors[2 * i + 1]) +
                         _mm512_permutex2var_ps(vectors[2 * i], odds, vectors[2 * i + 1]);
        }
    }
    return vectors[0];
#else
    Floats sums;
    UNROLLED for (int i = 0; i < LANES; i++) { sums[i] = sum_lanes(vectors[i]); }
    return sums;
#endif
}

// Each lane takes the one that its index names.
ALWAYS_INLINE Floats pick_lanes(Floats x, Int32s indices) {
#if defined(__AVX512F__)
    return _mm512_permutexvar_ps((__m512i)indices, x);
#elif defined(__AVX2__)
    return _mm256_permutevar8x32_ps(x, (__m256i)indices);
#else
    return (Floats){x[indices[0]], x[indices[1]], x[indices[2]], x[indices[3]]};
#endif
}
