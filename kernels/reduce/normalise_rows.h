// Vector kernels on contiguous rows of float32: softmax and normalisation.
#pragma once

#include "kernels/simd/dispatch.h"
#include "vm/value/axes.h"

// Within this length a row takes well under the time in which a stop must be noticed.
enum { LONGEST_VECTOR_ROW = 1 << 20 };

// More rows than this, a power of two apart, would evict each other from the cache.
enum { LONGEST_SOFTMAX_COLUMN = 16 };

static inline bool suits_row_normalisers(DType dtype, AxisSplit split) {
    return dtype == DTYPE_FLOAT32 && split.inner == 1 && split.length <= LONGEST_VECTOR_ROW;
}

// A row is standardised as ((x - mean) - residue) * scale. The residue is what rounding left out of
// the mean, which matters when that dwarfs the spread.
typedef struct Moments {
    float mean;
    float residue;
    float scale;
} Moments;

typedef struct RowNormalisers {
    // These two take consecutive rows, which `out` does not overlap.
    void (*softmax)(float *out, const float *in, int64_t rows, int64_t length);
    void (*log_softmax)(float *out, const float *in, int64_t rows, int64_t length);
    // Down the first `width` columns of a matrix, whose rows are `pitch` apart. It may be in place.
    void (*softmax_columns)(float *out, const float *in, int64_t length, int64_t width,
                            int64_t pitch);
    // Without `centred`, the mean counts as 0. Large elements do not make them overflow.
    Moments (*moments)(const float *row, int64_t length, float epsilon, bool centred);
    // Standardises, then scales and shifts each element by its own gamma and beta, or NULL for
    // none.
    void (*normalise_each)(float *out, const float *row, int64_t length, const Moments *moments,
                           const float *gamma, const float *beta);
    void (*normalise_all)(float *out, const float *row, int64_t length, const Moments *moments,
                          float gamma, float beta);
} RowNormalisers;

SIMD_DECLARE(RowNormalisers, row_normalisers)
