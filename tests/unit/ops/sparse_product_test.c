// The product that skips zeros, beside the one that does not.
#include <stdlib.h>

#include "kernels/gemm/sparsity.h"
#include "tests/support/suite.h"

enum { ROWS = 230, MOST_DEPTH = 1100, MOST_COLUMNS = 440, IDLE_STEP = 5 };

static const struct {
    int64_t depth;
    int64_t columns;
} SHAPES[] = {{32, 128}, {47, 97}, {104, 104}, {130, 161}, {600, 200}, {MOST_DEPTH, MOST_COLUMNS}};

static float a[ROWS * MOST_DEPTH];
static float b[MOST_DEPTH * MOST_COLUMNS];
static float bias[MOST_COLUMNS];
static float residual[ROWS * MOST_COLUMNS];
static float dense[ROWS * MOST_COLUMNS];
static float sparse[ROWS * MOST_COLUMNS];

static void fill(float *values, size_t count, double share_of_zeros) {
    for (size_t i = 0; i < count; i++) {
        values[i] = drand48() < share_of_zeros ? 0 : (float)(drand48() - 0.5);
    }
}

// Returns whether it skipped zeros.
static bool multiply(int shape, int threads, bool has_finite_b, float *c) {
    int64_t depth = SHAPES[shape].depth;
    int64_t columns = SHAPES[shape].columns;
    Context context;
    ck_assert(context_open(&context, NULL));
    context.thread_count = threads;
    Weights weights = weights_of_matrix(b, DTYPE_FLOAT32, depth, columns, false);
    Gemm gemm = {ROWS,
                 a,
                 depth,
                 .b = &weights,
                 .has_finite_b = has_finite_b,
                 .c_stride = columns,
                 .epilogue = {NULL, bias, residual, -1, INFINITY}};
    gemm.c = c;
    gemm.packed = weights_pack_to_scratch(&context, &weights);
    ck_assert(gemm.packed && gemm_run(&context, &gemm));
    context_close(&context);
    return should_skip_zeros(&gemm);
}

START_TEST(skipping_zeros_changes_no_bit) {
    int64_t depth = SHAPES[_i].depth;
    int64_t columns = SHAPES[_i].columns;
    srand48(_i);
    fill(a, COUNT_OF(a), 0.7);
    fill(b, COUNT_OF(b), 0);
    fill(bias, COUNT_OF(bias), 0);
    fill(residual, COUNT_OF(residual), 0);
    a[3 * depth + 1] = NAN;
    a[4 * depth + 1] = INFINITY;
    for (int64_t row = 0; row < ROWS; row++) {
        a[row * depth + IDLE_STEP] = 0;
    }
    ck_assert(!multiply(_i, 1, false, dense));
    bool has_loop = microkernel_for(WEIGHTS_FLOAT32)->sparse;
    // A weight that only meets zeros would spoil its column, if they were not skipped.
    b[IDLE_STEP * columns] = has_loop ? NAN : 1;
    for (int threads = 1; threads <= 3; threads++) {
        ck_assert(multiply(_i, threads, true, sparse) == has_loop);
        for (int64_t i = 0; i < ROWS * columns; i++) {
            if (dense[i] != sparse[i] && !(isnan(dense[i]) && isnan(sparse[i]))) {
                ck_abort_msg("element %d is %g, not %g", (int)i, sparse[i], dense[i]);
            }
        }
    }
}

START_TEST(few_zeros_are_not_skipped) {
    fill(a, COUNT_OF(a), 0.2);
    ck_assert(!multiply(0, 1, true, sparse));
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, skipping_zeros_changes_no_bit, 0, COUNT_OF(SHAPES));
    tcase_add_test(tests, few_zeros_are_not_skipped);
}
