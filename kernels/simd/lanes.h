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
