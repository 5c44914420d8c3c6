// Operators that choose each element by comparing its position with an index or a length.
#include <math.h>

#include "kernels/copy/strided.h"
#include "ops/transform/results.h"
#include "vm/op/arguments.h"

static bool one_hot_axis(const OpCall *call, int *out_axis) {
    return op_axis(call, attr_int(call, "axis"), call->in[0].rank + 1, out_axis);
}

static bool one_hot_shape(OpCall *call) {
    const Tensor *indices = &call->in[0];
    int64_t depth;
    int axis;
    if (!expect_scalar(call, 1) || !expect_scalar(call, 2) ||
        !read_integer(call, "depth", 3, &depth) || !one_hot_axis(call, &axis)) {
        return false;
    }
    Shape shape = {0};
    shape_extend(&shape, indices->dims, axis);
    shape_push(&shape, depth);
    shape_extend(&shape, indices->dims + axis, indices->rank - axis);
    return op_yield(call, attr_dtype(call, "dtype", call->in[1].dtype), &shape);
}

typedef struct OneHot {
    Tensor indices; // as float64, which holds every position that there is memory for
    const Tensor *result;
    Element on;
    int64_t depth;
    int64_t inner; // elements after the new axis
} OneHot;

static void one_hot_range(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const OneHot *job = data;
    int64_t size = element_size(job->result);
    for (int64_t i = begin; i < end; i++) {
        double index = ((const double *)job->indices.data)[i];
        if (index >= 0 && index < (double)job->depth && (double)(int64_t)index == index) {
            int64_t row = i / job->inner * job->depth + (int64_t)index;
            memcpy((char *)job->result->data + (row * job->inner + i % job->inner) * size, &job->on,
                   (size_t)size);
        }
    }
}

static bool one_hot_kernel(OpCall *call) {
    OneHot job = {.result = &call->out[0], .on = element_from_operand(call, 1)};
    int axis;
    if (!one_hot_axis(call, &axis) ||
        !op_convert(call, &call->in[0], DTYPE_FLOAT64, &job.indices)) {
        return false;
    }
    job.depth = job.result->dims[axis];
    job.inner = dims_product(job.indices.dims + axis, job.indices.rank - axis);
    return fill_result(call, element_from_operand(call, 2)) &&
           parallel_for(call->context, job.indices.count, 30, one_hot_range, &job);
}

enum { MASK_SEQUENCE, REVERSE_SEQUENCE };

static bool sequence_axes(const OpCall *call, int *out_time, int *out_batch) {
    int rank = call->in[0].rank;
    if (call->op->variant == MASK_SEQUENCE) {
        *out_time = (int)attr_int(call, "axis");
        *out_batch = 1 - *out_time;
        return *out_time <= 1 ||
               op_fail(call, "expected axis 0 or 1, but found axis %d", *out_time);
    }
    return op_axis(call, attr_int(call, "seq_axis"), rank, out_time) &&
           op_axis(call, attr_int(call, "batch_axis"), rank, out_batch) &&
           (*out_time != *out_batch ||
            op_fail(call, "expected seq_axis and batch_axis to differ, but both are %d",
                    *out_time));
}

static bool sequence_shape(OpCall *call) {
    int time;
    int batch;
    return op_expect_rank(call, 0, 2, MAX_RANK) && sequence_axes(call, &time, &batch) &&
           expect_shape(call, 1, &(Shape){1, {call->in[0].dims[batch]}}) && shape_like_first(call);
}

// How many positions lie below a sequence's length, which may have any numeric dtype.
static int64_t sequence_length(const Tensor *lengths, int64_t index, int64_t limit) {
    double length = element_as_real(lengths->data, lengths->dtype, index);
    if (length <= 0) {
        return 0;
    }
    return length < (double)limit ? (int64_t)ceil(length) : limit;
}

// Copies the data, then overwrites a part of each sequence.
static bool sequence_kernel(OpCall *call) {
    Element mask = element_from_real(call, attr_real(call, "mask_value"));
    View data = view_of(&call->in[0]);
    View result = view_of(&call->out[0]);
    int time;
    int batch;
    bool done = sequence_axes(call, &time, &batch) && copy_to_result(call, 0);
    for (int64_t i = 0; done && i < call->in[1].count; i++) {
        int64_t steps = data.axes[time].size;
        int64_t length = sequence_length(&call->in[1], i, steps);
        View to = view_part(&result, batch, i, 1);
        if (call->op->variant == MASK_SEQUENCE) {
            view_slice(&to, time, length, steps - length, 1);
            done = view_fill(call->context, &to, &mask);
        } else {
            View from = view_part(&data, batch, i, 1);
            view_slice(&from, time, length - 1, length, -1);
            view_slice(&to, time, 0, length, 1);
            done = view_copy(call->context, &to, &from);
        }
        done = done && context_poll(call->context);
    }
    return done;
}

static bool trilu_shape(OpCall *call) {
    return op_expect_rank(call, 0, 2, MAX_RANK) && expect_scalar(call, 1) && shape_like_first(call);
}

typedef struct Triangle {
    char *to;
    const char *from;
    int64_t size; // of an element
    int64_t rows;
    int64_t columns;
    int64_t border; // the first column of the right-hand part, in row 0
    bool keeps_right;
} Triangle;

static void keep_or_clear(const Triangle *job, int64_t begin, int64_t end, bool keeps) {
    size_t bytes = (size_t)((end - begin) * job->size);
    if (keeps) {
        memcpy(job->to + begin * job->size, job->from + begin * job->size, bytes);
    } else {
        memset(job->to + begin * job->size, 0, bytes);
    }
}

// Items are elements, since one row may be long.
static void trilu_range(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Triangle *job = data;
    int64_t row = begin / job->columns % job->rows;
    for (int64_t start = begin - begin % job->columns; start < end; start += job->columns) {
        int64_t first = max_int(start, begin);
        int64_t last = min_int(start + job->columns, end);
        int64_t border = min_int(max_int(start + row + job->border, first), last);
        keep_or_clear(job, first, border, !job->keeps_right);
        keep_or_clear(job, border, last, job->keeps_right);
        row = row + 1 == job->rows ? 0 : row + 1;
    }
}

static bool trilu_kernel(OpCall *call) {
    const Tensor *data = &call->in[0];
    const int64_t *matrix = &data->dims[data->rank - 2];
    Triangle job = {call->out[0].data, data->data, element_size(data), matrix[0], matrix[1]};
    int64_t diagonal;
    if (!read_integer(call, "", 1, &diagonal)) {
        return false;
    }
    job.keeps_right = attr_bool(call, "upper");
    job.border = min_int(diagonal, job.columns) + !job.keeps_right;
    double cost = (double)job.size / 16 + 20 / (double)job.columns;
    return parallel_for(call->context, data->count, cost, trilu_range, &job);
}

// Diagonal k lies k columns to the right of the main one.
static int64_t diagonal_length(const Tensor *data, int64_t k) {
    int64_t rows = dim_add(data->dims[data->rank - 2], min_int(k, 0));
    int64_t columns = dim_subtract(data->dims[data->rank - 1], max_int(k, 0));
    return dim_is_known(rows) && dim_is_known(columns) ? min_int(rows, columns) : DIM_ANY;
}

static bool set_diagonals_shape(OpCall *call) {
    const Tensor *data = &call->in[0];
    int64_t lowest = attr_int(call, "k1");
    int64_t highest = attr_int(call, "k2");
    if (!op_expect_rank(call, 0, 2, MAX_RANK)) {
        return false;
    }
    int64_t shortest = min_int(diagonal_length(data, lowest), diagonal_length(data, highest));
    if (lowest > highest || (dim_is_known(shortest) && shortest < (lowest || highest))) {
        return op_fail(call,
                       "expected k1 and k2 to be a range of the diagonals of shape %s, but found "
                       "%" PRId64 " and %" PRId64,
                       dims_label(data->dims, data->rank).text, lowest, highest);
    }
    Shape shape = {0};
    shape_extend(&shape, data->dims, data->rank - 2);
    if (lowest != highest) {
        shape_push(&shape, highest - lowest + 1);
    }
    shape_push(&shape, diagonal_length(data, min_int(max_int(0, lowest), highest)));
    return expect_shape(call, 1, &shape) && shape_like_first(call);
}

static bool set_diagonals_kernel(OpCall *call) {
    const Tensor *result = &call->out[0];
    const Tensor *diagonals = &call->in[1];
    int64_t lowest = attr_int(call, "k1");
    int64_t highest = attr_int(call, "k2");
    int64_t matrices = dims_product(result->dims, result->rank - 2);
    int64_t columns = result->dims[result->rank - 1];
    int64_t longest = diagonals->dims[diagonals->rank - 1];
    bool done = copy_to_result(call, 0);
    for (int64_t k = lowest; done && k <= highest; k++) {
        int64_t length = diagonal_length(result, k);
        bool aligns_right =
            attr_bool(call, k >= 0 ? "super_diag_right_align" : "sub_diag_right_align");
        int64_t first = (highest - k) * longest + (aligns_right ? longest - length : 0);
        View to = view_reshaped(result, (int64_t[]){matrices, result->count / matrices}, 2);
        View from = view_reshaped(diagonals, (int64_t[]){matrices, diagonals->count / matrices}, 2);
        view_slice(&to, 1, k >= 0 ? k : -k * columns, length, columns + 1);
        view_slice(&from, 1, first, length, 1);
        done = view_copy(call->context, &to, &from) && context_poll(call->context);
    }
    return done;
}

#define ONE_HOT_OPERANDS                                                                           \
    {"indices", NUMBERS}, {"on_value", ANY_DTYPE}, { "off_value", ANY_DTYPE }
#define ONE_HOT_ATTRS INT_ATTR("axis", 0, -1), OPTIONAL_ATTR("dtype", ATTR_DTYPE, 0)

const Op mask_ops[] = {
    {
        .name = "one_hot",
        .id = OP_ONE_HOT,
        .summary = "Adds an axis that holds on_value at each index's position, if it has that "
                   "position, and off_value elsewhere.",
        .operands = OPERANDS(ONE_HOT_OPERANDS),
        .attrs = ATTRS(INT_ATTR("depth", ATTR_POSITIVE, 1), ONE_HOT_ATTRS),
        .shape = one_hot_shape,
        .kernel = one_hot_kernel,
    },
    {
        .name = "dyn.one_hot",
        .id = OP_ONE_HOT,
        .summary = "Like one_hot, with the depth as an operand.",
        .operands = OPERANDS(ONE_HOT_OPERANDS, {"depth", NUMBERS}),
        .attrs = ATTRS(UNUSED_ATTR("depth"), ONE_HOT_ATTRS),
        .shape = one_hot_shape,
        .kernel = one_hot_kernel,
    },
    {
        .name = "sequence_mask",
        .summary = "Replaces each sequence's steps from its length on. Steps run along axis, 0 or "
                   "1, and sequences along the other.",
        .operands = OPERANDS(DATA_OPERAND, {"valid_length", NUMBERS}),
        .attrs = ATTRS(REAL_ATTR("mask_value", 0), INT_ATTR("axis", ATTR_NON_NEGATIVE, 0)),
        .shape = sequence_shape,
        .kernel = sequence_kernel,
    },
    {
        .name = "reverse_sequence",
        .summary = "Reverses each sequence's steps up to its length.",
        .operands = OPERANDS(DATA_OPERAND, {"seq_lengths", INTEGERS}),
        .attrs = ATTRS(INT_ATTR("seq_axis", 0, 1), INT_ATTR("batch_axis", 0, 0)),
        .shape = sequence_shape,
        .kernel = sequence_kernel,
        .traits = OP_MOVES_DATA,
        .variant = REVERSE_SEQUENCE,
    },
    {
        .name = "trilu",
        .summary =
            "Keeps each matrix's upper or lower triangle from diagonal k, and zeros the rest.",
        .operands = OPERANDS(DATA_OPERAND, {"k", INTEGERS}),
        .attrs = ATTRS(BOOL_ATTR("upper", true)),
        .shape = trilu_shape,
        .kernel = trilu_kernel,
    },
    {
        .name = "matrix_set_diag",
        .summary = "Replaces diagonals k1 to k2 of each matrix, which are given from k2 down.",
        .operands = OPERANDS(DATA_OPERAND, {"diagonal", ANY_DTYPE, OPERAND_LIKE_FIRST}),
        .attrs = ATTRS(INT_ATTR("k1", 0, 0), INT_ATTR("k2", 0, 0),
                       BOOL_ATTR("super_diag_right_align", true),
                       BOOL_ATTR("sub_diag_right_align", false)),
        .shape = set_diagonals_shape,
        .kernel = set_diagonals_kernel,
    },
    {0},
};
