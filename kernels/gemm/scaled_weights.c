#include "kernels/gemm/scaled_weights.h"

#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

static bool is_moderate(float number) {
    float size = fabsf(number);
    return (size <= 0x1p60F) & ((size >= 0x1p-60F) | (size == 0));
}

bool are_moderate_weights(const Weights *weights) {
    bool are = true;
    for (int64_t i = 0; are && i < weights->depth * weights->columns; i++) {
        are = is_moderate((float)element_as_real(weights->data, weights->dtype, i));
    }
    return are;
}

bool are_moderate_factors(const float *factors, int64_t count) {
    int64_t moderate = 0;
    for (int64_t i = 0; i < count; i++) {
        moderate += is_moderate(factors[i]);
    }
    return moderate == count;
}

typedef struct ScalingJob {
    const Gemm *gemm;
    const float *factors;
    char *scaled;
} ScalingJob;

static void scale_matrices(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const ScalingJob *job = data;
    const Weights *b = job->gemm->b;
    for (int64_t part = begin; part < end; part++) {
        float *matrix = (float *)(job->scaled + part * packed_matrix_size(b));
        for (int64_t column = 0; column < b->columns; column += b->panel_width) {
            epilogue_kernels()->scale_rows(
                matrix + column * b->depth, (const float *)job->gemm->packed + column * b->depth,
                job->factors + part * b->depth, b->depth, panel_columns(b, column));
        }
    }
}

bool gemm_run_scaled(Context *context, Gemm gemm, const float *factors, int64_t parts) {
    Weights weights = *gemm.b;
    int64_t size = packed_matrix_size(&weights);
    ScalingJob job = {&gemm, factors, scratch_buffer(context, parts, (size_t)size)};
    if (!job.scaled || !parallel_for(context, parts, (double)size / 32, scale_matrices, &job)) {
        return false;
    }
    weights.count = parts;
    BatchAxis axis = {parts, 1, 1};
    gemm.b = &weights;
    gemm.packed = job.scaled;
    gemm.rows /= parts;
    gemm.batch_rank = parts > 1;
    gemm.batch = &axis;
    gemm.a_matrix_stride = gemm.rows * gemm.a_stride;
    gemm.c_matrix_stride = gemm.rows * gemm.c_stride;
    return gemm_run(context, &gemm);
}
