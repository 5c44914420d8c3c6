// Adds up the contributions that overlap in a transposed convolution.
#pragma once

#include <stdint.h>

#include "kernels/simd/dispatch.h"

// `count` runs of `length` outputs, each the sum of as long a run from every term.
typedef struct Overlap {
    const float **terms;
    const float **factors; // NULL, or what each term is multiplied by, alike in all its runs
    int64_t term_count;
    int64_t count;
    int64_t length;
    int64_t term_stride; // from one run to the next
    int64_t out_stride;
} Overlap;

typedef struct OverlapKernels {
    void (*add)(const Overlap *overlap, float *out);
} OverlapKernels;

SIMD_DECLARE(OverlapKernels, overlap_kernels)
