// The geometry of a window that slides over one to three spatial axes.
#pragma once

#include "vm/core/context.h"
#include "vm/value/tensor.h"

enum { MAX_SPATIAL_RANK = 3 };

// Output `o` reads input `o * stride + tap * dilation - pad_before`, for each tap below `kernel`.
// In a transposed convolution, input `o` adds to that output instead.
// Before the run, `in`, `out` and `kernel` may be unknown.
typedef struct WindowAxis {
    int64_t in;
    int64_t out;
    int64_t kernel;
    int64_t stride;
    int64_t dilation;
    int64_t pad_before;
    int64_t pad_after;
} WindowAxis;

typedef struct Window {
    int rank;
    WindowAxis axes[MAX_SPATIAL_RANK];
} Window;

// The logical axes of data and of weights. Spatial axes follow these two.
enum { AXIS_BATCH, AXIS_CHANNEL, AXIS_SPATIAL };
enum { AXIS_OUTPUTS, AXIS_INPUTS };

// Axis `back` of a window, counted from 1 at the width. Those beyond its rank have size 1.
static inline WindowAxis axis_from_end(const Window *window, int back) {
    return back <= window->rank ? window->axes[window->rank - back] : (WindowAxis){1, 1, 1, 1, 1};
}

// Over all axes: the taps of a window, and the inputs and outputs of an image.
int64_t window_taps(const Window *window);
int64_t window_inputs(const Window *window);
int64_t window_outputs(const Window *window);

// How many elements lie from the first tap to the last.
int64_t window_span(const WindowAxis *axis);

// Taps that are this many apart read inputs that are a whole number of strides apart.
int64_t window_period(const WindowAxis *axis);

// The data, with `element` in the window's padding, which must not be negative. The spatial axes
// start at `first_axis`. A copy goes to scratch.
bool window_pad(Context *context, const Window *window, const Tensor *data, int first_axis,
                const void *element, Tensor *out_padded);

// Some terms of an arithmetic sequence.
typedef struct Terms {
    int64_t first; // the index of the first, not its value
    int64_t count;
} Terms;

// Which of the `count` terms `start + i * step` lie in [0, limit). The step is positive.
static inline Terms terms_within(int64_t start, int64_t step, int64_t count, int64_t limit) {
    int64_t first = start < 0 ? ceil_divide(-start, step) : 0;
    int64_t end = start + (count - 1) * step < limit ? count : ceil_divide(limit - start, step);
    return first < end ? (Terms){first, end - first} : (Terms){0, 0};
}
