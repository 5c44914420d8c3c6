// The gradient of a convolution's weight.
#include "kernels/copy/strided.h"
#include "ops/nn/product.h"
#include "ops/nn/window/conv.h"

enum { GRADIENT, DATA };

// The convolution whose weight is wanted. TVM gives its three layout attributes new meanings.
static bool forward_geometry(const OpCall *call, Conv *conv) {
    *conv = (Conv){.shape.groups = attr_int(call, "groups")};
    Shape gradient;
    Shape data;
    int64_t kernel[MAX_SPATIAL_RANK];
    if (!layout_parse(call, "data_layout", "NCHW", &conv->result) ||
        !layout_parse(call, "kernel_layout", "NCHW", &conv->data) ||
        !layout_parse(call, "out_layout", "OIHW", &conv->weight) ||
        !layout_logical_shape(call, &conv->result, GRADIENT, &gradient) ||
        !layout_logical_shape(call, &conv->data, DATA, &data) ||
        !window_list(call, "kernel_size", 2, kernel) ||
        !window_read(call, &data, kernel, &conv->shape.window) ||
        !window_slide(call, &conv->shape.window, false)) {
        return false;
    }
    conv->shape.batch = data.dims[AXIS_BATCH];
    conv->shape.in_channels = data.dims[AXIS_CHANNEL];
    conv->shape.out_channels =
        attr_is_set(call, "channels") ? attr_int(call, "channels") : gradient.dims[AXIS_CHANNEL];
    Shape expected =
        window_result(&conv->shape.window, conv->shape.batch, conv->shape.out_channels);
    return expect_gradient(call, &expected, &gradient) && conv_check_groups(call, conv);
}

static bool backward_weight_shape(OpCall *call) {
    Conv conv;
    if (!forward_geometry(call, &conv)) {
        return false;
    }
    Shape logical = {4,
                     {conv.shape.out_channels,
                      dim_divide(conv.shape.in_channels, conv.shape.groups),
                      conv.shape.window.axes[0].kernel, conv.shape.window.axes[1].kernel}};
    Shape stored;
    return layout_stored_shape(call, &conv.weight, &logical, &stored) &&
           op_yield(call, attr_dtype(call, "out_dtype", call->in[GRADIENT].dtype), &stored);
}

// Copies (first, groups, channels / groups, ...) to (channels / groups, groups, first, ...).
static bool swap_outer_axes(const OpCall *call, const Tensor *from, int64_t groups, void *to) {
    int64_t dims[] = {from->dims[0], groups, from->dims[1] / groups, from->dims[2] * from->dims[3]};
    Tensor split = tensor_view(from->dtype, 4, dims, from->data);
    return copy_transposed(call->context, to, &split, (const int[]){2, 1, 0, 3});
}

static void *swapped_operand(const OpCall *call, int index, const Layout *layout, int64_t groups) {
    Tensor operand;
    if (!layout_unpack(call, layout, &call->in[index], call->out[0].dtype, &operand) ||
        !convert_factor(call, &operand, operand.dtype, &operand)) {
        return NULL;
    }
    void *swapped = op_scratch(call, operand.count, dtype_size(operand.dtype));
    return swapped && swap_outer_axes(call, &operand, groups, swapped) ? swapped : NULL;
}

// The data is correlated with the gradient. Batch and channels trade places, and so do outputs and
// taps.
static bool backward_weight_kernel(OpCall *call) {
    const Tensor *out = &call->out[0];
    if (call->in[GRADIENT].count == 0 || call->in[DATA].count == 0) {
        return fill_zeros(call->context, out);
    }
    Conv forward;
    if (!forward_geometry(call, &forward)) {
        return false;
    }
    Conv backward = forward;
    backward.shape.batch = forward.shape.in_channels / forward.shape.groups;
    backward.shape.in_channels = forward.shape.batch * forward.shape.groups;
    for (int i = 0; i < forward.shape.window.rank; i++) {
        WindowAxis axis = forward.shape.window.axes[i];
        backward.shape.window.axes[i] = (WindowAxis){axis.in,
                                                     .out = axis.kernel,
                                                     .kernel = axis.out,
                                                     .stride = axis.dilation,
                                                     .dilation = axis.stride,
                                                     .pad_before = axis.pad_before};
    }
    const void *data = swapped_operand(call, DATA, &forward.data, forward.shape.groups);
    const void *gradient = data ? swapped_operand(call, GRADIENT, &forward.result, 1) : NULL;
    Shape shape =
        window_result(&backward.shape.window, backward.shape.batch, backward.shape.out_channels);
    Tensor sums;
    Tensor weight;
    if (!gradient || !op_temporary(call, sum_dtype(out->dtype), &shape, &sums)) {
        return false;
    }
    return conv_of_planes(call, &backward.shape, data, gradient, &sums) &&
           layout_stage(call, &forward.weight, out, sums.dtype, &weight) &&
           swap_outer_axes(call, &sums, 1, weight.data) &&
           layout_pack(call, &forward.weight, &weight, out);
}

const Op gradient_ops[] = {
    {"nn.conv2d_backward_weight",
     "Gives the gradient of conv2d's weight; data_layout, kernel_layout and out_layout describe "
     "grad, data and the result.",
     OPERANDS({"grad", NUMBERS}, {"data", NUMBERS}), CONV2D_ATTRS, backward_weight_shape,
     backward_weight_kernel},
    {0},
};
