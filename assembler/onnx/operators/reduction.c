// Reductions, running sums and products, and rankings.
#include "assembler/onnx/graph/questions.h"
#include "assembler/onnx/loop.h"

// ONNX Runtime lets an axis be listed twice.
static Ints distinct_axes(OnnxNode *node, Ints list, int rank) {
    int64_t *axes = node_allocate(node, MAX_RANK, sizeof *axes);
    bool is_listed[MAX_RANK] = {0};
    int count = 0;
    for (int i = 0; axes && i < list.count; i++) {
        int axis = node_axis(node, list.items[i], rank);
        if (!is_listed[axis]) {
            is_listed[axis] = true;
            axes[count++] = axis;
        }
    }
    return (Ints){axes, count};
}

// Applies a reduction such as "sum" over the node's axes.
static IrValue *reduce(OnnxNode *node, const char *op, IrValue *data, bool keeps_dims) {
    IrValue *axes = node_input_or_ints(node, 1, "axes");
    // As in ONNX Runtime, a scalar may be reduced along its last axis.
    if (axes && data && !rank_of(data)) {
        return build_scalar(node, reduce(node, op, build_unsqueeze(node, data, 0, 1), true));
    }
    axes = keeps_dims ? axes : ask_length(node, axes);
    bool has_none = !axes || axes->type->tensor.count == 0;
    note_read(axes);
    bool may_skip = node_int(node, "noop_with_empty_axes", 0);
    if (may_skip && has_none) {
        return data;
    }
    if (may_skip && keeps_dims && !dim_is_known(axes->type->tensor.count)) {
        Conditional is_empty =
            begin_if(node, build_with_real(node, "equal", build_dim(node, axes, 0), 0));
        begin_else(node, &is_empty, data);
        return end_if(node, &is_empty, build_dynamic_reduce(node, op, data, axes, true));
    }
    Ints list = {0};
    if (has_none || node_constant_ints(node, axes, &list)) {
        return build_reduce(node, op, data, distinct_axes(node, list, rank_of(data)), keeps_dims);
    }
    return build_dynamic_reduce(node, op, data, axes, keeps_dims);
}

static bool keeps_dims(OnnxNode *node) { return node_int(node, "keepdims", 1); }

static IrValue *translate_reduce(OnnxNode *node) {
    return reduce(node, node->translation->op, node->in[0], keeps_dims(node));
}

static IrValue *sum(OnnxNode *node, IrValue *terms) {
    return reduce(node, "sum", terms, keeps_dims(node));
}

// A sum of integers may not fit where their mean does. Sums of the quotients by their count, and of
// the remainders, both do.
static IrValue *integer_mean(OnnxNode *node, IrValue *data) {
    IrValue *ones = APPLY(node, "ones_like", data);
    IrValue *count = build_reduce(node, "max", sum(node, ones), (Ints){0}, false);
    count = build_with_real(node, "maximum", count, 1);
    IrValue *rest = sum(node, APPLY(node, "floor_mod", data, count));
    IrValue *below = APPLY(node, "add", sum(node, APPLY(node, "floor_divide", data, count)),
                           APPLY(node, "divide", rest, count));
    IrValue *rounds_up =
        APPLY(node, "logical_and", build_with_real(node, "less", below, 0),
              build_with_real(node, "not_equal", APPLY(node, "mod", rest, count), 0));
    return APPLY(node, "add", below, build_cast(node, rounds_up, dtype_of(data)));
}

static IrValue *translate_reduce_mean(OnnxNode *node) {
    IrValue *data = node->in[0];
    DType dtype = dtype_of(data);
    if (!dtype_in(dtype, INTEGERS)) {
        return translate_reduce(node);
    }
    if (dtype_size(dtype) == sizeof(int64_t)) {
        return integer_mean(node, data);
    }
    return build_cast(
        node, reduce(node, "mean", build_cast(node, data, DTYPE_INT64), keeps_dims(node)), dtype);
}

// Integers go through float64 for a root or a logarithm.
static IrValue *real_input(OnnxNode *node) {
    IrValue *data = node->in[0];
    return dtype_in(dtype_of(data), FLOATS) ? data : build_cast(node, data, DTYPE_FLOAT64);
}

static IrValue *like_input(OnnxNode *node, IrValue *result) {
    return build_cast(node, result, dtype_of(node->in[0]));
}

static IrValue *translate_reduce_l1(OnnxNode *node) {
    return sum(node, APPLY(node, "abs", node->in[0]));
}

static IrValue *translate_reduce_sum_square(OnnxNode *node) {
    return sum(node, APPLY(node, "multiply", node->in[0], node->in[0]));
}

static IrValue *translate_reduce_l2(OnnxNode *node) {
    IrValue *x = real_input(node);
    return like_input(node, APPLY(node, "sqrt", sum(node, APPLY(node, "multiply", x, x))));
}

static IrValue *translate_reduce_log_sum(OnnxNode *node) {
    return like_input(node, APPLY(node, "log", sum(node, real_input(node))));
}

// The largest element is taken out so that nothing overflows, unless it is infinite itself.
static IrValue *translate_reduce_log_sum_exp(OnnxNode *node) {
    IrValue *x = real_input(node);
    IrValue *largest = reduce(node, "max", x, true);
    IrValue *shift = APPLY(node, "where", APPLY(node, "isfinite", largest), largest,
                           build_real(node, dtype_of(x), 0));
    IrValue *total = sum(node, APPLY(node, "exp", APPLY(node, "subtract", x, shift)));
    return like_input(node, APPLY(node, "add", APPLY(node, "log", total), sum(node, shift)));
}

static IrValue *translate_arg_max_or_min(OnnxNode *node) {
    bool takes_last = node_int(node, "select_last_index", 0);
    IrValue *position = APPLY_WITH(node, node->translation->op,
                                   NAMED({"axis", INTS_VALUE(node_int(node, "axis", 0))},
                                         {"keepdims", BOOL_VALUE(keeps_dims(node))},
                                         {"select_last_index", BOOL_VALUE(takes_last)}),
                                   node->in[0]);
    return build_cast(node, position, DTYPE_INT64);
}

static IrValue *accumulate(OnnxNode *node, IrValue *data, int axis) {
    bool reverses = node_int(node, "reverse", 0);
    NamedAttr along = {"axis", INT_VALUE(axis)};
    NamedAttr exclusive = {"exclusive", BOOL_VALUE(node_int(node, "exclusive", 0) != 0)};
    data = reverses ? APPLY_WITH(node, "reverse", NAMED(along), data) : data;
    data = APPLY_WITH(node, node->translation->op, NAMED(along, exclusive), data);
    return reverses ? APPLY_WITH(node, "reverse", NAMED(along), data) : data;
}

// The data as three axes: those before an axis that is only known at run time, itself, and the
// rest.
static IrValue *around_axis(OnnxNode *node, IrValue *data, IrValue *axis) {
    static const char *const SIDES[] = {"less", "equal", "greater"};
    IrValue *all = build_iota(node, build_int(node, rank_of(data)));
    IrValue *chosen = build_take(node, all, axis, 0);
    IrValue *sizes[COUNT_OF(SIDES)];
    for (size_t i = 0; i < COUNT_OF(SIDES); i++) {
        IrValue *dims = APPLY(node, "where", APPLY(node, SIDES[i], all, chosen),
                              build_shape(node, data), build_int(node, 1));
        sizes[i] = build_reduce(node, "prod", dims, (Ints){0}, true);
    }
    return APPLY_WITH(node, "dyn.reshape", NAMED({"allowzero", BOOL_VALUE(true)}), data,
                      build_concat(node, 0, sizes, COUNT_OF(sizes)));
}

static IrValue *translate_cum_sum_or_prod(OnnxNode *node) {
    IrValue *data = node->in[0];
    IrValue *axis = build_scalar(node, node->in[1]);
    Ints fixed;
    if (node_constant_ints(node, axis, &fixed)) {
        return accumulate(node, data, node_axis(node, fixed.items[0], rank_of(data)));
    }
    return APPLY(node, "reshape_like", accumulate(node, around_axis(node, data, axis), 1), data);
}

static IrValue *translate_log_cum_sum_exp(OnnxNode *node) {
    int axis = node_axis(node, node_int(node, "axis", 0), rank_of(node->in[0]));
    IrValue *rows = build_move_axis(node, node->in[0], axis, -1);
    return build_move_axis(node, APPLY(node, "log_cumsum_exp", rows), -1, axis);
}

// 0, 1 ... k - 1, made in a way that fails for a negative k.
static IrValue *first_positions(OnnxNode *node, IrValue *k) {
    IrValue *ones = APPLY(node, "dyn.full", build_int(node, 1), k);
    return APPLY_WITH(node, "cumsum", NAMED({"exclusive", BOOL_VALUE(true)}), ones);
}

// Relay reads a k below 1 as all elements, and allows one that is too large.
static IrValue *translate_top_k(OnnxNode *node) {
    IrValue *data = node->in[0];
    int axis = node_axis(node, node_int(node, "axis", -1), rank_of(data));
    IrValue *k = node_has(node, "k") ? build_int(node, node_int(node, "k", 0))
                                     : build_scalar(node, node->in[1]);
    IrValue *both = APPLY_WITH(node, "dyn.topk",
                               NAMED({"axis", INT_VALUE(axis)}, {"dtype", DTYPE_VALUE(DTYPE_INT64)},
                                     {"is_ascend", BOOL_VALUE(!node_int(node, "largest", 1))}),
                               data, k);
    node_ignore(node, "sorted"); // any order will do without it
    double count;
    bool fits = constant_real(k, &count) && count >= 1 && count <= (double)dim_of(data, axis);
    for (size_t i = 0; i < 2; i++) {
        IrValue *ranked = build_field(node, both, i);
        node->out[i] = fits ? ranked : build_take(node, ranked, first_positions(node, k), axis);
    }
    return node->out[0];
}

const Translation reduction_translations[] = {
    {"ArgMax", 1, 1, translate_arg_max_or_min, "argmax"},
    {"ArgMin", 1, 1, translate_arg_max_or_min, "argmin"},
    {"CumProd", 26, 2, translate_cum_sum_or_prod, "cumprod"},
    {"CumSum", 11, 2, translate_cum_sum_or_prod, "cumsum"},
    {"LogCumSumExp", 29, 1, translate_log_cum_sum_exp},
    {"ReduceL1", 1, 1, translate_reduce_l1},
    {"ReduceL2", 1, 1, translate_reduce_l2},
    {"ReduceLogSum", 1, 1, translate_reduce_log_sum},
    {"ReduceLogSumExp", 1, 1, translate_reduce_log_sum_exp},
    {"ReduceMax", 1, 1, translate_reduce, "max"},
    {"ReduceMean", 1, 1, translate_reduce_mean, "mean"},
    {"ReduceMin", 1, 1, translate_reduce, "min"},
    {"ReduceProd", 1, 1, translate_reduce, "prod"},
    {"ReduceSum", 1, 1, translate_reduce, "sum"},
    {"ReduceSumSquare", 1, 1, translate_reduce_sum_square},
    {"TopK", 1, 1, translate_top_k},
    {0},
};
