// Operators whose result holds elements of their operand more than once.
#include "kernels/copy/strided.h"
#include "vm/op/arguments.h"

static bool yield_broadcast(OpCall *call, Shape shape) {
    const Tensor *data = &call->in[0];
    int added = shape.rank - data->rank;
    bool fits = added >= 0;
    for (int i = 0; fits && i < data->rank; i++) {
        fits = data->dims[i] == 1 || !dims_differ(data->dims[i], shape.dims[added + i]);
    }
    if (!fits) {
        return op_fail(call, "expected a shape that broadcasts to %s, but found %s",
                       dims_label(shape.dims, shape.rank).text,
                       dims_label(data->dims, data->rank).text);
    }
    for (int i = 0; i < data->rank; i++) {
        if (dim_is_known(data->dims[i]) && data->dims[i] != 1) {
            shape.dims[added + i] = data->dims[i];
        }
    }
    return op_yield(call, data->dtype, &shape);
}

static bool broadcast_shape(OpCall *call) {
    DType dtype = call->in[0].dtype;
    DType stated = attr_dtype(call, "dtype", dtype);
    if (stated != dtype) {
        return op_fail(call, "expected the attribute dtype to be the data's %s, but found %s",
                       dtype_name(dtype), dtype_name(stated));
    }
    Shape shape;
    return read_shape(call, "shape", 1, &shape) && yield_broadcast(call, shape);
}

static bool broadcast_like_shape(OpCall *call) {
    return yield_broadcast(call, tensor_shape(&call->in[1]));
}

static bool expand_shape(OpCall *call) {
    const Tensor *data = &call->in[0];
    Shape shape;
    return read_shape(call, "shape", 1, &shape) &&
           op_broadcast(call, &shape, data->dims, data->rank) &&
           op_yield(call, data->dtype, &shape);
}

static bool broadcast_kernel(OpCall *call) {
    const Tensor *result = &call->out[0];
    View data = view_broadcast(&call->in[0], result->dims, result->rank);
    return view_pack(call->context, result->data, &data);
}

static bool tile_shape(OpCall *call) {
    const Tensor *data = &call->in[0];
    Shape reps;
    if (!read_shape(call, "reps", 1, &reps)) {
        return false;
    }
    Shape shape = {0};
    for (int back = (int)max_int(data->rank, reps.rank); back > 0; back--) {
        shape_push(&shape, dim_multiply(back <= data->rank ? data->dims[data->rank - back] : 1,
                                        back <= reps.rank ? reps.dims[reps.rank - back] : 1));
    }
    return op_yield(call, data->dtype, &shape);
}

static bool tile_kernel(OpCall *call) {
    const Tensor *result = &call->out[0];
    View data = view_of(&call->in[0]);
    int added = result->rank - data.rank;
    for (int i = data.rank - 1; i >= 0; i--) {
        view_insert(&data, i, (ViewAxis){result->dims[added + i] / data.axes[i].size, 0});
    }
    if (added > 0) {
        view_insert(&data, 0, (ViewAxis){dims_product(result->dims, added), 0});
    }
    return view_pack(call->context, result->data, &data);
}

static bool repeat_shape(OpCall *call) {
    Tensor data;
    int axis;
    if (!read_axis_or_flatten(call, &data, &axis)) {
        return false;
    }
    Shape shape = tensor_shape(&data);
    shape.dims[axis] = dim_multiply(shape.dims[axis], attr_int(call, "repeats"));
    return op_yield(call, data.dtype, &shape);
}

static bool repeat_kernel(OpCall *call) {
    Tensor data;
    int axis;
    if (!read_axis_or_flatten(call, &data, &axis)) {
        return false;
    }
    View view = view_of(&data);
    view_insert(&view, axis + 1, (ViewAxis){attr_int(call, "repeats"), 0});
    return view_pack(call->context, call->out[0].data, &view);
}

// The grid's axis for an operand. The mapping is its own inverse.
static int grid_axis(const OpCall *call, int index) {
    bool is_swapped = index < 2 && call->in_count >= 2 && attr_is(call, "indexing", "xy");
    return is_swapped ? 1 - index : index;
}

static bool meshgrid_shape(OpCall *call) {
    Shape shape = {0};
    for (int i = 0; i < call->in_count; i++) {
        const Tensor *line = &call->in[grid_axis(call, i)];
        if (!op_expect_rank(call, i, 0, 1)) {
            return false;
        }
        shape_push(&shape, dims_product(line->dims, line->rank));
    }
    call->yields_tuple = true;
    bool done = true;
    for (int i = 0; done && i < call->in_count; i++) {
        done = op_yield(call, call->in[0].dtype, &shape);
    }
    return done;
}

static bool meshgrid_kernel(OpCall *call) {
    bool done = true;
    for (int i = 0; done && i < call->in_count; i++) {
        View grid = view_of(&call->out[i]);
        grid.data = call->in[i].data;
        for (int axis = 0; axis < grid.rank; axis++) {
            grid.axes[axis].stride = axis == grid_axis(call, i) ? grid.element_size : 0;
        }
        done = view_pack(call->context, call->out[i].data, &grid);
    }
    return done;
}

static bool sliding_window_shape(OpCall *call) {
    const Tensor *data = &call->in[0];
    Ints window = attr_ints(call, "window_shape");
    Ints strides = attr_ints(call, "strides");
    int axis;
    if (!op_axis(call, attr_int(call, "axis"), data->rank, &axis) ||
        !op_expect_dim(call, "the length of window_shape", data->rank - axis, window.count) ||
        !op_expect_dim(call, "the length of strides", window.count, strides.count)) {
        return false;
    }
    Shape shape = tensor_shape(data);
    for (int i = 0; i < window.count; i++) {
        int64_t slack = dim_subtract(data->dims[axis + i], window.items[i]);
        if (dim_is_known(slack) && slack < 0) {
            return op_fail(call, "expected a window that fits shape %s, but found %s",
                           dims_label(data->dims, data->rank).text,
                           dims_label(window.items, window.count).text);
        }
        shape.dims[axis + i] = dim_add(dim_divide(slack, strides.items[i]), 1);
    }
    shape_extend(&shape, window.items, window.count);
    return op_yield(call, data->dtype, &shape);
}

static bool sliding_window_kernel(OpCall *call) {
    const Tensor *result = &call->out[0];
    Ints strides = attr_ints(call, "strides");
    View view = view_of(&call->in[0]);
    int first = view.rank - strides.count;
    for (int i = 0; i < strides.count; i++) {
        int axis = first + i;
        view_insert(&view, view.rank, (ViewAxis){result->dims[view.rank], view.axes[axis].stride});
        view_slice(&view, axis, 0, result->dims[axis], strides.items[i]);
    }
    return view_pack(call->context, result->data, &view);
}

const Op repeat_ops[] = {
    {
        .name = "broadcast_to",
        .id = OP_BROADCAST_TO,
        .summary = "Repeats the data along new leading axes, and along its axes of size 1.",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs = ATTRS(REQUIRED_ATTR("shape", ATTR_INTS, ATTR_WIDE),
                       OPTIONAL_ATTR("dtype", ATTR_DTYPE, 0)),
        .shape = broadcast_shape,
        .kernel = broadcast_kernel,
        .viewed_operands = 1,
        .traits = OP_MOVES_DATA | OP_BROADCASTS,
    },
    {
        .name = "dyn.broadcast_to",
        .id = OP_DYN_BROADCAST_TO,
        .summary = "Like broadcast_to, with the shape as an operand.",
        .operands = OPERANDS(DATA_OPERAND, {"shape", INTEGERS}),
        .attrs = ATTRS(UNUSED_ATTR("shape"), OPTIONAL_ATTR("dtype", ATTR_DTYPE, 0)),
        .shape = broadcast_shape,
        .kernel = broadcast_kernel,
        .viewed_operands = 1,
        .traits = OP_MOVES_DATA | OP_BROADCASTS,
    },
    {
        .name = "broadcast_to_like",
        .id = OP_BROADCAST_TO_LIKE,
        .summary = "Broadcasts the data to another tensor's shape.",
        .operands = OPERANDS(DATA_OPERAND, {"shape_like", ANY_DTYPE, OPERAND_SHAPE_ONLY}),
        .shape = broadcast_like_shape,
        .kernel = broadcast_kernel,
        .viewed_operands = 1,
        .traits = OP_MOVES_DATA | OP_BROADCASTS,
    },
    {
        .name = "expand",
        .id = OP_EXPAND,
        .summary = "Broadcasts the data and a shape against each other.",
        .operands = OPERANDS(DATA_OPERAND, {"shape", INTEGERS}),
        .shape = expand_shape,
        .kernel = broadcast_kernel,
        .viewed_operands = 1,
        .traits = OP_MOVES_DATA | OP_BROADCASTS | OP_IS_INTERNAL,
    },
    {
        .name = "tile",
        .id = OP_TILE,
        .summary = "Repeats the whole tensor so many times along each of the last axes.",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs = ATTRS(REQUIRED_ATTR("reps", ATTR_INTS, ATTR_NON_NEGATIVE | ATTR_WIDE)),
        .shape = tile_shape,
        .kernel = tile_kernel,
        .traits = OP_MOVES_DATA,
    },
    {
        .name = "dyn.tile",
        .summary = "Like tile, with the counts as an operand.",
        .operands = OPERANDS(DATA_OPERAND, {"reps", NUMBERS}),
        .attrs = ATTRS(UNUSED_ATTR("reps")),
        .shape = tile_shape,
        .kernel = tile_kernel,
        .traits = OP_MOVES_DATA,
    },
    {
        .name = "repeat",
        .id = OP_REPEAT,
        .summary = "Repeats each position of an axis, or each element if axis is None.",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs = ATTRS(REQUIRED_ATTR("repeats", ATTR_INT, ATTR_NON_NEGATIVE),
                       OPTIONAL_ATTR("axis", ATTR_INT, 0)),
        .shape = repeat_shape,
        .kernel = repeat_kernel,
        .traits = OP_MOVES_DATA,
    },
    {
        .name = "meshgrid",
        .summary = "Spreads each of a tuple of vectors over the grid that they span together.",
        .operands = OPERANDS({"data", ANY_DTYPE, OPERAND_TUPLE | OPERAND_LIKE_FIRST}),
        .attrs = ATTRS(CHOICE_ATTR("indexing", "ij", "xy")),
        .shape = meshgrid_shape,
        .kernel = meshgrid_kernel,
        .traits = OP_MOVES_DATA,
    },
    {
        .name = "sliding_window",
        .summary = "Every window over the axes from axis on, with its contents as new last axes.",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs = ATTRS(REQUIRED_ATTR("axis", ATTR_INT, 0),
                       REQUIRED_ATTR("window_shape", ATTR_INTS, ATTR_POSITIVE),
                       REQUIRED_ATTR("strides", ATTR_INTS, ATTR_POSITIVE)),
        .shape = sliding_window_shape,
        .kernel = sliding_window_kernel,
        .traits = OP_MOVES_DATA,
    },
    {0},
};
