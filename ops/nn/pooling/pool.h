// Max and average pooling in one to three dimensions: sliding, adaptive and global.
#pragma once

#include "kernels/conv/windows.h"
#include "ops/nn/window/layout.h"
#include "ops/nn/window/window.h"

// An operator's `variant` is its spatial rank, with these flags.
enum { POOL_AVERAGE = 4, POOL_ADAPTIVE = 8, POOL_GLOBAL = 16 };

// Padding takes no part in a maximum. A window that holds nothing else gives the dtype's lowest
// finite value, or an average of 0. Before the run, any size may be unknown.
typedef struct Pool {
    bool is_average;
    bool counts_padding; // in an average's divisor; what hangs over its end never counts
    // The windows vary, so only `in` and `out` describe them. Global pooling, and adaptive pooling
    // whose outputs divide its inputs, are given as sliding windows instead.
    bool is_adaptive;
    int64_t batch;
    int64_t channels;
    Window window;
    Layout layout; // of the data and the result; spatial axes are not split
} Pool;

// Checks operand `data` against the attributes.
bool pool_geometry(const OpCall *call, int data, Pool *out_pool);

// The inputs that an output reads along one axis, `dilation` apart.
Terms pool_inputs(const Pool *pool, int axis, int64_t output);

// An average's divisor is the product of these over the axes. Never 0.
int64_t pool_divisor(const Pool *pool, int axis, int64_t output);

// For a dtype of at least four bytes, other than uint32. There is no average of int32.
const WindowKernels *pool_loops(const OpCall *call, DType dtype);

// Computes a result that is not empty. Averages of integers are truncated.
bool pool_compute(const OpCall *call, const Pool *pool, const Tensor *data, const Tensor *out);

ShapeRule pool_shape;
extern const AttrSpec MAX_POOL2D_ATTRS[];
extern const AttrSpec AVG_POOL2D_ATTRS[];
