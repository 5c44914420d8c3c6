// The driver of all matrix products: it chooses a microkernel's loop, and does the blocking and the
// threading. Each sum has a fixed order, so results do not depend on the thread count.
#pragma once

#include "kernels/gemm/prologue.h"
#include "kernels/gemm/weights.h"

// From one product to the next along an axis of a batch, in matrices. A step of 0 broadcasts.
typedef struct BatchAxis {
    int64_t size;
    int64_t a_step;
    int64_t b_step;
} BatchAxis;

// A batch of products C = A B, of which only the depth may be empty. Strides count elements. A and
// C have the dtypes that the weights' microkernel names.
typedef struct Gemm {
    int64_t rows;
    const void *a;
    int64_t a_stride;
    bool a_is_transposed;     // `a_stride` is then between columns; not with packed weights
    const Patches *patches;   // in place of those two, or NULL; only with packed weights
    const Prologue *prologue; // or NULL; only for one product of packed floats, without patches
    const Weights *b;
    const void *packed; // or NULL, to read the weights where they lie
    bool has_finite_b;  // if it is known to, zeros of A may be skipped
    void *c;
    int64_t c_stride;
    Epilogue epilogue; // for sums of float32 or of bytes
    // For each matrix of A or B. kernels/gemm/bytes.h sets them.
    ZeroPointTerms zero_points;

    int batch_rank;
    const BatchAxis *batch;
    int64_t a_matrix_stride;
    int64_t c_matrix_stride;
    bool has_groups; // each matrix of B has channels of its own in the epilogue
} Gemm;

bool gemm_run(Context *context, const Gemm *gemm);

// For use inside a task: one product with packed floats or bytes and no post-ops, on this thread.
void gemm_run_here(const Gemm *gemm);

int64_t gemm_batch_size(const Gemm *gemm);

// Which matrices of A and B a product of the batch takes.
typedef struct MatrixPair {
    int64_t a;
    int64_t b;
} MatrixPair;

MatrixPair gemm_matrices(const Gemm *gemm, int64_t index);
