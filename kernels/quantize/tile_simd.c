#include "kernels/quantize/tile.h"

#include <float.h>

#include "kernels/simd/bytes.h"

// How many steps beyond the codes' own a block's range is tried in. More steps are finer, and clip
// the extremes. Only 4 bits gain from the search.
static const float EXTRA_STEPS[] = {0, -0.6F, 0.5F, 1, 1.5F, 2.2F};

typedef struct Block {
    const float *weights; // a tile's row apart
    int size;
    float last_code;
    Floats middle;
    Floats range;
} Block;

typedef struct Grid {
    Floats scale;
    Floats zero;
} Grid;

ALWAYS_INLINE Floats weight_at(const Block *block, int64_t k) {
    return load(block->weights + k * TILE_ROWS);
}

ALWAYS_INLINE Floats nearest_code(const Block *block, Floats steps) {
    return round_small(at_most(at_least(steps, splat(0)), splat(block->last_code)));
}

// The range includes zero, which then has an exact code.
ALWAYS_INLINE bool measure_range(Block *block) {
    Floats low = {0};
    Floats high = {0};
    Int32s is_unfit = {0};
    for (int k = 0; k < block->size; k++) {
        Floats weight = weight_at(block, k);
        low = at_most(weight, low);
        high = at_least(weight, high);
        is_unfit |= ~((Floats)((Int32s)weight & INT32_MAX) <= (float)LARGEST_WEIGHT);
    }
    block->middle = (low + high) * 0.5F;
    block->range = at_least(high - low, splat(1024 * FLT_MIN));
    return !lane_bits(is_unfit);
}

// Rounds the block onto so many steps, and fits the scale to those codes by least squares. The gain
// is how much of the block's sum of squares they then explain, in units of its range.
ALWAYS_INLINE Grid fit_grid(const Block *block, float steps, Floats *out_gain) {
    Floats factor = steps / block->range;
    Floats zero = nearest_code(block, block->last_code / 2 - block->middle * factor);
    Floats products = {0};
    Floats squares = {0};
    for (int k = 0; k < block->size; k++) {
        Floats exact = weight_at(block, k) * factor;
        Floats rounded = nearest_code(block, exact + zero) - zero;
        products += exact * rounded;
        squares += rounded * rounded;
    }
    Floats slope = choose(squares > 0, products / at_least(squares, splat(1)), splat(1));
    *out_gain = slope * products / (steps * steps);
    return (Grid){slope / factor, zero};
}

ALWAYS_INLINE Grid best_grid(const Block *block, size_t tries) {
    Grid best = {0};
    Floats best_gain = splat(-1);
    for (size_t i = 0; i < tries; i++) {
        Floats gain;
        Grid grid = fit_grid(block, block->last_code + EXTRA_STEPS[i], &gain);
        Int32s is_better = gain > best_gain;
        best.scale = choose(is_better, grid.scale, best.scale);
        best.zero = choose(is_better, grid.zero, best.zero);
        best_gain = choose(is_better, gain, best_gain);
    }
    // To float16's precision, so that only its range can keep a scale from being stored in it.
    best.scale = (Floats)(((Int32s)best.scale + 0x1000) & -0x2000);
    return best;
}

// Gives whether any code of each lane is not the zero.
ALWAYS_INLINE Int32s write_codes(const Block *block, Grid grid, int bits, uint32_t *words) {
    Floats factor = 1 / grid.scale;
    Int32s has_values = {0};
    for (int k = 0; k < block->size; words += TILE_ROWS) {
        Uint32s word = {0};
        for (int shift = 0; shift < 32; shift += bits, k++) {
            Floats code = nearest_code(block, weight_at(block, k) * factor + grid.zero);
            word |= (Uint32s) __builtin_convertvector(code, Int32s) << shift;
            has_values |= code != grid.zero;
        }
        memcpy(words, &word, sizeof word);
    }
    return has_values;
}

static bool quantize(QuantizeTile *tile, int block_size, int bits) {
    for (int row = 0; row < TILE_ROWS; row += LANES) {
        Block block = {&tile->weights[0][row], block_size, (float)((1 << bits) - 1)};
        if (!measure_range(&block)) {
            return false;
        }
        Grid grid = best_grid(&block, bits == 4 ? COUNT_OF(EXTRA_STEPS) : 1);
        Int32s has_values = write_codes(&block, grid, bits, &tile->words[0][row]);
        store(tile->scales + row, choose(has_values, grid.scale, splat(0)));
        store_low_bytes(tile->zeros + row, __builtin_convertvector(grid.zero, Int32s), LANES);
    }
    return true;
}

const TileKernels SIMD_SYMBOL(tile_kernels) = {quantize};
