#include "kernels/math/fixed_point.h"

#include "ops/elementwise/operation.h"

enum { DATA, MULTIPLIER, LEFT_SHIFT, RIGHT_SHIFT, INT32S = 1 << DTYPE_INT32, COST = 2 };

UNARY(scale_uniformly, int32_t, fixed_point_multiply(a, (int32_t)kernel.ints[0], kernel.ints[1]))

static bool shape_uniform(OpCall *call) {
    int64_t shift = attr_int(call, "shift");
    if (shift > FIXED_POINT_BITS) {
        return op_fail(call, "expected a shift of at most %d, but found %" PRId64, FIXED_POINT_BITS,
                       shift);
    }
    return shape_like_first(call);
}

static bool choose_uniform(const OpCall *call, ElementKernel *out_kernel) {
    *out_kernel = (ElementKernel){scale_uniformly, COST,
                                  .ints = {attr_int(call, "multiplier"), attr_int(call, "shift")}};
    return true;
}

static void scale_each(void *out, const void *const *in, size_t count, const ElementKernel *self) {
    (void)self;
    const int32_t *data = in[0];
    const int32_t *multipliers = in[1];
    const int32_t *shifts = in[2];
    for (size_t i = 0; i < count; i++) {
        ((int32_t *)out)[i] = fixed_point_multiply(data[i], multipliers[i], shifts[i]);
    }
}

// Checks the parameters against `axes`, and gives the shape in which they broadcast to the data.
static bool parameter_shape(const OpCall *call, Shape *out_shape) {
    const Tensor *data = &call->in[DATA];
    Ints axes = attr_ints(call, "axes");
    *out_shape = (Shape){0};
    while (out_shape->rank < data->rank) {
        shape_push(out_shape, 1);
    }
    for (int operand = MULTIPLIER; operand <= RIGHT_SHIFT; operand++) {
        if (!op_expect_rank(call, operand, axes.count, axes.count)) {
            return false;
        }
        for (int i = 0, axis = -1; i < axes.count; i++) {
            int previous = axis;
            if (!op_axis(call, axes.items[i], data->rank, &axis) ||
                !op_expect_dim(call, "a parameter's size along its axis", data->dims[axis],
                               call->in[operand].dims[i])) {
                return false;
            }
            if (axis <= previous) {
                return op_fail(call, "expected ascending axes, but found %d after %d", axis,
                               previous);
            }
            out_shape->dims[axis] = data->dims[axis];
        }
    }
    return true;
}

static bool shape_per_axis(OpCall *call) {
    Shape shape;
    return parameter_shape(call, &shape) && shape_like_first(call);
}

static bool combine_shifts(const OpCall *call, int32_t *out_shifts) {
    const int32_t *lefts = call->in[LEFT_SHIFT].data;
    const int32_t *rights = call->in[RIGHT_SHIFT].data;
    bool shifts_left = attr_bool(call, "is_lshift_required");
    bool shifts_right = attr_bool(call, "is_rshift_required");
    for (int64_t i = 0; i < call->in[LEFT_SHIFT].count; i++) {
        int32_t left = shifts_left ? lefts[i] : 0;
        int32_t right = shifts_right ? rights[i] : 0;
        if (left < 0 || left > FIXED_POINT_BITS || right < 0) {
            return op_fail(call,
                           "expected a left shift from 0 to %d and no negative right shift, but "
                           "found %d and %d at %s",
                           FIXED_POINT_BITS, left, right,
                           position_label(&call->in[LEFT_SHIFT], i).text);
        }
        out_shifts[i] = left - right;
    }
    return true;
}

static bool kernel_per_axis(OpCall *call) {
    Shape shape;
    Tensor in[3] = {call->in[DATA]};
    if (!parameter_shape(call, &shape) || !op_temporary(call, DTYPE_INT32, &shape, &in[2]) ||
        !combine_shifts(call, in[2].data)) {
        return false;
    }
    in[1] = tensor_view(DTYPE_INT32, shape.rank, shape.dims, call->in[MULTIPLIER].data);
    return run_kernel_on(call, &(ElementKernel){scale_each, COST}, in, COUNT_OF(in), &call->out[0]);
}

const Op fixed_point_ops[] = {
    {"fixed_point_multiply", "Multiplies by multiplier * 2^(shift - 31), and rounds halves up.",
     ONE_OPERAND(INT32S),
     ATTRS(REQUIRED_ATTR("multiplier", ATTR_INT, 0), REQUIRED_ATTR("shift", ATTR_INT, 0)),
     ELEMENTWISE_WITH(shape_uniform, choose_uniform)},
    {"fixed_point_multiply_per_axis",
     "The same as fixed_point_multiply, with a multiplier and shifts that vary along some axes.",
     OPERANDS({"data", INT32S}, {"multiplier", INT32S}, {"left_shift", INT32S},
              {"right_shift", INT32S}),
     ATTRS(BOOL_ATTR("is_lshift_required", false), BOOL_ATTR("is_rshift_required", false),
           REQUIRED_ATTR("axes", ATTR_INTS, 0)),
     shape_per_axis, kernel_per_axis},
    {0},
};
