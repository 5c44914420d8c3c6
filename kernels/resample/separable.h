// The engine behind resizing: applies a table of source positions and weights along each axis.
#pragma once

#include "vm/value/scratch.h"

struct ElementRun;

// Output position `i` of the axis is the sum over `k` of `weights[i * taps + k]` times the element
// at `sources[i * taps + k]`. The sources of a position are neighbours, apart from repeats.
// There are at least two taps, or one tap and no weights: elements are then only moved.
typedef struct AxisFilter {
    int axis;
    int64_t size; // of the result
    int64_t taps;
    const int64_t *sources;
    const double *weights;
} AxisFilter;

// The filters are in the order of their axes, and either all have weights or none has. Weighted
// sums are made in `working`, float32 or float64, along the last axis first, and then converted to
// the result's dtype. If all is float32, the result may have a row stride and `post_ops`.
bool separable_apply(Context *context, const Tensor *in, const AxisFilter *filters, int count,
                     DType working, const struct ElementRun *post_ops, const Tensor *out);
