#include "vm/value/axes.h"

int64_t reduced_count(const Tensor *tensor, Axes axes) {
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++) {
        count = has_axis(axes, axis) ? dim_multiply(count, tensor->dims[axis]) : count;
    }
    return count;
}

Shape reduced_shape(const Tensor *tensor, Axes axes) {
    Shape shape = {0};
    for (int axis = 0; axis < tensor->rank; axis++) {
        shape_push(&shape, has_axis(axes, axis) ? 1 : tensor->dims[axis]);
    }
    return shape;
}

AxisSplit split_at_axis(const Tensor *tensor, int axis) {
    return (AxisSplit){dims_product(tensor->dims, axis), tensor->dims[axis],
                       dims_product(tensor->dims + axis + 1, tensor->rank - axis - 1)};
}
