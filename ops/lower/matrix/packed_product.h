// Blocks and threads the products of matrices, or of an image's patches, with packed weights.
#pragma once

#include "ops/lower/matrix/packing.h"
#include "ops/lower/worker_blocks.h"
#include "vm/value/broadcast.h"

enum { PATCH_AXES = 4 };

// The left-hand rows of a convolution: one for each output pixel, in (batch, depth, height, width).
typedef struct Patches {
    int64_t counts[PATCH_AXES];
    int64_t strides[PATCH_AXES];
    const int64_t *taps;
    int64_t tap_count;
} Patches;

// `count` products of `rows` x `depth` and `depth` x `columns`, none of them empty. Each `_step` is
// from one product to the next, in elements, but in bytes for the weights.
typedef struct PackedProduct {
    int64_t count;
    int64_t rows;
    int64_t depth;
    int64_t columns;
    const float *a;
    int64_t a_stride; // between rows, without `patches`
    int64_t a_step;
    const Patches *patches;
    const char *weights;
    WeightFormat format;
    size_t weights_step;
    float *out;
    int64_t out_stride;
    int64_t out_step;
    Finish finish;
    IntegerFinish integers;
    int64_t bias_step;
    const ElementRun *epilogue; // over `out`, or NULL
} PackedProduct;

bool multiply_packed(Context *context, const PackedProduct *product);

// For use inside a task: one product with float32 weights and no epilogue, on this thread.
void multiply_packed_here(const PackedProduct *product);
