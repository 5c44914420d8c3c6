// Measures filters and images for kernels/conv/winograd/accuracy.h.
#pragma once

#include "kernels/conv/winograd/grid.h"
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
    // For the blocks [begin, end) of a channels-last image.
    void (*measure_blocks)(const Grid *blocks, int64_t begin, int64_t end, const float *image,
                           int64_t channels, const float *channel_weights, BlockMagnitude *out);
} MagnitudeKernels;

SIMD_DECLARE(MagnitudeKernels, magnitude_kernels)
