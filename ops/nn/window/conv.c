#include "ops/nn/window/conv.h"

static int spatial_rank(const OpCall *call) { return call->op->variant % CONV_TRANSPOSED; }

static bool read_layouts(const OpCall *call, Conv *out_conv) {
    int rank = spatial_rank(call);
    *out_conv = (Conv){
        .shape.is_transposed = call->op->variant & CONV_TRANSPOSED,
        .shape.groups = attr_int(call, "groups"),
        .dtype = attr_dtype(call, "out_dtype", call->in[0].dtype),
    };
    const char *result = attr_is(call, "out_layout", "") ? "data_layout" : "out_layout";
    return layout_parse(call, "data_layout", data_letters(rank), &out_conv->data) &&
           layout_parse(call, "kernel_layout", weight_letters(rank), &out_conv->weight) &&
           layout_parse(call, result, data_letters(rank), &out_conv->result);
}

bool conv_check_groups(const OpCall *call, const Conv *conv) {
    const int64_t channels[] = {conv->shape.in_channels, conv->shape.out_channels};
    for (int i = 0; i < 2; i++) {
        if (dim_is_known(channels[i]) && channels[i] % conv->shape.groups) {
            return op_fail(
                call, "expected %s channels that groups=%" PRId64 " divides, but found %" PRId64,
                i ? "output" : "input", conv->shape.groups, channels[i]);
        }
    }
    return true;
}

static bool read_channels(const OpCall *call, const Shape *weight, Conv *conv) {
    int64_t declared = attr_is_set(call, "channels") ? attr_int(call, "channels") : DIM_ANY;
    int64_t outputs = weight->dims[AXIS_OUTPUTS];
    int64_t inputs = weight->dims[AXIS_INPUTS];
    int64_t groups = conv->shape.groups;
    if (conv->shape.is_transposed) {
        outputs = dim_multiply(outputs, groups);
    } else if (groups > 1 && outputs == groups && declared > groups) {
        outputs = dim_multiply(inputs, groups);
        inputs = groups;
    } else if (groups > 1 && !dim_is_known(outputs) && declared > groups) {
        inputs = DIM_ANY; // the weight may turn out to have either form
    } else {
        inputs = dim_multiply(inputs, groups);
    }
    if (dims_differ(inputs, conv->shape.in_channels)) {
        return op_fail(call,
                       "expected data with %" PRId64 " channels for a weight of shape %s and "
                       "groups=%" PRId64 ", but found %" PRId64,
                       inputs, dims_label(call->in[1].dims, call->in[1].rank).text, groups,
                       conv->shape.in_channels);
    }
    conv->shape.in_channels = dim_merge(conv->shape.in_channels, inputs);
    conv->shape.out_channels = dim_merge(outputs, declared);
    return op_expect_dim(call, "the weight's output channels", declared, outputs) &&
           conv_check_groups(call, conv);
}

static bool read_kernel(const OpCall *call, const Shape *weight, int64_t *out_kernel) {
    int rank = spatial_rank(call);
    int64_t declared[MAX_SPATIAL_RANK] = {DIM_ANY, DIM_ANY, DIM_ANY};
    if (attr_is_set(call, "kernel_size") && !window_list(call, "kernel_size", rank, declared)) {
        return false;
    }
    for (int i = 0; i < rank; i++) {
        int64_t found = weight->dims[AXIS_SPATIAL + i];
        if (!op_expect_dim(call, "the weight's kernel_size", declared[i], found)) {
            return false;
        }
        if (found == 0) {
            return op_fail(call, "expected a kernel that is not empty, but found shape %s",
                           dims_label(call->in[1].dims, call->in[1].rank).text);
        }
        out_kernel[i] = dim_merge(found, declared[i]);
    }
    return true;
}

// The transposed counterpart of `window_slide`.
static bool spread_window(const OpCall *call, Window *window) {
    int64_t extra[MAX_SPATIAL_RANK];
    if (!window_list(call, "output_padding", window->rank, extra)) {
        return false;
    }
    for (int i = 0; i < window->rank; i++) {
        WindowAxis *axis = &window->axes[i];
        int64_t trimmed = axis->stride + axis->pad_before + axis->pad_after - extra[i];
        axis->out =
            dim_add(dim_multiply(axis->in, axis->stride), dim_subtract(window_span(axis), trimmed));
    }
    return true;
}

bool conv_geometry(const OpCall *call, Conv *out_conv) {
    Conv *conv = out_conv;
    Shape data;
    Shape weight;
    if (!read_layouts(call, conv) || !layout_logical_shape(call, &conv->data, 0, &data) ||
        !layout_logical_shape(call, &conv->weight, 1, &weight)) {
        return false;
    }
    conv->shape.batch = data.dims[AXIS_BATCH];
    conv->shape.in_channels = data.dims[AXIS_CHANNEL];
    int64_t kernel[MAX_SPATIAL_RANK];
    return read_channels(call, &weight, conv) && read_kernel(call, &weight, kernel) &&
           window_read(call, &data, kernel, &conv->shape.window) &&
           (conv->shape.is_transposed ? spread_window(call, &conv->shape.window)
                                      : window_slide(call, &conv->shape.window, false));
}

bool conv_yield(OpCall *call, const Conv *conv) {
    Shape logical = window_result(&conv->shape.window, conv->shape.batch, conv->shape.out_channels);
    Shape stored;
    return layout_stored_shape(call, &conv->result, &logical, &stored) &&
           op_yield(call, conv->dtype, &stored);
}

static bool conv_shape(OpCall *call) {
    Conv conv;
    return conv_geometry(call, &conv) && conv_yield(call, &conv);
}

double conv_flops(const OpCall *call) {
    Conv conv;
    if (!conv_geometry(call, &conv) || !conv.shape.in_channels || !conv.shape.out_channels) {
        return 0;
    }
    // Each weight is used once at each position of the result, or of the data if transposed.
    int64_t positions = conv.shape.is_transposed ? call->in[0].count / conv.shape.in_channels
                                                 : call->out[0].count / conv.shape.out_channels;
    return 2 * (double)positions * (double)call->in[1].count;
}

static bool conv_kernel(OpCall *call) {
    Conv conv;
    return conv_geometry(call, &conv) &&
           conv_compute(call, &conv, &call->in[0], &call->in[1], &call->out[0]);
}

static bool guess_weight(const OpCall *call, Shape *out_shape) {
    Conv conv;
    Shape shape;
    if (!read_layouts(call, &conv) || !layout_logical_shape(call, &conv.data, 0, &shape) ||
        !window_list(call, "kernel_size", spatial_rank(call), shape.dims + AXIS_SPATIAL)) {
        return false;
    }
    shape.dims[AXIS_INPUTS] = shape.dims[AXIS_CHANNEL];
    shape.dims[AXIS_OUTPUTS] = attr_int(call, "channels");
    int grouped = conv.shape.is_transposed ? AXIS_OUTPUTS : AXIS_INPUTS;
    shape.dims[grouped] = dim_divide(shape.dims[grouped], conv.shape.groups);
    return layout_stored_shape(call, &conv.weight, &shape, out_shape);
}

bool conv_guess(const OpCall *call, int index, DType *out_dtype, Shape *out_shape) {
    if (index != 1 || !attr_is_set(call, "channels") || !attr_is_set(call, "kernel_size")) {
        return false;
    }
    *out_dtype = call->in[0].dtype;
    bool guessed = guess_weight(call, out_shape);
    if (!guessed) {
        status_clear(&call->context->status);
    }
    return guessed;
}

#define CONV_ATTRS(data, weight, ones, zeros)                                                      \
    INTS_ATTR("strides", ATTR_POSITIVE, ones), INTS_ATTR("padding", 0, zeros),                     \
        INTS_ATTR("dilation", ATTR_POSITIVE, ones), INT_ATTR("groups", ATTR_POSITIVE, 1),          \
        OPTIONAL_ATTR("channels", ATTR_INT, ATTR_NON_NEGATIVE),                                    \
        OPTIONAL_ATTR("kernel_size", ATTR_INTS, ATTR_POSITIVE), STRING_ATTR("data_layout", data),  \
        STRING_ATTR("kernel_layout", weight), STRING_ATTR("out_layout", ""),                       \
        OPTIONAL_ATTR("out_dtype", ATTR_DTYPE, 0)
#define OUTPUT_PADDING_ATTR(zeros) INTS_ATTR("output_padding", 0, zeros)

const AttrSpec CONV2D_ATTRS[] = {CONV_ATTRS("NCHW", "OIHW", TWICE(1), TWICE(0)), {0}};
const AttrSpec CONV2D_TRANSPOSE_ATTRS[] = {
    CONV_ATTRS("NCHW", "IOHW", TWICE(1), TWICE(0)), OUTPUT_PADDING_ATTR(TWICE(0)), {0}};
static const OperandSpec DATA_AND_WEIGHT[] = {{"data", NUMBERS}, {"weight", NUMBERS}, {0}};

#define CONV(name, summary, attrs, kind)                                                           \
    {                                                                                              \
        name, summary, DATA_AND_WEIGHT, attrs, conv_shape, conv_kernel,                            \
            .guess = conv_guess, .variant = (kind), .flops = conv_flops, .id = OP_CONV             \
    }

const Op conv_ops[] = {
    CONV("nn.conv1d", "Correlates the data with a bank of filters along one axis.",
         ATTRS(CONV_ATTRS("NCW", "OIW", 1, TWICE(0))), 1),
    CONV("nn.conv2d", "Correlates the data with a bank of filters over two axes.", CONV2D_ATTRS, 2),
    CONV("nn.conv3d", "Correlates the data with a bank of filters over three axes.",
         ATTRS(CONV_ATTRS("NCDHW", "OIDHW", THRICE(1), THRICE(0))), 3),
    CONV("nn.conv1d_transpose",
         "Spreads each element over a window along one axis: conv1d's adjoint.",
         ATTRS(CONV_ATTRS("NCW", "IOW", 1, 0), OUTPUT_PADDING_ATTR(0)), 1 | CONV_TRANSPOSED),
    CONV("nn.conv2d_transpose", "Spreads each element over a window of two axes: conv2d's adjoint.",
         CONV2D_TRANSPOSE_ATTRS, 2 | CONV_TRANSPOSED),
    CONV("nn.conv3d_transpose",
         "Spreads each element over a window of three axes: conv3d's adjoint.",
         ATTRS(CONV_ATTRS("NCDHW", "IODHW", THRICE(1), THRICE(0)), OUTPUT_PADDING_ATTR(THRICE(0))),
         3 | CONV_TRANSPOSED),
    {0},
};
