// The reduction engine: combines a tensor's elements along any set of axes. The order depends on
// the shape alone, and is a tree, which keeps long sums accurate.
#pragma once

#include "kernels/reduce/folds.h"
#include "vm/op/authoring.h"

// A bit for each axis.
typedef unsigned Axes;

static inline bool has_axis(Axes axes, int axis) { return axes >> axis & 1; }

// The axes from `first` to the last of `rank`.
static inline Axes axes_from(int first, int rank) { return (1U << rank) - (1U << first); }

// Reads the list attribute `axis`. None and an empty list mean all axes.
bool attr_axes(const OpCall *call, int rank, Axes *out_axes);
bool listed_axes(const OpCall *call, Ints list, int rank, Axes *out_axes);

// How many elements make each result.
int64_t folded_count(const Tensor *tensor, Axes axes);

// The tensor's shape with these axes as 1.
Shape folded_shape(const Tensor *tensor, Axes axes);

// A tensor seen as three axes around one of its own.
typedef struct Lanes {
    int64_t outer;
    int64_t length;
    int64_t inner;
} Lanes;

Lanes lanes_along(const Tensor *tensor, int axis);

// Where a lane's first element is. Lanes are counted through the outer and inner axes.
static inline int64_t lane_start(Lanes lanes, int64_t lane) {
    if (lanes.inner == 1) {
        return lane * lanes.length;
    }
    return lane + lane / lanes.inner * lanes.inner * (lanes.length - 1);
}

// Whether the vector row kernels apply: each result comes from one contiguous float32 row, of
// `folded_count` elements.
bool folds_vector_rows(const OpCall *call, const Tensor *tensor, Axes axes);

// Writes the results, in the tensor's dtype, to `out`. With no elements a sum is 0 and a product 1.
bool fold_into(const OpCall *call, Fold fold, const Tensor *tensor, Axes axes, void *out);

// These give a scratch tensor of the folded shape, which broadcasts against the original.
bool fold_to_scratch(const OpCall *call, Fold fold, const Tensor *tensor, Axes axes,
                     Tensor *out_result);
bool mean_to_scratch(const OpCall *call, const Tensor *floats, Axes axes, Tensor *out_mean);

// The first pass of a long fold. It takes a tensor with the three axes of its lanes, and gives one
// result for each `rows_in_chunk` rows.
int64_t rows_in_chunk(Lanes lanes);
bool fold_each_chunk(const OpCall *call, Fold fold, const Tensor *tensor, Tensor *out_chunks);
