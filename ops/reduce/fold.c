#include "ops/reduce/fold.h"

#include <math.h>

#include "kernels/copy/transpose.h"
#include "kernels/math/rows.h"
#include "ops/elementwise/operation.h"
#include "ops/reduce/formula.h"

// A pass shortens one axis by folding chunks of it. A chunk of narrow rows is one block of up to
// CHUNK_ELEMENTS; wide rows are cut into strips.
enum { CHUNK_ELEMENTS = 4096, WIDEST_NARROW_ROW = 64, STRIP_WIDTH = 2048, STRIP_ROWS = 128 };

// Slabs of up to SMALL_SLAB elements are folded side by side, in groups that fit a worker's buffer.
enum { SMALL_SLAB = 256, GROUP_BYTES = 16384, BUFFER_BYTES = CHUNK_ELEMENTS * sizeof(double) };

static const char *combiner(Fold fold, DType dtype) {
    static const char *const NAMES[] = {"add", "multiply", "maximum", "minimum"};
    // A sum of bools is true if any is.
    return NAMES[fold == FOLD_SUM && dtype == DTYPE_BOOL ? FOLD_MAX : fold];
}

bool attr_axes(const OpCall *call, int rank, Axes *out_axes) {
    return listed_axes(call, attr_ints(call, "axis"), rank, out_axes);
}

bool listed_axes(const OpCall *call, Ints list, int rank, Axes *out_axes) {
    *out_axes = list.count ? 0 : axes_from(0, rank);
    for (int i = 0; i < list.count; i++) {
        int axis;
        if (!op_axis(call, list.items[i], rank, &axis)) {
            return false;
        }
        if (has_axis(*out_axes, axis)) {
            return op_fail(call, "expected distinct axes, but found axis %d twice", axis);
        }
        *out_axes |= 1U << axis;
    }
    return true;
}

int64_t folded_count(const Tensor *tensor, Axes axes) {
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++) {
        count = has_axis(axes, axis) ? dim_multiply(count, tensor->dims[axis]) : count;
    }
    return count;
}

Shape folded_shape(const Tensor *tensor, Axes axes) {
    Shape shape = {0};
    for (int axis = 0; axis < tensor->rank; axis++) {
        shape_push(&shape, has_axis(axes, axis) ? 1 : tensor->dims[axis]);
    }
    return shape;
}

Lanes lanes_along(const Tensor *tensor, int axis) {
    return (Lanes){dims_product(tensor->dims, axis), tensor->dims[axis],
                   dims_product(tensor->dims + axis + 1, tensor->rank - axis - 1)};
}

// Merges the last run of neighbouring axes to fold, and sets their dimensions to 1. The length is 1
// if none is left.
static Lanes take_last_run(Shape *shape, Axes axes) {
    Lanes lanes = {1, 1, 1};
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (has_axis(axes, axis) && lanes.outer == 1) {
            lanes.length *= shape->dims[axis];
            shape->dims[axis] = 1;
        } else if (lanes.length == 1) {
            lanes.inner *= shape->dims[axis];
        } else {
            lanes.outer *= shape->dims[axis];
        }
    }
    return lanes;
}

bool folds_vector_rows(const OpCall *call, const Tensor *tensor, Axes axes) {
    if (!call->tuned || tensor->dtype != DTYPE_FLOAT32) {
        return false;
    }
    Shape shape = tensor_shape(tensor);
    Lanes lanes = take_last_run(&shape, axes);
    return lanes.inner == 1 && lanes.length <= LONGEST_VECTOR_ROW &&
           lanes.length == folded_count(tensor, axes);
}

// From (outer, length, inner) to (outer, chunks, inner).
typedef struct Pass {
    ElementKernel combine;
    const MatrixFolds *vectors; // or NULL
    int64_t size;               // of an element
    Lanes lanes;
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

// Folds the second half of the rows onto the first until one is left, so that every loop is long.
// `in` may be the buffer.
static void fold_block(const Pass *pass, char *out, const char *in, int64_t rows, int64_t width,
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

static void fold_strip(const Pass *pass, char *out, const char *in, int64_t rows, int64_t width) {
    const int64_t pitch = pass->lanes.inner * pass->size;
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

static bool has_vector_rows(const Pass *pass, Lanes lanes) {
    return lanes.inner == 1 && fills_vector(pass, lanes.length);
}

// Folds `group.outer` slabs at once. Transposed, each is one column of long rows.
static void fold_group(const Pass *pass, char *out, const char *in, Lanes group, char *buffer) {
    const int64_t size = pass->size;
    if (has_vector_rows(pass, group)) {
        pass->vectors->rows(out, in, group.outer, group.length);
        return;
    }
    int64_t slab = group.length * group.inner;
    if (group.outer == 1) {
        fold_block(pass, out, in, group.length, group.inner, buffer);
        return;
    }
    transpose_block(buffer, group.outer * size, in, slab * size, slab, group.outer, size);
    fold_block(pass, group.inner == 1 ? out : buffer, buffer, group.length,
               group.inner * group.outer, buffer);
    if (group.inner > 1) {
        transpose_block(out, group.inner * size, buffer, group.outer * size, group.outer,
                        group.inner, size);
    }
}

// How many slabs to fold at once, or 0 if they are better folded a chunk at a time.
static int64_t group_length(const Pass *pass) {
    const Lanes lanes = pass->lanes;
    int64_t slab = lanes.length * lanes.inner;
    if (has_vector_rows(pass, lanes)) {
        return pass->chunks == 1 ? lanes.outer : 0;
    }
    if (slab > SMALL_SLAB || lanes.inner * pass->size >= WIDEST_VECTOR) {
        return 0;
    }
    int64_t most = GROUP_BYTES / (slab * pass->size);
    return most > WIDEST_VECTOR ? most & -WIDEST_VECTOR : most;
}

static void fold_groups(void *data, int64_t begin, int64_t end, int worker) {
    const Pass *pass = data;
    const int64_t most = group_length(pass);
    for (Lanes group = pass->lanes; begin < end; begin += group.outer) {
        group.outer = min_int(most, end - begin);
        int64_t offset = begin * group.inner * pass->size;
        fold_group(pass, pass->out + offset, pass->in + offset * group.length, group,
                   pass->buffers + worker * BUFFER_BYTES);
    }
}

static void fold_chunks(void *data, int64_t begin, int64_t end, int worker) {
    const Pass *pass = data;
    const Lanes lanes = pass->lanes;
    for (int64_t item = begin; item < end; item++) {
        int64_t chunk = item / pass->strips;
        int64_t column = item % pass->strips * STRIP_WIDTH;
        int64_t first = chunk % pass->chunks * pass->chunk_rows;
        int64_t rows = min_int(pass->chunk_rows, lanes.length - first);
        int64_t offset = (chunk / pass->chunks * lanes.length + first) * lanes.inner + column;
        const void *in = pass->in + offset * pass->size;
        void *out = pass->out + (chunk * lanes.inner + column) * pass->size;
        if (lanes.inner <= WIDEST_NARROW_ROW && !fills_vector(pass, lanes.inner)) {
            fold_group(pass, out, in, (Lanes){1, rows, lanes.inner},
                       pass->buffers + worker * BUFFER_BYTES);
        } else {
            fold_strip(pass, out, in, rows, min_int(STRIP_WIDTH, lanes.inner - column));
        }
    }
}

int64_t rows_in_chunk(Lanes lanes) {
    return lanes.inner <= WIDEST_NARROW_ROW ? CHUNK_ELEMENTS / lanes.inner : STRIP_ROWS;
}

static Pass start_passes(const OpCall *call, Fold fold, const Tensor *tensor) {
    return (Pass){.combine = binary_kernel(call, combiner(fold, tensor->dtype), tensor->dtype),
                  .vectors = call->tuned ? fold_kernels()->folds[tensor->dtype][fold] : NULL,
                  .size = (int64_t)dtype_size(tensor->dtype),
                  .in = tensor->data,
                  .buffers = op_scratch(call, call->context->thread_count, BUFFER_BYTES)};
}

// Leaves `pass` ready for the next one. The result goes to `out` if it has just `out_count`
// elements.
static bool run_pass(const OpCall *call, Pass *pass, void *out, int64_t out_count) {
    const Lanes lanes = pass->lanes;
    pass->chunk_rows = min_int(lanes.length, rows_in_chunk(lanes));
    pass->chunks = ceil_divide(lanes.length, pass->chunk_rows);
    pass->strips = ceil_divide(lanes.inner, STRIP_WIDTH);
    int64_t count = lanes.outer * pass->chunks * lanes.inner;
    if (!pass->buffers) {
        return false;
    }
    pass->out = count == out_count ? out : op_scratch(call, count, (size_t)pass->size);
    double cost = 2 + (double)(pass->chunk_rows * min_int(lanes.inner, STRIP_WIDTH)) * 0.2;
    bool ok = pass->out && parallel_for(call->context, lanes.outer * pass->chunks * pass->strips,
                                        cost, group_length(pass) ? fold_groups : fold_chunks, pass);
    pass->in = pass->out;
    pass->lanes.length = pass->chunks;
    return ok;
}

bool fold_each_chunk(const OpCall *call, Fold fold, const Tensor *tensor, Tensor *out_chunks) {
    Pass pass = start_passes(call, fold, tensor);
    pass.lanes = lanes_along(tensor, 1);
    Shape shape = tensor_shape(tensor);
    shape.dims[1] = ceil_divide(pass.lanes.length, rows_in_chunk(pass.lanes));
    return pass.buffers && op_temporary(call, tensor->dtype, &shape, out_chunks) &&
           run_pass(call, &pass, out_chunks->data, out_chunks->count);
}

// A cast takes an infinity to the end of an integer's range.
static bool fill_with_identity(const OpCall *call, Fold fold, const Tensor *result) {
    double identities[] = {0, 1, result->dtype == DTYPE_BOOL ? 0 : -INFINITY, INFINITY};
    const Tensor identity = tensor_view(DTYPE_FLOAT64, 0, NULL, &identities[fold]);
    return run_cast(call, &identity, result);
}

bool fold_into(const OpCall *call, Fold fold, const Tensor *tensor, Axes axes, void *out) {
    Shape shape = folded_shape(tensor, axes);
    const Tensor result = tensor_view(tensor->dtype, shape.rank, shape.dims, out);
    if (tensor->count == 0) {
        return fill_with_identity(call, fold, &result);
    }
    if (tensor->count == result.count) {
        return run_cast(call, tensor, &result);
    }
    Pass pass = start_passes(call, fold, tensor);
    Shape left = tensor_shape(tensor);
    while (pass.lanes.length > 1 || (pass.lanes = take_last_run(&left, axes)).length > 1) {
        if (!run_pass(call, &pass, out, result.count)) {
            return false;
        }
    }
    return true;
}

bool fold_to_scratch(const OpCall *call, Fold fold, const Tensor *tensor, Axes axes,
                     Tensor *out_result) {
    Shape shape = folded_shape(tensor, axes);
    return op_temporary(call, tensor->dtype, &shape, out_result) &&
           fold_into(call, fold, tensor, axes, out_result->data);
}

bool mean_to_scratch(const OpCall *call, const Tensor *floats, Axes axes, Tensor *out_mean) {
    return fold_to_scratch(call, FOLD_SUM, floats, axes, out_mean) &&
           compute_with_number(call, out_mean, "divide", out_mean,
                               (double)folded_count(floats, axes));
}
