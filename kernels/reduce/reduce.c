#include "kernels/reduce/reduce.h"

#include <math.h>

#include "kernels/copy/strided.h"
#include "kernels/copy/transpose.h"
#include "kernels/math/combiners.h"
#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

// A pass shortens one axis by reducing chunks of it. A chunk of narrow rows is one block of up to
// CHUNK_ELEMENTS; wide rows are cut into strips.
enum { WIDEST_NARROW_ROW = 64, STRIP_WIDTH = 2048 };

// The rows of a strip are added in turn, by fours in the vector loops, so its height bounds the
// rounding error of a pass.
enum { STRIP_ROWS = 32, VECTOR_STRIP_ROWS = 128 };

// Slabs of up to SMALL_SLAB elements are reduced side by side, in groups that fit a worker's
// buffer.
enum { SMALL_SLAB = 256, GROUP_BYTES = 16384, BUFFER_BYTES = CHUNK_ELEMENTS * sizeof(double) };

ElementLoop *reduction_combiner(Reduction reduction, DType dtype) {
    static const Operation *const OPERATIONS[] = {&ADD_OPERATION, &MULTIPLY_OPERATION,
                                                  &MAXIMUM_OPERATION, &MINIMUM_OPERATION};
    // A sum of bools is true if any is.
    bool is_any = reduction == REDUCE_SUM && dtype == DTYPE_BOOL;
    return OPERATIONS[is_any ? REDUCE_MAX : reduction]->loops[dtype];
}

// Merges the last run of neighbouring axes to reduce, and sets their dimensions to 1. The length is
// 1 if none is left.
static AxisSplit take_last_run(Shape *shape, Axes axes) {
    AxisSplit split = {1, 1, 1};
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (has_axis(axes, axis) && split.outer == 1) {
            split.length *= shape->dims[axis];
            shape->dims[axis] = 1;
        } else if (split.length == 1) {
            split.inner *= shape->dims[axis];
        } else {
            split.outer *= shape->dims[axis];
        }
    }
    return split;
}

// From (outer, length, inner) to (outer, chunks, inner).
typedef struct Pass {
    ElementKernel combine;
    const MatrixReducer *vectors; // or NULL
    int64_t size;                 // of an element
    AxisSplit split;
    int64_t chunk_rows;
    int64_t chunks;
    int64_t strips;
    const char *in;
    char *out;
    char *buffers;
} Pass;

static void combine(const Pass *pass, void *out, const void *a, const void *b, int64_t count) {
    pass->combine.loop(out, (const void *[]){a, b}, (size_t)count, &pass->combine);
}

// Reduces the second half of the rows onto the first until one is left, so that every loop is long.
// `in` may be the buffer.
static void reduce_block(const Pass *pass, char *out, const char *in, int64_t rows, int64_t width,
                         char *buffer) {
    int64_t row_size = width * pass->size;
    if (rows == 1 || (rows % 2 == 1 && in != buffer)) {
        memcpy(rows == 1 ? out : buffer + rows / 2 * row_size, in + rows / 2 * row_size,
               (size_t)row_size);
    }
    for (; rows > 1; rows -= rows / 2, in = buffer) {
        combine(pass, rows == 2 ? out : buffer, in, in + (rows - rows / 2) * row_size,
                rows / 2 * width);
    }
}

static bool fills_vector(const Pass *pass, int64_t count) {
    return pass->vectors && count * pass->size >= WIDEST_VECTOR;
}

static void reduce_strip(const Pass *pass, char *out, const char *in, int64_t rows, int64_t width) {
    const int64_t pitch = pass->split.inner * pass->size;
    if (rows == 1) {
        memcpy(out, in, (size_t)(width * pass->size));
    } else if (fills_vector(pass, width)) {
        pass->vectors->columns(out, in, rows, width, pitch);
    } else {
        for (int64_t row = 1; row < rows; row++) {
            combine(pass, out, row == 1 ? in : out, in + row * pitch, width);
        }
    }
}

static bool has_vector_rows(const Pass *pass, AxisSplit split) {
    return split.inner == 1 && fills_vector(pass, split.length);
}

// Reduces `group.outer` slabs at once. Transposed, each is one column of long rows.
static void reduce_group(const Pass *pass, char *out, const char *in, AxisSplit group,
                         char *buffer) {
    const int64_t size = pass->size;
    if (has_vector_rows(pass, group)) {
        pass->vectors->rows(out, in, group.outer, group.length);
        return;
    }
    int64_t slab = group.length * group.inner;
    if (group.outer == 1) {
        reduce_block(pass, out, in, group.length, group.inner, buffer);
        return;
    }
    transpose_block(buffer, group.outer * size, in, slab * size, slab, group.outer, size);
    reduce_block(pass, group.inner == 1 ? out : buffer, buffer, group.length,
                 group.inner * group.outer, buffer);
    if (group.inner > 1) {
        transpose_block(out, group.inner * size, buffer, group.outer * size, group.outer,
                        group.inner, size);
    }
}

void reduce_tile(Reduction reduction, DType dtype, AxisSplit tile, const void *in, void *out,
                 void *buffer) {
    Pass pass; // Clearing the rest would take as long as a short row.
    pass.combine.loop = reduction_combiner(reduction, dtype);
    pass.vectors = reduce_loops()->reducers[dtype][reduction];
    pass.size = (int64_t)dtype_size(dtype);
    pass.split = tile;
    const int64_t row_size = tile.inner * pass.size;
    if (tile.length == 1) {
        memcpy(out, in, (size_t)(tile.outer * row_size));
    } else if (fills_vector(&pass, tile.inner) && tile.length <= VECTOR_STRIP_ROWS) {
        for (int64_t i = 0; i < tile.outer; i++) {
            reduce_strip(&pass, (char *)out + i * row_size,
                         (const char *)in + i * tile.length * row_size, tile.length, tile.inner);
        }
    } else {
        reduce_group(&pass, out, in, tile, buffer);
    }
}

// How many slabs to reduce at once, or 0 if they are better reduced a chunk at a time.
static int64_t group_length(const Pass *pass) {
    const AxisSplit split = pass->split;
    int64_t slab = split.length * split.inner;
    if (has_vector_rows(pass, split)) {
        return pass->chunks == 1 ? split.outer : 0;
    }
    if (slab > SMALL_SLAB || split.inner * pass->size >= WIDEST_VECTOR) {
        return 0;
    }
    int64_t most = GROUP_BYTES / (slab * pass->size);
    return most > WIDEST_VECTOR ? most & -WIDEST_VECTOR : most;
}

static void reduce_groups(void *data, int64_t begin, int64_t end, int worker) {
    const Pass *pass = data;
    const int64_t most = group_length(pass);
    for (AxisSplit group = pass->split; begin < end; begin += group.outer) {
        group.outer = min_int(most, end - begin);
        int64_t offset = begin * group.inner * pass->size;
        reduce_group(pass, pass->out + offset, pass->in + offset * group.length, group,
                     pass->buffers + worker * BUFFER_BYTES);
    }
}

static void reduce_chunks(void *data, int64_t begin, int64_t end, int worker) {
    const Pass *pass = data;
    const AxisSplit split = pass->split;
    for (int64_t item = begin; item < end; item++) {
        int64_t chunk = item / pass->strips;
        int64_t column = item % pass->strips * STRIP_WIDTH;
        int64_t first = chunk % pass->chunks * pass->chunk_rows;
        int64_t rows = min_int(pass->chunk_rows, split.length - first);
        int64_t offset = (chunk / pass->chunks * split.length + first) * split.inner + column;
        const void *in = pass->in + offset * pass->size;
        void *out = pass->out + (chunk * split.inner + column) * pass->size;
        if (split.inner <= WIDEST_NARROW_ROW && !fills_vector(pass, split.inner)) {
            reduce_group(pass, out, in, (AxisSplit){1, rows, split.inner},
                         pass->buffers + worker * BUFFER_BYTES);
        } else {
            reduce_strip(pass, out, in, rows, min_int(STRIP_WIDTH, split.inner - column));
        }
    }
}

static int64_t rows_in_chunk(const Pass *pass) {
    const int64_t inner = pass->split.inner;
    if (fills_vector(pass, inner)) {
        return VECTOR_STRIP_ROWS;
    }
    return inner <= WIDEST_NARROW_ROW ? CHUNK_ELEMENTS / max_int(inner, 1) : STRIP_ROWS;
}

static Pass start_passes(Context *context, bool tuned, Reduction reduction, const Tensor *tensor) {
    return (Pass){.combine = {reduction_combiner(reduction, tensor->dtype)},
                  .vectors = tuned ? reduce_loops()->reducers[tensor->dtype][reduction] : NULL,
                  .size = (int64_t)dtype_size(tensor->dtype),
                  .in = tensor->data,
                  .buffers = scratch_buffer(context, context->thread_count, BUFFER_BYTES)};
}

// Leaves `pass` ready for the next one. The result goes to `out` if it has just `out_count`
// elements.
static bool run_pass(Context *context, Pass *pass, void *out, int64_t out_count) {
    const AxisSplit split = pass->split;
    pass->chunk_rows = min_int(split.length, rows_in_chunk(pass));
    pass->chunks = ceil_divide(split.length, rows_in_chunk(pass));
    pass->strips = ceil_divide(split.inner, STRIP_WIDTH);
    int64_t count = split.outer * pass->chunks * split.inner;
    if (!pass->buffers) {
        return false;
    }
    pass->out = count == out_count ? out : scratch_buffer(context, count, (size_t)pass->size);
    double cost = 2 + (double)(pass->chunk_rows * min_int(split.inner, STRIP_WIDTH)) * 0.2;
    bool ok = pass->out && parallel_for(context, split.outer * pass->chunks * pass->strips, cost,
                                        group_length(pass) ? reduce_groups : reduce_chunks, pass);
    pass->in = pass->out;
    pass->split.length = pass->chunks;
    return ok;
}

bool reduce_each_chunk(Context *context, bool tuned, Reduction reduction, const Tensor *tensor,
                       Tensor *out_chunks) {
    Pass pass = start_passes(context, tuned, reduction, tensor);
    pass.split = split_at_axis(tensor, 1);
    Shape shape = tensor_shape(tensor);
    shape.dims[1] = ceil_divide(pass.split.length, CHUNK_ELEMENTS);
    return pass.buffers && scratch_tensor(context, tensor->dtype, &shape, out_chunks) &&
           run_pass(context, &pass, out_chunks->data, out_chunks->count);
}

// A cast takes an infinity to the end of an integer's range.
static bool fill_with_identity(Context *context, Reduction reduction, const Tensor *result) {
    double identities[] = {0, 1, result->dtype == DTYPE_BOOL ? 0 : -INFINITY, INFINITY};
    uint64_t identity;
    dtype_convert(&identity, result->dtype, &identities[reduction], DTYPE_FLOAT64, 1);
    return fill_tensor(context, result, &identity);
}

// One element can settle `any` or `all`. This search cannot be stopped, so its length is bounded.
static bool search_bools(Reduction reduction, const Tensor *tensor, bool *out) {
    enum { LONGEST_SEARCH = 1 << 20 };
    bool is_any = reduction == REDUCE_SUM || reduction == REDUCE_MAX;
    bool is_found = memchr(tensor->data, is_any, (size_t)min_int(tensor->count, LONGEST_SEARCH));
    *out = is_found == is_any;
    return is_found || tensor->count <= LONGEST_SEARCH;
}

bool reduce_into(Context *context, bool tuned, Reduction reduction, const Tensor *tensor, Axes axes,
                 void *out) {
    Shape shape = reduced_shape(tensor, axes);
    const Tensor result = tensor_view(tensor->dtype, shape.rank, shape.dims, out);
    if (tensor->count == 0) {
        return fill_with_identity(context, reduction, &result);
    }
    if (tensor->count == result.count) {
        return tensor_convert(context, tensor, &result);
    }
    if (tuned && tensor->dtype == DTYPE_BOOL && result.count == 1 &&
        search_bools(reduction, tensor, out)) {
        return true;
    }
    Pass pass = start_passes(context, tuned, reduction, tensor);
    Shape left = tensor_shape(tensor);
    while (pass.split.length > 1 || (pass.split = take_last_run(&left, axes)).length > 1) {
        if (!run_pass(context, &pass, out, result.count)) {
            return false;
        }
    }
    return true;
}

bool reduce_to_scratch(Context *context, bool tuned, Reduction reduction, const Tensor *tensor,
                       Axes axes, Tensor *out_result) {
    Shape shape = reduced_shape(tensor, axes);
    return scratch_tensor(context, tensor->dtype, &shape, out_result) &&
           reduce_into(context, tuned, reduction, tensor, axes, out_result->data);
}
