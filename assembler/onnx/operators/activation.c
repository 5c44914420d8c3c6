// Activation functions.
#include "assembler/onnx/build.h"

static IrValue *translate_leaky_relu(OnnxNode *node) {
    double alpha = node_real(node, "alpha", 0.01F);
    return APPLY_WITH(node, "nn.leaky_relu", NAMED({"alpha", REAL_VALUE(alpha)}), node->in[0]);
}

static IrValue *translate_gelu(OnnxNode *node) {
    const char *form = node_string(node, "approximate", "none");
    return APPLY_WITH(node, "nn.gelu", NAMED({"approximate", STRING_VALUE(form)}), node->in[0]);
}

static IrValue *translate_swish(OnnxNode *node) {
    IrValue *x = node->in[0];
    double alpha = node_real(node, "alpha", 1);
    if (alpha == 1) {
        return APPLY(node, "nn.silu", x);
    }
    IrValue *gate = APPLY(node, "sigmoid", build_with_real(node, "multiply", x, alpha));
    return APPLY(node, "multiply", x, gate);
}

static IrValue *gated(OnnxNode *node, IrValue *gate) {
    build_require_same_shape(node, node->in[0], node->in[1], "expected two inputs of one shape");
    return APPLY(node, "multiply", gate, node->in[1]);
}

static IrValue *translate_geglu(OnnxNode *node) { return gated(node, translate_gelu(node)); }

static IrValue *translate_swiglu(OnnxNode *node) { return gated(node, translate_swish(node)); }

// x where it is positive, and alpha * (exp(exponent) - 1) elsewhere.
static IrValue *exponential_unit(OnnxNode *node, IrValue *exponent, double alpha) {
    IrValue *x = node->in[0];
    IrValue *curve = build_with_real(node, "subtract", APPLY(node, "exp", exponent), 1);
    return APPLY(node, "where", build_with_real(node, "greater", x, 0), x,
                 build_with_real(node, "multiply", curve, alpha));
}

static IrValue *translate_elu(OnnxNode *node) {
    return exponential_unit(node, node->in[0], node_real(node, "alpha", 1));
}

static IrValue *translate_celu(OnnxNode *node) {
    double alpha = node_real(node, "alpha", 1);
    return exponential_unit(node, build_with_real(node, "divide", node->in[0], alpha), alpha);
}

static IrValue *translate_selu(OnnxNode *node) {
    IrValue *unit = exponential_unit(node, node->in[0], node_real(node, "alpha", 1.6732632F));
    return build_with_real(node, "multiply", unit, node_real(node, "gamma", 1.050701F));
}

static IrValue *hard_sigmoid(OnnxNode *node, double alpha, double beta) {
    IrValue *scaled = build_with_real(node, "multiply", node->in[0], alpha);
    return APPLY_WITH(node, "clip", NAMED({"a_min", REAL_VALUE(0)}, {"a_max", REAL_VALUE(1)}),
                      build_with_real(node, "add", scaled, beta));
}

static IrValue *translate_hard_sigmoid(OnnxNode *node) {
    return hard_sigmoid(node, node_real(node, "alpha", 0.2F), node_real(node, "beta", 0.5));
}

static IrValue *translate_hard_swish(OnnxNode *node) {
    return APPLY(node, "multiply", node->in[0], hard_sigmoid(node, 1.0 / 6, 0.5));
}

// relu(x) + log1p(exp(-|x|)), which cannot overflow. Adding 1 would round away a tiny term, so
// log1p(t) is computed as 2 atanh(t / (2 + t)).
static IrValue *translate_softplus(OnnxNode *node) {
    IrValue *x = node->in[0];
    IrValue *term = APPLY(node, "exp", APPLY(node, "negative", APPLY(node, "abs", x)));
    IrValue *ratio = APPLY(node, "divide", term, build_with_real(node, "add", term, 2));
    return APPLY(node, "add", APPLY(node, "nn.relu", x),
                 build_with_real(node, "multiply", APPLY(node, "atanh", ratio), 2));
}

static IrValue *translate_mish(OnnxNode *node) {
    return APPLY(node, "multiply", node->in[0], APPLY(node, "tanh", translate_softplus(node)));
}

static IrValue *translate_softsign(OnnxNode *node) {
    IrValue *x = node->in[0];
    return APPLY(node, "divide", x, build_with_real(node, "add", APPLY(node, "abs", x), 1));
}

static IrValue *translate_thresholded_relu(OnnxNode *node) {
    IrValue *x = node->in[0];
    IrValue *passes = build_with_real(node, "greater", x, node_real(node, "alpha", 1));
    return APPLY(node, "where", passes, x, build_real(node, dtype_of(x), 0));
}

static IrValue *translate_shrink(OnnxNode *node) {
    DType dtype = dtype_of(node->in[0]);
    IrValue *x = build_cast(node, node->in[0], dtype_in(dtype, FLOATS) ? dtype : DTYPE_FLOAT64);
    double bias = node_real(node, "bias", 0);
    double limit = node_real(node, "lambd", 0.5);
    IrValue *upper =
        APPLY(node, "where", build_with_real(node, "greater", x, limit),
              build_with_real(node, "subtract", x, bias), build_real(node, dtype_of(x), 0));
    IrValue *shrunk = APPLY(node, "where", build_with_real(node, "less", x, -limit),
                            build_with_real(node, "add", x, bias), upper);
    return build_cast(node, shrunk, dtype);
}

const Translation activation_translations[] = {
    {"Celu", 12, 1, translate_celu},
    {"Elu", 6, 1, translate_elu},
    {"GeGLU", 29, 2, translate_geglu},
    {"Gelu", 20, 1, translate_gelu},
    {"HardSigmoid", 6, 1, translate_hard_sigmoid},
    {"HardSwish", 14, 1, translate_hard_swish},
    {"LeakyRelu", 6, 1, translate_leaky_relu},
    {"Mish", 18, 1, translate_mish},
    {"PRelu", 7, 2, translate_directly, "prelu"},
    {"Relu", 6, 1, translate_directly, "nn.relu"},
    {"Selu", 6, 1, translate_selu},
    {"Shrink", 9, 1, translate_shrink},
    {"Sigmoid", 6, 1, translate_directly, "sigmoid"},
    {"Softplus", 1, 1, translate_softplus},
    {"Softsign", 1, 1, translate_softsign},
    {"SwiGLU", 28, 2, translate_swiglu},
    {"Swish", 24, 1, translate_swish},
    {"ThresholdedRelu", 10, 1, translate_thresholded_relu},
    {0},
};
