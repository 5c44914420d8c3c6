#include "assembler/onnx/operators/product.h"

static IrValue *translate_mat_mul(OnnxNode *node) {
    return APPLY(node, "matmul", node->in[0], node->in[1]);
}

static IrValue *scaled(OnnxNode *node, IrValue *value, const char *attribute) {
    double factor = node_real(node, attribute, 1);
    return factor == 1 ? value : build_with_real(node, "multiply", value, factor);
}

static IrValue *translate_gemm(OnnxNode *node) {
    IrValue *a = node->in[0];
    if (rank_of(a) != 2 || rank_of(node->in[1]) != 2) {
        return node_refuse(node, "expected two matrices, but found ranks %d and %d", rank_of(a),
                           rank_of(node->in[1]));
    }
    a = node_int(node, "transA", 0) ? build_transpose(node, a, INT_LIST(1, 0)) : a;
    const NamedAttr *flags = NAMED({"transpose_b", BOOL_VALUE(node_int(node, "transB", 0) != 0)});
    IrValue *product = scaled(node, APPLY_WITH(node, "matmul", flags, a, node->in[1]), "alpha");
    bool adds = node->in[2] && node_real(node, "beta", 1) != 0;
    return adds ? APPLY(node, "add", product, scaled(node, node->in[2], "beta")) : product;
}

static IrValue *translate_einsum(OnnxNode *node) {
    node_required(node, "equation", ATTRIBUTE_STRING);
    return APPLY_WITH(node, "einsum",
                      NAMED({"equation", STRING_VALUE(node_string(node, "equation", ""))}),
                      build_tuple(node, node->in, node->in_count));
}

IrValue *build_zero_point(OnnxNode *node, IrValue *zero) {
    if (!zero) {
        return build_real(node, DTYPE_INT32, 0);
    }
    return build_cast(node, zero->type->tensor.count == 1 ? build_scalar(node, zero) : zero,
                      DTYPE_INT32);
}

IrValue *build_centred(OnnxNode *node, IrValue *value, IrValue *zero) {
    DType dtype = dtype_size(dtype_of(value)) == 1 ? DTYPE_INT16 : DTYPE_INT32;
    return APPLY(node, "subtract", build_cast(node, value, dtype), build_cast(node, zero, dtype));
}

IrValue *build_integer_product(OnnxNode *node, IrValue *a, IrValue *b, IrValue *a_zero,
                               IrValue *b_zero) {
    a_zero = build_zero_point(node, a_zero);
    b_zero = build_zero_point(node, b_zero);
    if (rank_of(a) >= 2 && rank_of(b) == 2 && !rank_of(a_zero) && rank_of(b_zero) <= 1) {
        IrValue *one = build_real(node, DTYPE_FLOAT32, 1);
        return APPLY_WITH(node, "qnn.dense", NAMED({"out_dtype", DTYPE_VALUE(DTYPE_INT32)}), a,
                          build_transpose(node, b, INT_LIST(1, 0)), a_zero, b_zero, one, one);
    }
    a_zero = build_unsqueeze(node, a_zero, 1, rank_of(a_zero) == 1);
    return APPLY_WITH(node, "matmul", NAMED({"out_dtype", DTYPE_VALUE(DTYPE_INT32)}),
                      build_centred(node, a, a_zero), build_centred(node, b, b_zero));
}

static IrValue *translate_mat_mul_integer(OnnxNode *node) {
    return build_integer_product(node, node->in[0], node->in[1], node->in[2], node->in[3]);
}

// The range always takes in 0. A cast to uint8 saturates.
static IrValue *translate_dynamic_quantize(OnnxNode *node) {
    IrValue *x = node->in[0];
    IrValue *low =
        build_with_real(node, "minimum", build_reduce(node, "min", x, (Ints){0}, false), 0);
    IrValue *high =
        build_with_real(node, "maximum", build_reduce(node, "max", x, (Ints){0}, false), 0);
    IrValue *step = build_with_real(node, "divide", APPLY(node, "subtract", high, low), UINT8_MAX);
    IrValue *scale = APPLY(node, "where", APPLY(node, "equal", low, high),
                           build_real(node, dtype_of(x), 1), step);
    IrValue *zero =
        APPLY(node, "round_even", APPLY(node, "negative", APPLY(node, "divide", low, scale)));
    IrValue *steps = APPLY(node, "round_even", APPLY(node, "divide", x, scale));
    node->out[1] = scale;
    node->out[2] = build_cast(node, zero, DTYPE_UINT8);
    return build_cast(node, APPLY(node, "add", steps, zero), DTYPE_UINT8);
}

const Translation product_translations[] = {
    {"DynamicQuantizeLinear", 11, 1, translate_dynamic_quantize},
    {"Einsum", 12, 1, translate_einsum},
    {"Gemm", 7, 2, translate_gemm},
    {"MatMul", 1, 2, translate_mat_mul},
    {"MatMulInteger", 10, 2, translate_mat_mul_integer},
    {0},
};
