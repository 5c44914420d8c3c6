// The vector loops of support vector machines.
#pragma once

#include <stdint.h>

#include "kernels/simd/dispatch.h"

typedef enum SvmKernelKind { KERNEL_POLYNOMIAL, KERNEL_RBF, KERNEL_SIGMOID } SvmKernelKind;

typedef struct SvmKernel {
    SvmKernelKind kind;
    float gamma;
    float coef0;
    float degree;
} SvmKernel;

// Some rows against one of the GEMM's packed panels.
typedef struct PanelDistances {
    const float *rows;
    int64_t row_count;
    int64_t depth;
    const float *panel;
    int64_t width; // whole vectors
    float *out;
    int64_t out_stride;
} PanelDistances;

typedef struct SimilarityLoops {
    // Sums squared differences. Expanding the square into a product would cancel the digits of
    // features that lie far from zero.
    void (*squared_distances)(const PanelDistances *job);
    // Turns products, or squared distances, into the kernel's values.
    void (*apply_kernel)(const SvmKernel *kernel, float *values, int64_t count);
    // Adds the values' product with each of some rows of coefficients to its sum.
    void (*add_products)(const float *values, int64_t count, const float *coefficients,
                         int64_t stride, int64_t rows, double *sums);
} SimilarityLoops;

SIMD_DECLARE(SimilarityLoops, similarity_loops)
