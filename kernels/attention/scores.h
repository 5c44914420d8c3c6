// The parts of attention that are not packed products.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/simd/dispatch.h"

// `count` rows of `width` elements.
typedef struct Rows {
    const float *data;
    int64_t stride;
    int64_t count;
    int64_t width;
} Rows;

// The first two read keys and values where they lie, since one query does not repay packing them.
typedef struct AttentionKernels {
    // out[i] = vector . rows[i]
    void (*dot_rows)(float *out, const float *vector, const Rows *rows);
    // out = the sum of weights[i] * rows[i]
    void (*weigh_rows)(float *out, const float *weights, const Rows *rows);
    // Turns scores * scale + mask into the terms of their softmax, and gives the terms' sum. The
    // mask may be NULL.
    float (*exponentiate)(float *scores, int64_t count, float scale, const float *mask);
    // rows[i] *= scales[i]. Gives whether the results are all finite.
    bool (*scale_rows)(float *rows, int64_t stride, int64_t count, int64_t width,
                       const float *scales);
    // totals += rows, where the totals are dense
    void (*accumulate)(double *totals, const Rows *rows);
    // scores = tanh(scores * scale)
    void (*squash_scores)(float *scores, int64_t count, float scale);
    // scores = keep ? scores * scale : fill
    void (*select_scores)(float *scores, int64_t count, float scale, const uint8_t *keep,
                          float fill);
    // out = row * cos + (-second half of row, first half of row) * sin
    void (*rotate_halves)(float *out, const float *row, const float *cos, const float *sin,
                          int64_t half);
} AttentionKernels;

SIMD_DECLARE(AttentionKernels, attention_kernels)
