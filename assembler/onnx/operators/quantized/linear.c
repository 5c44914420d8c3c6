#include "assembler/onnx/operators/quantized/linear.h"

enum { DATA, SCALE, ZERO };

IrValue *build_quantize(OnnxNode *node, IrValue *reals, IrValue *scale, IrValue *zero,
                        DType dtype) {
    if (!dtype_in(dtype, INTEGERS)) {
        return node_refuse(node, "expected to quantise to integers, but found %s",
                           dtype_name(dtype));
    }
    if (zero && dtype != dtype_of(zero)) {
        return node_refuse(node, "expected a zero point of %s, but found %s", dtype_name(dtype),
                           dtype_name(dtype_of(zero)));
    }
    return APPLY(node, "qnn.quantize_linear", build_cast(node, reals, DTYPE_FLOAT32),
                 build_cast(node, scale, DTYPE_FLOAT32), zero ? zero : build_real(node, dtype, 0));
}

IrValue *build_dequantize(OnnxNode *node, IrValue *integers, IrValue *scale, IrValue *zero) {
    return APPLY(node, "qnn.dequantize_linear", integers, build_cast(node, scale, DTYPE_FLOAT32),
                 zero ? zero : build_real(node, dtype_of(integers), 0));
}

void build_dynamic_quantize(OnnxNode *node, IrValue *reals, IrValue *out_parts[3]) {
    IrValue *parts = APPLY(node, "qnn.dynamic_quantize", reals);
    for (size_t i = DATA; i <= ZERO; i++) {
        out_parts[i] = build_field(node, parts, i);
    }
}

IrValue *along_axis(OnnxNode *node, IrValue *parameter, int64_t axis, int rank) {
    if (!parameter || parameter->type->tensor.count == 1) {
        return build_scalar(node, parameter);
    }
    if (rank_of(parameter) != 1) {
        return node_refuse(node, "expected a scale or zero point of rank 0 or 1, but found rank %d",
                           rank_of(parameter));
    }
    return build_unsqueeze(node, parameter, 1, rank - 1 - node_axis(node, axis, rank));
}

IrValue *spread_parameter(OnnxNode *node, IrValue *parameter, IrValue *data, int64_t axis,
                          int64_t block) {
    if (!block || !parameter) {
        return along_axis(node, parameter, axis, rank_of(data));
    }
    if (block < 0 || rank_of(parameter) != rank_of(data)) {
        return node_refuse(node, "expected a positive block_size, and scales of the data's rank");
    }
    int along = node_axis(node, axis, rank_of(data));
    IrValue *places = build_iota(node, build_dim(node, data, along));
    return build_take(node, parameter, APPLY(node, "divide", places, build_int(node, block)),
                      along);
}

// For the first input, as the node's attributes say.
static IrValue *spread(OnnxNode *node, IrValue *parameter) {
    return spread_parameter(node, parameter, node->in[DATA], node_int(node, "axis", 1),
                            node_int(node, "block_size", 0));
}

static IrValue *translate_quantize_linear(OnnxNode *node) {
    IrValue *const *in = node->in;
    node_ignore(node, "saturate"); // it is for 8-bit floats
    DType dtype = node_dtype(node, "output_dtype", in[ZERO] ? dtype_of(in[ZERO]) : DTYPE_UINT8);
    // The division has the scale's dtype, unless that is too narrow for the data.
    IrValue *scale =
        dtype_of(in[DATA]) == dtype_of(in[SCALE]) ? in[SCALE] : build_widened(node, in[SCALE]);
    DType precision = node_dtype(node, "precision", dtype_of(scale));
    precision = dtype_in(precision, FLOATS) ? precision : DTYPE_FLOAT64;
    IrValue *reals = build_cast(node, in[DATA], precision);
    scale = spread(node, build_cast(node, in[SCALE], precision));
    if (precision != DTYPE_FLOAT32) {
        reals = APPLY(node, "round_even", APPLY(node, "divide", reals, scale));
        scale = build_real(node, DTYPE_FLOAT32, 1);
    }
    return build_quantize(node, reals, scale, spread(node, in[ZERO]), dtype);
}

static IrValue *translate_dequantize_linear(OnnxNode *node) {
    IrValue *const *in = node->in;
    IrValue *reals =
        build_dequantize(node, in[DATA], spread(node, in[SCALE]), spread(node, in[ZERO]));
    return build_cast(node, reals, node_dtype(node, "output_dtype", dtype_of(in[SCALE])));
}

static IrValue *translate_dynamic_quantize_linear(OnnxNode *node) {
    build_dynamic_quantize(node, node->in[DATA], node->out);
    return node->out[DATA];
}

const Translation linear_translations[] = {
    {"DequantizeLinear", 10, 2, translate_dequantize_linear, .precision = AS_STORED},
    {"DynamicQuantizeLinear", 11, 1, translate_dynamic_quantize_linear},
    {"QuantizeLinear", 10, 2, translate_quantize_linear, .precision = AS_STORED},
    {"com.microsoft.DequantizeLinear", 0, 2, translate_dequantize_linear, .precision = AS_STORED},
    {"com.microsoft.QuantizeLinear", 0, 2, translate_quantize_linear, .precision = AS_STORED},
    {0},
};
