// Views: operators that give their operand's bytes another shape or dtype.
#include "ops/transform/results.h"
#include "vm/op/arguments.h"

// The special values of `newshape`.
enum { COPY_ONE = 0, INFER = -1, COPY_REST = -2, MERGE_TWO = -3, SPLIT_ONE = -4 };

enum { FORWARDS, BACKWARDS };

// Progress through `newshape`.
typedef struct Reshaping {
    OpCall *call;
    Shape source; // with 1 in place of each dimension that is accounted for in the result
    int next;     // of the source; -1 once an unknown value may have moved it by any amount
    Shape result;
    Shape given;  // the result's dimensions that were written out
    int inferred; // the result's axis that -1 stands for, or -1
} Reshaping;

static void reverse_dims(int64_t *dims, int count) {
    for (int i = 0; i < count / 2; i++) {
        int64_t first = dims[i];
        dims[i] = dims[count - 1 - i];
        dims[count - 1 - i] = first;
    }
}

// Accounts for the next `count` dimensions of the source, and gives their product.
static bool consume(Reshaping *state, int64_t special, int count, int64_t *out_dim) {
    if (state->next < 0) {
        *out_dim = DIM_ANY;
        return true;
    }
    if (state->next + count > state->source.rank) {
        const Tensor *data = &state->call->in[0];
        return op_fail(state->call,
                       "expected a dimension for the %" PRId64
                       " in newshape to refer to, but shape %s has no more",
                       special, dims_label(data->dims, data->rank).text);
    }
    *out_dim = dims_product(&state->source.dims[state->next], count);
    for (int i = 0; i < count; i++) {
        state->source.dims[state->next++] = 1;
    }
    return true;
}

static bool copy_dims(Reshaping *state, int64_t special, int count) {
    int64_t dim;
    if (!consume(state, special, count, &dim)) {
        return false;
    }
    shape_push(&state->result, dim);
    return true;
}

static bool split_dim(Reshaping *state, const int64_t *factors, int available) {
    OpCall *call = state->call;
    if (available < 2 || min_int(factors[0], factors[1]) < INFER || !factors[0] || !factors[1] ||
        (factors[0] == INFER && factors[1] == INFER)) {
        return op_fail(call, "expected two positive sizes, or one and -1, after -4 in newshape");
    }
    int64_t dim;
    int64_t parts[] = {factors[0], factors[1]};
    if (!consume(state, SPLIT_ONE, 1, &dim)) {
        return false;
    }
    for (int i = 0; i < 2; i++) {
        if (parts[i] == INFER &&
            !divide_exactly(call, "the dimension to split", dim, parts[1 - i], &parts[i])) {
            return false;
        }
    }
    shape_extend(&state->result, parts, 2);
    return op_expect_dim(call, "the dimension to split", dims_product(parts, 2), dim);
}

static bool add_dim(Reshaping *state, int64_t value) {
    if (value == INFER && state->inferred >= 0) {
        return op_fail(state->call, "expected at most one -1 in newshape, but found two");
    }
    if (value == INFER) {
        state->inferred = state->result.rank;
    } else if (value < 0 && dim_is_known(value)) {
        return op_fail(state->call, "expected a size in newshape, but found %" PRId64, value);
    } else {
        shape_push(&state->given, value);
    }
    shape_push(&state->result, value);
    state->next = value == DIM_ANY || state->next < 0 ? -1 : state->next + 1;
    return true;
}

static bool apply_newshape(Reshaping *state, Ints newshape) {
    // The rank of dyn.reshape's result may not depend on values.
    bool may_change_rank = state->call->in_count == 1;
    bool allows_zero = attr_bool(state->call, "allowzero");
    bool done = true;
    for (int i = 0; done && i < newshape.count; i++) {
        int64_t value = newshape.items[i];
        if (value == COPY_ONE && !allows_zero) {
            done = copy_dims(state, value, 1);
        } else if (value == MERGE_TWO &&
                   (may_change_rank || attr_bool(state->call, "allowmerge"))) {
            done = copy_dims(state, value, 2);
        } else if (value == COPY_REST && may_change_rank) {
            while (done && state->next < state->source.rank) {
                done = copy_dims(state, value, 1);
            }
        } else if (value == SPLIT_ONE && may_change_rank) {
            done = split_dim(state, &newshape.items[i + 1], newshape.count - i - 1);
            i += 2;
        } else {
            done = add_dim(state, value);
        }
    }
    return done;
}

// Takes a name or a zero out of the source, as it cannot be divided by.
static bool cancel(Shape *source, int64_t dim) {
    for (int i = 0; (dim == 0 || dim_is_named(dim)) && i < source->rank; i++) {
        if (source->dims[i] == dim) {
            source->dims[i] = 1;
            return true;
        }
    }
    return false;
}

// The dimension that -1 stands for. It stays -1 if there is none.
static int64_t infer_dim(Reshaping *state) {
    int64_t divisor = 1;
    for (int i = 0; i < state->given.rank; i++) {
        int64_t dim = state->given.dims[i];
        divisor = cancel(&state->source, dim) ? divisor : dim_multiply(divisor, dim);
    }
    int64_t known = 1;
    int64_t unknown = 1;
    for (int i = 0; i < state->source.rank; i++) {
        int64_t *product = dim_is_known(state->source.dims[i]) ? &known : &unknown;
        *product = dim_multiply(*product, state->source.dims[i]);
    }
    if (!dim_is_known(divisor)) {
        return DIM_ANY;
    }
    if (divisor > 0 && known % divisor == 0) {
        return dim_multiply(known / divisor, unknown);
    }
    return unknown == 1 ? INFER : DIM_ANY;
}

static bool yield_reshaped(OpCall *call, const Shape *shape) {
    const Tensor *data = &call->in[0];
    if (shape->rank <= MAX_RANK) {
        int64_t count = dims_product(data->dims, data->rank);
        bool fits = !dims_differ(count, dims_product(shape->dims, shape->rank));
        for (int i = 0; i < shape->rank; i++) {
            fits &= shape->dims[i] != INFER;
        }
        if (!fits) {
            return op_fail(call, "expected a shape with as many elements as %s, but found %s",
                           dims_label(data->dims, data->rank).text,
                           dims_label(shape->dims, shape->rank).text);
        }
    }
    return op_yield(call, data->dtype, shape);
}

static bool reshape_shape(OpCall *call) {
    Reshaping state = {.call = call, .source = tensor_shape(&call->in[0]), .inferred = -1};
    bool backwards = call->op->variant == BACKWARDS;
    Ints newshape;
    if (!read_list(call, "newshape", 1, &newshape)) {
        return false;
    }
    if (backwards) {
        int64_t *items = op_scratch(call, newshape.count, sizeof *items);
        if (!items) {
            return false;
        }
        for (int i = 0; i < newshape.count; i++) {
            items[i] = newshape.items[newshape.count - 1 - i];
        }
        newshape.items = items;
        reverse_dims(state.source.dims, state.source.rank);
    }
    if (!apply_newshape(&state, newshape)) {
        return false;
    }
    if (state.inferred >= 0 && state.result.rank <= MAX_RANK) {
        state.result.dims[state.inferred] = infer_dim(&state);
    }
    if (backwards && state.result.rank <= MAX_RANK) {
        reverse_dims(state.result.dims, state.result.rank);
    }
    return yield_reshaped(call, &state.result);
}

typedef struct AxisRange {
    int begin;
    int end;
} AxisRange;

static bool read_axis_range(const OpCall *call, const char *begin_name, const char *end_name,
                            int rank, AxisRange *out_range) {
    int64_t begin = attr_int(call, begin_name);
    int64_t end = attr_is_set(call, end_name) ? attr_int(call, end_name) : rank;
    AxisRange range = {(int)(begin < 0 ? begin + rank : begin), (int)(end < 0 ? end + rank : end)};
    *out_range = range;
    return (range.begin >= 0 && range.begin <= range.end && range.end <= rank) ||
           op_fail(call,
                   "expected %s and %s to be a range within %d axes, but found %" PRId64
                   " and %" PRId64,
                   begin_name, end_name, rank, begin, end);
}

static bool reshape_like_shape(OpCall *call) {
    const Tensor *data = &call->in[0];
    const Tensor *like = &call->in[1];
    AxisRange replaced;
    AxisRange taken;
    if (!read_axis_range(call, "lhs_begin", "lhs_end", data->rank, &replaced) ||
        !read_axis_range(call, "rhs_begin", "rhs_end", like->rank, &taken)) {
        return false;
    }
    Shape shape = {0};
    shape_extend(&shape, data->dims, replaced.begin);
    shape_extend(&shape, like->dims + taken.begin, taken.end - taken.begin);
    shape_extend(&shape, data->dims + replaced.end, data->rank - replaced.end);
    return yield_reshaped(call, &shape);
}

static bool yield_unknown_shape(OpCall *call, int64_t rank) {
    Shape shape = {0};
    while (shape.rank < min_int(rank, MAX_RANK + 1)) {
        shape_push(&shape, DIM_ANY);
    }
    return op_yield(call, call->in[0].dtype, &shape);
}

static bool squeeze_all_shape(OpCall *call) {
    const Tensor *data = &call->in[0];
    if (!tensor_is_static(data)) {
        return op_fail(call, "needs the attribute axis, since shape %s has an unknown dimension",
                       dims_label(data->dims, data->rank).text);
    }
    Shape shape = {0};
    for (int i = 0; i < data->rank; i++) {
        shape_extend(&shape, &data->dims[i], data->dims[i] != 1);
    }
    return op_yield(call, data->dtype, &shape);
}

static bool squeeze_shape(OpCall *call) {
    const Tensor *data = &call->in[0];
    bool is_dynamic = call->in_count > 1;
    if (!is_dynamic && !attr_is_set(call, "axis")) {
        return squeeze_all_shape(call);
    }
    Ints axes;
    if (!read_list(call, "axis", 1, &axes) ||
        (is_dynamic && !op_expect_rank(call, 0, axes.count, MAX_RANK))) {
        return false;
    }
    bool is_removed[MAX_RANK] = {0};
    for (int i = 0; i < axes.count; i++) {
        int axis;
        if (!dim_is_known(axes.items[i])) {
            return yield_unknown_shape(call, data->rank - axes.count);
        }
        if (!op_axis(call, axes.items[i], data->rank, &axis)) {
            return false;
        }
        if (dims_differ(data->dims[axis], 1)) {
            return op_fail(call, "expected axis %d to have size 1, but found shape %s", axis,
                           dims_label(data->dims, data->rank).text);
        }
        if (is_dynamic && is_removed[axis]) {
            return op_fail(call, "expected distinct axes, but found axis %d twice", axis);
        }
        is_removed[axis] = true;
    }
    Shape shape = {0};
    for (int i = 0; i < data->rank; i++) {
        shape_extend(&shape, &data->dims[i], !is_removed[i]);
    }
    return op_yield(call, data->dtype, &shape);
}

static bool expand_dims_shape(OpCall *call) {
    const Tensor *data = &call->in[0];
    int64_t count = min_int(attr_int(call, "num_newaxis"), MAX_RANK + 1);
    int64_t position;
    int axis;
    if (!read_integer(call, "axis", 1, &position)) {
        return false;
    }
    if (!dim_is_known(position)) {
        return yield_unknown_shape(call, data->rank + count);
    }
    if (!op_axis(call, position, data->rank + 1, &axis)) {
        return false;
    }
    Shape shape = {0};
    shape_extend(&shape, data->dims, axis);
    for (int i = 0; i < count; i++) {
        shape_push(&shape, 1);
    }
    shape_extend(&shape, data->dims + axis, data->rank - axis);
    return op_yield(call, data->dtype, &shape);
}

static bool batch_flatten_shape(OpCall *call) {
    const Tensor *data = &call->in[0];
    return op_expect_rank(call, 0, 1, MAX_RANK) &&
           op_yield(call, data->dtype,
                    &(Shape){2, {data->dims[0], dims_product(data->dims + 1, data->rank - 1)}});
}

// Other bytes than 0 and 1 are no bools, so only a bool may be read as one.
static bool reinterpret_shape(OpCall *call) {
    DType from = call->in[0].dtype;
    DType to = attr_dtype(call, "dtype", from);
    if (dtype_size(to) != dtype_size(from) || (to == DTYPE_BOOL && from != DTYPE_BOOL)) {
        return op_fail(call, "expected a numeric dtype of the same size as %s, but found %s",
                       dtype_name(from), dtype_name(to));
    }
    return op_yield_like(call, to, &call->in[0]);
}

static bool view_kernel(OpCall *call) { return copy_to_result(call, 0); }

static const AttrSpec RESHAPE_ATTRS[] = {
    REQUIRED_ATTR("newshape", ATTR_INTS, ATTR_WIDE),
    BOOL_ATTR("allowzero", false),
    {0},
};

#define RESHAPING(rule)                                                                            \
    .shape = (rule), .kernel = view_kernel, .fusion = FUSION_VIEW, .traits = OP_MOVES_DATA

const Op reshape_ops[] = {
    {
        .name = "reshape",
        .id = OP_RESHAPE,
        .summary = "Gives the elements a new shape, in which 0 copies a dimension, -1 is inferred, "
                   "-2 copies the rest, -3 merges two and -4 splits one into the next two values.",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs = RESHAPE_ATTRS,
        RESHAPING(reshape_shape),
    },
    {
        .name = "dyn.reshape",
        .id = OP_DYN_RESHAPE,
        .summary = "Like reshape, with the new shape as an operand, which may not hold -2 or -4, "
                   "nor -3 without allowmerge.",
        .operands = OPERANDS(DATA_OPERAND, {"newshape", INTEGERS}),
        .attrs = ATTRS(UNUSED_ATTR("newshape"), BOOL_ATTR("allowzero", false),
                       BOOL_ATTR("allowmerge", true)),
        RESHAPING(reshape_shape),
    },
    {
        .name = "contrib_reverse_reshape",
        .summary = "Like reshape, but reads the special values from right to left.",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs = RESHAPE_ATTRS,
        RESHAPING(reshape_shape),
        .variant = BACKWARDS,
    },
    {
        .name = "reshape_like",
        .summary = "Replaces a range of the data's dimensions with a range of another tensor's.",
        .operands = OPERANDS(DATA_OPERAND, {"shape_like", ANY_DTYPE, OPERAND_SHAPE_ONLY}),
        .attrs = ATTRS(INT_ATTR("lhs_begin", 0, 0), OPTIONAL_ATTR("lhs_end", ATTR_INT, 0),
                       INT_ATTR("rhs_begin", 0, 0), OPTIONAL_ATTR("rhs_end", ATTR_INT, 0)),
        RESHAPING(reshape_like_shape),
    },
    {
        .name = "squeeze",
        .id = OP_SQUEEZE,
        .summary = "Removes the given axes of size 1, or all of them if axis is None.",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs = ATTRS(OPTIONAL_ATTR("axis", ATTR_INTS, 0)),
        RESHAPING(squeeze_shape),
    },
    {
        .name = "dyn.squeeze",
        .summary = "Like squeeze, with the axes as an operand.",
        .operands = OPERANDS(DATA_OPERAND, {"axis", INTEGERS}),
        .attrs = ATTRS(UNUSED_ATTR("axis")),
        RESHAPING(squeeze_shape),
    },
    {
        .name = "expand_dims",
        .id = OP_EXPAND_DIMS,
        .summary = "Inserts axes of size 1.",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs = ATTRS(REQUIRED_ATTR("axis", ATTR_INT, 0),
                       INT_ATTR("num_newaxis", ATTR_NON_NEGATIVE, 1)),
        RESHAPING(expand_dims_shape),
    },
    {
        .name = "dyn.expand_dims",
        .summary = "Like expand_dims, with the axis as an operand.",
        .operands = OPERANDS(DATA_OPERAND, {"axis", INTEGERS}),
        .attrs = ATTRS(INT_ATTR("num_newaxis", ATTR_NON_NEGATIVE, 1)),
        RESHAPING(expand_dims_shape),
    },
    {
        .name = "nn.batch_flatten",
        .id = OP_BATCH_FLATTEN,
        .summary = "Merges all axes but the first.",
        .operands = OPERANDS(DATA_OPERAND),
        RESHAPING(batch_flatten_shape),
    },
    {
        .name = "reinterpret",
        .summary = "Reads each element's bits as a numeric dtype of the same size.",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs = ATTRS(REQUIRED_ATTR("dtype", ATTR_DTYPE, 0)),
        .shape = reinterpret_shape,
        .kernel = view_kernel,
        .fusion = FUSION_VIEW,
    },
    {0},
};
