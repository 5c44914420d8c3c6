// The pooling engine, for one to three spatial axes in any layout and dtype.
#pragma once

#include "kernels/conv/window.h"
#include "kernels/pool/pool_loops.h"
#include "vm/value/layout.h"

struct ElementRun;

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

// The inputs that an output reads along one axis, `dilation` apart.
Terms pool_inputs(const Pool *pool, int axis, int64_t output);

// An average's divisor is the product of these over the axes. Never 0.
int64_t pool_divisor(const Pool *pool, int axis, int64_t output);

// For a dtype of at least four bytes, other than uint32. There is no average of int32.
const PoolLoops *pool_loops(bool tuned, DType dtype);

// Computes a result that is not empty. Averages of integers are truncated.
bool pool_compute(Context *context, bool tuned, const Pool *pool, const Tensor *data,
                  const Tensor *out);

// The same in one pass, for a channels-last float32 image. It and the result may have a row
// stride. `post_ops` may be NULL.
bool pool_suits_sliding(const Pool *pool);
bool pool_sliding(Context *context, const Pool *pool, const Tensor *image,
                  const struct ElementRun *post_ops, const Tensor *out);

// The mean of each channel of such images, dequantised. Each has 1 to MOST_BYTE_PIXELS pixels.
enum { MOST_BYTE_PIXELS = 1 << 22 };
bool pool_means_of_bytes(Context *context, const Tensor *image, float scale, int32_t zero,
                         float *out);

// For each window of a max pooling of float64 in NCHW order: the index in the whole of `data` of
// its first NaN or maximum, or -1 if it holds only padding. `column_major` numbers each image's
// elements with its first axis fastest.
bool pool_argmax(Context *context, const Window *window, const double *data, bool column_major,
                 const Tensor *out);
