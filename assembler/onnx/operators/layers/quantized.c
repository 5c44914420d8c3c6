// Quantisation with given scales, and the operators on quantised tensors.
#include "assembler/onnx/operators/layers/window.h"
#include "assembler/onnx/operators/product.h"

// A scale or zero point, shaped to broadcast along one axis of a tensor of this rank.
static IrValue *along_axis(OnnxNode *node, IrValue *parameter, int64_t axis, int rank) {
    if (!parameter || parameter->type->tensor.count == 1) {
        return build_scalar(node, parameter);
    }
    if (rank_of(parameter) != 1) {
        return node_refuse(node, "expected a scale or zero point of rank 0 or 1, but found rank %d",
                           rank_of(parameter));
    }
    return build_unsqueeze(node, parameter, 1, rank - 1 - node_axis(node, axis, rank));
}

// The same for the first input, as the node's axis and block_size say.
static IrValue *spread_parameter(OnnxNode *node, IrValue *parameter) {
    IrValue *data = node->in[0];
    int64_t axis = node_int(node, "axis", 1);
    int64_t block = node_int(node, "block_size", 0);
    if (!block || !parameter) {
        return along_axis(node, parameter, axis, rank_of(data));
    }
    IrValue *repeated = APPLY_WITH(
        node, "repeat", NAMED({"repeats", INT_VALUE(block)}, {"axis", INT_VALUE(axis)}), parameter);
    return APPLY(node, "slice_like", repeated, data);
}

// From a real number of steps. The cast saturates. The zero point may be NULL.
static IrValue *quantized(OnnxNode *node, IrValue *steps, IrValue *zero, DType dtype) {
    if (!dtype_in(dtype, INTEGERS)) {
        return node_refuse(node, "expected to quantise to integers, but found %s",
                           dtype_name(dtype));
    }
    steps = build_cast(node, APPLY(node, "round_even", steps), DTYPE_FLOAT32);
    steps = zero ? APPLY(node, "add", steps, build_cast(node, zero, DTYPE_FLOAT32)) : steps;
    return build_cast(node, steps, dtype);
}

enum { DATA, SCALE, ZERO };

static IrValue *translate_quantize_linear(OnnxNode *node) {
    IrValue *const *in = node->in;
    node_ignore(node, "saturate"); // it is for 8-bit floats
    DType dtype = node_dtype(node, "output_dtype", in[ZERO] ? dtype_of(in[ZERO]) : DTYPE_UINT8);
    if (in[ZERO] && dtype != dtype_of(in[ZERO])) {
        return node_refuse(node, "expected output_dtype to be the zero point's %s, but found %s",
                           dtype_name(dtype_of(in[ZERO])), dtype_name(dtype));
    }
    // The division has the scale's dtype, unless that is too narrow for the data.
    IrValue *scale =
        dtype_of(in[DATA]) == dtype_of(in[SCALE]) ? in[SCALE] : build_widened(node, in[SCALE]);
    DType precision = node_dtype(node, "precision", dtype_of(scale));
    precision = dtype_in(precision, FLOATS) ? precision : DTYPE_FLOAT64;
    IrValue *steps = APPLY(node, "divide", build_cast(node, in[DATA], precision),
                           spread_parameter(node, build_cast(node, in[SCALE], precision)));
    return quantized(node, steps, spread_parameter(node, in[ZERO]), dtype);
}

static IrValue *translate_dequantize_linear(OnnxNode *node) {
    IrValue *const *in = node->in;
    IrValue *steps = build_cast(node, in[DATA], DTYPE_FLOAT32);
    IrValue *zero = spread_parameter(node, in[ZERO]);
    steps = zero ? APPLY(node, "subtract", steps, build_cast(node, zero, DTYPE_FLOAT32)) : steps;
    IrValue *scale = spread_parameter(node, build_cast(node, in[SCALE], DTYPE_FLOAT32));
    return build_cast(node, APPLY(node, "multiply", steps, scale),
                      node_dtype(node, "output_dtype", dtype_of(in[SCALE])));
}

static IrValue *translate_conv_integer(OnnxNode *node) {
    return build_integer_convolution(node, node->in[0], node->in[1], node->in[2], node->in[3]);
}

enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, RESULT_SCALE, RESULT_ZERO, BIAS };

static IrValue *requantized(OnnxNode *node, IrValue *sums, IrValue *a_scale, IrValue *b_scale) {
    IrValue *factor = APPLY(node, "divide",
                            APPLY(node, "multiply", build_cast(node, a_scale, DTYPE_FLOAT32),
                                  build_cast(node, b_scale, DTYPE_FLOAT32)),
                            build_cast(node, node->in[RESULT_SCALE], DTYPE_FLOAT32));
    IrValue *zero = node->in[RESULT_ZERO];
    return quantized(node, APPLY(node, "multiply", build_cast(node, sums, DTYPE_FLOAT32), factor),
                     zero, dtype_of(zero));
}

static IrValue *translate_qlinear_conv(OnnxNode *node) {
    IrValue *const *in = node->in;
    IrValue *sums = build_integer_convolution(node, in[A], in[B], in[A_ZERO], in[B_ZERO]);
    sums = in[BIAS] ? APPLY(node, "nn.bias_add", sums, in[BIAS]) : sums;
    return requantized(node, sums, build_scalar(node, in[A_SCALE]),
                       along_axis(node, in[B_SCALE], 1, rank_of(sums)));
}

static IrValue *translate_qlinear_matmul(OnnxNode *node) {
    IrValue *const *in = node->in;
    IrValue *a_scale =
        rank_of(in[A_SCALE]) == 1 ? along_axis(node, in[A_SCALE], -2, rank_of(in[A])) : in[A_SCALE];
    return requantized(node, build_integer_product(node, in[A], in[B], in[A_ZERO], in[B_ZERO]),
                       a_scale, in[B_SCALE]);
}

const Translation quantized_translations[] = {
    {"ConvInteger", 10, 2, translate_conv_integer},
    {"DequantizeLinear", 10, 2, translate_dequantize_linear, .precision = AS_STORED},
    {"QLinearConv", 10, 8, translate_qlinear_conv},
    {"QLinearMatMul", 10, 8, translate_qlinear_matmul},
    {"QuantizeLinear", 10, 2, translate_quantize_linear, .precision = AS_STORED},
    {0},
};
