// The geometry of a window that slides over one to three spatial axes.
#pragma once

#include "vm/op/authoring.h"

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

const char *data_letters(int spatial_rank);   // "NCHW" for 2
const char *weight_letters(int spatial_rank); // "OIHW"

// For schemas' defaults, which have a value for each axis.
#define TWICE(value) value, value
#define THRICE(value) value, value, value

// Reads a list attribute that has a value for each axis, or one value for them all.
bool window_list(const OpCall *call, const char *attribute, int rank, int64_t *out_values);

// Starts a window over the spatial axes of a logical shape, with the call's strides, dilation and
// padding.
bool window_read(const OpCall *call, const Shape *data, const int64_t *kernel, Window *out_window);

// Reads only the padding, for a window that is otherwise set up.
bool window_read_padding(const OpCall *call, Window *window);

// The data, with an element for the window's padding, which must not be negative. A copy goes to
// scratch.
bool window_pad(const OpCall *call, const Window *window, const Tensor *data, int first_axis,
                const void *element, Tensor *out_padded);

// How many elements lie from the first tap to the last.
int64_t window_span(const WindowAxis *axis);

// Taps that are this many apart read inputs that are a whole number of strides apart.
int64_t window_period(const WindowAxis *axis);

// Works out `out`. With `ceil_mode`, the last window may hang over the padding's end.
bool window_slide(const OpCall *call, Window *window, bool ceil_mode);

// The logical shape of a result.
Shape window_result(const Window *window, int64_t batch, int64_t channels);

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
