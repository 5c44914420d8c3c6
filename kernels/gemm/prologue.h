// What a product of floats does to its data before multiplying it: a scale and a shift for each
// channel, and then a clamp; and last, it applies any floors.
#pragma once

#include <stdint.h>

#include "kernels/simd/dispatch.h"

typedef struct Prologue {
    const float *scale; // NULL if it only applies floors
    const float *shift;
    float low;
    float high;
    const float *floors; // or NULL. A smaller magnitude than its channel's becomes 0.
} Prologue;

// The same, if it has a scale, for the part of each row that starts at this channel.
static inline Prologue prologue_from(const Prologue *prologue, int64_t channel) {
    return (Prologue){prologue->scale + channel, prologue->shift + channel, prologue->low,
                      prologue->high, prologue->floors ? prologue->floors + channel : 0};
}

typedef struct PrologueKernel {
    void (*apply)(Prologue prologue, float *out, int64_t out_stride, const float *in,
                  int64_t in_stride, int64_t rows, int64_t channels);
} PrologueKernel;

SIMD_DECLARE(PrologueKernel, prologue_kernel)
