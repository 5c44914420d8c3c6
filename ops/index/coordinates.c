// Operators on lists of coordinates, such as those of a sparse tensor's elements.
#include "ops/index/scatter.h"
#include "ops/transform/results.h"

// For loops that must run in order.
static bool poll_at(const OpCall *call, int64_t step) {
    return step % ITEMS_PER_POLL != 0 || context_poll(call->context);
}

static bool argwhere_shape(OpCall *call) {
    const Tensor *condition = &call->in[0];
    for (int i = 0; i < condition->rank; i++) {
        if (condition->dims[i] > INT32_MAX) {
            return op_fail(call, "expected dimensions that fit int32, but found shape %s",
                           dims_label(condition->dims, condition->rank).text);
        }
    }
    return op_yield(call, DTYPE_INT32, &(Shape){2, {DIM_ANY, condition->rank}});
}

enum { FLAG_CHUNK = 256, FLAG_GROUP = 32 };

static bool group_is_clear(const uint8_t *flags) {
    uint64_t words[FLAG_GROUP / sizeof(uint64_t)];
    memcpy(words, flags, sizeof words);
    return !(words[0] | words[1] | words[2] | words[3]);
}

// Lists the flags that are set in the chunk at `begin`, with few branches to mispredict.
static int find_flags(const Tensor *flags, int64_t begin, int *found) {
    const uint8_t *chunk = (const uint8_t *)flags->data + begin;
    int size = (int)min_int(FLAG_CHUNK, flags->count - begin);
    int count = 0;
    for (int first = 0; first < size; first += FLAG_GROUP) {
        const int end = (int)min_int(first + FLAG_GROUP, size);
        if (end - first == FLAG_GROUP && group_is_clear(chunk + first)) {
            continue;
        }
#pragma GCC unroll 8
        for (int i = first; i < end; i++) {
            found[count] = i;
            count += chunk[i];
        }
    }
    return count;
}

static bool count_flags(const OpCall *call, const Tensor *flags, int64_t *out_count) {
    int64_t count = 0;
    for (int64_t begin = 0; begin < flags->count; begin += ITEMS_PER_POLL) {
        uint32_t some = 0;
        for (int64_t i = begin; i < min_int(begin + ITEMS_PER_POLL, flags->count); i++) {
            some += ((const uint8_t *)flags->data)[i];
        }
        count += some;
        if (!context_poll(call->context)) {
            return false;
        }
    }
    *out_count = count;
    return true;
}

// Moves on by so many rows of the last axis, and divides only where an axis overflows.
static void advance_rows(int64_t *position, const Tensor *tensor, int64_t distance) {
    for (int axis = tensor->rank - 2; axis >= 0; axis--) {
        position[axis] += distance;
        if (position[axis] < tensor->dims[axis]) {
            return;
        }
        distance = position[axis] / tensor->dims[axis];
        position[axis] %= tensor->dims[axis];
    }
}

static bool list_positions(const OpCall *call, const Tensor *flags, int32_t *restrict next) {
    const int last = flags->rank - 1;
    const int64_t length = flags->dims[last];
    int64_t position[MAX_RANK] = {0};
    int64_t row_start = 0;
    int found[FLAG_CHUNK] = {0};
    for (int64_t begin = 0; begin < flags->count; begin += FLAG_CHUNK) {
        int count = find_flags(flags, begin, found);
        for (int i = 0; last == 0 && i < count; i++) {
            *next++ = (int32_t)begin + found[i];
        }
        for (int i = 0; last > 0 && i < count; i++, next += last + 1) {
            int64_t column = begin + found[i] - row_start;
            if (column >= length) {
                advance_rows(position, flags, column / length);
                row_start += column - column % length;
                column %= length;
            }
            for (int axis = 0; axis < last; axis++) {
                next[axis] = (int32_t)position[axis];
            }
            next[last] = (int32_t)column;
        }
        if (!poll_at(call, begin)) {
            return false;
        }
    }
    return true;
}

static bool argwhere_kernel(OpCall *call) {
    Tensor flags;
    Shape shape = {2, {0, call->in[0].rank}};
    return op_convert(call, &call->in[0], DTYPE_BOOL, &flags) &&
           count_flags(call, &flags, &shape.dims[0]) && op_allocate(call, 0, &shape) &&
           (call->out[0].count == 0 || list_positions(call, &flags, call->out[0].data));
}

// Writes an offset's coordinates `step` apart. The first takes all that is left.
static void unravel(uint64_t offset, const Shape *shape, int64_t *coordinates, int64_t step) {
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        uint64_t size = (uint64_t)shape->dims[axis];
        coordinates[axis * step] = (int64_t)(axis > 0 ? offset % size : offset);
        offset /= size;
    }
}

typedef struct Unravelling {
    Tensor from;     // as int64, like `to`
    Shape old_shape; // only for sparse_reshape
    Tensor to;
    Shape shape;
} Unravelling;

static bool unravel_to_result(const OpCall *call, int64_t count, RangeTask *task,
                              Unravelling *job) {
    return op_stage(call, &call->out[0], DTYPE_INT64, &job->to) &&
           parallel_for(call->context, count, 20 * (1 + job->shape.rank), task, job) &&
           op_convert_into(call, &job->to, &call->out[0]);
}

static void unravel_range(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Unravelling *job = data;
    for (int64_t i = begin; i < end; i++) {
        unravel(((const uint64_t *)job->from.data)[i], &job->shape, (int64_t *)job->to.data + i,
                job->from.count);
    }
}

static bool unravel_index_shape(OpCall *call) {
    const Tensor *indices = &call->in[0];
    if (!op_expect_rank(call, 1, 1, 1)) {
        return false;
    }
    Shape shape = tensor_shape(&call->in[1]);
    shape_extend(&shape, indices->dims, indices->rank);
    return op_yield(call, indices->dtype, &shape);
}

static bool unravel_index_kernel(OpCall *call) {
    const Tensor *indices = &call->in[0];
    Unravelling job = {0};
    if (!read_shape(call, "", 1, &job.shape)) {
        return false;
    }
    IndexedAxis flat = {0, dims_product(job.shape.dims, job.shape.rank), 1, INDEX_CHECKED};
    Offsets offsets = {.count = indices->count};
    if (!offsets_advance(call, &offsets, indices->data, indices->dtype, flat)) {
        return false;
    }
    job.from = tensor_view(DTYPE_INT64, 1, &offsets.count, offsets.items);
    return unravel_to_result(call, offsets.count, unravel_range, &job);
}

static bool invert_permutation_shape(OpCall *call) {
    return op_expect_rank(call, 0, 1, 1) && shape_like_first(call);
}

static bool invert_permutation_kernel(OpCall *call) {
    const Tensor *data = &call->in[0];
    Offsets offsets = {.count = data->count};
    Tensor wide;
    if (!offsets_advance(call, &offsets, data->data, data->dtype, axis_of(data, 0)) ||
        !op_stage(call, &call->out[0], DTYPE_INT64, &wide) ||
        !fill_tensor(call->context, &wide, &(int64_t){-1})) {
        return false;
    }
    int64_t *inverse = wide.data;
    for (int64_t i = 0; i < offsets.count; i++) {
        if (inverse[offsets.items[i]] >= 0) {
            return op_fail(call, "expected a permutation, but found index %" PRId64 " twice",
                           offsets.items[i]);
        }
        inverse[offsets.items[i]] = i;
        if (!poll_at(call, i)) {
            return false;
        }
    }
    return op_convert_into(call, &wide, &call->out[0]);
}

// Operand 0 has a row of coordinates for each element. A vector or a scalar is one column.
static Shape coordinate_table(const OpCall *call) {
    Shape table = tensor_shape(&call->in[0]);
    while (table.rank < 2) {
        shape_push(&table, 1);
    }
    return table;
}

// Where those elements lie in the result.
static bool offsets_of_coordinates(const OpCall *call, Offsets *out_offsets) {
    Shape table = coordinate_table(call);
    Tensor rows = tensor_view(call->in[0].dtype, 2, table.dims, call->in[0].data);
    Tensor columns;
    *out_offsets = (Offsets){.count = table.dims[0]};
    return op_temporary(call, rows.dtype, &(Shape){2, {table.dims[1], table.dims[0]}}, &columns) &&
           copy_transposed(call->context, columns.data, &rows, (int[]){1, 0}) &&
           offsets_advance_rows(call, out_offsets, &columns, &call->out[0], 0);
}

static bool sparse_to_dense_shape(OpCall *call) {
    Shape table = coordinate_table(call);
    Shape shape;
    return op_expect_rank(call, 0, 0, 2) && expect_scalar(call, 2) &&
           (call->in[1].rank == 0 || expect_shape(call, 1, &(Shape){1, {table.dims[0]}})) &&
           read_shape(call, "output_shape", 3, &shape) &&
           op_expect_dim(call, "the number of coordinates", shape.rank, table.dims[1]) &&
           op_yield(call, call->in[1].dtype, &shape) &&
           expect_indexable(call, &call->out[0], &call->in[0]);
}

static bool sparse_to_dense_kernel(OpCall *call) {
    Tensor values = call->in[1];
    Offsets offsets;
    if (!offsets_of_coordinates(call, &offsets)) {
        return false;
    }
    if (values.rank == 0 &&
        !(op_temporary(call, values.dtype, &(Shape){1, {offsets.count}}, &values) &&
          fill_tensor(call->context, &values, call->in[1].data))) {
        return false;
    }
    return fill_result(call, element_from_operand(call, 2)) &&
           scatter_runs(call, &call->out[0], offsets, &values, COMBINE_UPDATE);
}

static bool sparse_reshape_shape(OpCall *call) {
    const Tensor *indices = &call->in[0];
    const Tensor *new_shape = &call->in[2];
    return op_expect_rank(call, 0, 2, 2) &&
           expect_shape(call, 1, &(Shape){1, {indices->dims[1]}}) &&
           op_expect_rank(call, 2, 1, 1) &&
           op_yield(call, indices->dtype, &(Shape){2, {indices->dims[0], new_shape->dims[0]}}) &&
           op_yield_like(call, new_shape->dtype, new_shape);
}

// The requested shape with its -1 worked out.
static bool resolve_new_shape(OpCall *call, const Shape *old_shape, Shape *shape) {
    int64_t count = dims_product(old_shape->dims, old_shape->rank);
    Ints requested;
    if (!read_list(call, "", 2, &requested)) {
        return false;
    }
    shape_extend(shape, requested.items, requested.count);
    for (int i = 0; shape->rank <= MAX_RANK && i < shape->rank; i++) {
        if (shape->dims[i] == -1) {
            int64_t others = dim_subtract(0, dims_product(shape->dims, shape->rank));
            shape->dims[i] = others > 0 ? count / others : -1;
        }
    }
    return (!dims_fault(DTYPE_BOOL, shape->rank, shape->dims) &&
            dims_product(shape->dims, shape->rank) == count) ||
           op_fail(call, "expected a shape with as many elements as %s, but found %s",
                   dims_label(old_shape->dims, old_shape->rank).text,
                   dims_label(requested.items, requested.count).text);
}

static void reshape_range(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Unravelling *job = data;
    const uint64_t *next = (const uint64_t *)job->from.data + begin * job->old_shape.rank;
    for (int64_t i = begin; i < end; i++) {
        uint64_t offset = 0;
        for (int axis = 0; axis < job->old_shape.rank; axis++) {
            offset = offset * (uint64_t)job->old_shape.dims[axis] + *next++;
        }
        unravel(offset, &job->shape, (int64_t *)job->to.data + i * job->shape.rank, 1);
    }
}

// No memory is read at the coordinates, so, as in TVM, they need not lie within the shape.
static bool sparse_reshape_kernel(OpCall *call) {
    Unravelling job = {0};
    if (!read_shape(call, "", 1, &job.old_shape) ||
        !resolve_new_shape(call, &job.old_shape, &job.shape)) {
        return false;
    }
    Tensor before = tensor_view(DTYPE_BOOL, job.old_shape.rank, job.old_shape.dims, NULL);
    Tensor after = tensor_view(DTYPE_BOOL, job.shape.rank, job.shape.dims, NULL);
    dtype_convert(call->out[1].data, call->out[1].dtype, after.dims, DTYPE_INT64,
                  (size_t)after.rank);
    if (tensor_same_dims(&before, &after)) {
        return copy_to_result(call, 0);
    }
    return expect_indexable(call, &after, &call->out[0]) &&
           op_convert(call, &call->in[0], DTYPE_INT64, &job.from) &&
           unravel_to_result(call, job.from.dims[0], reshape_range, &job);
}

enum { NEW_INDICES, NEW_VALUES, WAS_EMPTY };

static bool fill_rows_shape(OpCall *call) {
    const Tensor *indices = &call->in[0];
    if (!op_expect_rank(call, 0, 2, 2) || !expect_shape(call, 1, &(Shape){1, {indices->dims[0]}}) ||
        !expect_shape(call, 2, &(Shape){1, {indices->dims[1]}}) || !expect_scalar(call, 3)) {
        return false;
    }
    if (indices->dims[1] == 0) {
        return op_fail(call, "expected sparse_indices to have a column of rows, but it has none");
    }
    Shape list = {1, {DIM_ANY}};
    return op_yield(call, DTYPE_INT64, &(Shape){2, {DIM_ANY, indices->dims[1]}}) &&
           op_yield(call, DTYPE_INT64, &list) && op_yield(call, DTYPE_INT64, &list);
}

// The elements are sorted into their rows by counting.
typedef struct RowFilling {
    Tensor indices; // as int64, like the values
    Tensor values;
    Offsets rows; // of each element
    Tensor next;  // for each row: how many elements it has, and later where its next one goes
    int64_t empty_rows;
} RowFilling;

static bool count_row_sizes(OpCall *call, RowFilling *job) {
    Shape dense;
    Tensor first_column;
    if (!read_shape(call, "", 2, &dense)) {
        return false;
    }
    View column = view_of(&call->in[0]);
    column.rank = 1;
    job->rows.count = column.axes[0].size;
    job->empty_rows = dense.dims[0];
    if (!op_temporary(call, call->in[0].dtype, &(Shape){1, {job->rows.count}}, &first_column) ||
        !view_pack(call->context, first_column.data, &column) ||
        !op_temporary(call, DTYPE_INT64, &(Shape){1, {dense.dims[0]}}, &job->next) ||
        !offsets_advance(call, &job->rows, first_column.data, first_column.dtype,
                         axis_of(&job->next, 0)) ||
        !fill_tensor(call->context, &job->next, &(int64_t){0})) {
        return false;
    }
    int64_t *sizes = job->next.data;
    bool done = true;
    for (int64_t i = 0; done && i < job->rows.count; i++) {
        job->empty_rows -= sizes[job->rows.items[i]]++ == 0;
        done = poll_at(call, i);
    }
    return done;
}

static bool place_rows(const OpCall *call, const RowFilling *job) {
    int64_t width = job->indices.dims[1];
    int64_t *indices = call->out[NEW_INDICES].data;
    int64_t *values = call->out[NEW_VALUES].data;
    int64_t *was_empty = call->out[WAS_EMPTY].data;
    int64_t *next = job->next.data;
    int64_t filler = element_as_int(call->in[3].data, call->in[3].dtype, 0);
    bool done = fill_result(call, (Element){0});
    for (int64_t row = 0, place = 0; done && row < job->next.count; row++) {
        int64_t size = next[row];
        was_empty[row] = size == 0;
        indices[place * width] = row;
        values[place] = filler;
        next[row] = place;
        place += max_int(size, 1);
        done = poll_at(call, row);
    }
    for (int64_t i = 0; done && i < job->rows.count; i++) {
        int64_t place = next[job->rows.items[i]]++;
        memcpy(&indices[place * width], (int64_t *)job->indices.data + i * width,
               (size_t)width * sizeof *indices);
        values[place] = ((int64_t *)job->values.data)[i];
        done = poll_at(call, i);
    }
    return done;
}

static bool fill_rows_kernel(OpCall *call) {
    RowFilling job = {0};
    if (!op_convert(call, &call->in[0], DTYPE_INT64, &job.indices) ||
        !op_convert(call, &call->in[1], DTYPE_INT64, &job.values) || !count_row_sizes(call, &job)) {
        return false;
    }
    int64_t count = job.rows.count + job.empty_rows;
    return op_allocate(call, NEW_INDICES, &(Shape){2, {count, job.indices.dims[1]}}) &&
           op_allocate(call, NEW_VALUES, &(Shape){1, {count}}) &&
           op_allocate(call, WAS_EMPTY, &(Shape){1, {job.next.count}}) && place_rows(call, &job);
}

#define SPARSE_OPERANDS                                                                            \
    {"sparse_indices", INTEGERS}, { "sparse_values", ANY_DTYPE }

const Op coordinates_ops[] = {
    {
        .name = "argwhere",
        .summary = "A row of int32 coordinates for each element that is not zero.",
        .operands = OPERANDS({"condition", ANY_DTYPE}),
        .shape = argwhere_shape,
        .kernel = argwhere_kernel,
    },
    {
        .name = "unravel_index",
        .summary = "Turns flat indices into coordinates in a shape, along a new first axis.",
        .operands = OPERANDS({"indices", INTEGERS}, {"shape", INTEGERS}),
        .shape = unravel_index_shape,
        .kernel = unravel_index_kernel,
    },
    {
        .name = "invert_permutation",
        .summary = "The permutation that undoes the given one.",
        .operands = OPERANDS({"data", INTEGERS}),
        .shape = invert_permutation_shape,
        .kernel = invert_permutation_kernel,
    },
    {
        .name = "sparse_to_dense",
        .summary = "A tensor with values at the given coordinates, and a default elsewhere.",
        .operands = OPERANDS(SPARSE_OPERANDS, {"default_value", ANY_DTYPE}),
        .attrs = ATTRS(REQUIRED_ATTR("output_shape", ATTR_INTS, ATTR_WIDE)),
        .shape = sparse_to_dense_shape,
        .kernel = sparse_to_dense_kernel,
    },
    {
        .name = "dyn.sparse_to_dense",
        .summary = "Like sparse_to_dense, with the shape as an operand.",
        .operands =
            OPERANDS(SPARSE_OPERANDS, {"default_value", ANY_DTYPE}, {"output_shape", INTEGERS}),
        .shape = sparse_to_dense_shape,
        .kernel = sparse_to_dense_kernel,
    },
    {
        .name = "sparse_reshape",
        .summary = "A sparse tensor's coordinates in a new shape, and that shape with -1 resolved.",
        .operands = OPERANDS({"sparse_indices", INTEGERS}, {"prev_shape", INTEGERS},
                             {"new_shape", INTEGERS}),
        .shape = sparse_reshape_shape,
        .kernel = sparse_reshape_kernel,
    },
    {
        .name = "sparse_fill_empty_rows",
        .summary = "Gives each empty row of a sparse tensor a default in its first column, and "
                   "returns the coordinates, the values and which rows were empty, all as int64.",
        .operands =
            OPERANDS(SPARSE_OPERANDS, {"dense_shape", INTEGERS}, {"default_value", ANY_DTYPE}),
        .shape = fill_rows_shape,
        .kernel = fill_rows_kernel,
    },
    {0},
};
