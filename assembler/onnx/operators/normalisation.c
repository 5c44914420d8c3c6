// Softmax and the normalisations.
#include "assembler/onnx/build.h"

static IrValue *normalise_along(OnnxNode *node, IrValue *x, int axis) {
    const char *op = node->translation->op;
    if (op) {
        return APPLY_WITH(node, op, NAMED({"axis", INT_VALUE(axis)}), x);
    }
    IrValue *winner = APPLY_WITH(
        node, "argmax", NAMED({"axis", INTS_VALUE(axis)}, {"keepdims", BOOL_VALUE(true)}), x);
    IrValue *places =
        build_unsqueeze(node, build_iota(node, build_dim(node, x, axis)), 1, rank_of(x) - 1 - axis);
    return build_cast(node, APPLY(node, "equal", build_cast(node, winner, DTYPE_INT64), places),
                      dtype_of(x));
}

// Before opset 13, the axis and all that follow it count as one.
static IrValue *translate_softmax(OnnxNode *node) {
    IrValue *x = node->in[0];
    bool merges = node->opset < 13;
    int axis = node_axis(node, node_int(node, "axis", merges ? 1 : -1), rank_of(x));
    if (!merges || axis == rank_of(x) - 1) {
        return normalise_along(node, x, axis);
    }
    return APPLY(node, "reshape_like", normalise_along(node, build_matrix(node, x, axis), 1), x);
}

static NamedAttr epsilon_attr(OnnxNode *node) {
    return (NamedAttr){"epsilon", REAL_VALUE(node_real(node, "epsilon", 1e-5F))};
}

// Statistics, scales and biases have dtypes of their own, and stash_type may ask for float64.
static DType working_dtype(OnnxNode *node) {
    bool is_double = node_dtype(node, "stash_type", DTYPE_FLOAT32) == DTYPE_FLOAT64;
    for (size_t i = 0; i < node->in_count; i++) {
        is_double |= dtype_of(node->in[i]) == DTYPE_FLOAT64;
    }
    return is_double ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
}

// NULL for an input that is left out.
static IrValue *working(OnnxNode *node, size_t input) {
    return node->in[input] ? build_cast(node, node->in[input], working_dtype(node)) : NULL;
}

// The result, with the dtype of this input.
static IrValue *result_like(OnnxNode *node, IrValue *result, size_t input) {
    node->out_dtypes[0] = node->given[input].dtype;
    return build_cast(node, result, dtype_of(node->in[input]));
}

enum { MEAN = 3, VARIANCE, NORM_INPUTS };

// The batch's mean and variance replace the running ones, whose next values are outputs.
static void use_batch_statistics(OnnxNode *node, IrValue *in[NORM_INPUTS]) {
    Shape list = {1, {0}};
    for (int i = 2; i < rank_of(in[0]); i++) {
        shape_push(&list, i);
    }
    double momentum = node_real(node, "momentum", 0.9F);
    for (int i = MEAN; i <= VARIANCE; i++) {
        IrValue *past = build_with_real(node, "multiply", in[i], momentum);
        in[i] = i == MEAN ? build_reduce(node, "mean", in[0], (Ints){list.dims, list.rank}, false)
                          : APPLY_WITH(node, "variance",
                                       NAMED({"axis", LIST_VALUE(list.dims, list.rank)}), in[0],
                                       build_unsqueeze(node, in[MEAN], 1, list.rank - 1));
        IrValue *next =
            APPLY(node, "add", past, build_with_real(node, "multiply", in[i], 1 - momentum));
        node->out[1 + i - MEAN] = build_cast(node, next, dtype_of(node->in[i]));
        node->out_dtypes[1 + i - MEAN] = node->given[i].dtype;
    }
}

// Without `spatial`, every element of a sample is a channel. A vector has one channel.
static IrValue *translate_batch_normalization(OnnxNode *node) {
    bool is_flat = rank_of(node->in[0]) == 1;
    bool is_by_element = !node_int(node, "spatial", 1);
    IrValue *in[NORM_INPUTS];
    for (size_t i = 0; i < NORM_INPUTS; i++) {
        in[i] = working(node, i);
        in[i] = i && is_by_element ? build_reshape(node, in[i], INT_LIST(-1)) : in[i];
    }
    in[0] = is_flat || is_by_element ? build_matrix(node, in[0], 1) : in[0];
    node_ignore(node, "momentum");
    if (node_int(node, "training_mode", node->opset < 14 && node_wants(node, 1))) {
        use_batch_statistics(node, in);
    }
    IrValue *result = build_field(
        node, node_apply(node, "nn.batch_norm", NAMED(epsilon_attr(node)), in, NORM_INPUTS), 0);
    result = is_flat || is_by_element ? APPLY(node, "reshape_like", result, node->in[0]) : result;
    return result_like(node, result, 0);
}

static IrValue *translate_instance_normalization(OnnxNode *node) {
    return APPLY_WITH(node, "nn.instance_norm", NAMED(epsilon_attr(node)), node->in[0], node->in[1],
                      node->in[2]);
}

// Before opset 21, there is a scale and a bias for each group rather than each channel.
static IrValue *per_channel(OnnxNode *node, IrValue *vector, int64_t groups) {
    if (node->opset >= 21) {
        return vector;
    }
    IrValue *channels = build_dim(node, node->in[0], 1);
    IrValue *size = APPLY(node, "divide", channels, build_int(node, groups));
    return build_take(node, vector, APPLY(node, "divide", build_iota(node, channels), size), 0);
}

static IrValue *translate_group_normalization(OnnxNode *node) {
    node_required(node, "num_groups", ATTRIBUTE_INT);
    int64_t groups = node_int(node, "num_groups", 1);
    IrValue *result = APPLY_WITH(node, "nn.group_norm",
                                 NAMED(epsilon_attr(node), {"num_groups", INT_VALUE(groups)}),
                                 working(node, 0), per_channel(node, working(node, 1), groups),
                                 per_channel(node, working(node, 2), groups));
    return result_like(node, result, 0);
}

static int first_normalised_axis(OnnxNode *node) {
    return node_axis(node, node_int(node, "axis", -1), rank_of(node->in[0]));
}

// Whether the norm is over the last axis alone, with vectors along it for its scale and bias.
static bool suits_row_kernel(OnnxNode *node) {
    bool suits = first_normalised_axis(node) == rank_of(node->in[0]) - 1;
    for (size_t i = 1; i < 3 && node->in[i]; i++) {
        const IrValue *vector = node->in[i];
        suits &= rank_of(vector) == 1 && dim_of(vector, 0) > 1;
    }
    return suits;
}

static bool is_centred(const OnnxNode *node) { return node->translation->variant; }

static IrValue *normalise_rows(OnnxNode *node, IrValue *x, IrValue *scale, IrValue *bias) {
    if (!is_centred(node)) {
        return APPLY_WITH(node, "nn.rms_norm", NAMED(epsilon_attr(node)), x, scale);
    }
    return APPLY_WITH(node, "nn.layer_norm",
                      NAMED(epsilon_attr(node), {"center", BOOL_VALUE(bias != NULL)}), x, scale,
                      bias ? bias : scale);
}

// Any other form goes through the same kernel, which keeps its squares in range.
static IrValue *normalise_trailing_axes(OnnxNode *node, IrValue *x, IrValue *scale, IrValue *bias) {
    IrValue *rows = build_matrix(node, x, first_normalised_axis(node));
    IrValue *ones =
        build_filled(node, build_real(node, dtype_of(x), 1), IR_VALUES(build_dim(node, rows, 1)));
    IrValue *standard = APPLY(node, "reshape_like", normalise_rows(node, rows, ones, NULL), x);
    IrValue *scaled = APPLY(node, "multiply", standard, scale);
    return bias ? APPLY(node, "add", scaled, bias) : scaled;
}

// In float64, where the squares of any narrower float fit.
static void give_statistics(OnnxNode *node) {
    Shape list = {0};
    for (int i = first_normalised_axis(node); i < rank_of(node->in[0]); i++) {
        shape_push(&list, i);
    }
    Ints axes = {list.dims, list.rank};
    DType stash = node->out_dtypes[1] = node->out_dtypes[2] =
        node_dtype(node, "stash_type", DTYPE_FLOAT32);
    IrValue *x = build_cast(node, node->in[0], DTYPE_FLOAT64);
    if (is_centred(node)) {
        IrValue *mean = build_reduce(node, "mean", x, axes, true);
        node->out[1] = build_cast(node, mean, stash);
        x = APPLY(node, "subtract", x, mean);
    }
    IrValue *variance = build_reduce(node, "mean", APPLY(node, "multiply", x, x), axes, true);
    variance = build_with_real(node, "add", variance, epsilon_attr(node).value.real);
    node->out[1 + is_centred(node)] = build_cast(node, APPLY(node, "rsqrt", variance), stash);
}

// Without centring, there is no bias, and the result has the scale's dtype.
static IrValue *translate_row_normalization(OnnxNode *node) {
    IrValue *x = working(node, 0);
    IrValue *scale = working(node, 1);
    IrValue *bias = is_centred(node) ? working(node, 2) : NULL;
    if (node_wants(node, 1) || node_wants(node, 2)) {
        give_statistics(node);
    }
    IrValue *result = suits_row_kernel(node) ? normalise_rows(node, x, scale, bias)
                                             : normalise_trailing_axes(node, x, scale, bias);
    return result_like(node, result, is_centred(node) ? 0 : 1);
}

static IrValue *translate_mean_variance_normalization(OnnxNode *node) {
    IrValue *x = node->in[0];
    Ints axes = node_has(node, "axes") ? node_ints(node, "axes") : (Ints){INT_LIST(0, 2, 3)};
    IrValue *centred = APPLY(node, "subtract", x, build_reduce(node, "mean", x, axes, true));
    IrValue *variance =
        build_reduce(node, "mean", APPLY(node, "multiply", centred, centred), axes, true);
    return APPLY(node, "divide", centred,
                 build_with_real(node, "add", APPLY(node, "sqrt", variance),
                                 node_real(node, "epsilon", 1e-9F)));
}

// A vector of zeros stays as it is.
static IrValue *translate_lp_normalization(OnnxNode *node) {
    IrValue *x = node->in[0];
    int64_t order = node_int(node, "p", 2);
    if (order != 1 && order != 2) {
        return node_refuse(node, "expected p to be 1 or 2, but found %" PRId64, order);
    }
    IrValue *terms = order == 1 ? APPLY(node, "abs", x) : APPLY(node, "multiply", x, x);
    IrValue *total =
        build_reduce(node, "sum", terms, (Ints){INT_LIST(node_int(node, "axis", -1))}, true);
    IrValue *length = order == 1 ? total : APPLY(node, "sqrt", total);
    return APPLY(node, "divide", x,
                 APPLY(node, "where", length, length, build_real(node, dtype_of(x), 1)));
}

static IrValue *translate_lrn(OnnxNode *node) {
    node_required(node, "size", ATTRIBUTE_INT);
    return APPLY_WITH(node, "nn.lrn",
                      NAMED({"size", INT_VALUE(node_int(node, "size", 1))},
                            {"bias", REAL_VALUE(node_real(node, "bias", 1))},
                            {"alpha", REAL_VALUE(node_real(node, "alpha", 1e-4F))},
                            {"beta", REAL_VALUE(node_real(node, "beta", 0.75))}),
                      node->in[0]);
}

const Translation normalisation_translations[] = {
    {"BatchNormalization", 7, 5, translate_batch_normalization},
    {"GroupNormalization", 18, 3, translate_group_normalization},
    {"Hardmax", 1, 1, translate_softmax},
    {"InstanceNormalization", 6, 3, translate_instance_normalization},
    {"LRN", 1, 1, translate_lrn},
    {"LayerNormalization", 17, 2, translate_row_normalization, .variant = true},
    {"LogSoftmax", 1, 1, translate_softmax, "nn.log_softmax"},
    {"LpNormalization", 1, 1, translate_lp_normalization},
    {"MeanVarianceNormalization", 9, 1, translate_mean_variance_normalization},
    {"RMSNormalization", 23, 2, translate_row_normalization},
    // ONNX Runtime's older name
    {"SimplifiedLayerNormalization", 1, 2, translate_row_normalization},
    {"Softmax", 1, 1, translate_softmax, "nn.softmax"},
    {0},
};
