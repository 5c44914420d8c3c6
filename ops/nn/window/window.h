// Reads a sliding window from an operator's attributes.
#pragma once

#include "kernels/conv/window.h"
#include "vm/op/authoring.h"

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

#define SHORT_DATA_ATTR CHOICE_ATTR("short_data", "refuse", "overhang", "pad")

// Works out `out`. With `ceil_mode`, the last window may hang over the padding's end.
// SHORT_DATA_ATTR says what becomes of data that falls short of one window by less than a stride.
bool window_slide(const OpCall *call, Window *window, bool ceil_mode);

// The logical shape of a result.
Shape window_result(const Window *window, int64_t batch, int64_t channels);

// Fails if a gradient's logical shape is known to differ from the result's.
bool expect_gradient(const OpCall *call, const Shape *expected, const Shape *found);
