#include "kernels/conv/winograd/magnitudes.h"

#include <math.h>

#include "kernels/simd/lanes.h"

enum { CHANNEL_SETS = 4, FEWEST_CHANNELS_FOR_SETS = 16 };

// Adding 2^15 leaves no bits below a 256th.
ALWAYS_INLINE Int32s is_round(Floats magnitude) {
    return (magnitude >= 0x1p15F) | (magnitude + 0x1p15F - 0x1p15F == magnitude);
}

static bool filters_suit(const float *panel, int64_t taps, int64_t channels, int64_t width,
                         float *channel_weights, bool *is_ignored) {
    int64_t depth = taps * channels;
    for (const float *filters = panel; filters < panel + width; filters += LANES) {
        Floats largest = {0};
        Int32s zeros = {0};
        Int32s all_round = ~zeros;
        Int32s all_finite = ~zeros;
        Int32s none_negative = ~zeros;
        for (int64_t k = 0; k < depth; k++) {
            Floats weights = load(filters + k * width);
            Floats magnitude = magnitude_of(weights);
            none_negative &= weights >= 0;
            largest = at_least(largest, magnitude);
            zeros -= magnitude == 0;
            all_round &= is_round(magnitude);
            all_finite &= magnitude < INFINITY;
        }
        // A filter of zeros gives zeros by either method.
        Int32s is_exact = all_round | (zeros > (int32_t)(depth / 4));
        if (lane_bits(((largest > 0) & (is_exact | none_negative)) | ~all_finite)) {
            return false;
        }
        for (int64_t channel = 0; channel < channels; channel++) {
            Floats most = {0};
            for (int64_t k = channel; k < depth; k += channels) {
                most = at_least(most, magnitude_of(load(filters + k * width)));
            }
            is_ignored[channel] |= lane_bits((most == 0) & (largest > 0)) != 0;
            most = at_least(splat(channel_weights[channel]), most / largest);
            channel_weights[channel] = fold_lanes(most, at_least);
        }
    }
    return true;
}

// To the block's second pixel along an axis, or 0 if it has only one.
ALWAYS_INLINE int64_t second_pixel(const Grid *blocks, const Cell *cell, int axis) {
    const GridAxis *along = &blocks->axes[axis];
    return along->side > 1 && cell->at[axis] + along->spacing < along->size ? cell_step(along) : 0;
}

// Starting from 0 passes over a NaN, which would otherwise hide its neighbours.
ALWAYS_INLINE Floats block_peaks(const float *first, int64_t right, int64_t down, int lanes) {
    Floats most = at_least(splat(0), magnitude_of(load_lanes(first, lanes)));
    most = at_least(most, magnitude_of(load_lanes(first + right, lanes)));
    if (down) {
        most = at_least(most, magnitude_of(load_lanes(first + down, lanes)));
        most = at_least(most, magnitude_of(load_lanes(first + down + right, lanes)));
    }
    return most;
}

static void measure_blocks(const Grid *given, int64_t begin, int64_t end, const float *image,
                           int64_t channels, const float *channel_weights, BlockMagnitude *out) {
    const Grid blocks = *given;
    Cell cell = cell_at(given, begin);
    for (int64_t index = begin; index < end; index++, next_cell(&blocks, &cell)) {
        const float *first = image + cell_origin(&blocks, &cell) * channels;
        int64_t right = second_pixel(&blocks, &cell, AXIS_ACROSS) * channels;
        int64_t down = second_pixel(&blocks, &cell, AXIS_DOWN) * channels;
        Floats peaks = {0};
        for (int64_t at = 0; at < channels; at += LANES) {
            int lanes = lanes_left(channels - at);
            peaks = at_least(peaks, block_peaks(first + at, right, down, lanes) *
                                        load_lanes(channel_weights + at, lanes));
        }
        UNROLLED for (int apart = LANES / 2; apart >= CHANNEL_SETS; apart /= 2) {
            peaks = at_least(peaks, exchange_lanes(peaks, apart));
        }
        Floats levels = peaks;
        UNROLLED for (int apart = CHANNEL_SETS / 2; apart > 0; apart /= 2) {
            peaks = at_least(peaks, exchange_lanes(peaks, apart));
            levels = at_most(levels, exchange_lanes(levels, apart));
        }
        out[index] =
            (BlockMagnitude){peaks[0], channels < FEWEST_CHANNELS_FOR_SETS ? peaks[0] : levels[0]};
    }
}

const MagnitudeKernels SIMD_SYMBOL(magnitude_kernels) = {filters_suit, measure_blocks};
