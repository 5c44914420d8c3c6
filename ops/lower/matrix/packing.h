// Packs the right-hand side of matrix products into the panels that the microkernels read.
#pragma once

#include "kernels/conv/transforms.h"
#include "kernels/gemm/tiles.h"
#include "vm/plan/graph.h"

// `count` matrices of `depth` x `columns`, and the form to give them. It has no padding, so that
// the planner can compare recipes as bytes.
typedef struct Packing {
    const float *data;
    const float *scale; // for each column of each matrix, or NULL
    int64_t count;
    int64_t depth;
    int64_t columns;
    int64_t matrix_stride;
    int64_t depth_stride; // this or the next is 1
    int64_t column_stride;
    int64_t taps; // as in PanelCopy
    int64_t panel_width;
    WeightFormat format;
    WinogradMethod winograd; // for which the taps are transformed
} Packing;

// Of one packed matrix or panel, where Winograd's positions take the place of taps.
static inline int64_t packed_depth(const Packing *packing) {
    WinogradMethod method = packing->winograd;
    int side = method.patch * method.stride;
    return side ? packing->depth / method.kernel / method.kernel * side * side : packing->depth;
}

static inline size_t weight_size(WeightFormat format) {
    return is_half_format(format) ? sizeof(uint16_t) : sizeof(float);
}

// The most of the depth that is multiplied at a time, so that it stays in cache.
enum { DEPTH_BLOCK = 528 };

// The bytes from one packed matrix to the next.
size_t packed_matrix_size(const Packing *packing);

// For constants: packed once, when planning ends.
const PackedWeights *pack_for_plan(Graph *graph, const Wire *source, const Packing *packing);

// For weights that arrive with the call: packed now, into scratch.
const void *pack_for_call(Context *context, const Packing *packing);

// For use inside a task: packs one float32 matrix on this thread.
void pack_here(const Packing *packing, void *packed);
