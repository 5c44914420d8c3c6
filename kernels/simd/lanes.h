// Vectors that may be only partly filled.
#pragma once

#include "kernels/simd/vector.h"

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

// Every other lane of `a` and then of `b`, from lane `first`.
ALWAYS_INLINE Floats alternate_lanes(Floats a, Floats b, int first) {
#if defined(__clang__)
    Floats picked;
    for (int i = 0; i < LANES / 2; i++) {
        picked[i] = a[2 * i + first];
        picked[LANES / 2 + i] = b[2 * i + first];
    }
    return picked;
#else
    return __builtin_shuffle(a, b, 2 * lane_numbers() + first);
#endif
}

// Lane `i` of the result combines the lanes of `vectors[i]`, for a power of two of them.
ALWAYS_INLINE Floats fold_first(const Floats *vectors, int vector_count, Combine combine) {
    Floats folded[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) { folded[i] = vectors[i % vector_count]; }
    UNROLLED for (int count = LANES / 2; count > 0; count /= 2) {
        UNROLLED for (int i = 0; i < count; i++) {
            folded[i] = combine(alternate_lanes(folded[2 * i], folded[2 * i + 1], 0),
                                alternate_lanes(folded[2 * i], folded[2 * i + 1], 1));
        }
    }
    return folded[0];
}

ALWAYS_INLINE Floats fold_each(const Floats vectors[LANES], Combine combine) {
    return fold_first(vectors, LANES, combine);
}
