// The fused layers that ONNX Runtime's optimiser leaves in the models that it saves.
#include "assembler/onnx/graph/standard.h"
#include "assembler/onnx/operators/quantized/linear.h"

static IrValue *plus_optional(OnnxNode *node, IrValue *value, IrValue *addend) {
    return addend ? APPLY(node, "add", value, addend) : value;
}

static IrValue *translate_gelu(OnnxNode *node) {
    const char *form = node->translation->variant ? "tanh" : "none";
    return APPLY_WITH(node, "nn.gelu", NAMED({"approximate", STRING_VALUE(form)}),
                      plus_optional(node, node->in[0], node->in[1]));
}

static IrValue *translate_quick_gelu(OnnxNode *node) {
    IrValue *scaled =
        build_with_real(node, "multiply", node->in[0], node_real(node, "alpha", 1.702F));
    return APPLY(node, "multiply", node->in[0], APPLY(node, "sigmoid", scaled));
}

// With `transBatch`, the first axis belongs to the matrices, and the batch follows it.
static IrValue *batch_first(OnnxNode *node, int input, const char *attribute) {
    IrValue *value = node->in[input];
    return node_int(node, attribute, 0) ? build_move_axis(node, value, 0, -2) : value;
}

// A vector is its own transpose.
static Attr transposes(OnnxNode *node, int input, const char *attribute) {
    return (Attr)BOOL_VALUE(node_int(node, attribute, 0) && rank_of(node->in[input]) > 1);
}

static IrValue *translate_fused_matmul(OnnxNode *node) {
    const NamedAttr *attrs = NAMED({"transpose_a", transposes(node, 0, "transA")},
                                   {"transpose_b", transposes(node, 1, "transB")});
    IrValue *product = APPLY_WITH(node, "matmul", attrs, batch_first(node, 0, "transBatchA"),
                                  batch_first(node, 1, "transBatchB"));
    double alpha = node_real(node, "alpha", 1);
    return alpha == 1 ? product : build_with_real(node, "multiply", product, alpha);
}

// The attributes that each takes, in the order of FusedConv's `activation_params`.
static const struct {
    const char *op_type;
    const char *parameters[2];
} ACTIVATIONS[] = {
    {"Clip", {"min", "max"}},
    {"Elu", {"alpha"}},
    {"HardSigmoid", {"alpha", "beta"}},
    {"HardSwish"},
    {"LeakyRelu", {"alpha"}},
    {"ParametricSoftplus", {"alpha", "beta"}},
    {"Relu"},
    {"ScaledTanh", {"alpha", "beta"}},
    {"Selu", {"alpha", "gamma"}},
    {"Sigmoid"},
    {"Softplus"},
    {"Softsign"},
    {"Tanh"},
    {"ThresholdedRelu", {"alpha"}},
};

// FusedConv lists the activation's attributes, and FusedGemm has each with a prefix.
static IrValue *activate(OnnxNode *node, IrValue *value) {
    const char *choices[COUNT_OF(ACTIVATIONS) + 2] = {""};
    for (size_t i = 0; i < COUNT_OF(ACTIVATIONS); i++) {
        choices[i + 1] = ACTIVATIONS[i].op_type;
    }
    int choice = node_choice(node, "activation", choices);
    const AttributeProto *listed = node_attribute(node, "activation_params", ATTRIBUTE_FLOATS);
    if (!choice) {
        return value;
    }
    const char *const *names = ACTIVATIONS[choice - 1].parameters;
    AttributeProto given[2];
    Attributes attributes = {given};
    for (size_t i = 0; i < 2 && names[i]; i++) {
        Label prefixed = {"activation_"};
        label_append(&prefixed, "%s", names[i]);
        bool is_listed = listed && i < listed->reals.count;
        if (is_listed || node_has(node, prefixed.text)) {
            attributes.items[attributes.count++] = real_attribute(
                names[i], is_listed ? listed->reals.items[i] : node_real(node, prefixed.text, 0));
        }
    }
    return build_standard(node, (Standard){choices[choice], .attributes = &attributes}, &value, 1);
}

static IrValue *translate_fused_layer(OnnxNode *node) {
    enum { RESIDUAL = 3 };
    IrValue *sums = build_standard(node, (Standard){node->translation->op}, node->in, RESIDUAL);
    return activate(node, plus_optional(node, sums, node->in[RESIDUAL]));
}

static NamedAttr epsilon_attr(OnnxNode *node) {
    return (NamedAttr){"epsilon", REAL_VALUE(node_real(node, "epsilon", 1e-12F))};
}

static IrValue *layer_norm(OnnxNode *node, IrValue *value, IrValue *scale, IrValue *shift) {
    return APPLY_WITH(node, "nn.layer_norm",
                      NAMED(epsilon_attr(node), {"center", BOOL_VALUE(shift != NULL)}), value,
                      scale, shift ? shift : scale);
}

// ONNX Runtime's CPU kernel leaves these outputs unset, and the schema says what they are.
static void give_statistics(OnnxNode *node, IrValue *sum, bool is_simplified) {
    IrValue *outputs[MIN_NODE_SLOTS] = {0};
    Standard standard = {is_simplified ? "SimplifiedLayerNormalization" : "LayerNormalization", 0,
                         ATTRIBUTES(real_attribute("epsilon", epsilon_attr(node).value.real)),
                         outputs};
    build_standard(node, standard, IR_VALUES(sum, node->in[2]));
    node->out[1] = is_simplified ? APPLY(node, "zeros_like", outputs[1]) : outputs[1];
    node->out[2] = outputs[2 - is_simplified];
    node->out_dtypes[1] = node->out_dtypes[2] = DTYPE_FLOAT32;
}

static IrValue *translate_skip_layer_normalization(OnnxNode *node) {
    enum { DATA, SKIP, SCALE, SHIFT, BIAS, SUM_OUTPUT = 3 };
    IrValue *const *in = node->in;
    bool is_simplified = node->translation->variant; // it then has no shift
    IrValue *sum = node->out[SUM_OUTPUT] =
        APPLY(node, "add", plus_optional(node, in[DATA], in[BIAS - is_simplified]), in[SKIP]);
    if (node_wants(node, 1) || node_wants(node, 2)) {
        give_statistics(node, sum, is_simplified);
    }
    return is_simplified
               ? APPLY_WITH(node, "nn.rms_norm", NAMED(epsilon_attr(node)), sum, in[SCALE])
               : layer_norm(node, sum, in[SCALE], in[SHIFT]);
}

enum { WORDS, SEGMENTS, WORD_TABLE, PLACE_TABLE, SEGMENT_TABLE, GAIN, OFFSET, MASK, PLACES };

// An input, or its rows at `indices`. In the quantised form, the scales of the five weights follow
// the mask, and then their zero points.
static IrValue *embedding_weights(OnnxNode *node, int input, IrValue *indices) {
    enum { COUNT = MASK - WORD_TABLE };
    IrValue *const *parameters = node->in + MASK + 1 + input - WORD_TABLE;
    IrValue *weights = indices ? build_take(node, node->in[input], indices, 0) : node->in[input];
    return node->translation->variant
               ? build_dequantize(node, weights, build_scalar(node, parameters[0]),
                                  build_scalar(node, parameters[COUNT]))
               : weights;
}

static IrValue *translate_embed_layer_normalization(OnnxNode *node) {
    enum { LENGTHS_OUTPUT = 1, SUM_OUTPUT };
    IrValue *const *in = node->in;
    IrValue *places = in[PLACES] && !node->translation->variant
                          ? in[PLACES]
                          : build_iota(node, build_dim(node, in[WORDS], 1));
    IrValue *sum = APPLY(node, "add", embedding_weights(node, WORD_TABLE, in[WORDS]),
                         embedding_weights(node, PLACE_TABLE, places));
    if (in[SEGMENTS]) {
        sum = APPLY(node, "add", sum, embedding_weights(node, SEGMENT_TABLE, in[SEGMENTS]));
    }
    node_ignore(node, "mask_index_type"); // as ONNX Runtime does: lengths serve any reader
    IrValue *mask = in[MASK] ? in[MASK] : APPLY(node, "zeros_like", in[WORDS]);
    mask = build_cast(node, build_with_real(node, "equal", mask, 1), dtype_of(mask));
    node->out[LENGTHS_OUTPUT] = build_reduce(node, "sum", mask, (Ints){INT_LIST(1)}, false);
    node->out[SUM_OUTPUT] = sum;
    return layer_norm(node, sum, embedding_weights(node, GAIN, NULL),
                      embedding_weights(node, OFFSET, NULL));
}

const Translation fused_translations[] = {
    {"com.microsoft.BiasGelu", 0, 2, translate_gelu},
    {"com.microsoft.EmbedLayerNormalization", 0, 1, translate_embed_layer_normalization},
    {"com.microsoft.FastGelu", 0, 1, translate_gelu, .variant = true},
    {"com.microsoft.FusedConv", 0, 2, translate_fused_layer, "Conv"},
    {"com.microsoft.FusedGemm", 0, 2, translate_fused_layer, "Gemm"},
    {"com.microsoft.FusedMatMul", 0, 2, translate_fused_matmul},
    {"com.microsoft.Gelu", 0, 1, translate_gelu},
    {"com.microsoft.QEmbedLayerNormalization", 0, 1, translate_embed_layer_normalization,
     .variant = true},
    {"com.microsoft.QuickGelu", 0, 1, translate_quick_gelu},
    {"com.microsoft.SkipLayerNormalization", 0, 3, translate_skip_layer_normalization},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 0, 3, translate_skip_layer_normalization,
     .variant = true},
    {"com.microsoft.TransposeMatMul", 0, 2, translate_fused_matmul},
    {0},
};
