// Maxima and averages of float32 windows along one axis.
#pragma once

#include <stdint.h>

#include "kernels/simd/dispatch.h"

// For each repeat, `width` neighbouring results each combine `taps` inputs. Steps are in
// elements.
typedef struct PoolRun {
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
} PoolRun;

typedef void PoolLoop(const PoolRun *run);

typedef struct PoolLoops {
    PoolLoop *maximum;
    PoolLoop *average;
} PoolLoops;

SIMD_DECLARE(PoolLoops, float_pool_loops)
