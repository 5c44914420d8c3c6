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

// Some rows' products with some vectors, or their squared distances, which become the kernel's
// values. Each row of coefficients weighs those, for one of the row's sums.
typedef struct WeightedSums {
    float *values;
    int64_t value_stride;
    int64_t row_count;
    int64_t vector_count;
    const float *coefficients;
    int64_t coefficient_stride;
    int64_t sum_count;
    double *sums;
    int64_t sum_stride;
} WeightedSums;

typedef struct SimilarityLoops {
    // Sums squared differences. Expanding the square into a product would cancel the digits of
    // features that lie far from zero.
    void (*squared_distances)(const PanelDistances *job);
    void (*add_weighted)(const SvmKernel *kernel, const WeightedSums *job);
} SimilarityLoops;

SIMD_DECLARE(SimilarityLoops, similarity_loops)
