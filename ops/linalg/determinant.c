// Determinants, by Gaussian elimination.
#include <math.h>

#include "vm/core/processor.h"
#include "vm/op/authoring.h"

// All float64.
typedef struct Elimination {
    const Context *context;
    int64_t size;
    Tensor matrices; // a copy, which is overwritten
    Tensor out;
} Elimination;

static bool determinant_shape(OpCall *call) {
    const Tensor *data = &call->in[0];
    if (!op_expect_rank(call, 0, 2, MAX_RANK)) {
        return false;
    }
    Shape shape = tensor_shape(data);
    shape.rank -= 2;
    return op_expect_dim(call, "the number of columns", data->dims[shape.rank],
                         data->dims[shape.rank + 1]) &&
           op_yield(call, data->dtype, &shape);
}

// Brings the row with the largest element in the column to the diagonal. Gives whether it moved.
static bool choose_pivot(double *matrix, int64_t size, int64_t column) {
    int64_t best = column;
    for (int64_t row = column + 1; row < size; row++) {
        double candidate = fabs(matrix[row * size + column]);
        best = isnan(candidate) || candidate > fabs(matrix[best * size + column]) ? row : best;
    }
    for (int64_t i = column; i < size; i++) {
        double displaced = matrix[column * size + i];
        matrix[column * size + i] = matrix[best * size + i];
        matrix[best * size + i] = displaced;
    }
    return best != column;
}

WIDE_LOOP(subtract_multiple, WIDEST_VECTOR / sizeof(double),
          (double *row, const double *pivots, double factor), (row, pivots, factor)) {
#pragma omp simd
    for (int64_t i = begin; i < end; i++) {
        row[i] -= factor * pivots[i];
    }
}

static double eliminate(const Context *context, double *matrix, int64_t size) {
    double determinant = 1;
    for (int64_t column = 0; column < size && !context_must_stop(context); column++) {
        bool has_swapped = choose_pivot(matrix, size, column);
        const double *pivots = matrix + column * size;
        determinant *= has_swapped ? -pivots[column] : pivots[column];
        for (int64_t row = column + 1; pivots[column] != 0 && row < size; row++) {
            double factor = matrix[row * size + column] / pivots[column];
            subtract_multiple(matrix + row * size + column + 1, pivots + column + 1, factor,
                              size - column - 1);
        }
    }
    return determinant;
}

static void eliminate_each(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Elimination *job = data;
    for (int64_t i = begin; i < end; i++) {
        double *matrix = (double *)job->matrices.data + i * job->size * job->size;
        ((double *)job->out.data)[i] = eliminate(job->context, matrix, job->size);
    }
}

static bool determinant_kernel(OpCall *call) {
    const Tensor *data = &call->in[0];
    Shape shape = tensor_shape(data);
    Elimination job = {call->context, data->dims[data->rank - 1]};
    return op_temporary(call, DTYPE_FLOAT64, &shape, &job.matrices) &&
           op_convert_into(call, data, &job.matrices) &&
           op_stage(call, &call->out[0], DTYPE_FLOAT64, &job.out) &&
           parallel_for(call->context, job.out.count, pow((double)job.size + 2, 3), eliminate_each,
                        &job) &&
           context_poll(call->context) && op_convert_into(call, &job.out, &call->out[0]);
}

const Op determinant_ops[] = {
    {"determinant", "The determinant of each square matrix in the last two axes.",
     OPERANDS({"data", FLOATS}), NULL, determinant_shape, determinant_kernel,
     .traits = OP_IS_INTERNAL},
    {0},
};
