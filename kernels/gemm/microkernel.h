// The microkernels of matrix products, C = A B: a record for each format of B and instruction set.
#pragma once

#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/patches.h"
#include "vm/value/dtype.h"

// How the elements of B are kept.
typedef enum WeightFormat {
    WEIGHTS_FLOAT32,
    WEIGHTS_NARROW, // float32 too, in steps of a whole vector, for very few columns
    WEIGHTS_FLOAT16,
    WEIGHTS_BFLOAT16,
    WEIGHTS_FLOAT64,
    WEIGHTS_INT8, // uint8 weights are moved down by 128, and their zero point with them
    WEIGHTS_INT32,
    WEIGHTS_INT64,
    // Codes of 2, 4 or 8 bits with a scale for each block: see blocks.h.
    WEIGHTS_BLOCKS,
    WEIGHTS_BLOCKS_BY_INT8, // the same, times A quantised by block
} WeightFormat;

// It has no padding, so that two can be compared as bytes.
typedef struct BlockCoding {
    const void *scales;    // as stored: (columns, blocks)
    const void *zeros;     // likewise, or NULL for the middle of the codes' range
    const float *codebook; // what each code of 4 bits stands for, or NULL for itself less its zero
    int64_t size;          // of a stored block
    int16_t bits;          // 0 if the weights are not in blocks
    int16_t group;         // the depth of a step: a block, or an even share of one
    DType scale_dtype;     // float32 or float16
    DType packed_scale_dtype; // the same, or a float of 16 bits that holds all the scales exactly
    DType zero_dtype;         // uint8 or float32
} BlockCoding;

static inline int64_t block_code_bytes(const BlockCoding *coding) {
    return coding->group * coding->bits / 8;
}

// The bytes that a column takes in one step.
static inline int64_t block_step_size(const BlockCoding *coding) {
    return block_code_bytes(coding) +
           (int64_t)(dtype_size(coding->packed_scale_dtype) +
                     (coding->zeros ? dtype_size(coding->zero_dtype) : 0));
}

// Follows each group of a row of A that is quantised by block.
typedef struct GroupSummary {
    float scale;
    int32_t negated_sum;
} GroupSummary;

// Corrects a product of bytes for its zero points, modulo 2^32:
// C[m][n] += column_terms[n] - row_sums[m] * weight_zeros[n].
typedef struct ZeroPointTerms {
    const uint32_t *column_terms;
    const uint32_t *row_sums; // NULL if the weights' zero points are 0
    const uint32_t *weight_zeros;
} ZeroPointTerms;

static const int64_t ONE_TAP = 0; // the taps of a plain matrix

// The vectors of columns that `sparse` takes at once.
enum { FEWEST_SPARSE_VECTORS = 5, SPARSE_VECTORS = 12 };

// One call of a microkernel. A step takes `kr` elements of the depth, or one group of blocks.
// Strides count elements.
typedef struct GemmBlock {
    int64_t rows;
    int64_t columns;
    int64_t steps; // in each tap

    // For `gemm`, a row of A is `tap_count` runs, at `a + a_offsets[row] + taps[t]`: a patch of an
    // image. Without `a_offsets`, and for the other loops, rows are `a_stride` apart.
    const void *a;
    int64_t a_stride;
    int64_t a_step_stride; // for `strided`; the others need 1
    const int64_t *a_offsets;
    const int64_t *taps;
    int64_t tap_count;
    int64_t run_length; // the elements that a tap's steps cover, for the narrow format
    // NULL, or for each row of floats, a bit for each tap that is not padding, from `first_tap` up.
    const uint64_t *a_masks;
    int64_t first_tap;

    const void *b;
    const int64_t *b_offsets;  // for `strided`: where each row starts, in bytes
    int64_t b_stride;          // for `dots`: from one column to the next
    const void *prefetch;      // for `gemm`: the next block's weights, or NULL
    const void *const *panels; // for `sparse`, in place of `b`
    const BlockCoding *coding;

    float *partial_sums; // for `sparse`: room for SPARSE_VECTORS in each row
    void *c;
    int64_t c_stride;
    bool accumulates; // the block's sums start from 0, and are then added to C

    // For `gemm` and `gemv`, once the sums are complete; otherwise NULL. Sums of bytes are first
    // corrected.
    const Epilogue *epilogue;
    ZeroPointTerms zero_points;
} GemmBlock;

typedef void GemmLoop(const GemmBlock *block);

// Packed weights are panels of `nr` columns, each stored step by step, with a column's `kr`
// elements together. The last panel is only as wide as it must be, in whole vectors.
typedef struct Microkernel {
    WeightFormat format;
    const char *name; // of its instruction set
    DType a_dtype;
    DType b_dtype;
    DType c_dtype;
    int mr; // rows in a tile
    int nr;
    int kr;
    int lanes; // columns in a vector

    // A format has only the loops that repay their code, and the driver chooses among them.
    GemmLoop *gemm;    // any rows by one packed panel
    GemmLoop *gemv;    // one row by any packed panels, over their whole depth
    GemmLoop *sparse;  // any rows, without their zeros, by several packed panels of finite floats
    GemmLoop *strided; // B as it lies, with dense rows
    GemmLoop *dots;    // B as it lies, with dense columns
    // If set, comes before `gemm`, which is float32's if there is none. It rewrites the block to
    // read its weights from the buffer, in a form of at most 4 bytes each.
    void (*decode)(GemmBlock *block, void *buffer);
} Microkernel;

// A record's name, in the file that defines it.
#define TEXT_OF(name) #name
#define NAME_OF(name) TEXT_OF(name)
#define SIMD_TITLE NAME_OF(SIMD_NAME)

// The most that one running sum takes, in steps. This bounds its error, and keeps A in cache.
enum { K_BLOCK = 528 };

enum { WIDEST_PANEL = 64 };

// No K block of floats takes more elements of one run.
enum { LONGEST_RUN = 2048 };

// The best that the processor has.
const Microkernel *microkernel_for(WeightFormat format);

// The format that keeps weights of this dtype, which must have one.
WeightFormat weight_format_of(DType dtype);
