// Convolutions.
#include "assembler/onnx/operators/layers/window.h"
#include "assembler/onnx/operators/quantized/integer.h"
#include "assembler/onnx/operators/quantized/linear.h"

enum { DATA, WEIGHTS, BIAS };

static NamedAttr kernel_attr(OnnxNode *node) {
    Ints shape = node_ints(node, "kernel_shape");
    return (NamedAttr){"kernel_size", shape.count ? (Attr)LIST_VALUE(shape.items, shape.count)
                                                  : (Attr){ATTR_NONE}};
}

#define CONVOLUTION_ATTRS(node, window)                                                            \
    {"groups", INT_VALUE(node_int(node, "group", 1))}, WINDOW_ATTRS(window), kernel_attr(node)

static IrValue *add_bias(OnnxNode *node, IrValue *sums, IrValue *bias) {
    return bias ? APPLY(node, "nn.bias_add", sums, bias) : sums;
}

static IrValue *convolve(OnnxNode *node, IrValue *data, IrValue *weights, Attr out_dtype) {
    OnnxWindow window = read_window(node, data, weights);
    if (!settle_padding(&window, data)) {
        data = build_same_padding(node, &window, data, 0);
    }
    return APPLY_WITH(node, window_op_name("nn.conv", &window, "").text,
                      NAMED(CONVOLUTION_ATTRS(node, &window), {"out_dtype", out_dtype}), data,
                      weights);
}

// A window on a line, as one on an image of one row.
static OnnxWindow planar_window(OnnxWindow line) {
    return (OnnxWindow){2,
                        PAD_AS_GIVEN,
                        {1, line.kernel[0]},
                        {1, line.strides[0]},
                        {1, line.dilations[0]},
                        {0, line.pads[0], 0, line.pads[1]}};
}

static IrValue *convolve_bytes(OnnxNode *node, OnnxWindow window, Quantized data,
                               Quantized weights) {
    bool is_line = window.rank == 1;
    NamedAttr kernel = kernel_attr(node);
    int64_t sides[] = {1, kernel.value.count ? kernel.value.ints[0] : 1};
    if (is_line) {
        window = planar_window(window);
        kernel.value = kernel.value.count == 1 ? (Attr)LIST_VALUE(sides, 2) : kernel.value;
    }
    IrValue *one = build_real(node, DTYPE_FLOAT32, 1);
    const NamedAttr *attrs =
        NAMED({"groups", INT_VALUE(node_int(node, "group", 1))}, WINDOW_ATTRS(&window), kernel,
              {"out_dtype", DTYPE_VALUE(DTYPE_INT32)});
    IrValue *sums = APPLY_WITH(node, "qnn.conv2d", attrs,
                               build_unsqueeze(node, data.data, FIRST_WINDOW_AXIS, is_line),
                               build_unsqueeze(node, weights.data, FIRST_WINDOW_AXIS, is_line),
                               data.zero, weights.zero, one, one);
    return is_line ? build_squeeze(node, sums, FIRST_WINDOW_AXIS) : sums;
}

// The node's convolution of these integers less their zero points, in int32. The data has one zero
// point, and the weights may have one for each output channel. Either may be NULL.
static IrValue *build_integer_convolution(OnnxNode *node, IrValue *data, IrValue *weights,
                                          IrValue *data_zero, IrValue *weight_zeros) {
    data_zero = build_scalar(node, build_zero_point(node, data_zero));
    weight_zeros = build_zero_point(node, weight_zeros);
    OnnxWindow window = read_window(node, data, weights);
    bool is_padded = settle_padding(&window, data);
    double fill = 0;
    if (window.rank <= 2 && (is_padded || constant_real(data_zero, &fill))) {
        data = is_padded ? data : build_same_padding(node, &window, data, fill);
        return convolve_bytes(node, window, (Quantized){data, .zero = data_zero},
                              (Quantized){weights, .zero = weight_zeros});
    }
    weight_zeros =
        build_unsqueeze(node, weight_zeros, 1, rank_of(weight_zeros) ? rank_of(weights) - 1 : 0);
    return convolve(node, build_centred(node, data, data_zero),
                    build_centred(node, weights, weight_zeros), (Attr)DTYPE_VALUE(DTYPE_INT32));
}

static IrValue *translate_conv(OnnxNode *node) {
    return add_bias(node, convolve(node, node->in[DATA], node->in[WEIGHTS], (Attr){ATTR_NONE}),
                    node->in[BIAS]);
}

static IrValue *translate_conv_integer(OnnxNode *node) {
    return build_integer_convolution(node, node->in[0], node->in[1], node->in[2], node->in[3]);
}

static IrValue *translate_qlinear_conv(OnnxNode *node) {
    enum { X = 0, W = 3, RESULT_SCALE = 6, RESULT_ZERO, SUMS_BIAS };
    IrValue *const *in = node->in;
    Quantized x = quantized_at(in + X);
    Quantized w = quantized_at(in + W);
    bool is_channels_last = node_int(node, "channels_last", 0);
    x.data = is_channels_last ? build_move_axis(node, x.data, -1, 1) : x.data;
    IrValue *sums = build_integer_convolution(node, x.data, w.data, x.zero, w.zero);
    sums = add_bias(node, sums, in[SUMS_BIAS]);
    IrValue *scale = APPLY(node, "multiply", build_scalar(node, x.scale),
                           along_axis(node, w.scale, 1, rank_of(sums)));
    IrValue *result = build_requantized(node, sums, scale, build_scalar(node, in[RESULT_SCALE]),
                                        build_scalar(node, in[RESULT_ZERO]));
    return is_channels_last ? build_move_axis(node, result, 1, -1) : result;
}

// Crops or extends a result to the node's output_shape, in the way that padding is shared.
static IrValue *with_output_shape(OnnxNode *node, const OnnxWindow *window, IrValue *whole,
                                  Ints wanted) {
    IrValue *sizes =
        build_concat(node, 0,
                     IR_VALUES(build_slice(node, build_shape(node, whole), 0, 0, FIRST_WINDOW_AXIS),
                               build_ints(node, wanted.items, (size_t)wanted.count)));
    IrValue *total = APPLY(node, "subtract", build_shape(node, whole), sizes);
    IrValue *half = build_with_real(node, "trunc_divide", total, 2);
    IrValue *before = build_with_real(
        node, "maximum",
        window->auto_pad == PAD_SAME_UPPER ? half : APPLY(node, "subtract", total, half), 0);
    return build_padded(node, whole, APPLY(node, "negative", before),
                        APPLY(node, "subtract", before, total), 0);
}

// Without the batch and the channels, which exporters may include.
static Ints read_output_shape(OnnxNode *node, int rank) {
    Ints wanted = node_ints(node, "output_shape");
    if (wanted.count && wanted.count != rank && wanted.count != FIRST_WINDOW_AXIS + rank) {
        node_refuse(node, "expected output_shape to have %d values, but found %d", rank,
                    wanted.count);
        return (Ints){0};
    }
    return wanted.count ? (Ints){wanted.items + wanted.count - rank, rank} : wanted;
}

// Pads so that the result has the size that output_shape or auto_pad asks for. False, with no
// padding, if that depends on sizes that are not known yet.
static bool pad_for_result(OnnxNode *node, OnnxWindow *window, const int64_t *extra, Ints wanted) {
    for (int i = 0; i < window->rank; i++) {
        int64_t total = window_extent(window, i) + extra[i] - window->strides[i];
        if (wanted.count) {
            int64_t spread =
                dim_multiply(dim_of(node->in[DATA], FIRST_WINDOW_AXIS + i), window->strides[i]);
            total = dim_subtract(dim_add(spread, total), max_int(wanted.items[i], 0));
        }
        if (!dim_is_known(total)) {
            memset(window->pads, 0, sizeof window->pads);
            return false;
        }
        share_padding(window, i, total);
    }
    return true;
}

static IrValue *translate_conv_transpose(OnnxNode *node) {
    OnnxWindow window = read_window(node, node->in[DATA], node->in[WEIGHTS]);
    int64_t extra[MAX_WINDOW_RANK];
    read_window_list(node, "output_padding", window.rank, 0, extra);
    Ints wanted = read_output_shape(node, window.rank);
    bool is_padded =
        !(wanted.count || pads_to_same(&window)) || pad_for_result(node, &window, extra, wanted);
    const NamedAttr *attrs =
        NAMED(CONVOLUTION_ATTRS(node, &window), {"output_padding", LIST_VALUE(extra, window.rank)});
    IrValue *sums = APPLY_WITH(node, window_op_name("nn.conv", &window, "_transpose").text, attrs,
                               node->in[DATA], node->in[WEIGHTS]);
    sums = is_padded ? sums : with_output_shape(node, &window, sums, wanted);
    return add_bias(node, sums, node->in[BIAS]);
}

const Translation convolution_translations[] = {
    {"Conv", 1, 2, translate_conv},
    {"ConvTranspose", 1, 2, translate_conv_transpose},
    {"ConvInteger", 10, 2, translate_conv_integer},
    {"QLinearConv", 10, 8, translate_qlinear_conv},
    {"com.microsoft.QLinearConv", 0, 8, translate_qlinear_conv},
    {0},
};
