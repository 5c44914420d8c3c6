#include "vm/op/arguments.h"

static const char *operand_name(const OpCall *call, int index) {
    return op_operand_spec(call->op, call->in_count, index)->name;
}

// A wide attribute may hold numbers so low that they would read as names.
static bool confine(const OpCall *call, Ints *list) {
    bool is_confined = true;
    for (int i = 0; i < list->count; i++) {
        is_confined &= dim_is_known(list->items[i]);
    }
    if (is_confined) {
        return true;
    }
    int64_t *items = op_scratch(call, list->count, sizeof *items);
    for (int i = 0; items && i < list->count; i++) {
        items[i] = dim_from_int(list->items[i]);
    }
    list->items = items;
    return items;
}

bool read_list(OpCall *call, const char *attribute, int index, Ints *out_list) {
    if (index < call->in_count) {
        return op_expect_rank(call, index, 0, 1) && op_operand_ints(call, index, out_list);
    }
    *out_list = attr_ints(call, attribute);
    return confine(call, out_list);
}

bool read_shape(OpCall *call, const char *attribute, int index, Shape *out_shape) {
    Ints dims;
    if (!read_list(call, attribute, index, &dims)) {
        return false;
    }
    const char *fault = dims_fault(DTYPE_BOOL, dims.count, dims.items);
    if (fault) {
        return op_fail(call, "was given the shape %s, which %s",
                       dims_label(dims.items, dims.count).text, fault);
    }
    out_shape->rank = 0;
    shape_extend(out_shape, dims.items, dims.count);
    return true;
}

bool read_integer(OpCall *call, const char *attribute, int index, int64_t *out_value) {
    if (index >= call->in_count) {
        *out_value = dim_from_int(attr_int(call, attribute));
        return true;
    }
    if (!expect_scalar(call, index)) {
        return false;
    }
    Ints value = {&(const int64_t){DIM_ANY}, 1};
    if (tensor_is_static(&call->in[index]) && !op_operand_ints(call, index, &value)) {
        return false;
    }
    *out_value = value.items[0];
    return true;
}

bool read_axis_or_flatten(const OpCall *call, Tensor *out_data, int *out_axis) {
    const Attr *axis = attr_get(call, "axis");
    *out_data = call->in[0];
    if (axis->kind == ATTR_NONE && out_data->rank != 1) {
        out_data->rank = 1;
        out_data->dims = &call->in[0].count;
    }
    return op_axis(call, axis->integer, out_data->rank, out_axis);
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

bool expect_scalar(const OpCall *call, int index) {
    const Tensor *tensor = &call->in[index];
    for (int i = 0; i < tensor->rank; i++) {
        if (dims_differ(tensor->dims[i], 1)) {
            return op_fail(call, "expected %s to be a scalar, but found shape %s",
                           operand_name(call, index), dims_label(tensor->dims, tensor->rank).text);
        }
    }
    return true;
}

bool expect_shape(const OpCall *call, int index, const Shape *shape) {
    const Tensor *tensor = &call->in[index];
    bool fits = tensor->rank == shape->rank;
    for (int i = 0; fits && i < tensor->rank; i++) {
        fits = !dims_differ(tensor->dims[i], shape->dims[i]);
    }
    return fits || op_fail(call, "expected %s to have shape %s, but found %s",
                           operand_name(call, index), dims_label(shape->dims, shape->rank).text,
                           dims_label(tensor->dims, tensor->rank).text);
}

bool expect_within(const OpCall *call, int inner, int outer, int axis) {
    const Tensor *small = &call->in[inner];
    const Tensor *large = &call->in[outer];
    return !dim_is_known(large->dims[axis]) || small->dims[axis] <= large->dims[axis] ||
           op_fail(call, "expected %s to fit within %s on axis %d, but found shapes %s and %s",
                   operand_name(call, inner), operand_name(call, outer), axis,
                   dims_label(small->dims, small->rank).text,
                   dims_label(large->dims, large->rank).text);
}

bool divide_exactly(const OpCall *call, const char *what, int64_t dim, int64_t divisor,
                    int64_t *out_quotient) {
    if (dim_is_known(dim) && dim != DIM_TOO_LARGE && dim % divisor != 0) {
        return op_fail(call, "expected %s to be a multiple of %" PRId64 ", but found %" PRId64,
                       what, divisor, dim);
    }
    *out_quotient = dim_divide(dim, divisor);
    return true;
}

static Element element_from(const OpCall *call, const void *data, DType dtype) {
    Element element = {0};
    dtype_convert(&element, call->out[0].dtype, data, dtype, 1);
    return element;
}

Element element_from_operand(const OpCall *call, int index) {
    return element_from(call, call->in[index].data, call->in[index].dtype);
}

Element element_from_real(const OpCall *call, double value) {
    return element_from(call, &value, DTYPE_FLOAT64);
}

int64_t start_if_outermost(const Tensor *data, int axis, int64_t begin) {
    int64_t start = dim_multiply(begin, dims_product(data->dims + axis + 1, data->rank - axis - 1));
    for (int i = 0; i < axis; i++) {
        if (dims_differ(data->dims[i], 1)) {
            return NOT_CONTIGUOUS;
        }
        start = dim_is_known(data->dims[i]) ? start : DIM_ANY;
    }
    return data->count == 0 ? NOT_CONTIGUOUS : start;
}
