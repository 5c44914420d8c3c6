// The parts of attention that are not packed products.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/simd/dispatch.h"

enum { MOST_WEIGHED_ROWS = 128 };

// `count` rows of `width` elements.
typedef struct Rows {
    const void *data;
    int64_t stride;
    int64_t count;
    int64_t width;
} Rows;

// The terms of a softmax are e^(score - peak). The peak is never -infinity.
typedef struct SoftmaxSum {
    double peak;
    double total;
} SoftmaxSum;

// For one dtype. The first two read keys and values where they lie, since one query does not repay
// packing them. As they finish with `rows`, they start to fetch `next`.
typedef struct ScoreKernels {
    // out[i][j] = vectors[i] . rows[j]
    void (*dot_rows)(void *out, int64_t out_stride, const Rows *vectors, const Rows *rows,
                     const Rows *next);
    // out[i] = the sum of weights[i][j] * rows[j], for 1 to MOST_WEIGHED_ROWS rows. It is dense.
    void (*weigh_rows)(void *out, const Rows *weights, const Rows *rows, const Rows *next);
    // Turns scores * scale + mask into the terms of their softmax. The mask may be NULL.
    SoftmaxSum (*exponentiate)(void *scores, int64_t count, double scale, const void *mask);
    // rows[i] *= scales[i]. Gives whether the results are all finite.
    bool (*scale_rows)(void *rows, int64_t stride, int64_t count, int64_t width,
                       const double *scales);
    // totals += rows * factor, where the totals are dense
    void (*accumulate)(double *totals, const Rows *rows, double factor);
    // scores = tanh(scores * scale)
    void (*squash)(void *scores, int64_t count, double scale);
    // scores = keep ? scores * scale : fill
    void (*select)(void *scores, int64_t count, double scale, const uint8_t *keep, double fill);
} ScoreKernels;

typedef struct AttentionKernels {
    ScoreKernels float32;
    ScoreKernels float64;
    // out = row * cos + (-second half of row, first half of row) * sin
    void (*rotate_halves)(float *out, const float *row, const float *cos, const float *sin,
                          int64_t half);
} AttentionKernels;

SIMD_DECLARE(AttentionKernels, attention_kernels)
