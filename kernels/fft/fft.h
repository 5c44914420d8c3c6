// The discrete Fourier transform, in O(n log n) steps for every length.
#pragma once

#include "kernels/fft/butterflies.h"
#include "vm/core/context.h"

// Many transforms of one length. The callbacks run on worker threads, on elements that lie
// `stride` apart.
typedef struct FourierBatch {
    int64_t count;
    int64_t length;
    void (*read)(const void *data, int64_t index, Complex *out_signal, int64_t stride);
    void (*write)(const void *data, int64_t index, const Complex *spectrum, int64_t stride);
    const void *data;
} FourierBatch;

// The forward transform, without scaling.
bool fft_run(Context *context, bool tuned, const FourierBatch *batch);
