// ONNX Runtime's gates, mixtures of experts and recurrent layers for language models.
#include <math.h>

#include "assembler/onnx/build.h"
#include "assembler/onnx/graph/standard.h"

static IrValue *translate_gated_add(OnnxNode *node) {
    enum { BASE, ADDEND, GATE, GATE_WEIGHTS };
    IrValue *const *in = node->in;
    IrValue *gate = in[GATE_WEIGHTS]
                        ? APPLY(node, "sigmoid", APPLY(node, "matmul", in[GATE], in[GATE_WEIGHTS]))
                        : in[GATE];
    return APPLY(node, "add", in[BASE], APPLY(node, "multiply", in[ADDEND], gate));
}

// Each run of elements as long as the scale is normalised by itself.
static IrValue *translate_gated_rms_norm(OnnxNode *node) {
    enum { DATA, SCALE, GATE };
    IrValue *const *in = node->in;
    IrValue *runs = APPLY(
        node, "dyn.reshape", in[DATA],
        build_concat(node, 0,
                     IR_VALUES(build_ints(node, INT_LIST(-1)), build_shape(node, in[SCALE]))));
    runs = APPLY_WITH(node, "nn.rms_norm",
                      NAMED({"epsilon", REAL_VALUE(node_real(node, "epsilon", 1e-5F))}), runs,
                      in[SCALE]);
    bool is_sigmoid = node_choice(node, "activation", CHOICES("silu", "swish", "sigmoid")) == 2;
    return APPLY(node, "multiply", APPLY(node, "reshape_like", runs, in[DATA]),
                 APPLY(node, is_sigmoid ? "sigmoid" : "nn.silu", in[GATE]));
}

static IrValue *translate_scaled_silu(OnnxNode *node) {
    IrValue *x = node->in[0];
    IrValue *alpha = build_real(node, dtype_of(x), node_real(node, "alpha", 1));
    IrValue *scale = node->in[1] ? build_scalar(node, node->in[1]) : alpha;
    return APPLY(node, "nn.silu", APPLY(node, "multiply", x, build_cast(node, scale, dtype_of(x))));
}

static IrValue *translate_linear_attention_gate(OnnxNode *node) {
    enum { DECAY, BIAS, SCALE, RATE };
    IrValue *const *in = node->in;
    IrValue *shifted = APPLY(node, "add", in[DECAY], in[BIAS]);
    node->out[1] = in[RATE] ? APPLY(node, "sigmoid", in[RATE]) : NULL;
    return APPLY(node, "multiply", build_standard(node, (Standard){"Softplus"}, &shifted, 1),
                 in[SCALE]);
}

// Exporters write the options that the standard operator lacks, with the values that turn them off.
static IrValue *translate_recurrence(OnnxNode *node) {
    static const struct {
        const char *name;
        int64_t usual;
    } OPTIONS[] = {{"ndim", 1}, {"state_window", 0}, {"channels_last", 0}};
    for (size_t i = 0; i < COUNT_OF(OPTIONS); i++) {
        if (node_int(node, OPTIONS[i].name, OPTIONS[i].usual) != OPTIONS[i].usual) {
            return node_refuse(node, "is supported only if %s is %" PRId64, OPTIONS[i].name,
                               OPTIONS[i].usual);
        }
    }
    return translate_as_standard(node);
}

// The gates and the values that they weigh alternate.
static IrValue *interleaved_swiglu(OnnxNode *node, IrValue *rows) {
    double limit = node_real(node, "swiglu_limit", INFINITY);
    IrValue *pairs = build_reshape(node, rows, INT_LIST(0, -4, -1, 2));
    IrValue *gate =
        build_with_real(node, "minimum", build_take(node, pairs, build_int(node, 0), 2), limit);
    IrValue *value =
        APPLY_WITH(node, "clip", NAMED({"a_min", REAL_VALUE(-limit)}, {"a_max", REAL_VALUE(limit)}),
                   build_take(node, pairs, build_int(node, 1), 2));
    IrValue *scaled =
        build_with_real(node, "multiply", gate, node_real(node, "activation_alpha", 1));
    return APPLY(node, "multiply", APPLY(node, "multiply", gate, APPLY(node, "sigmoid", scaled)),
                 build_with_real(node, "add", value, node_real(node, "activation_beta", 0)));
}

static IrValue *activate_experts(OnnxNode *node, IrValue *rows) {
    enum { RELU, GELU, SILU, IDENTITY, SWIGLU };
    int kind =
        node_choice(node, "activation_type", CHOICES("relu", "gelu", "silu", "identity", "swiglu"));
    if (node_int(node, "swiglu_fusion", 0) != 1 && kind == SWIGLU) {
        return node_refuse(node, "is supported with swiglu only if swiglu_fusion is 1");
    }
    if (kind == SWIGLU) {
        return interleaved_swiglu(node, rows);
    }
    node_ignore(node, "swiglu_limit");
    node_ignore(node, "activation_alpha");
    node_ignore(node, "activation_beta");
    if (kind == GELU) {
        return APPLY_WITH(node, "nn.gelu", NAMED({"approximate", STRING_VALUE("tanh")}), rows);
    }
    return kind == IDENTITY ? rows : APPLY(node, kind == RELU ? "nn.relu" : "nn.silu", rows);
}

// A row for each of the experts that each row has chosen. The bias follows the weights.
static IrValue *apply_experts(OnnxNode *node, IrValue *rows, size_t weights, IrValue *experts) {
    Standard standard = {"GroupedMatMul", .attributes = ATTRIBUTES(int_attribute("transB", 1))};
    IrValue *products = build_standard(
        node, standard, IR_VALUES(rows, node->in[weights], experts, node->in[weights + 1]));
    return build_matrix(node, products, 2);
}

static IrValue *translate_mixture_of_experts(OnnxNode *node) {
    enum { DATA, ROUTES, FIRST_WEIGHTS, SECOND_WEIGHTS = 4 };
    IrValue *const *in = node->in;
    if (node_int(node, "use_sparse_mixer", 0) ||
        node_int(node, "swiglu_limit_after_activation", 0)) {
        return node_refuse(node, "is not supported with use_sparse_mixer or "
                                 "swiglu_limit_after_activation");
    }
    IrValue *chosen[MIN_NODE_SLOTS] = {0};
    IrValue *shares = build_standard(
        node, (Standard){"TopK", 0, &(Attributes){0}, chosen},
        IR_VALUES(APPLY(node, "nn.softmax", in[ROUTES]), build_int(node, node_int(node, "k", 1))));
    if (node_int(node, "normalize_routing_weights", 0)) {
        shares = APPLY(node, "divide", shares,
                       build_reduce(node, "sum", shares, (Ints){INT_LIST(1)}, true));
    }
    IrValue *rows = build_matrix(node, in[DATA], rank_of(in[DATA]) - 1);
    rows = activate_experts(node, apply_experts(node, rows, FIRST_WEIGHTS, chosen[1]));
    rows = apply_experts(node, rows, SECOND_WEIGHTS, build_matrix(node, chosen[1], 2));
    IrValue *shape = build_concat(
        node, 0,
        IR_VALUES(build_shape(node, shares), build_slice(node, build_shape(node, rows), 0, 1, 2)));
    rows = APPLY_WITH(node, "dyn.reshape", NAMED({"allowzero", BOOL_VALUE(true)}), rows, shape);
    IrValue *mixed = APPLY(node, "matmul", build_unsqueeze(node, shares, 1, 1), rows);
    return APPLY(node, "reshape_like", mixed, in[DATA]);
}

const Translation gates_translations[] = {
    {"com.microsoft.CausalConvWithState", 0, 2, translate_recurrence, "CausalConvWithState"},
    {"com.microsoft.GatedAdd", 0, 3, translate_gated_add},
    {"com.microsoft.GatedRMSNorm", 0, 3, translate_gated_rms_norm},
    {"com.microsoft.LinearAttention", 0, 3, translate_recurrence, "LinearAttention"},
    {"com.microsoft.LinearAttentionGate", 0, 3, translate_linear_attention_gate},
    {"com.microsoft.MoE", 0, 3, translate_mixture_of_experts},
    {"com.microsoft.ScaledSiLU", 0, 1, translate_scaled_silu},
    {0},
};
