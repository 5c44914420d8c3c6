// Loss functions.
#include "assembler/onnx/build.h"

enum { SCORES, TARGETS, WEIGHTS };

static IrValue *likelihood_loss(OnnxNode *node, IrValue *logarithms) {
    IrValue *weights = node->in[WEIGHTS];
    if (!weights) {
        weights = build_filled(node, build_real(node, dtype_of(logarithms), 1),
                               IR_VALUES(build_dim(node, logarithms, 1)));
    }
    // nn.nll_loss always ignores some target, so it is given one that is no class.
    const NamedAttr *attrs =
        NAMED({"reduction", STRING_VALUE(node_string(node, "reduction", "mean"))},
              {"ignore_index", INT_VALUE(node_int(node, "ignore_index", -INT32_MAX))});
    return APPLY_WITH(node, "nn.nll_loss", attrs, logarithms, node->in[TARGETS], weights);
}

static IrValue *translate_negative_log_likelihood_loss(OnnxNode *node) {
    return likelihood_loss(node, node->in[SCORES]);
}

static IrValue *translate_softmax_cross_entropy_loss(OnnxNode *node) {
    node->out[1] =
        APPLY_WITH(node, "nn.log_softmax", NAMED({"axis", INT_VALUE(1)}), node->in[SCORES]);
    return likelihood_loss(node, node->out[1]);
}

const Translation loss_translations[] = {
    {"NegativeLogLikelihoodLoss", 12, 2, translate_negative_log_likelihood_loss},
    {"SoftmaxCrossEntropyLoss", 12, 2, translate_softmax_cross_entropy_loss},
    {0},
};
