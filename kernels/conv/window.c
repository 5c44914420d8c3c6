#include "kernels/conv/window.h"

#include "kernels/copy/strided.h"
#include "vm/value/scratch.h"

int64_t window_taps(const Window *window) {
    int64_t product = 1;
    for (int i = 0; i < window->rank; i++) {
        product = dim_multiply(product, window->axes[i].kernel);
    }
    return product;
}

int64_t window_inputs(const Window *window) {
    int64_t product = 1;
    for (int i = 0; i < window->rank; i++) {
        product = dim_multiply(product, window->axes[i].in);
    }
    return product;
}

int64_t window_outputs(const Window *window) {
    int64_t product = 1;
    for (int i = 0; i < window->rank; i++) {
        product = dim_multiply(product, window->axes[i].out);
    }
    return product;
}

int64_t window_span(const WindowAxis *axis) {
    return dim_add(dim_multiply(dim_add(axis->kernel, -1), axis->dilation), 1);
}

int64_t window_period(const WindowAxis *axis) {
    int64_t divisor = axis->stride;
    for (int64_t rest = axis->dilation; rest;) {
        int64_t next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    return axis->stride / divisor;
}

bool window_pad(Context *context, const Window *window, const Tensor *data, int first_axis,
                const void *element, Tensor *out_padded) {
    Shape shape = tensor_shape(data);
    for (int i = 0; i < window->rank; i++) {
        int64_t *dim = &shape.dims[first_axis + i];
        *dim = dim_add(*dim, window->axes[i].pad_before + window->axes[i].pad_after);
    }
    if (dims_product(shape.dims, shape.rank) == data->count && data->count) {
        *out_padded = *data;
        return true;
    }
    View from = view_of(data);
    if (!scratch_tensor(context, data->dtype, &shape, out_padded)) {
        return false;
    }
    View rest = view_of(out_padded);
    for (int i = 0; i < window->rank; i++) {
        const WindowAxis *along = &window->axes[i];
        int axis = first_axis + i;
        int64_t length = from.axes[axis].size;
        View before = view_part(&rest, axis, 0, along->pad_before);
        View after = view_part(&rest, axis, along->pad_before + length, along->pad_after);
        if (!view_fill(context, &before, element) || !view_fill(context, &after, element)) {
            return false;
        }
        view_slice(&rest, axis, along->pad_before, length, 1);
    }
    return view_copy(context, &rest, &from);
}
