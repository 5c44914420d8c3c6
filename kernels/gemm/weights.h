// The right-hand side of matrix products as it is stored, and its packing for a microkernel.
#pragma once

#include "kernels/gemm/microkernel.h"
#include "vm/core/context.h"
#include "vm/value/tensor.h"

// `count` matrices of `depth` x `columns`. It has no padding, so that two can be compared as bytes.
typedef struct Weights {
    const Microkernel *microkernel;
    int panel_width; // its `nr`, unless the weights are for another kind of kernel
    DType dtype;
    const void *data;
    int64_t count;
    int64_t depth;
    int64_t columns;
    int64_t matrix_stride;
    int64_t depth_stride; // this or the next is 1
    int64_t column_stride;
    // Where each row starts, in bytes, or NULL if they are evenly spaced. Rows may overlap, so the
    // im2col matrix of a convolution need never exist.
    const int64_t *row_offsets;
    // If this is above 1, the stored depth runs over (channel, tap), and is packed as (tap,
    // channel).
    int64_t taps;
    // The depth is packed as so many equal runs, each padded with zeros to whole steps.
    int64_t runs;
    BlockCoding coding; // if `data` holds codes
} Weights;

// One dense matrix, in its dtype's own format. If `is_transposed`, it is stored column by column.
Weights weights_of_matrix(const void *data, DType dtype, int64_t depth, int64_t columns,
                          bool is_transposed);

// Floats may be packed in any format of floats that holds them exactly.
void weights_set_format(Weights *weights, WeightFormat format);

// The smallest such format for float32 weights.
WeightFormat narrowest_format(const float *weights, int64_t count);

// Whether WEIGHTS_NARROW would multiply many rows faster than WEIGHTS_FLOAT32.
bool suits_narrow_format(const Weights *weights);

// For float32, float16 or bfloat16.
bool all_finite(const void *weights, DType dtype, int64_t count);

static inline int64_t weights_run_length(const Weights *weights) {
    return weights->runs > 1 ? weights->depth / weights->runs : weights->depth;
}

// The steps in one run. Stored blocks are packed whole, even past the depth.
static inline int64_t weights_run_steps(const Weights *weights) {
    const BlockCoding *coding = &weights->coding;
    if (coding->bits) {
        return round_up(weights->depth, coding->size) / coding->group;
    }
    int64_t run = weights_run_length(weights);
    return weights->microkernel->kr > 1 ? ceil_divide(run, weights->microkernel->kr) : run;
}

// The elements of a row of A that a step takes.
static inline int64_t weights_a_step(const Weights *weights) {
    bool has_summary = weights->microkernel->format == WEIGHTS_BLOCKS_BY_INT8;
    return weights->coding.bits
               ? weights->coding.group + has_summary * (int64_t)sizeof(GroupSummary)
               : weights->microkernel->kr;
}

// The bytes that a packed column takes in a step.
static inline int64_t weights_step_size(const Weights *weights) {
    const Microkernel *microkernel = weights->microkernel;
    return weights->coding.bits ? block_step_size(&weights->coding)
                                : microkernel->kr * (int64_t)dtype_size(microkernel->b_dtype);
}

// The columns from `column` on that share a panel, in whole vectors.
static inline int64_t panel_columns(const Weights *weights, int64_t column) {
    int64_t lanes = weights->microkernel->lanes;
    return min_int(weights->panel_width, (weights->columns - column + lanes - 1) & -lanes);
}

// The bytes that one column takes in a panel, and those from one packed matrix to the next.
int64_t packed_column_size(const Weights *weights);
int64_t packed_matrix_size(const Weights *weights);

// The sum of each column of a packed matrix of bytes, which follows its panels.
const int32_t *packed_column_sums(const Weights *weights, const void *matrix);

// Packs `depth` rows from `first` on of the panel that starts at `column`, on this thread. They
// must be floats or wide integers, and only a plain matrix can be packed in part.
void pack_panel(const Weights *weights, int64_t matrix, int64_t column, int64_t first,
                int64_t depth, void *panel);

// Packs all matrices: on this thread, on all threads, or into scratch.
void weights_pack_here(const Weights *weights, void *packed);
bool weights_pack(Context *context, const Weights *weights, void *packed);
const void *weights_pack_to_scratch(Context *context, const Weights *weights);

// Recovers the stored elements.
void weights_unpack(const Weights *weights, const void *packed, void *elements);
