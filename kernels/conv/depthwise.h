// The driver of depthwise convolution on channels-last float32 images.
#pragma once

#include "kernels/conv/conv.h"
#include "kernels/conv/depthwise_row.h"

// A window is one running sum, whose error grows with its taps.
enum { MOST_SLIDING_TAPS = 1024 };

typedef struct Sliding {
    int64_t batch;
    WindowAxis height;
    SlidingRow first_row;
    int64_t bands; // in each image
    int64_t band_rows;
    int64_t ring_rows;
} Sliding;

// For packed weights that are finite, since the padding is skipped and not multiplied.
Sliding sliding_depthwise(const ConvLayer *layer, const Tensor *image, void *out);

// Neighbouring rows of one image's result, counted through the batch.
enum { TALLEST_BAND = 8 };

// Makes the bands as even as they can be, and numerous enough for the threads.
void sliding_set_bands(Sliding *sliding, int64_t most_rows, int threads);

Terms sliding_band(const Sliding *sliding, int64_t index);

// One row of the result. If `ring` is set, the input's rows are read from there, where they take
// turns in `ring_rows` places.
SlidingRow sliding_row(const Sliding *sliding, int64_t index, const float *ring);
