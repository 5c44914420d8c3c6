// The driver of depthwise convolution and of pooling, on channels-last float32 images.
#pragma once

#include "kernels/conv/conv.h"
#include "kernels/conv/sliding_row.h"

// A window is one running sum, whose error grows with its taps.
enum { MOST_SLIDING_TAPS = 1024 };

typedef struct Sliding {
    int64_t batch;
    WindowAxis height;
    SlidingRow first_row;
    const float *row_divisors; // of an average, for each row of the result
} Sliding;

// For a window of one or two dimensions.
Sliding sliding_over(SlidingKind kind, const Window *window, const Tensor *image, void *out);

// For packed weights that are finite, since the padding is skipped and not multiplied.
Sliding sliding_depthwise(const ConvLayer *layer, const Tensor *image, void *out);

// One row of the result, counted through the batch. If `ring` is set, the input's rows are read
// from there, where they take turns in as many places as the window spans.
SlidingRow sliding_row(const Sliding *sliding, int64_t index, const float *ring);

bool sliding_run(Context *context, const Sliding *sliding);
