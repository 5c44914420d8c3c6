// Operators that read or write evenly spaced positions of each axis.
#include "kernels/copy/strided.h"
#include "ops/transform/results.h"
#include "ops/transform/views.h"
#include "vm/op/arguments.h"

// Bounds beyond either end of every axis.
#define BEFORE_START DIM_LOWEST_NUMBER
#define PAST_END DIM_TOO_LARGE

typedef struct Range {
    int64_t begin;
    int64_t count; // may be unknown, and then the rest means nothing
    int64_t step;
} Range;

// As in Python: negative counts from the end, and the result stops just outside the axis.
static int64_t clamp_bound(int64_t bound, int64_t size, int64_t step) {
    int64_t lowest = step < 0 ? -1 : 0;
    int64_t position = bound < 0 && bound != BEFORE_START ? bound + size : bound;
    return min_int(max_int(position, lowest), size + lowest);
}

static bool covers_axis(int64_t size, int64_t begin, int64_t end, int64_t step) {
    bool forwards = step == 1 && begin == 0 && (end == PAST_END || (end == size && end != DIM_ANY));
    return forwards || (step == -1 && (begin == -1 || begin == PAST_END) && end == BEFORE_START);
}

static Range range_between(int64_t size, int64_t begin, int64_t end, int64_t step) {
    if (!dim_is_known(size) || !dim_is_known(begin) || !dim_is_known(end) || !dim_is_known(step)) {
        return (Range){.count = covers_axis(size, begin, end, step) ? size : DIM_ANY};
    }
    int64_t first = clamp_bound(begin, size, step);
    int64_t last = clamp_bound(end, size, step);
    int64_t distance = max_int(step < 0 ? first - last : last - first, 0);
    return (Range){first, ceil_divide(distance, step < 0 ? -step : step), step};
}

// A negative length reaches the end of the axis.
static Range range_of_length(int64_t size, int64_t begin, int64_t length) {
    Range range = range_between(size, begin, PAST_END, 1);
    if (!dim_is_known(length) || (length >= 0 && !dim_is_known(range.count))) {
        range.count = DIM_ANY;
    } else if (length >= 0) {
        range.count = min_int(range.count, length);
    }
    return range;
}

typedef struct SliceLists {
    Ints begin;
    Ints end;
    Ints strides;
    Ints axes;
    bool has_axes;
    int count; // of sliced axes
} SliceLists;

// The bounds are attributes, or operands from `first_operand` on.
static bool read_slice_lists(OpCall *call, int first_operand, SliceLists *lists) {
    if (!read_list(call, "begin", first_operand, &lists->begin) ||
        !read_list(call, "end", first_operand + 1, &lists->end) ||
        !read_list(call, "strides", first_operand + 2, &lists->strides)) {
        return false;
    }
    const Attr *axes = attr_get(call, "axes");
    lists->axes = (Ints){axes->ints, axes->count};
    lists->has_axes = axes->kind != ATTR_NONE;
    lists->count = lists->has_axes ? axes->count : call->in[0].rank;
    // TVM writes strides=[1] for "no strides", whatever the rank.
    bool fits = max_int(lists->begin.count, lists->end.count) <= lists->count &&
                lists->strides.count <= max_int(lists->count, 1);
    if (lists->has_axes) {
        fits &= min_int(lists->begin.count, lists->end.count) == lists->count;
    }
    return fits ||
           op_fail(call,
                   "expected begin, end and strides to have an item for each of %d axes, "
                   "but found %d, %d and %d",
                   lists->count, lists->begin.count, lists->end.count, lists->strides.count);
}

static int64_t item_or(Ints list, int index, int64_t fallback) {
    return index < list.count ? list.items[index] : fallback;
}

// The two operators differ in where a backward slice without an end stops: TVM's strided_slice
// leaves out the first element, and its strided_set does not.
static Range listed_range(const SliceLists *lists, int index, int64_t size, int64_t backward_end) {
    int64_t step = item_or(lists->strides, index, 1);
    return range_between(size, item_or(lists->begin, index, step > 0 ? 0 : PAST_END),
                         item_or(lists->end, index, step > 0 ? PAST_END : backward_end), step);
}

enum { READS_SLICE, WRITES_SLICE };

// A range for each axis of the data.
static bool slice_geometry(OpCall *call, Range *ranges) {
    const Tensor *data = &call->in[0];
    bool writes = call->op->variant == WRITES_SLICE;
    bool by_length = attr_is(call, "slice_mode", "size");
    SliceLists lists;
    if (!read_slice_lists(call, writes ? 2 : 1, &lists)) {
        return false;
    }
    for (int axis = 0; axis < data->rank; axis++) {
        ranges[axis] = (Range){0, data->dims[axis], 1};
    }
    bool is_sliced[MAX_RANK] = {0};
    for (int i = 0; i < lists.count; i++) {
        int axis = i;
        if (lists.has_axes && !op_axis(call, lists.axes.items[i], data->rank, &axis)) {
            return false;
        }
        if (is_sliced[axis]) {
            return op_fail(call, "expected distinct axes, but found axis %d twice", axis);
        }
        if (!by_length && item_or(lists.strides, i, 1) == 0) {
            return op_fail(call, "expected strides that are not zero, but found 0 for axis %d",
                           axis);
        }
        is_sliced[axis] = true;
        int64_t size = data->dims[axis];
        ranges[axis] =
            by_length ? range_of_length(size, item_or(lists.begin, i, 0), item_or(lists.end, i, -1))
                      : listed_range(&lists, i, size, writes ? BEFORE_START : 0);
    }
    return true;
}

static bool sliced_shape(OpCall *call, Shape *out_shape) {
    Range ranges[MAX_RANK];
    if (!slice_geometry(call, ranges)) {
        return false;
    }
    out_shape->rank = call->in[0].rank;
    for (int axis = 0; axis < out_shape->rank; axis++) {
        out_shape->dims[axis] = ranges[axis].count;
    }
    return true;
}

bool apply_slice(OpCall *call, View *view) {
    int rank = call->in[0].rank;
    Range ranges[MAX_RANK];
    if (!slice_geometry(call, ranges)) {
        return false;
    }
    for (int axis = 0; axis < rank; axis++) {
        view_slice(view, axis, ranges[axis].begin, ranges[axis].count, ranges[axis].step);
    }
    return true;
}

static bool strided_slice_shape(OpCall *call) {
    Shape shape;
    return sliced_shape(call, &shape) && op_yield(call, call->in[0].dtype, &shape);
}

static bool strided_slice_kernel(OpCall *call) {
    View data = view_of(&call->in[0]);
    View result = view_of(&call->out[0]);
    return apply_slice(call, &data) && view_copy(call->context, &result, &data);
}

// A slice is contiguous if, after its first axis of more than one position, it takes everything.
static int64_t find_slice(OpCall *call) {
    const Tensor *data = &call->in[0];
    Range ranges[MAX_RANK];
    if (!slice_geometry(call, ranges)) {
        return NOT_CONTIGUOUS;
    }
    bool is_known = tensor_is_static(data);
    bool has_several = false;
    int64_t start = 0;
    for (int axis = 0; axis < data->rank; axis++) {
        Range range = ranges[axis];
        bool skips = range.count > 1 && range.step != 1;
        if (range.count == 0 || skips ||
            (has_several && dims_differ(range.count, data->dims[axis]))) {
            return NOT_CONTIGUOUS;
        }
        has_several |= range.count > 1;
        is_known &= dim_is_known(range.count);
        start = is_known ? start * data->dims[axis] + range.begin : DIM_ANY;
    }
    return call->lacks_values ? DIM_ANY : start;
}

static bool strided_set_shape(OpCall *call) {
    Shape shape;
    return sliced_shape(call, &shape) && expect_shape(call, 1, &shape) && shape_like_first(call);
}

static bool strided_set_kernel(OpCall *call) {
    const Tensor *result = &call->out[0];
    View place = view_of(result);
    return copy_to_result(call, 0) && apply_slice(call, &place) &&
           (is_large_update(result, &call->in[1])
                ? journal_save(call->journal, result->data, tensor_bytes(result))
                : save_view(call, &place)) &&
           view_unpack(call->context, &place, call->in[1].data);
}

static bool slice_like_shape(OpCall *call) {
    const Tensor *data = &call->in[0];
    const Tensor *like = &call->in[1];
    Ints axes = attr_ints(call, "axes");
    Shape shape = tensor_shape(data);
    int64_t count = attr_is_set(call, "axes") ? axes.count : min_int(data->rank, like->rank);
    for (int i = 0; i < count; i++) {
        int axis;
        if (!op_axis(call, item_or(axes, i, i), data->rank, &axis) ||
            !op_expect_rank(call, 1, axis + 1, MAX_RANK) || !expect_within(call, 1, 0, axis)) {
            return false;
        }
        shape.dims[axis] = like->dims[axis];
    }
    return op_yield(call, data->dtype, &shape);
}

static bool slice_like_kernel(OpCall *call) {
    return copy_corner(call->context, &call->out[0], &call->in[0]);
}

// The axis is -1 for all of them.
static bool reversed_axis(const OpCall *call, int *out_axis) {
    *out_axis = -1;
    return !attr_is_set(call, "axis") ||
           op_axis(call, attr_int(call, "axis"), call->in[0].rank, out_axis);
}

static bool reverse_shape(OpCall *call) {
    int axis;
    return reversed_axis(call, &axis) && shape_like_first(call);
}

static bool reverse_kernel(OpCall *call) {
    View data = view_of(&call->in[0]);
    int axis;
    if (!reversed_axis(call, &axis)) {
        return false;
    }
    for (int i = 0; i < data.rank; i++) {
        if (axis < 0 || axis == i) {
            view_slice(&data, i, data.axes[i].size - 1, data.axes[i].size, -1);
        }
    }
    return view_pack(call->context, call->out[0].data, &data);
}

const Op slice_ops[] = {
    {
        .name = "strided_slice",
        .id = OP_STRIDED_SLICE,
        .summary = "Slices axes as Python does, or by lengths if slice_mode is \"size\".",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs =
            ATTRS(REQUIRED_ATTR("begin", ATTR_INTS, ATTR_WIDE),
                  REQUIRED_ATTR("end", ATTR_INTS, ATTR_WIDE),
                  OPTIONAL_ATTR("strides", ATTR_INTS, ATTR_WIDE),
                  CHOICE_ATTR("slice_mode", "end", "size"), OPTIONAL_ATTR("axes", ATTR_INTS, 0)),
        .shape = strided_slice_shape,
        .kernel = strided_slice_kernel,
        .traits = OP_MOVES_DATA,
        .find_part = find_slice,
        .takes_stride = takes_any_stride,
    },
    {
        .name = "dyn.strided_slice",
        .id = OP_DYN_STRIDED_SLICE,
        .summary = "Like strided_slice, with the bounds and strides as operands.",
        .operands =
            OPERANDS(DATA_OPERAND, {"begin", INTEGERS}, {"end", INTEGERS}, {"strides", INTEGERS}),
        .attrs =
            ATTRS(UNUSED_ATTR("begin"), UNUSED_ATTR("end"), UNUSED_ATTR("strides"),
                  CHOICE_ATTR("slice_mode", "end", "size"), OPTIONAL_ATTR("axes", ATTR_INTS, 0)),
        .shape = strided_slice_shape,
        .kernel = strided_slice_kernel,
        .traits = OP_MOVES_DATA,
        .find_part = find_slice,
    },
    {
        .name = "strided_set",
        .summary = "A copy of the data with a strided slice replaced.",
        .operands = OPERANDS(DATA_OPERAND, {"values", ANY_DTYPE, OPERAND_LIKE_FIRST},
                             {"begin", INTEGERS}, {"end", INTEGERS}, {"strides", INTEGERS}),
        .shape = strided_set_shape,
        .kernel = strided_set_kernel,
        .traits = OP_UPDATES,
        .variant = WRITES_SLICE,
    },
    {
        .name = "slice_like",
        .summary = "Cuts the given axes, or all that both have, down to another tensor's sizes.",
        .operands = OPERANDS(DATA_OPERAND, {"shape_like", ANY_DTYPE, OPERAND_SHAPE_ONLY}),
        .attrs = ATTRS(OPTIONAL_ATTR("axes", ATTR_INTS, 0)),
        .shape = slice_like_shape,
        .kernel = slice_like_kernel,
        .traits = OP_MOVES_DATA,
    },
    {
        .name = "reverse",
        .summary = "Reverses an axis, or all of them if axis is None.",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs = ATTRS(OPTIONAL_ATTR("axis", ATTR_INT, 0)),
        .shape = reverse_shape,
        .kernel = reverse_kernel,
        .traits = OP_MOVES_DATA,
    },
    {0},
};
