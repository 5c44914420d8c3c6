#include "kernels/gemm/reference.h"

#include "vm/core/thread_pool.h"

#define DOT(name, Element, Wide)                                                                   \
    static Wide name(Strided a, Strided b, int64_t begin, int64_t end) {                           \
        const Element *x = (const Element *)a.data + a.first;                                      \
        const Element *y = (const Element *)b.data + b.first;                                      \
        Wide sum = 0;                                                                              \
        for (int64_t i = begin; i < end; i++) {                                                    \
            sum += (Wide)x[i * a.stride] * (Wide)y[i * b.stride];                                  \
        }                                                                                          \
        return sum;                                                                                \
    }
DOT(dot_float32, float, double)
DOT(dot_float64, double, double)
DOT(dot_int32, uint32_t, uint64_t)
DOT(dot_int64, uint64_t, uint64_t)

// Float64 has no wider dtype, so blocks are what keeps its long sums accurate.
void sum_add_products(Sum *sum, DType dtype, Strided a, Strided b, int64_t count) {
    for (int64_t begin = 0; begin < count; begin += K_BLOCK) {
        int64_t end = min_int(begin + K_BLOCK, count);
        if (dtype_in(dtype, FLOATS)) {
            sum->real += (dtype == DTYPE_FLOAT32 ? dot_float32 : dot_float64)(a, b, begin, end);
        } else {
            sum->integer += (dtype == DTYPE_INT32 ? dot_int32 : dot_int64)(a, b, begin, end);
        }
    }
}

void sum_store(Sum sum, DType dtype, void *elements, int64_t index) {
    if (dtype_in(dtype, FLOATS)) {
        element_set_real(elements, dtype, index, sum.real);
    } else {
        element_set_int(elements, dtype, index, (int64_t)sum.integer);
    }
}

static void compute_elements(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Gemm *gemm = data;
    const Weights *b = gemm->b;
    for (int64_t i = begin; i < end; i++) {
        int64_t m = i % gemm->rows;
        int64_t n = i / gemm->rows % b->columns;
        int64_t index = i / gemm->rows / b->columns;
        MatrixPair matrices = gemm_matrices(gemm, index);
        Strided row = {gemm->a, matrices.a * gemm->a_matrix_stride,
                       gemm->a_is_transposed ? gemm->a_stride : 1};
        row.first += gemm->a_is_transposed ? m : m * gemm->a_stride;
        Strided column = {b->data, matrices.b * b->matrix_stride + n * b->column_stride,
                          b->depth_stride};
        Sum sum = {0};
        sum_add_products(&sum, b->dtype, row, column, b->depth);
        sum_store(sum, b->dtype, gemm->c, index * gemm->c_matrix_stride + m * gemm->c_stride + n);
    }
}

bool gemm_reference(Context *context, const Gemm *gemm) {
    return parallel_for(context, gemm_batch_size(gemm) * gemm->rows * gemm->b->columns,
                        50 + 4 * (double)gemm->b->depth, compute_elements, (void *)gemm);
}
