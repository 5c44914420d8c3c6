// Operators that join tensors along an axis, or cut one apart.
#include "kernels/copy/strided.h"
#include "vm/op/arguments.h"

// Whether the operand's other sizes may be anything, since it may add nothing to the joined axis.
static bool may_be_skipped(const OpCall *call, const Tensor *operand, int axis) {
    return attr_bool(call, "skip_empty") && operand->rank == call->in[0].rank &&
           operand->dims[axis] < 1;
}

// If every operand may be skipped, sizes are certain only where all agree. Of empty operands, the
// first decides.
static Shape agreed_shape(const OpCall *call, int axis) {
    Shape shape = tensor_shape(&call->in[0]);
    for (const Tensor *operand = call->in; operand < call->in + call->in_count; operand++) {
        for (int i = 0; operand->dims[axis] != 0 && i < shape.rank; i++) {
            shape.dims[i] = shape.dims[i] == operand->dims[i] ? shape.dims[i] : DIM_ANY;
        }
    }
    return shape;
}

// The shape that all operands share, apart from `free_axis` (-1 for none).
static bool common_shape(const OpCall *call, int free_axis, Shape *out_shape) {
    int first = 0;
    while (first < call->in_count && may_be_skipped(call, &call->in[first], free_axis)) {
        first++;
    }
    // An operand of another rank ends the search, and is refused beside the first.
    bool has_rank = first < call->in_count && call->in[first].rank == call->in[0].rank;
    *out_shape = first < call->in_count ? tensor_shape(&call->in[has_rank ? first : 0])
                                        : agreed_shape(call, free_axis);
    for (int i = 0; i < call->in_count; i++) {
        const Tensor *tensor = &call->in[i];
        if (may_be_skipped(call, tensor, free_axis)) {
            continue;
        }
        bool fits = tensor->rank == out_shape->rank;
        for (int axis = 0; fits && axis < tensor->rank; axis++) {
            fits = axis == free_axis || !dims_differ(out_shape->dims[axis], tensor->dims[axis]);
        }
        if (!fits) {
            return op_fail(call, "expected shapes that match%s, but found %s and %s",
                           free_axis < 0 ? "" : " apart from the joined axis",
                           dims_label(out_shape->dims, out_shape->rank).text,
                           dims_label(tensor->dims, tensor->rank).text);
        }
        for (int axis = 0; axis < tensor->rank; axis++) {
            if (axis != free_axis) {
                out_shape->dims[axis] = dim_merge(out_shape->dims[axis], tensor->dims[axis]);
            }
        }
    }
    return true;
}

static bool read_axis(const OpCall *call, int rank, int *out_axis) {
    return op_axis(call, attr_int(call, "axis"), rank, out_axis);
}

static bool concatenate_shape(OpCall *call) {
    int axis;
    Shape shape;
    if (!read_axis(call, call->in[0].rank, &axis) || !common_shape(call, axis, &shape)) {
        return false;
    }
    shape.dims[axis] = call->in[0].dims[axis];
    for (int i = 1; i < call->in_count; i++) {
        shape.dims[axis] = dim_add(shape.dims[axis], call->in[i].dims[axis]);
    }
    return op_yield(call, call->in[0].dtype, &shape);
}

static bool stack_shape(OpCall *call) {
    int axis;
    Shape each;
    if (!read_axis(call, call->in[0].rank + 1, &axis) || !common_shape(call, -1, &each)) {
        return false;
    }
    Shape shape = {0};
    shape_extend(&shape, each.dims, axis);
    shape_push(&shape, call->in_count);
    shape_extend(&shape, each.dims + axis, each.rank - axis);
    return op_yield(call, call->in[0].dtype, &shape);
}

typedef enum Direction { INTO_WHOLE, INTO_PARTS } Direction;

static View view_of_rows(const Tensor *tensor, int64_t rows) {
    View view = view_reshaped(tensor, (int64_t[]){rows, tensor->count / rows}, 2);
    if (tensor->row_stride) {
        view.axes[0].stride = tensor->row_stride * view.element_size;
    }
    return view;
}

// Seen as matrices with a row for each position before the axis, the parts lie side by side.
static bool copy_parts(const OpCall *call, const Tensor *whole, const Tensor *parts, int count,
                       Direction direction) {
    int axis;
    if (!read_axis(call, whole->rank, &axis)) {
        return false;
    }
    int64_t rows = dims_product(whole->dims, axis);
    View place = view_of_rows(whole, rows);
    for (int i = 0; i < count; i++) {
        View part = view_of_rows(&parts[i], rows);
        place.axes[1].size = part.axes[1].size;
        bool copied = part.data == place.data ||
                      (direction == INTO_WHOLE ? view_copy(call->context, &place, &part)
                                               : view_copy(call->context, &part, &place));
        if (!copied || !context_poll(call->context)) {
            return false;
        }
        place.data += part.axes[1].size * place.element_size;
    }
    return true;
}

static bool is_along_last_axis(const OpCall *call, int index) {
    (void)index;
    int64_t axis = attr_int(call, "axis");
    return axis == -1 || axis == call->in[0].rank - 1;
}

// For a state's tensor, whose rows may begin at any axis.
static bool join_views(const OpCall *call) {
    int axis;
    bool done = read_axis(call, call->out[0].rank, &axis);
    View place = view_of(&call->out[0]);
    for (int i = 0; done && i < call->in_count; i++) {
        View part = view_of(&call->in[i]);
        place.axes[axis].size = part.axes[axis].size;
        done = part.data == place.data ||
               (view_copy(call->context, &place, &part) && context_poll(call->context));
        place.data += part.axes[axis].size * place.axes[axis].stride;
    }
    return done;
}

static bool join_kernel(OpCall *call) {
    if (call->in[0].row_stride) {
        return join_views(call);
    }
    return copy_parts(call, &call->out[0], call->in, call->in_count, INTO_WHOLE);
}

static bool split_evenly(OpCall *call, int axis, int64_t sections) {
    Shape shape = tensor_shape(&call->in[0]);
    if (sections < 1 || sections > MAX_RESULTS) {
        return op_fail(call,
                       "expected indices_or_sections to be from 1 to %d sections, but found "
                       "%" PRId64,
                       MAX_RESULTS, sections);
    }
    bool done =
        divide_exactly(call, "the size of the axis", shape.dims[axis], sections, &shape.dims[axis]);
    for (int64_t i = 0; done && i < sections; i++) {
        done = op_yield(call, call->in[0].dtype, &shape);
    }
    return done;
}

static bool split_at(OpCall *call, int axis, Ints indices) {
    Shape shape = tensor_shape(&call->in[0]);
    int64_t size = shape.dims[axis];
    int64_t begin = 0;
    for (int i = 0; i <= indices.count; i++) {
        int64_t end = i < indices.count ? dim_from_int(indices.items[i]) : size;
        if (dim_is_known(end) && end < begin) {
            return op_fail(call,
                           "expected indices_or_sections to rise from 0, but found %" PRId64
                           " after %" PRId64,
                           end, begin);
        }
        if (dim_is_known(size) && end > size) {
            return op_fail(call, "index %" PRId64 " is outside axis %d of size %" PRId64, end, axis,
                           size);
        }
        shape.dims[axis] = dim_subtract(end, begin);
        if (!op_yield(call, call->in[0].dtype, &shape)) {
            return false;
        }
        begin = end;
    }
    return true;
}

static bool split_shape(OpCall *call) {
    const Attr *cuts = attr_get(call, "indices_or_sections");
    int axis;
    call->yields_tuple = true;
    if (!read_axis(call, call->in[0].rank, &axis)) {
        return false;
    }
    return cuts->kind == ATTR_INT ? split_evenly(call, axis, cuts->integer)
                                  : split_at(call, axis, (Ints){cuts->ints, cuts->count});
}

static bool split_kernel(OpCall *call) {
    return copy_parts(call, &call->in[0], call->out, call->out_count, INTO_PARTS);
}

static int64_t find_split_parts(OpCall *call) {
    int axis;
    return read_axis(call, call->in[0].rank, &axis) ? start_if_outermost(&call->in[0], axis, 0)
                                                    : NOT_CONTIGUOUS;
}

static bool fifo_shape(OpCall *call) {
    int axis;
    Shape shape;
    if (!read_axis(call, call->in[0].rank, &axis) || !common_shape(call, axis, &shape) ||
        !expect_within(call, 0, 1, axis)) {
        return false;
    }

    shape.dims[axis] = call->in[1].dims[axis];
    return op_yield(call, call->in[0].dtype, &shape);
}

static bool fifo_kernel(OpCall *call) {
    int axis;
    if (!read_axis(call, call->in[0].rank, &axis)) {
        return false;
    }
    View data = view_of(&call->in[0]);
    View buffer = view_of(&call->in[1]);
    View result = view_of(&call->out[0]);
    int64_t added = data.axes[axis].size;
    int64_t kept = buffer.axes[axis].size - added;
    View front = view_part(&result, axis, 0, kept);
    View back = view_part(&result, axis, kept, added);
    view_slice(&buffer, axis, added, kept, 1);
    return view_copy(call->context, &front, &buffer) && view_copy(call->context, &back, &data);
}

static const OperandSpec TENSORS[] = {{"data", ANY_DTYPE, OPERAND_TUPLE | OPERAND_LIKE_FIRST}, {0}};
static const AttrSpec AXIS_ATTRS[] = {INT_ATTR("axis", 0, 0), {0}};

const Op join_ops[] = {
    {
        .name = "concatenate",
        .id = OP_CONCATENATE,
        .summary = "Joins a tuple of tensors along one of their axes.",
        .operands = TENSORS,
        .attrs = ATTRS(INT_ATTR("axis", 0, 0), BOOL_ATTR("skip_empty", false)),
        .shape = concatenate_shape,
        .kernel = join_kernel,
        .traits = OP_MOVES_DATA | OP_APPENDS | OP_JOINS,
        .viewed_operands = 1,
        .takes_stride = is_along_last_axis,
    },
    {
        .name = "stack",
        .summary = "Joins a tuple of tensors of one shape along a new axis.",
        .operands = TENSORS,
        .attrs = AXIS_ATTRS,
        .shape = stack_shape,
        .kernel = join_kernel,
        .traits = OP_MOVES_DATA | OP_JOINS,
    },
    {
        .name = "split",
        .id = OP_SPLIT,
        .summary = "Cuts an axis into so many equal sections, or at each of a list of indices.",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs = ATTRS(REQUIRED_ATTR("indices_or_sections", ATTR_INTS, ATTR_OR_INT | ATTR_WIDE),
                       INT_ATTR("axis", 0, 0)),
        .shape = split_shape,
        .kernel = split_kernel,
        .traits = OP_MOVES_DATA,
        .find_part = find_split_parts,
        .takes_stride = is_along_last_axis,
    },
    {
        .name = "nn.fifo_buffer",
        .summary = "Appends data to a buffer along an axis, and drops as much from its front.",
        .operands = OPERANDS(DATA_OPERAND, {"buffer", ANY_DTYPE, OPERAND_LIKE_FIRST}),
        .attrs = AXIS_ATTRS,
        .shape = fifo_shape,
        .kernel = fifo_kernel,
    },
    {0},
};
