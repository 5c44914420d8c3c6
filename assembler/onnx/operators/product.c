#include "assembler/onnx/operators/product.h"

#include <math.h>

static IrValue *translate_matmul(OnnxNode *node) {
    return APPLY(node, "matmul", node->in[0], node->in[1]);
}

// A whole factor keeps integers exact.
static IrValue *scaled(OnnxNode *node, IrValue *value, double factor) {
    if (factor == 1) {
        return value;
    }
    DType dtype = dtype_of(value);
    return APPLY(node, "multiply", value,
                 dtype_in(dtype, FLOATS)
                     ? build_real(node, dtype, factor)
                     : build_cast(node, build_int(node, (int64_t)factor), dtype));
}

static bool is_whole(double factor) { return fabs(factor) < 0x1p63 && factor == trunc(factor); }

static IrValue *translate_gemm(OnnxNode *node) {
    IrValue *a = node->in[0];
    IrValue *b = node->in[1];
    if (rank_of(a) < 1 || rank_of(b) != 2) {
        return node_refuse(node, "expected vectors and a matrix, but found ranks %d and %d",
                           rank_of(a), rank_of(b));
    }
    double alpha = node_real(node, "alpha", 1);
    double beta = node_real(node, "beta", 1);
    DType dtype = dtype_of(a);
    DType working =
        dtype_in(dtype, FLOATS) || (is_whole(alpha) && is_whole(beta)) ? dtype : DTYPE_FLOAT64;
    a = node_int(node, "transA", 0) && rank_of(a) > 1 ? build_move_axis(node, a, -1, -2) : a;
    const NamedAttr *flags = NAMED({"transpose_b", BOOL_VALUE(node_int(node, "transB", 0) != 0)});
    IrValue *sum = scaled(node,
                          APPLY_WITH(node, "matmul", flags, build_cast(node, a, working),
                                     build_cast(node, b, working)),
                          alpha);
    if (beta == 0) {
        node_ignore_input(node, 2);
    } else if (node->in[2]) {
        IrValue *product = sum;
        sum = APPLY(node, "add", sum, scaled(node, build_cast(node, node->in[2], working), beta));
        build_require_same_shape(node, sum, product, "expected C to broadcast to the product");
    }
    return build_cast(node, sum, dtype);
}

static IrValue *translate_grouped_matmul(OnnxNode *node) {
    enum { ROWS, WEIGHTS, GROUPS, BIAS };
    IrValue *const *in = node->in;
    const NamedAttr *flags = NAMED({"transpose_b", BOOL_VALUE(node_int(node, "transB", 0) != 0)});
    IrValue *products =
        APPLY_WITH(node, "grouped_matmul", flags, in[ROWS], in[WEIGHTS], in[GROUPS]);
    return in[BIAS] ? APPLY(node, "add", products, build_take(node, in[BIAS], in[GROUPS], 0))
                    : products;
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

static IrValue *translate_matmul_integer(OnnxNode *node) {
    return build_integer_product(node, node->in[0], node->in[1], node->in[2], node->in[3]);
}

// The range always takes in 0. A cast to uint8 saturates.
static IrValue *translate_dynamic_quantize_linear(OnnxNode *node) {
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
    {"DynamicQuantizeLinear", 11, 1, translate_dynamic_quantize_linear},
    {"Einsum", 12, 1, translate_einsum},
    {"Gemm", 7, 2, translate_gemm},
    {"GroupedMatMul", 29, 3, translate_grouped_matmul},
    {"MatMul", 1, 2, translate_matmul},
    {"MatMulInteger", 10, 2, translate_matmul_integer},
    {0},
};
