// Determinants and inverses, by Gaussian elimination.
#include <math.h>

#include "vm/core/processor.h"
#include "vm/op/authoring.h"

// All float64.
typedef struct Elimination {
    const Context *context;
    int64_t size;
    bool inverts;
    Tensor matrices; // a copy, which is overwritten
    Tensor out;
} Elimination;

enum { DETERMINANT, INVERSE };

static bool elimination_shape(OpCall *call) {
    const Tensor *data = &call->in[0];
    if (!op_expect_rank(call, 0, 2, MAX_RANK)) {
        return false;
    }
    Shape shape = tensor_shape(data);
    shape.rank -= call->op->variant == DETERMINANT ? 2 : 0;
    return op_expect_dim(call, "the number of columns", data->dims[data->rank - 2],
                         data->dims[data->rank - 1]) &&
           op_yield(call, data->dtype, &shape);
}

// Of the rows from the diagonal down, the one with the largest element in the column.
static int64_t choose_pivot(const double *matrix, int64_t size, int64_t column) {
    int64_t best = column;
    for (int64_t row = column + 1; row < size; row++) {
        double candidate = fabs(matrix[row * size + column]);
        best = isnan(candidate) || candidate > fabs(matrix[best * size + column]) ? row : best;
    }
    return best;
}

static void swap_rows(double *matrix, int64_t size, int64_t first, int64_t second) {
    for (int64_t i = 0; i < size; i++) {
        double displaced = matrix[first * size + i];
        matrix[first * size + i] = matrix[second * size + i];
        matrix[second * size + i] = displaced;
    }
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
        int64_t best = choose_pivot(matrix, size, column);
        swap_rows(matrix, size, column, best);
        const double *pivots = matrix + column * size;
        determinant *= best != column ? -pivots[column] : pivots[column];
        for (int64_t row = column + 1; pivots[column] != 0 && row < size; row++) {
            double factor = matrix[row * size + column] / pivots[column];
            subtract_multiple(matrix + row * size + column + 1, pivots + column + 1, factor,
                              size - column - 1);
        }
    }
    return determinant;
}

// The steps that make the matrix diagonal are applied to the identity too.
static void invert(const Context *context, double *matrix, int64_t size, double *inverse) {
    for (int64_t i = 0; i < size * size; i++) {
        inverse[i] = i % (size + 1) == 0;
    }
    for (int64_t column = 0; column < size && !context_must_stop(context); column++) {
        int64_t best = choose_pivot(matrix, size, column);
        swap_rows(matrix, size, column, best);
        swap_rows(inverse, size, column, best);
        const double *pivots = matrix + column * size;
        for (int64_t row = 0; row < size; row++) {
            if (row != column) {
                double factor = matrix[row * size + column] / pivots[column];
                subtract_multiple(matrix + row * size + column, pivots + column, factor,
                                  size - column);
                subtract_multiple(inverse + row * size, inverse + column * size, factor, size);
            }
        }
    }
    for (int64_t i = 0; i < size * size; i++) {
        inverse[i] /= matrix[i / size * (size + 1)];
    }
}

static void eliminate_each(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Elimination *job = data;
    for (int64_t i = begin; i < end; i++) {
        double *matrix = (double *)job->matrices.data + i * job->size * job->size;
        double *out = job->out.data;
        if (job->inverts) {
            invert(job->context, matrix, job->size, out + i * job->size * job->size);
        } else {
            out[i] = eliminate(job->context, matrix, job->size);
        }
    }
}

static bool elimination_kernel(OpCall *call) {
    const Tensor *data = &call->in[0];
    Shape shape = tensor_shape(data);
    Elimination job = {call->context, data->dims[data->rank - 1], call->op->variant == INVERSE};
    int64_t count = dims_product(data->dims, data->rank - 2);
    return op_temporary(call, DTYPE_FLOAT64, &shape, &job.matrices) &&
           op_convert_into(call, data, &job.matrices) &&
           op_stage(call, &call->out[0], DTYPE_FLOAT64, &job.out) &&
           parallel_for(call->context, count, pow((double)job.size + 2, 3), eliminate_each, &job) &&
           context_poll(call->context) && op_convert_into(call, &job.out, &call->out[0]);
}

const Op elimination_ops[] = {
    {"determinant", "The determinant of each square matrix in the last two axes.",
     OPERANDS({"data", FLOATS}), NULL, elimination_shape, elimination_kernel,
     .traits = OP_IS_INTERNAL, .variant = DETERMINANT},
    {"inverse",
     "The inverse of each square matrix in the last two axes. That of a singular one is not "
     "finite.",
     OPERANDS({"data", FLOATS}), NULL, elimination_shape, elimination_kernel,
     .traits = OP_IS_INTERNAL, .variant = INVERSE},
    {0},
};
