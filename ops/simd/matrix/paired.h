// Float32 products that keep the processor's adders as busy as its multipliers.
//
// Winograd's identity gives two terms of a sum for one multiplication and two additions:
//
//     a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
//
// The last two products belong to a row or a column alone, and are summed beforehand. With two
// terms of every three taken this way, a product needs two thirds of the time.
//
// The additions are accurate only between numbers of like size, so rows and columns are balanced:
// scaled by powers of two to a length near 1. A sum's error is then a few roundings of 1. A row
// whose sums are all small beside that, or that is not finite, is multiplied again in the ordinary
// way.
#pragma once

#include "ops/simd/matrix/gemm.h"

// These follow a balanced row.
typedef struct RowFacts {
    float size;         // what it was divided by; 0 for a row of zeros
    float own_products; // NaN if it does not suit the method
} RowFacts;

// The depth of a panel is cut into stretches, which are multiplied one at a time.
typedef struct PanelSurvey {
    const float *panel;
    int64_t depth;
    int64_t stretch;
    int columns;
    // A row of each column's size, which it is divided by, and then for each stretch a row of the
    // columns' own products. Those are NaN if the panel does not suit the method.
    float *table;
    int64_t table_stride;
} PanelSurvey;

typedef struct BalanceKernels {
    void (*survey_panel)(const PanelSurvey *survey);
    void (*balance_panel)(float *panel, int64_t depth, int columns, const float *sizes);
    // Takes `length` elements of each left-hand row, from `first` on. `out` may be the rows
    // themselves.
    void (*balance_rows)(const PanelProduct *rows, int64_t first, int64_t length, float *out,
                         int64_t out_stride);
} BalanceKernels;

typedef struct PairedKernels {
    // For one tap of balanced rows and a balanced panel, with two rows of its table.
    void (*multiply_panel)(const PanelProduct *product, const float *sizes,
                           const float *own_products);
} PairedKernels;

SIMD_DECLARE(BalanceKernels, balance_kernels)
SIMD_DECLARE(PairedKernels, paired_kernels)
