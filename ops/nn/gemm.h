// Matrix multiplication for every dtype, under all products and convolutions that are not lowered.
#pragma once

#include "kernels/gemm/blocks.h"
#include "vm/op/authoring.h"

// The dtype in which products that give `result` are summed. Integer sums wrap.
DType gemm_dtype(DType result);

// An operand rounded or wrapped to the result's dtype, as TVM does first, then as `gemm_dtype`.
bool gemm_operand(const OpCall *call, const Tensor *operand, DType result, Tensor *out_operand);

static inline const BlockKernels *gemm_loops(const OpCall *call) {
    return call->tuned ? block_kernels() : &block_kernels_baseline;
}

// The sum of no products.
bool fill_zeros(const OpCall *call, const Tensor *out);

// A batch of products of `rows` x `depth` and `depth` x `columns` matrices, none of them empty but
// in depth. The right-hand ones are dense along their rows or their columns.
typedef struct Gemm {
    DType dtype; // of the factors: one that `gemm_dtype` gives, or DTYPE_PAIRS
    int64_t batch;
    int64_t rows;
    int64_t columns;
    int64_t depth;
    Matrix left;
    Matrix right;
    // Where each right-hand row starts, in bytes, or NULL if they are evenly spaced. Rows may
    // overlap, so the matrices of a convolution never exist whole.
    const int64_t *row_offsets;
    // Moves the two from the batch's first matrices to others. It runs on any thread.
    void (*locate)(const void *source, int64_t index, Matrix *left, Matrix *right);
    const void *source;
    void *out; // dense
} Gemm;

bool gemm_run(const OpCall *call, const Gemm *gemm);
