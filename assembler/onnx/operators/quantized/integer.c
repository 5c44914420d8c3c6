#include "assembler/onnx/operators/quantized/integer.h"

#include "assembler/onnx/operators/quantized/linear.h"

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

// A vector on the left has an element for each row.
static IrValue *by_rows(OnnxNode *node, IrValue *parameter, const IrValue *a) {
    return rank_of(parameter) == 1 ? along_axis(node, parameter, -2, max_int(rank_of(a), 2))
                                   : parameter;
}

static IrValue *integer_product(OnnxNode *node, Quantized a, Quantized b, bool transposes_b) {
    const NamedAttr *attrs =
        NAMED({"out_dtype", DTYPE_VALUE(DTYPE_INT32)}, {"transpose_b", BOOL_VALUE(transposes_b)});
    IrValue *a_zero = build_zero_point(node, a.zero);
    IrValue *b_zero = build_zero_point(node, b.zero);
    if (!rank_of(a_zero) && rank_of(b_zero) <= 1) {
        IrValue *one = build_real(node, DTYPE_FLOAT32, 1);
        return APPLY_WITH(node, "qnn.matmul", attrs, a.data, b.data, a_zero, b_zero, one, one);
    }
    b_zero = build_unsqueeze(node, b_zero, 1, transposes_b && rank_of(b_zero) == 1);
    return APPLY_WITH(node, "matmul", attrs,
                      build_centred(node, a.data, by_rows(node, a_zero, a.data)),
                      build_centred(node, b.data, b_zero));
}

static IrValue *product_scale(OnnxNode *node, Quantized a, Quantized b) {
    return APPLY(node, "multiply", by_rows(node, a.scale, a.data),
                 b.scale && b.scale->type->tensor.count == 1 ? build_scalar(node, b.scale)
                                                             : b.scale);
}

static IrValue *scaled_sums(OnnxNode *node, IrValue *sums, IrValue *scale) {
    return APPLY(node, "multiply", build_cast(node, sums, DTYPE_FLOAT32), scale);
}

IrValue *build_requantized(OnnxNode *node, IrValue *sums, IrValue *scale, IrValue *result_scale,
                           IrValue *result_zero) {
    IrValue *steps = scaled_sums(node, sums, APPLY(node, "divide", scale, result_scale));
    return build_quantize(node, steps, build_real(node, DTYPE_FLOAT32, 1), result_zero,
                          dtype_of(result_zero));
}

IrValue *build_scaled_product(OnnxNode *node, Quantized a, Quantized b, IrValue *bias) {
    IrValue *reals =
        scaled_sums(node, integer_product(node, a, b, false), product_scale(node, a, b));
    return bias ? APPLY(node, "add", reals, bias) : reals;
}

IrValue *build_dynamic_product(OnnxNode *node, IrValue *reals, Quantized b, IrValue *bias) {
    IrValue *parts[3];
    build_dynamic_quantize(node, reals, parts);
    return build_scaled_product(node, quantized_at(parts), b, bias);
}

static IrValue *translate_matmul_integer(OnnxNode *node) {
    IrValue *const *in = node->in;
    return integer_product(node, (Quantized){in[0], .zero = in[2]},
                           (Quantized){in[1], .zero = in[3]}, false);
}

static IrValue *translate_matmul_integer16(OnnxNode *node) {
    IrValue *const *in = node->in;
    bool is_unsigned = dtype_of(in[0]) == DTYPE_UINT16 && dtype_of(in[1]) == DTYPE_UINT16;
    const NamedAttr *attrs =
        NAMED({"out_dtype", DTYPE_VALUE(is_unsigned ? DTYPE_UINT32 : DTYPE_INT32)});
    return APPLY_WITH(node, "matmul", attrs, in[0], in[1]);
}

static IrValue *translate_matmul_integer_to_float(OnnxNode *node) {
    IrValue *const *in = node->in;
    return build_scaled_product(node, (Quantized){in[0], in[2], in[4]},
                                (Quantized){in[1], in[3], in[5]}, in[6]);
}

static IrValue *translate_dynamic_quantize_matmul(OnnxNode *node) {
    return build_dynamic_product(node, node->in[0], quantized_at(node->in + 1), node->in[4]);
}

enum { A = 0, B = 3, RESULT_SCALE = 6, RESULT_ZERO };

static IrValue *translate_qlinear_matmul(OnnxNode *node) {
    IrValue *const *in = node->in;
    Quantized a = quantized_at(in + A);
    Quantized b = quantized_at(in + B);
    return build_requantized(node, integer_product(node, a, b, false), product_scale(node, a, b),
                             by_rows(node, in[RESULT_SCALE], a.data),
                             by_rows(node, in[RESULT_ZERO], a.data));
}

// The bias is added to the sums, so alpha scales it too.
static IrValue *translate_qgemm(OnnxNode *node) {
    enum { BIAS = 6, SCALE, ZERO };
    IrValue *const *in = node->in;
    Quantized a = quantized_at(in + A);
    Quantized b = quantized_at(in + B);
    if (rank_of(a.data) != 2 || rank_of(b.data) != 2) {
        return node_refuse(node, "expected matrices, but found ranks %d and %d", rank_of(a.data),
                           rank_of(b.data));
    }
    a.data = node_int(node, "transA", 0) ? build_move_axis(node, a.data, 1, 0) : a.data;
    a.scale = build_with_real(node, "multiply", a.scale, node_real(node, "alpha", 1));
    IrValue *product = integer_product(node, a, b, node_int(node, "transB", 0));
    IrValue *sums = in[BIAS] ? APPLY(node, "add", product, in[BIAS]) : product;
    build_require_same_shape(node, sums, product, "expected C to broadcast to the product");
    IrValue *scale = product_scale(node, a, b);
    return in[ZERO] ? build_requantized(node, sums, scale, build_scalar(node, in[SCALE]),
                                        build_scalar(node, in[ZERO]))
                    : scaled_sums(node, sums, scale);
}

const Translation integer_translations[] = {
    {"MatMulInteger", 10, 2, translate_matmul_integer},
    {"QLinearMatMul", 10, 8, translate_qlinear_matmul},
    {"com.microsoft.DynamicQuantizeMatMul", 0, 3, translate_dynamic_quantize_matmul},
    {"com.microsoft.MatMulInteger16", 0, 2, translate_matmul_integer16},
    {"com.microsoft.MatMulIntegerToFloat", 0, 4, translate_matmul_integer_to_float},
    {"com.microsoft.QGemm", 0, 6, translate_qgemm},
    {0},
};
