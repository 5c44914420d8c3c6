#include "kernels/gemm/sparsity.h"

enum { FEWEST_ROWS = 24, SHORTEST_RUN = 32, SAMPLED_ROWS = 8, SAMPLED_LENGTH = 64 };

// In the time that all products would take: finding the others, and then doing them.
static const double SEARCH_TIME = 0.12;
static const double PRODUCT_TIME = 1.4;

bool suits_sparse_loop(const Weights *weights) {
    const Microkernel *microkernel = weights->microkernel;
    return microkernel->sparse && weights_run_length(weights) >= SHORTEST_RUN &&
           weights->columns > (int64_t)(FEWEST_SPARSE_VECTORS - 1) * microkernel->lanes;
}

// NULL if the middle of its patch is in the padding.
static const float *middle_run(const Gemm *gemm, int64_t row) {
    const Patches *patches = gemm->patches;
    if (!patches) {
        return (const float *)gemm->a + row * gemm->a_stride;
    }
    int64_t tap = gemm->b->runs / 2;
    int64_t offset;
    uint64_t mask;
    find_patches(patches, row, 1, &offset, &mask);
    return has_masks(patches) && !(mask >> tap & 1)
               ? NULL
               : (const float *)gemm->a + (offset + patches->taps[tap]);
}

double time_without_zeros(const Gemm *gemm, int64_t run_length) {
    const Weights *b = gemm->b;
    if (!gemm->has_finite_b || gemm->rows < FEWEST_ROWS || !suits_sparse_loop(b)) {
        return 1;
    }
    int64_t length = min_int(run_length, SAMPLED_LENGTH);
    int64_t spare = run_length - length;
    int zeros = 0;
    for (int i = 0; i < SAMPLED_ROWS; i++) {
        const float *run = middle_run(gemm, gemm->rows * (2 * i + 1) / SAMPLED_ROWS / 2 + i % 2);
        int64_t start = spare * i / (SAMPLED_ROWS - 1);
        const float *part = run ? run + start : NULL;
        float staged[SAMPLED_LENGTH];
        if (gemm->prologue) {
            prologue_kernel()->apply(prologue_from(gemm->prologue, start), staged, 0, part, 0, 1,
                                     length);
            part = staged;
        }
        for (int64_t k = 0; part && k < length; k++) {
            zeros += part[k] == 0;
        }
    }
    double density = 1 - (double)zeros / (double)(length * SAMPLED_ROWS);
    int64_t vectors = min_int(ceil_divide(b->columns, b->microkernel->lanes), BUSY_VECTORS);
    return fmin(SEARCH_TIME + PRODUCT_TIME * density * BUSY_VECTORS / (double)vectors, 1);
}

bool should_skip_zeros(const Gemm *gemm) {
    return time_without_zeros(gemm, weights_run_length(gemm->b)) < 1;
}
