// Sums wrap, so with a' = a - za they are sum a' b - zb sum a', whatever the zero points are.
#include "kernels/gemm/byte_gemv.h"

#include "vm/core/thread_pool.h"

enum { STRIP = 1024 }; // columns

typedef struct ByteGemv {
    const Gemm *gemm;
    ZeroPoints zeros;
    // These make bytes unsigned, and their zero points move with them.
    uint8_t a_flip;
    uint8_t b_flip;
    int64_t strips;
} ByteGemv;

static inline uint32_t centred(const ByteGemv *job, uint8_t a) {
    return (uint32_t)(a ^ job->a_flip) - job->a_flip - (uint32_t)job->zeros.a;
}

WIDE_LOOP(add_rows, WIDEST_VECTOR / 2,
          (uint32_t *restrict sums, const uint8_t *a, const uint8_t *b, const ByteGemv *job),
          (sums, a, b, job)) {
    const Weights weights = *job->gemm->b;
    const uint8_t flip = job->b_flip;
    for (int64_t k = 0; begin < end && k < weights.depth; k++) {
        const uint32_t factor = centred(job, a[k]);
        const uint8_t *row = b + k * weights.depth_stride;
#pragma omp simd
        for (int64_t n = begin; n < end; n++) {
            sums[n] += factor * (uint8_t)(row[n] ^ flip);
        }
    }
}

// An item is a strip of columns in one product of the batch.
static void multiply_strips(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const ByteGemv *job = data;
    const Gemm *gemm = job->gemm;
    const Weights *b = gemm->b;
    for (int64_t item = begin; item < end; item++) {
        const int64_t index = item / job->strips;
        const int64_t first = item % job->strips * STRIP;
        const int64_t width = min_int(STRIP, b->columns - first);
        const MatrixPair pair = gemm_matrices(gemm, index);
        const uint8_t *a = (const uint8_t *)gemm->a + pair.a * gemm->a_matrix_stride;
        uint32_t a_sum = 0;
        for (int64_t k = 0; k < b->depth; k++) {
            a_sum += centred(job, a[k]);
        }
        _Alignas(WIDEST_VECTOR) uint32_t sums[STRIP];
        for (int64_t n = 0; n < width; n++) {
            int32_t zero = job->zeros.b[job->zeros.b_varies ? pair.b * b->columns + first + n : 0];
            sums[n] = 0 - ((uint32_t)zero + job->b_flip) * a_sum;
        }
        add_rows(sums, a, (const uint8_t *)b->data + pair.b * b->matrix_stride + first, job, width);
        memcpy((uint32_t *)gemm->c + index * gemm->c_matrix_stride + first, sums,
               (size_t)width * sizeof *sums);
    }
}

bool byte_gemv_suits(const Gemm *gemm) {
    return gemm->rows == 1 && gemm->b->column_stride == 1 && gemm->b->columns >= WIDEST_VECTOR / 2;
}

bool byte_gemv_run(Context *context, const Gemm *gemm, DType a_dtype, ZeroPoints zeros) {
    const Weights *b = gemm->b;
    ByteGemv job = {gemm, zeros, a_dtype == DTYPE_INT8 ? 0x80 : 0,
                    b->dtype == DTYPE_INT8 ? 0x80 : 0, ceil_divide(b->columns, STRIP)};
    return parallel_for(context, gemm_batch_size(gemm) * job.strips,
                        0.15 * (double)(b->depth * min_int(b->columns, STRIP)), multiply_strips,
                        &job);
}
