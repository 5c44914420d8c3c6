// Sets of a tensor's axes, and a tensor seen around one axis.
#pragma once

#include "vm/value/tensor.h"

// A bit for each axis.
typedef unsigned Axes;

static inline bool has_axis(Axes axes, int axis) { return axes >> axis & 1; }

// The axes from `first` to the last of `rank`.
static inline Axes axes_from(int first, int rank) { return (1U << rank) - (1U << first); }

// How many elements make each result of a reduction over these axes.
int64_t reduced_count(const Tensor *tensor, Axes axes);

// The tensor's shape with these axes as 1.
Shape reduced_shape(const Tensor *tensor, Axes axes);

// A tensor as three axes: those before one of its own, that axis, and those after it. A slab is the
// elements with one outer index, and a line is those with one outer and one inner index.
typedef struct AxisSplit {
    int64_t outer;
    int64_t length;
    int64_t inner;
} AxisSplit;

AxisSplit split_at_axis(const Tensor *tensor, int axis);

// Where a line's first element is. Lines are numbered through the outer and inner axes.
static inline int64_t line_start(AxisSplit split, int64_t line) {
    if (split.inner == 1) {
        return line * split.length;
    }
    return line + line / split.inner * split.inner * (split.length - 1);
}
