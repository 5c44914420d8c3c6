// The rows of A for a convolution, which are read from the image in place of an im2col matrix.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PATCH_AXES = 4, MOST_MASKED_TAPS = 64 };

// There is one for each output pixel, in (batch, depth, height, width).
typedef struct Patches {
    int64_t counts[PATCH_AXES];
    int64_t strides[PATCH_AXES];
    const int64_t *taps;   // where each of the weights' runs starts in a patch
    const int64_t *pixels; // the only ones that are wanted, or NULL for all
    // If the image has no padding of its own: for each place along each axis after the batch, a bit
    // for each tap that is inside the image. Only for floats, with finite weights.
    const uint64_t *masks[PATCH_AXES];
} Patches;

// Where `count` rows start, from row `first` on, and their masks if there are any.
void find_patches(const Patches *patches, int64_t first, int64_t count, int64_t *out_offsets,
                  uint64_t *out_masks);

static inline bool has_masks(const Patches *patches) { return patches->masks[PATCH_AXES - 1]; }
