// The reduction engine: combines a tensor's elements along any set of axes. The order is a tree
// that the thread count does not change, which keeps long sums accurate.
//
// No tensor here holds 16-bit floats. Without `tuned`, the vector loops are not used.
#pragma once

#include "kernels/reduce/reduce_loops.h"
#include "vm/core/context.h"
#include "vm/value/axes.h"
#include "vm/value/element_loop.h"

// The elementwise loop that combines two runs.
ElementLoop *reduction_combiner(Reduction reduction, DType dtype);

// Writes the results, in the tensor's dtype, to `out`. With no elements a sum is 0 and a product 1.
bool reduce_into(Context *context, bool tuned, Reduction reduction, const Tensor *tensor, Axes axes,
                 void *out);

// The same into a scratch tensor of the reduced shape, which broadcasts against the original.
bool reduce_to_scratch(Context *context, bool tuned, Reduction reduction, const Tensor *tensor,
                       Axes axes, Tensor *out_result);

enum { CHUNK_ELEMENTS = 4096 };

// Reduces the middle axis of up to CHUNK_ELEMENTS elements, on the calling thread. The buffer has
// room for them all.
void reduce_tile(Reduction reduction, DType dtype, AxisSplit tile, const void *in, void *out,
                 void *buffer);

// The first level of the tree, for a tensor of shape (rows, length, 1): a result for each
// CHUNK_ELEMENTS of a row.
bool reduce_each_chunk(Context *context, bool tuned, Reduction reduction, const Tensor *tensor,
                       Tensor *out_chunks);
