// Measures filters and images for kernels/conv/winograd/accuracy.h.
#pragma once

#include "kernels/simd/dispatch.h"

typedef struct BlockMagnitude {
    float peak;
    float level;
} BlockMagnitude;

typedef struct MagnitudeKernels {
    // For a packed panel of (taps, channels, width). Raises each channel's weight, and marks the
    // channels that a filter has only zeros for.
    bool (*filters_suit)(const float *panel, int64_t taps, int64_t channels, int64_t width,
                         float *channel_weights, bool *is_ignored);
    // For each block along two rows of a channels-last image, which may be the same row.
    void (*measure_blocks)(const float *upper, const float *lower, int64_t width, int64_t channels,
                           const float *channel_weights, BlockMagnitude *out);
} MagnitudeKernels;

SIMD_DECLARE(MagnitudeKernels, magnitude_kernels)
