// The gradient of a convolution's weight.
#include "kernels/copy/strided.h"
#include "ops/nn/gemm.h"
#include "ops/nn/window/correlation.h"

enum { GRADIENT, DATA };

// The convolution whose weight is wanted. TVM gives its three layout attributes new meanings.
static bool forward_geometry(const OpCall *call, Conv *conv) {
    *conv = (Conv){.groups = attr_int(call, "groups")};
    Shape gradient;
    Shape data;
    int64_t kernel[MAX_SPATIAL_RANK];
    if (!layout_parse(call, "data_layout", "NCHW", &conv->result) ||
        !layout_parse(call, "kernel_layout", "NCHW", &conv->data) ||
        !layout_parse(call, "out_layout", "OIHW", &conv->weight) ||
        !layout_logical_shape(call, &conv->result, GRADIENT, &gradient) ||
        !layout_logical_shape(call, &conv->data, DATA, &data) ||
        !window_list(call, "kernel_size", 2, kernel) ||
        !window_read(call, &data, kernel, &conv->window) ||
        !window_slide(call, &conv->window, false)) {
        return false;
    }
    conv->batch = data.dims[AXIS_BATCH];
    conv->in_channels = data.dims[AXIS_CHANNEL];
    conv->out_channels =
        attr_is_set(call, "channels") ? attr_int(call, "channels") : gradient.dims[AXIS_CHANNEL];
    Shape expected = window_result(&conv->window, conv->batch, conv->out_channels);
    return expect_gradient(call, &expected, &gradient) && conv_check_groups(call, conv);
}

static bool backward_weight_shape(OpCall *call) {
    Conv conv;
    if (!forward_geometry(call, &conv)) {
        return false;
    }
    Shape logical = {4,
                     {conv.out_channels, dim_divide(conv.in_channels, conv.groups),
                      conv.window.axes[0].kernel, conv.window.axes[1].kernel}};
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
        !gemm_operand(call, &operand, operand.dtype, &operand)) {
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
        return fill_zeros(call, out);
    }
    Conv forward;
    if (!forward_geometry(call, &forward)) {
        return false;
    }
    Conv backward = forward;
    backward.batch = forward.in_channels / forward.groups;
    backward.in_channels = forward.batch * forward.groups;
    for (int i = 0; i < forward.window.rank; i++) {
        WindowAxis axis = forward.window.axes[i];
        backward.window.axes[i] = (WindowAxis){axis.in,
                                               .out = axis.kernel,
                                               .kernel = axis.out,
                                               .stride = axis.dilation,
                                               .dilation = axis.stride,
                                               .pad_before = axis.pad_before};
    }
    const void *data = swapped_operand(call, DATA, &forward.data, forward.groups);
    const void *gradient = data ? swapped_operand(call, GRADIENT, &forward.result, 1) : NULL;
    Shape shape = window_result(&backward.window, backward.batch, backward.out_channels);
    Tensor sums;
    Tensor weight;
    if (!gradient || !op_temporary(call, gemm_dtype(out->dtype), &shape, &sums)) {
        return false;
    }
    View to = view_of(&sums);
    return correlate(call, &backward, sums.dtype, data, gradient, &to) &&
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
