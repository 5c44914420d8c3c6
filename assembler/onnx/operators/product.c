// Matrix products.
#include <math.h>

#include "assembler/onnx/operators/quantized/weights.h"

static IrValue *translate_matmul(OnnxNode *node) {
    return keeps_weights_packed(node, false) ? build_weight_product(node, node->in[0], false)
                                             : APPLY(node, "matmul", node->in[0], node->in[1]);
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
    bool transposes = node_int(node, "transB", 0);
    bool is_packed = keeps_weights_packed(node, transposes);
    IrValue *a = node->in[0];
    IrValue *b = node->in[1];
    if (rank_of(a) < 1 || (!is_packed && rank_of(b) != 2)) {
        return node_refuse(node, "expected vectors and a matrix, but found ranks %d and %d",
                           rank_of(a), rank_of(b));
    }
    double alpha = node_real(node, "alpha", 1);
    double beta = node_real(node, "beta", 1);
    DType dtype = dtype_of(a);
    DType working =
        dtype_in(dtype, FLOATS) || (is_whole(alpha) && is_whole(beta)) ? dtype : DTYPE_FLOAT64;
    a = node_int(node, "transA", 0) && rank_of(a) > 1 ? build_move_axis(node, a, -1, -2) : a;
    IrValue *sum = is_packed
                       ? build_weight_product(node, a, transposes)
                       : APPLY_WITH(node, "matmul", NAMED({"transpose_b", BOOL_VALUE(transposes)}),
                                    build_cast(node, a, working), build_cast(node, b, working));
    sum = scaled(node, sum, alpha);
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

const Translation product_translations[] = {
    {"Einsum", 12, 1, translate_einsum},
    {"Gemm", 7, 2, translate_gemm, .defers = 1 << 1},
    {"GroupedMatMul", 29, 3, translate_grouped_matmul},
    {"MatMul", 1, 2, translate_matmul, .defers = 1 << 1},
    {0},
};
