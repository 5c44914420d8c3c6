// Convolution of channels-last images that is depthwise or has narrow groups.
#pragma once

#include "kernels/gemm/epilogue.h"
#include "vm/value/dtype.h"

// One row of the result. Taps that fall in the padding are skipped.
typedef struct SlidingRow {
    // The window's rows are `row_step` apart from `in + start`, and wrap around at `ring_size`
    // unless that is 0.
    const float *in;
    int64_t start;
    int64_t row_step;
    int64_t ring_size;
    int64_t row_count;
    int64_t channels;
    int64_t in_stride; // from one pixel to the next
    int64_t out_stride;
    int64_t in_width;
    int64_t out_width;
    int64_t kernel; // along the row, as are the next three
    int64_t stride;
    int64_t dilation;
    int64_t pad;
    const float *weights; // for each tap from that first row on, `weight_stride` apart
    int64_t weight_stride;
    // There are weights for each of a group's inputs at every tap. Several inputs need at
    // least as many outputs, which must divide a vector.
    int64_t group_inputs;
    int64_t group_outputs;
    int64_t in_channels;
    const int32_t *bias; // for each channel, added to the sums of a layer of bytes. Or NULL.
    void *out;           // float32, unless the epilogue says otherwise
    Epilogue epilogue;
} SlidingRow;

typedef struct SlidingKernels {
    // A band of rows, which differ only in where their inputs, weights and results are.
    void (*slide_rows)(const SlidingRow *rows, int count);
    // Bytes less their zero point. Float32 holds their sums of products exactly.
    void (*centre_bytes)(float *to, const void *from, int64_t count, DType dtype, int32_t zero);
} SlidingKernels;

SIMD_DECLARE(SlidingKernels, sliding_kernels)
