// Keeps Winograd's method to the filters and the tiles on which it is accurate.
//
// The transforms mix all pixels of a patch, so an output's error follows the largest of them, even
// one that is outside its window. A tile is therefore accepted only if its patch is even: no
// magnitude in it is over EVENNESS times the level of any aligned two by two pixels. Every window
// holds such a block, so its own data then bounds its error.
//
// A block's level is its largest magnitude. With enough channels, it is the least of those of four
// interleaved sets of channels, so that a few large channels cannot hide an outlier in the others.
#pragma once

#include "kernels/conv/winograd/tiles.h"

enum { EVENNESS = 32 };

// With more padding than this allows, a window might hold no block.
static inline bool pads_suit_winograd(const WindowAxis *axis) {
    return max_int(axis->pad_before, axis->pad_after) <= axis->kernel - 2;
}

// No filter suits that selects, copies or counts, since those must stay exact: one that is over a
// quarter zeros, or holds only whole numbers of 256ths. Nor does one without a negative weight,
// whose sums of non-negative data must not fall below 0, or one that ignores a channel which
// another uses, since that channel's size says nothing of its sums. For each input channel, this
// also gives the most that it counts in any filter, beside that filter's largest weight. Magnitudes
// are multiplied by that, so that channels in unlike units can be compared. The weights' format is
// float32.
bool screen_filters(Context *context, const Weights *weights, int64_t channels,
                    float *out_channel_weights, bool *out_suit);

// Lays out the tiles, and rejects those whose patches are not even. NaN is passed over here, and
// found in the tile's results.
bool screen_tiles(Context *context, const ConvShape *conv, WinogradMethod method,
                  const float *channel_weights, const Tensor *image, TileGrid *out_grid);

int64_t count_rejected(const TileGrid *grid);
