// The processor's features, which choose kernels. Its vendor never does.
#pragma once

typedef enum Feature {
    FEATURE_AVX2 = 1,   // with FMA and F16C
    FEATURE_AVX512 = 2, // F, BW, DQ and VL, with all of the above
    FEATURE_AVX_VNNI = 4,
    FEATURE_AVX512_VNNI = 8,
    FEATURE_NEON_DOT = 16,
} Feature;

// Those that the processor has, less those that TVMLITE_SIMD rules out.
unsigned processor_features(void);
