#include "ops/sparse/compressed.h"

#include "kernels/gemm/microkernel.h"
#include "ops/index/offsets.h"

enum { VALUES, INDICES, INDPTR };
// A tile stays in the cache, and is shorter where a long row would keep a stop waiting.
enum { LONGEST_TILE = 1024, PRODUCTS_PER_TILE = 1 << 24 };

bool compressed_describe(const OpCall *call, int first_operand, Compressed *out_matrix) {
    const Tensor *in = &call->in[first_operand];
    if (!op_expect_rank(call, first_operand + VALUES, 1, 3) ||
        !op_expect_rank(call, first_operand + INDICES, 1, 1) ||
        !op_expect_rank(call, first_operand + INDPTR, 1, 1) ||
        !op_expect_dim(call, "the number of indices", in[VALUES].dims[0], in[INDICES].dims[0])) {
        return false;
    }
    *out_matrix = (Compressed){
        .first_operand = first_operand,
        .rows = dim_add(in[INDPTR].dims[0], -1),
        .block_rows = in[VALUES].rank > 1 ? in[VALUES].dims[1] : 1,
        .block_columns = in[VALUES].rank > 2 ? in[VALUES].dims[2] : 1,
    };
    if (out_matrix->block_columns == 0) {
        return op_fail(call, "expected blocks with at least one column, but found %s",
                       tensor_label(&in[VALUES]).text);
    }
    return in[INDPTR].dims[0] != 0 ||
           op_fail(call, "expected indptr to have at least one element, but it is empty");
}

static bool check_row_starts(const OpCall *call, int64_t entries, Compressed *matrix) {
    int64_t previous = 0;
    for (int64_t row = 0; row <= matrix->rows; row++) {
        int64_t start = matrix->row_starts[row];
        if (start < previous || start > entries) {
            return op_fail(call,
                           "expected element [%" PRId64 "] of indptr to be from %" PRId64
                           " to %" PRId64 ", but found %" PRId64,
                           row, previous, entries, start);
        }
        matrix->longest_row = max_int(matrix->longest_row, start - previous);
        previous = start;
    }
    return true;
}

bool compressed_load(const OpCall *call, int64_t width, Compressed *matrix) {
    const Tensor *indices = &call->in[matrix->first_operand + INDICES];
    Tensor starts;
    Tensor wide = *indices;
    wide.dtype = DTYPE_INT64;
    int64_t *columns = wide.data = op_scratch(call, indices->count, sizeof *columns);
    if (!columns || !op_convert_into(call, indices, &wide) ||
        !op_convert(call, &call->in[matrix->first_operand + INDPTR], DTYPE_INT64, &starts)) {
        return false;
    }
    matrix->columns = columns;
    matrix->row_starts = starts.data;
    if (!check_row_starts(call, indices->count, matrix)) {
        return false;
    }
    int64_t limit = width / matrix->block_columns;
    if (indices_are_within(columns, indices->count, limit)) {
        return true;
    }
    int64_t lowest = dtype_in(indices->dtype, SIGNED_INTEGERS) ? -limit : 0;
    for (int64_t i = matrix->row_starts[0]; i < matrix->row_starts[matrix->rows]; i++) {
        if (columns[i] < lowest || columns[i] >= limit) {
            return op_fail(call,
                           "expected element [%" PRId64 "] of indices to name one of %" PRId64
                           " columns, but found %" PRId64,
                           i, limit, columns[i]);
        }
        columns[i] += columns[i] < 0 ? limit : 0;
    }
    return true;
}

typedef struct SparseProduct {
    const Compressed *matrix;
    GemmLoop *multiply;
    Tensor values;
    const int64_t *offsets; // of the dense row that each column of each entry meets
    const char *dense;
    char *out;
    int64_t length;
    int64_t tile;
    int64_t step; // the entries in one call of `multiply`
} SparseProduct;

// A row of blocks is a small dense product for each K block, unless its blocks have both rows and
// columns.
static void multiply_row(const SparseProduct *job, int64_t row, GemmBlock *block) {
    const Compressed *matrix = job->matrix;
    int64_t size = (int64_t)dtype_size(job->values.dtype);
    const int64_t *starts = &matrix->row_starts[row];
    for (int64_t entry = starts[0]; entry < starts[1]; entry += job->step) {
        block->steps = min_int(job->step, starts[1] - entry) * matrix->block_columns;
        block->a =
            (const char *)job->values.data + entry * matrix->block_columns * block->rows * size;
        block->b_offsets = job->offsets + entry * matrix->block_columns;
        block->accumulates = entry > starts[0];
        job->multiply(block);
    }
    for (int64_t i = 0; starts[0] == starts[1] && i < block->rows; i++) {
        memset((char *)block->c + i * block->c_stride * size, 0, (size_t)(block->columns * size));
    }
}

// An item is one tile of one row of blocks. All rows take a tile in turn, while it is in the cache.
static void multiply_tiles(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const SparseProduct *job = data;
    const Compressed *matrix = job->matrix;
    int64_t size = (int64_t)dtype_size(job->values.dtype);
    GemmBlock block = {matrix->block_rows, .c_stride = job->length};
    block.a_stride = matrix->block_columns;
    block.a_step_stride = matrix->block_columns > 1 ? 1 : block.rows;
    int64_t first = begin / matrix->rows * job->tile;
    for (int64_t item = begin, row = begin % matrix->rows; item < end; item++) {
        block.columns = min_int(job->tile, job->length - first);
        block.b = job->dense ? job->dense + first * size : NULL;
        block.c = job->out + (row * block.rows * block.c_stride + first) * size;
        multiply_row(job, row, &block);
        row = row + 1 < matrix->rows ? row + 1 : 0;
        first += row ? 0 : job->tile;
    }
}

static const int64_t *find_offsets(const OpCall *call, const Compressed *matrix, int64_t row_size) {
    int64_t width = matrix->block_columns;
    int64_t end = matrix->row_starts[matrix->rows];
    int64_t *offsets = op_scratch(call, end * width, sizeof *offsets);
    for (int64_t k = 0; offsets && end && k < width; k++) {
        for (int64_t entry = matrix->row_starts[0]; entry < end; entry++) {
            offsets[entry * width + k] = (matrix->columns[entry] * width + k) * row_size;
        }
    }
    return offsets;
}

// ---- Dense rows that fit one vector, whose sums would wait for each other in a microkernel ----

enum { SHORT_ROW = 8, PARTIAL_SUMS = 4 };

typedef float ShortRow
    __attribute__((vector_size(SHORT_ROW * sizeof(float)), aligned(4), may_alias));

WIDE_LOOP(multiply_short_rows, 1, (const SparseProduct *job, int64_t first), (job, first)) {
    const int64_t *columns = job->matrix->columns;
    const float *values = job->values.data;
    const int64_t pitch = job->length * (int64_t)sizeof(float);
    for (int64_t row = first + begin; row < first + end; row++) {
        const int64_t stop = job->matrix->row_starts[row + 1];
        int64_t entry = job->matrix->row_starts[row];
        ShortRow sums[PARTIAL_SUMS] = {0};
        for (; entry + PARTIAL_SUMS <= stop; entry += PARTIAL_SUMS) {
            for (int i = 0; i < PARTIAL_SUMS; i++) {
                sums[i] += values[entry + i] *
                           *(const ShortRow *)(job->dense + columns[entry + i] * pitch);
            }
        }
#pragma GCC unroll 1
        for (; entry < stop; entry++) {
            sums[0] += values[entry] * *(const ShortRow *)(job->dense + columns[entry] * pitch);
        }
        const ShortRow total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        copy_run(job->out + row * pitch, (const char *)&total, min_int(pitch, sizeof total));
    }
}

static void multiply_short_range(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    multiply_short_rows(data, begin, end - begin);
}

// A vector reads on past its row, so the dense matrix is copied to where it has room to.
static bool multiply_short(const OpCall *call, const Compressed *matrix, const Tensor *dense,
                           int64_t length, const Tensor *out) {
    float *padded = op_scratch(call, dense->count + SHORT_ROW, sizeof *padded);
    if (!padded || !copy_bytes(call->context, padded, dense->data, (int64_t)tensor_bytes(dense))) {
        return false;
    }
    memset(padded + dense->count, 0, sizeof(ShortRow));
    SparseProduct job = {matrix, .dense = (const char *)padded, .out = out->data, .length = length};
    return op_convert(call, &call->in[matrix->first_operand], DTYPE_FLOAT32, &job.values) &&
           parallel_for(call->context, matrix->rows, 20 + 2 * (double)matrix->longest_row,
                        multiply_short_range, &job);
}

bool compressed_multiply(const OpCall *call, const Compressed *matrix, const Tensor *dense,
                         int64_t length, const Tensor *out) {
    if (call->tuned && out->dtype == DTYPE_FLOAT32 && length <= SHORT_ROW &&
        matrix->block_rows == 1 && matrix->block_columns == 1 &&
        matrix->longest_row <= PARTIAL_SUMS * K_BLOCK) {
        return multiply_short(call, matrix, dense, length, out);
    }
    SparseProduct job = {matrix, microkernel_for(weight_format_of(out->dtype))->strided,
                         .dense = dense->count ? dense->data : NULL, .out = out->data,
                         .length = length};
    job.offsets = find_offsets(call, matrix, length * (int64_t)dtype_size(out->dtype));
    int64_t terms = matrix->longest_row * matrix->block_columns * matrix->block_rows + 1;
    job.tile = min_int(min_int(length, LONGEST_TILE), ceil_divide(PRODUCTS_PER_TILE, terms));
    job.step = matrix->block_rows > 1 && matrix->block_columns > 1
                   ? 1
                   : ceil_divide(K_BLOCK, matrix->block_columns);
    double cost = 50 + (double)terms * (4 + 0.2 * (double)job.tile);
    return job.offsets &&
           op_convert(call, &call->in[matrix->first_operand], out->dtype, &job.values) &&
           parallel_for(call->context, matrix->rows * ceil_divide(length, job.tile), cost,
                        multiply_tiles, &job);
}
