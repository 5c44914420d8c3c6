// Maxima and averages of float32 windows along one axis.
#pragma once

#include <stdint.h>

#include "kernels/simd/dispatch.h"

// For each repeat, `width` neighbouring results fold `taps` runs of the input. Steps are in
// elements.
typedef struct WindowFold {
    void *out;
    const void *in;
    int64_t repeats;
    int64_t out_step;
    int64_t in_step;
    int64_t width;
    int64_t taps;
    int64_t tap_step;
    bool resumes; // from what `out` holds; otherwise there is at least one tap
    int64_t divisor;
} WindowFold;

typedef void WindowLoop(const WindowFold *fold);

typedef struct WindowKernels {
    WindowLoop *maximum;
    WindowLoop *average;
} WindowKernels;

SIMD_DECLARE(WindowKernels, window_kernels)
