// Keeps Winograd's method to the filters and the tiles on which it is accurate.
//
// The transforms mix all pixels of a patch, so an output's error follows the largest of them, even
// one that is outside its window. A tile is therefore accepted only if its patch is even: no
// magnitude in it is over EVENNESS times the level of any block, an aligned two pixels along each
// axis that is transformed. Every window holds such a block, so its own data then bounds its error.
// The parts of a long filter are screened as one patch, and the taps along other axes apart.
//
// A block's level is its largest magnitude. With enough channels, it is the least of those of four
// interleaved sets of channels, so that a few large channels cannot hide an outlier in the others.
#pragma once

#include "kernels/conv/winograd/tiles.h"

enum { EVENNESS = 32 };

// With more padding than this, a window might hold no block. A causal filter has one tap more, and
// its first tiles are rejected.
static inline int64_t widest_even_padding(const WindowAxis *axis) {
    return (axis->kernel - 2) * axis->dilation;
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

// Gives, in scratch, whether each tile has a patch that is not even. NaN is passed over here, and
// found in the tile's results. The image is not empty.
atomic_bool *screen_tiles(Context *context, const ConvShape *conv, WinogradMethod method,
                          const float *channel_weights, const Tensor *image);
