#include "ops/nn/gemm.h"

#include "kernels/copy/strided.h"
#include "kernels/copy/strips.h"

// A strip of the right-hand matrix fills the first-level cache, and is used for a block of rows.
enum { STRIP_DEPTH = 128, BLOCK_ROWS = 252, DOT_DEPTH = 1 << 13 };

// Fewer rows than these do not repay transposing a strip, or copying one to align it.
enum { TRANSPOSED_ROWS = 9, COPIED_ROWS = 48 };

// A matrix that comes from memory is read a few long rows at a time, which the processor can fetch
// ahead. The first two are in bytes.
enum { STREAMED_ROW = 1 << 10, STREAMED_MATRIX = 1 << 20, STREAMS = 8 };

DType gemm_dtype(DType result) {
    bool is_wide = dtype_size(result) == sizeof(uint64_t);
    if (dtype_in(result, FLOATS)) {
        return is_wide ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
    }
    return is_wide ? DTYPE_INT64 : DTYPE_INT32;
}

bool gemm_operand(const OpCall *call, const Tensor *operand, DType result, Tensor *out_operand) {
    Tensor rounded;
    return op_convert(call, operand, result, &rounded) &&
           op_convert(call, &rounded, gemm_dtype(result), out_operand);
}

bool fill_zeros(const OpCall *call, const Tensor *out) {
    View view = view_of(out);
    return view_fill(call->context, &view, &(uint64_t){0});
}

typedef struct Job {
    const Context *context;
    const Gemm *gemm;
    BlockLoop *multiply;
    int64_t size;    // of an element
    int64_t width;   // of an item, which is a block of the result
    int64_t stretch; // of the depth, for one call of `multiply`
    int64_t row_blocks;
    int64_t column_blocks;
    char *strips;                     // for each worker, if the right-hand side is copied
    int64_t row_offsets[STRIP_DEPTH]; // of a strip, or of evenly spaced rows
} Job;

static inline void transpose_strip(char *restrict strip, const BlockProduct *block, size_t size) {
    Matrix right = block->right;
    for (int64_t column = 0, depth = block->depth; column < block->columns; column++) {
        for (int64_t k = 0; k < depth; k++) {
            memcpy(strip + k * STRIP_BYTES + column * size,
                   right.data + column * right.column_stride + k * size, size);
        }
    }
}

static void copy_strip(const Job *job, const BlockProduct *block, char *strip) {
    const Matrix *right = &block->right;
    if (right->column_stride == job->size) {
        for (int64_t k = 0; k < block->depth; k++) {
            int64_t offset = job->gemm->row_offsets ? block->row_offsets[k] : k * right->row_stride;
            memcpy(strip + k * STRIP_BYTES, right->data + offset,
                   (size_t)(block->columns * job->size));
        }
    } else if (job->size == sizeof(uint64_t)) {
        transpose_strip(strip, block, sizeof(uint64_t));
    } else if (block->depth >= TRANSPOSE_MIN_ROWS &&
               block->columns >= transpose_kernel()->min_columns) {
        transpose_kernel()->run(strip, STRIP_BYTES, right->data, right->column_stride, block->depth,
                                block->columns);
    } else {
        transpose_strip(strip, block, sizeof(uint32_t));
    }
}

static void compute_block(const Job *job, BlockProduct *block, int worker) {
    const Gemm *gemm = job->gemm;
    const char *right = block->right.data;
    for (int64_t k = 0; k < gemm->depth && !(k && context_must_stop(job->context));
         k += job->stretch) {
        block->depth = min_int(job->stretch, gemm->depth - k);
        block->resumes = k > 0;
        block->right.data = gemm->row_offsets ? right : right + k * gemm->right.row_stride;
        block->row_offsets = gemm->row_offsets ? gemm->row_offsets + k : job->row_offsets;
        if (job->strips) {
            char *strip = job->strips + worker * job->stretch * STRIP_BYTES;
            copy_strip(job, block, strip);
            block->right.data = strip;
            block->row_offsets = job->row_offsets;
        }
        job->multiply(block);
        block->left.data += block->depth * block->left.column_stride;
    }
}

static void compute_blocks(void *data, int64_t begin, int64_t end, int worker) {
    const Job *job = data;
    const Gemm *gemm = job->gemm;
    int64_t column = begin % job->column_blocks * job->width;
    int64_t row = begin / job->column_blocks % job->row_blocks * BLOCK_ROWS;
    int64_t index = begin / job->column_blocks / job->row_blocks;
    BlockProduct block = {.out_stride = gemm->columns * job->size};
    for (int64_t item = begin; item < end; item++) {
        block.rows = min_int(BLOCK_ROWS, gemm->rows - row);
        block.columns = min_int(job->width, gemm->columns - column);
        block.left = gemm->left;
        block.right = gemm->right;
        gemm->locate(gemm->source, index, &block.left, &block.right);
        block.left.data += row * block.left.row_stride;
        block.right.data += column * block.right.column_stride;
        block.out =
            (char *)gemm->out + (index * gemm->rows + row) * block.out_stride + column * job->size;
        compute_block(job, &block, worker);
        column = column + job->width < gemm->columns ? column + job->width : 0;
        row = column ? row : row + BLOCK_ROWS < gemm->rows ? row + BLOCK_ROWS : 0;
        index += !column && !row;
    }
}

static bool suits_dots(const Gemm *gemm, int64_t size) {
    bool is_dense =
        !gemm->row_offsets && gemm->left.column_stride == size && gemm->right.row_stride == size;
    return is_dense && gemm->depth >= 16 && (gemm->rows < TRANSPOSED_ROWS || gemm->columns <= 4);
}

// Sets the method, and the shape of the pieces that it works on.
static bool choose_method(const OpCall *call, const Gemm *gemm, Job *job) {
    const BlockKernels *kernels = gemm_loops(call);
    job->width = STRIP_BYTES / job->size;
    if (suits_dots(gemm, job->size)) {
        job->multiply = kernels->by_dots[gemm->dtype];
        job->stretch = DOT_DEPTH;
        return true;
    }
    job->multiply = kernels->by_rows[gemm->dtype];
    bool copies = gemm->right.column_stride != job->size || gemm->rows >= COPIED_ROWS;
    bool streams = !copies && gemm->right.row_stride >= STREAMED_ROW &&
                   gemm->right.row_stride * gemm->depth >= STREAMED_MATRIX;
    job->stretch =
        ceil_divide(gemm->depth, ceil_divide(gemm->depth, streams ? STREAMS : STRIP_DEPTH));
    for (int64_t k = 0; k < job->stretch; k++) {
        job->row_offsets[k] = k * (copies ? STRIP_BYTES : gemm->right.row_stride);
    }
    if (!copies) {
        job->width *= max_int(STRIP_DEPTH / job->stretch, 1);
        return true;
    }
    job->strips = op_scratch(call, call->context->thread_count * job->stretch, STRIP_BYTES);
    return job->strips;
}

bool gemm_run(const OpCall *call, const Gemm *gemm) {
    if (gemm->depth == 0) {
        int64_t dims[] = {gemm->batch, gemm->rows, gemm->columns};
        Tensor out = tensor_view(gemm->dtype, COUNT_OF(dims), dims, gemm->out);
        return fill_zeros(call, &out);
    }
    Job job = {call->context, gemm, .size = (int64_t)dtype_size(gemm->dtype)};
    if (!choose_method(call, gemm, &job)) {
        return false;
    }
    job.row_blocks = ceil_divide(gemm->rows, BLOCK_ROWS);
    job.column_blocks = ceil_divide(gemm->columns, job.width);
    int64_t lines = ceil_divide(min_int(gemm->columns, job.width) * job.size, CACHE_LINE);
    double cost = 50 + (double)((min_int(gemm->rows, BLOCK_ROWS) + 2) * lines) *
                           ((double)gemm->depth + 2) * (call->tuned ? 1 : 4);
    // A block that saw a stop is unfinished, even in a job too small for `parallel_for` to poll.
    return parallel_for(call->context, gemm->batch * job.row_blocks * job.column_blocks, cost,
                        compute_blocks, &job) &&
           context_poll(call->context);
}
