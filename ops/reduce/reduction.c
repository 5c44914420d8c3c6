// Reductions along a set of axes.
#include "ops/reduce/reduction.h"

#include "kernels/reduce/arg_reduce.h"
#include "kernels/reduce/reduce.h"
#include "ops/elementwise/formula.h"
#include "ops/elementwise/operation.h"
#include "ops/reduce/overflow.h"
#include "vm/op/arguments.h"
#include "vm/op/halves.h"

// The internal reductions have their axes as an operand.
bool reduced_axes(OpCall *call, Axes *out_axes) {
    int rank = call->in[0].rank;
    if (call->op->traits & OP_IS_INTERNAL) {
        Ints list;
        return read_list(call, "", 1, &list) && listed_axes(call, list, rank, out_axes);
    }
    if (!attr_axes(call, rank, out_axes)) {
        return false;
    }
    if (attr_bool(call, "exclude") && attr_ints(call, "axis").count) {
        *out_axes ^= axes_from(0, rank);
    }
    return true;
}

static bool yield_reduced(OpCall *call, DType dtype, Axes axes) {
    const Tensor *data = &call->in[0];
    bool keeps_dims = attr_bool(call, "keepdims");
    Shape shape = {0};
    for (int axis = 0; axis < data->rank; axis++) {
        if (keeps_dims || !has_axis(axes, axis)) {
            shape_push(&shape, has_axis(axes, axis) ? 1 : data->dims[axis]);
        }
    }
    return op_yield(call, dtype, &shape);
}

static bool shape_reduce(OpCall *call) {
    Axes axes;
    return reduced_axes(call, &axes) && yield_reduced(call, call->in[0].dtype, axes);
}

static bool shape_dynamic(OpCall *call) {
    const Tensor *data = &call->in[0];
    Ints list = {0};
    // The number of axes decides the rank, unless they are kept.
    if (tensor_is_static(&call->in[1]) || !attr_bool(call, "keepdims")) {
        if (!read_list(call, "", 1, &list) || !op_expect_rank(call, 0, list.count, MAX_RANK)) {
            return false;
        }
        if (!list.count || call->in[1].data) {
            return shape_reduce(call);
        }
    }
    Shape shape = {0};
    while (shape.rank < data->rank - (attr_bool(call, "keepdims") ? 0 : list.count)) {
        shape_push(&shape, DIM_ANY);
    }
    return op_yield(call, data->dtype, &shape);
}

static bool expect_elements(const OpCall *call, Axes axes) {
    const Tensor *data = &call->in[0];
    for (int axis = 0; axis < data->rank; axis++) {
        if (has_axis(axes, axis) && data->dims[axis] == 0) {
            return op_fail(call, "expected at least one element, but axis %d of shape %s is empty",
                           axis, dims_label(data->dims, data->rank).text);
        }
    }
    return true;
}

static bool shape_extreme(OpCall *call) {
    Axes axes;
    return reduced_axes(call, &axes) && expect_elements(call, axes) &&
           yield_reduced(call, call->in[0].dtype, axes);
}

bool is_plain_reduction(const Op *op) {
    return op->shape == shape_reduce || op->shape == shape_extreme;
}

static bool reduce(OpCall *call) {
    Axes axes;
    return reduced_axes(call, &axes) && reduce_into(call->context, call->tuned, call->op->variant,
                                                    &call->in[0], axes, call->out[0].data);
}

// Divides the result, which is a sum, by a count. Integers round toward zero.
static bool divide_result(const OpCall *call, int64_t count) {
    const Tensor *sum = &call->out[0];
    if (dtype_in(sum->dtype, FLOATS)) {
        return run_with_number(call, sum, OP_DIVIDE, sum, (double)count);
    }
    if (count <= 0) {
        return op_fail(call, "would divide an integer by zero: there are too few elements");
    }
    Tensor wide;
    return op_convert(call, sum, sum->dtype == DTYPE_UINT64 ? DTYPE_UINT64 : DTYPE_INT64, &wide) &&
           run_with_number(call, &wide, OP_DIVIDE, &wide, (double)count) &&
           op_convert_into(call, &wide, sum);
}

static bool mean(OpCall *call) {
    return reduce(call) && divide_result(call, call->in[0].count / call->out[0].count);
}

// Checks that these dimensions broadcast to the first operand's without changing them.
static bool expect_broadcasts_to_data(const OpCall *call, const char *what, const int64_t *dims,
                                      int rank) {
    const Tensor *data = &call->in[0];
    bool fits = rank <= data->rank;
    for (int back = 1; fits && back <= rank; back++) {
        int64_t dim = dims[rank - back];
        fits = dim == 1 || !dims_differ(dim, data->dims[data->rank - back]);
    }
    return fits ||
           op_fail(call, "expected %s that broadcasts to the data's shape %s, but found %s", what,
                   dims_label(data->dims, data->rank).text, dims_label(dims, rank).text);
}

static bool shape_variance(OpCall *call) {
    return expect_broadcasts_to_data(call, "a mean", call->in[1].dims, call->in[1].rank) &&
           shape_reduce(call);
}

// Sums the squares of the deviations, which are first multiplied by any factors.
static bool sum_deviations(const OpCall *call, Axes axes, const Tensor *factors,
                           const Tensor *out) {
    Formula formula = {call};
    Term deviation =
        formula_with(&formula, OP_SUBTRACT, formula_input(&formula, &call->in[0]), &call->in[1]);
    deviation = factors ? formula_with(&formula, OP_MULTIPLY, deviation, factors) : deviation;
    Tensor squares;
    return formula_evaluate(&formula, formula_binary(&formula, OP_MULTIPLY, deviation, deviation),
                            &squares) &&
           reduce_into(call->context, call->tuned, REDUCE_SUM, &squares, axes, out->data);
}

static bool variance(OpCall *call) {
    const Tensor *data = &call->in[0];
    Axes axes;
    if (!reduced_axes(call, &axes)) {
        return false;
    }
    const Shape shape = reduced_shape(data, axes);
    const Tensor out = tensor_view(data->dtype, shape.rank, shape.dims, call->out[0].data);
    const int64_t count = max_int(reduced_count(data, axes) - attr_bool(call, "unbiased"), 0);
    Tensor factors = {0};
    if (!sum_deviations(call, axes, NULL, &out) ||
        (dtype_in(out.dtype, FLOATS) && !overflow_factors(call, &out, &factors))) {
        return false;
    }
    if (!factors.data) {
        return divide_result(call, count);
    }
    return sum_deviations(call, axes, &factors, &out) && divide_result(call, count) &&
           run_binary(call, &out, OP_DIVIDE, &out, &factors) &&
           run_binary(call, &out, OP_DIVIDE, &out, &factors);
}

static bool yield_collapsed(OpCall *call, const int64_t *dims, int rank) {
    if (!expect_broadcasts_to_data(call, "a shape", dims, rank)) {
        return false;
    }
    Shape shape = {0};
    shape_extend(&shape, dims, rank);
    return op_yield(call, call->in[0].dtype, &shape);
}

static bool shape_collapse_like(OpCall *call) {
    return yield_collapsed(call, call->in[1].dims, call->in[1].rank);
}

static bool shape_collapse_to(OpCall *call) {
    Shape shape;
    // The attribute, which TVM sets when the operand is a constant, comes first.
    int operand = attr_is_set(call, "shape") ? call->in_count : 1;
    return read_shape(call, "shape", operand, &shape) &&
           yield_collapsed(call, shape.dims, shape.rank);
}

static bool collapse(OpCall *call) {
    const Tensor *data = &call->in[0];
    const Tensor *result = &call->out[0];
    int dropped = data->rank - result->rank;
    Axes axes = 0;
    for (int axis = 0; axis < data->rank; axis++) {
        axes |= (Axes)(axis < dropped || result->dims[axis - dropped] == 1) << axis;
    }
    return reduce_into(call->context, call->tuned, REDUCE_SUM, data, axes, result->data);
}

static bool shape_position(OpCall *call) {
    Axes axes;
    if (!reduced_axes(call, &axes) || !expect_elements(call, axes)) {
        return false;
    }
    int64_t count = reduced_count(&call->in[0], axes);
    if (count > INT32_MAX) {
        return op_fail(call, "expected positions that fit int32, but found %" PRId64 " elements",
                       count);
    }
    return yield_reduced(call, DTYPE_INT32, axes);
}

static bool position(OpCall *call) {
    Axes axes;
    return reduced_axes(call, &axes) &&
           arg_reduce(call->context, call->tuned, call->op->variant, &call->in[0], axes,
                      attr_bool(call, "select_last_index"), call->out[0].data);
}

#define AXIS_ATTRS                                                                                 \
    OPTIONAL_ATTR("axis", ATTR_INTS, 0), BOOL_ATTR("keepdims", false), BOOL_ATTR("exclude", false)

static const AttrSpec REDUCE_ATTRS[] = {AXIS_ATTRS, {0}};
static const AttrSpec POSITION_ATTRS[] = {AXIS_ATTRS, BOOL_ATTR("select_last_index", false), {0}};

static const AttrSpec DYNAMIC_ATTRS[] = {BOOL_ATTR("keepdims", false), {0}};

#define DYNAMIC(dtypes, kernel, reduction)                                                         \
    OPERANDS({"data", dtypes}, {"axes", INTEGERS}), DYNAMIC_ATTRS, shape_dynamic,                  \
        WITHOUT_HALVES(kernel), .traits = OP_IS_INTERNAL, .variant = (reduction)

const Op reduction_ops[] = {
    {"sum", "Adds the elements along some axes.", ONE_OPERAND(ANY_DTYPE), REDUCE_ATTRS,
     shape_reduce, WITHOUT_HALVES(reduce), .variant = REDUCE_SUM, .id = OP_SUM},
    {"prod", "Multiplies the elements along some axes.", ONE_OPERAND(ANY_DTYPE), REDUCE_ATTRS,
     shape_reduce, WITHOUT_HALVES(reduce), .variant = REDUCE_PRODUCT},
    {"max", "The largest element along some axes, or NaN if there is one.", ONE_OPERAND(ANY_DTYPE),
     REDUCE_ATTRS, shape_extreme, WITHOUT_HALVES(reduce), .variant = REDUCE_MAX, .id = OP_MAX},
    {"min", "The smallest element along some axes, or NaN if there is one.", ONE_OPERAND(ANY_DTYPE),
     REDUCE_ATTRS, shape_extreme, WITHOUT_HALVES(reduce), .variant = REDUCE_MIN, .id = OP_MIN},
    {"all", "Whether every element along some axes is true.", ONE_OPERAND(BOOLS), REDUCE_ATTRS,
     shape_reduce, reduce, .variant = REDUCE_PRODUCT},
    {"any", "Whether some element along some axes is true.", ONE_OPERAND(BOOLS), REDUCE_ATTRS,
     shape_reduce, reduce, .variant = REDUCE_MAX},
    {"mean", "The average along some axes; for integers, rounded toward zero.",
     ONE_OPERAND(NUMBERS), REDUCE_ATTRS, shape_reduce, WITHOUT_HALVES(mean), .variant = REDUCE_SUM,
     .id = OP_MEAN},
    {"dyn.sum", "Like sum, with the axes as an operand.", DYNAMIC(ANY_DTYPE, reduce, REDUCE_SUM)},
    {"dyn.prod", "Like prod, with the axes as an operand.",
     DYNAMIC(ANY_DTYPE, reduce, REDUCE_PRODUCT)},
    {"dyn.max", "Like max, with the axes as an operand. Of nothing, it is the lowest value.",
     DYNAMIC(ANY_DTYPE, reduce, REDUCE_MAX)},
    {"dyn.min", "Like min, with the axes as an operand. Of nothing, it is the highest value.",
     DYNAMIC(ANY_DTYPE, reduce, REDUCE_MIN)},
    {"dyn.mean", "Like mean, with the axes as an operand.", DYNAMIC(NUMBERS, mean, REDUCE_SUM)},
    {"variance", "The average squared distance from a given mean, along some axes.",
     OPERANDS({"data", NUMBERS}, {"mean", NUMBERS, OPERAND_LIKE_FIRST}),
     ATTRS(AXIS_ATTRS, BOOL_ATTR("unbiased", false)), shape_variance, WITHOUT_HALVES(variance),
     .id = OP_VARIANCE},
    {"argmax", "The position of the first NaN or largest element along some axes.",
     ONE_OPERAND(ANY_DTYPE), POSITION_ATTRS, shape_position, WITHOUT_HALVES(position),
     .variant = REDUCE_MAX},
    {"argmin", "The position of the first NaN or smallest element along some axes.",
     ONE_OPERAND(ANY_DTYPE), POSITION_ATTRS, shape_position, WITHOUT_HALVES(position),
     .variant = REDUCE_MIN},
    {"collapse_sum_like", "Undoes a broadcast by summing, down to another tensor's shape.",
     OPERANDS({"data", ANY_DTYPE}, {"collapse_type", ANY_DTYPE, OPERAND_SHAPE_ONLY}), NULL,
     shape_collapse_like, WITHOUT_HALVES(collapse)},
    {"collapse_sum_to", "Undoes a broadcast by summing, down to a given shape.",
     OPERANDS({"data", ANY_DTYPE}, {"shape", INTEGERS}),
     ATTRS(OPTIONAL_ATTR("shape", ATTR_INTS, ATTR_WIDE | ATTR_NON_NEGATIVE), UNUSED_ATTR("dtype")),
     shape_collapse_to, WITHOUT_HALVES(collapse)},
    {0},
};
