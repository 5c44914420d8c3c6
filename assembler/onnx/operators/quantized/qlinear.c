// ONNX Runtime's quantised forms of standard operators. Each dequantises, applies the standard one
// that its row names, and quantises, which the planner runs in integers where it can.
#include "assembler/onnx/graph/standard.h"
#include "assembler/onnx/operators/quantized/linear.h"

enum { DATA, SCALE, ZERO, TRIPLE };

enum { STANDARD_OPSET = 13 }; // whose attributes they have

static IrValue *dequantized(OnnxNode *node, IrValue *const *triple) {
    return build_dequantize(node, triple[DATA], build_scalar(node, triple[SCALE]),
                            build_scalar(node, triple[ZERO]));
}

// `parameters` are a scale and a zero point.
static IrValue *quantized_like(OnnxNode *node, IrValue *reals, IrValue *const *parameters,
                               const IrValue *like) {
    return build_quantize(node, reals, build_scalar(node, parameters[0]),
                          build_scalar(node, parameters[1]), dtype_of(like));
}

static IrValue *apply_to_bytes(OnnxNode *node, IrValue *bytes, int opset) {
    IrValue *const *in = node->in;
    IrValue *reals = dequantized(node, (IrValue *[]){bytes, in[SCALE], in[ZERO]});
    reals = build_standard(node, (Standard){node->translation->op, opset}, &reals, 1);
    return quantized_like(node, reals, in + TRIPLE, bytes);
}

static IrValue *translate_unary(OnnxNode *node) {
    return apply_to_bytes(node, node->in[DATA], STANDARD_OPSET);
}

static IrValue *translate_pool(OnnxNode *node) {
    if (!node_int(node, "channels_last", 0)) {
        return translate_unary(node);
    }
    IrValue *bytes = build_move_axis(node, node->in[DATA], -1, 1);
    return build_move_axis(node, apply_to_bytes(node, bytes, STANDARD_OPSET), 1, -1);
}

// The axis is the last by default, whatever the opset.
static IrValue *translate_qlinear_softmax(OnnxNode *node) {
    bool is_old =
        node_int(node, "opset", STANDARD_OPSET) < STANDARD_OPSET && node_has(node, "axis");
    return apply_to_bytes(node, node->in[DATA], STANDARD_OPSET - is_old);
}

static IrValue *translate_binary(OnnxNode *node) {
    IrValue *const *first = node->in;
    IrValue *const *second = first + TRIPLE;
    IrValue *reals =
        APPLY(node, node->translation->op, dequantized(node, first), dequantized(node, second));
    return quantized_like(node, reals, second + TRIPLE, first[DATA]);
}

static IrValue *translate_qlinear_where(OnnxNode *node) {
    IrValue *const *first = node->in + 1;
    IrValue *const *second = first + TRIPLE;
    IrValue *reals =
        APPLY(node, "where", node->in[0], dequantized(node, first), dequantized(node, second));
    return quantized_like(node, reals, second + TRIPLE, first[DATA]);
}

static IrValue *translate_qlinear_concat(OnnxNode *node) {
    enum { FIRST_PART = 2 };
    size_t count = (node->in_count - FIRST_PART) / TRIPLE;
    IrValue **parts = node_allocate(node, count, sizeof(IrValue *));
    for (size_t i = 0; parts && i < count; i++) {
        parts[i] = dequantized(node, node->in + FIRST_PART + i * TRIPLE);
    }
    node_required(node, "axis", ATTRIBUTE_INT);
    int axis = node_axis(node, node_int(node, "axis", 0), rank_of(node->in[FIRST_PART]));
    return quantized_like(node, build_concat(node, axis, parts, count), node->in,
                          node->in[FIRST_PART]);
}

const Translation qlinear_translations[] = {
    {"com.microsoft.QLinearAdd", 0, 2, translate_binary, "add"},
    {"com.microsoft.QLinearAveragePool", 0, 2, translate_pool, "AveragePool"},
    {"com.microsoft.QLinearConcat", 0, 5, translate_qlinear_concat},
    {"com.microsoft.QLinearGlobalAveragePool", 0, 2, translate_pool, "GlobalAveragePool"},
    {"com.microsoft.QLinearLeakyRelu", 0, 2, translate_unary, "LeakyRelu"},
    {"com.microsoft.QLinearMul", 0, 2, translate_binary, "multiply"},
    {"com.microsoft.QLinearReduceMean", 0, 2, translate_unary, "ReduceMean"},
    {"com.microsoft.QLinearSigmoid", 0, 2, translate_unary, "Sigmoid"},
    {"com.microsoft.QLinearSoftmax", 0, 2, translate_qlinear_softmax, "Softmax"},
    {"com.microsoft.QLinearWhere", 0, 3, translate_qlinear_where},
    {0},
};
