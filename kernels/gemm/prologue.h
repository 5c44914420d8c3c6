// What a product of floats does to its data before multiplying it: a scale and a shift for each
// channel, and then a clamp.
#pragma once

#include <stdint.h>

#include "kernels/simd/dispatch.h"

typedef struct Prologue {
    const float *scale;
    const float *shift;
    float low;
    float high;
} Prologue;

// The same, for the part of each row that starts at this channel.
static inline Prologue prologue_from(const Prologue *prologue, int64_t channel) {
    return (Prologue){prologue->scale + channel, prologue->shift + channel, prologue->low,
                      prologue->high};
}

typedef struct PrologueKernel {
    // Each row of `out` has room for whole vectors.
    void (*apply)(Prologue prologue, float *out, int64_t out_stride, const float *in,
                  int64_t in_stride, int64_t rows, int64_t channels);
} PrologueKernel;

SIMD_DECLARE(PrologueKernel, prologue_kernel)
