// One pass of Stockham's fast Fourier transform, for any small prime or four.
#pragma once

#include <stdint.h>

#include "kernels/simd/dispatch.h"

enum { LARGEST_RADIX = 97 };

typedef struct Complex {
    double re;
    double im;
} Complex;

// `span` interleaved transforms of length `radix * groups` become `radix * span` of length
// `groups`. This does some of the groups, and some of the span.
typedef struct Butterflies {
    const Complex *from;
    Complex *to;
    const Complex *roots; // all those of unity for the whole length, clockwise
    int radix;
    int64_t groups;
    int64_t span;
    int64_t root_step; // the span of one signal, where several are interleaved
    int64_t first_group, end_group;
    int64_t first, end;
} Butterflies;

typedef struct ButterflyKernel {
    void (*run)(const Butterflies *pass);
} ButterflyKernel;

SIMD_DECLARE(ButterflyKernel, butterfly_kernel)
