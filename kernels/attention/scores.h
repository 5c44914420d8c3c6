// The parts of attention that are not packed products.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/simd/dispatch.h"
#include "vm/value/dtype.h"

enum { MOST_WEIGHED_ROWS = 128 };

// A tile of keys or values is read from memory once, and then from the first-level cache.
enum { TILE_ROWS = 16 };

// `count` rows of `width` elements.
typedef struct Rows {
    const void *data;
    int64_t stride;
    int64_t count;
    int64_t width;
} Rows;

// The terms of a softmax are e^(score - peak), times a constant. The peak is never -infinity.
typedef struct SoftmaxSum {
    double peak;
    double total;
} SoftmaxSum;

// Scores that stand for scores * scale + mask. The mask may be NULL.
typedef struct ScoreRow {
    void *scores;
    double scale;
    const void *mask;
} ScoreRow;

// So many rows of so many scores are exponentiated side by side.
enum { MOST_SIDE_BY_SIDE = 16, LONGEST_SHORT_ROW = 512 };

// Keys or values, which are read where they lie, since one query does not repay packing them.
typedef struct CacheRows {
    Rows rows;
    const void *next; // rows like them, to be fetched as they run out
    DType dtype;
    float *tile; // room to widen floats of 16 bits
} CacheRows;

// For one dtype.
typedef struct ScoreKernels {
    // out[i][j] = vectors[i] . keys[j]
    void (*dot_rows)(void *out, int64_t out_stride, const Rows *vectors, const CacheRows *keys);
    // out[i] = the sum of weights[i][j] * values[j], for 1 to MOST_WEIGHED_ROWS values. It is
    // dense.
    void (*weigh_rows)(void *out, const Rows *weights, const CacheRows *values);
    // Turns scores * scale + mask into the terms of their softmax. The mask may be NULL.
    SoftmaxSum (*exponentiate)(void *scores, int64_t count, double scale, const void *mask);
    // rows[i] *= scales[i]. Gives whether the results are all finite.
    bool (*scale_rows)(void *rows, int64_t stride, int64_t count, int64_t width,
                       const double *scales);
    // totals += rows * factor, where the totals are dense
    void (*accumulate)(double *totals, const Rows *rows, double factor);
    // scores = tanh(scores * scale)
    void (*squash)(void *scores, int64_t count, double scale);
    // scores = keep ? scores * scale : fill. A NULL mask keeps none.
    void (*select)(void *scores, int64_t count, double scale, const uint8_t *keep, double fill);
    // scores = scores * scale + *term
    void (*shift)(void *scores, int64_t count, double scale, const void *term);
} ScoreKernels;

typedef struct AttentionKernels {
    ScoreKernels float32;
    ScoreKernels float64;
    // Like `exponentiate`, for short rows of float32 that have room for whole cache lines. It gives
    // only their totals.
    void (*exponentiate_short)(const ScoreRow *rows, int64_t row_count, int64_t count,
                               float totals[MOST_SIDE_BY_SIDE]);
    // out = row * cos + (-second half of row, first half of row) * sin
    void (*rotate_halves)(float *out, const float *row, const float *cos, const float *sin,
                          int64_t half);
} AttentionKernels;

SIMD_DECLARE(AttentionKernels, attention_kernels)
