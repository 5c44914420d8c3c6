// The microkernels of float32 matrix products.
//
// The right-hand matrix is packed into panels of `panel_width` columns, each stored row by row. The
// last panel is only as wide as it must be, rounded up to whole vectors with zeros. Each sum has a
// fixed order, so results do not depend on how a product is cut up.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "kernels/simd/dispatch.h"
#include "kernels/simd/epilogue.h"

enum { WIDEST_PANEL = 64 }; // on any instruction set

typedef enum WeightFormat {
    WEIGHTS_FLOAT32,
    // Weights that lose nothing in 16 bits are stored that way, which halves what a decoder reads.
    WEIGHTS_BFLOAT16,
    WEIGHTS_FLOAT16,
    // With these, each "float" of either matrix is a group of integers along the depth, which are
    // unsigned on the left. The sums are int32, and need an IntegerFinish.
    WEIGHTS_INT16_PAIRS,
    WEIGHTS_INT8_QUADS, // only if `has_byte_products`
} WeightFormat;

static inline bool is_half_format(WeightFormat format) {
    return format == WEIGHTS_BFLOAT16 || format == WEIGHTS_FLOAT16;
}

// Comes before the Finish, which applies only if the sums are scaled. Both have an element a
// column.
typedef struct IntegerFinish {
    const uint32_t *offsets;
    const float *scales; // turn the sums into floats, unless NULL
} IntegerFinish;

static const int64_t ONE_TAP = 0; // the taps of a plain matrix

// Some rows of the left-hand matrix times some rows of one panel.
typedef struct PanelProduct {
    // Row `r` is `tap_count` runs of `run` elements, at `a + row_offsets[r] + taps[t]`: a patch of
    // an image, or a row of a matrix. Without `row_offsets`, rows are `row_stride` apart.
    const float *a;
    const int64_t *row_offsets;
    int64_t row_stride;
    int row_count;
    const int64_t *taps;
    int64_t tap_count;
    int64_t run;
    const float *panel;
    WeightFormat format; // not one of 16 bits
    int columns;
    float *out;
    int64_t out_stride;
    bool resumes;         // `out` holds the sums so far
    const Finish *finish; // NULL to store the sums as they are
    IntegerFinish integers;
    // The weights to be used next, as many as these, are fetched under the arithmetic.
    const void *upcoming;
} PanelProduct;

// One row times some panels, which is bound by memory rather than arithmetic.
typedef struct RowProduct {
    const float *a;
    int64_t depth;
    const void *panels;
    int64_t columns;
    WeightFormat format;
    float *out;
    Finish finish;
} RowProduct;

// Copies `depth` x `columns` weights into rows `width` apart, padding each with zeros. The source
// is contiguous along the columns, or else along the depth. With `taps` above 1, its depth runs
// over (channel, tap), and is reordered as (tap, channel).
typedef struct PanelCopy {
    const float *from;
    int64_t depth_stride;
    int64_t column_stride;
    int64_t depth;
    int64_t taps;
    int64_t columns;
    const float *scale; // for each column, or NULL
    float *to;
    int64_t width;
} PanelCopy;

typedef struct GemmKernels {
    int lanes;
    int panel_width;
    int tile_rows;
    void (*multiply_panel)(const PanelProduct *product);
    void (*multiply_row)(const RowProduct *product);
    void (*copy_panel)(const PanelCopy *copy);
    // Between float32 and a 16-bit format; counts are whole vectors. Narrowing must be exact.
    void (*widen)(float *to, const uint16_t *from, int64_t count, WeightFormat format);
    void (*narrow)(uint16_t *to, const float *from, int64_t count, WeightFormat format);
    WeightFormat (*narrowest_format)(const float *weights, int64_t count);
} GemmKernels;

SIMD_DECLARE(GemmKernels, gemm_kernels)
