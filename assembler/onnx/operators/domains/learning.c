#include "assembler/onnx/operators/domains/learning.h"

#include <math.h>

IrValue *build_samples(OnnxNode *node, DType dtype) {
    IrValue *data = node->in[0];
    if (rank_of(data) != 1 && rank_of(data) != 2) {
        return node_refuse(node, "expected a vector or a matrix, but found rank %d", rank_of(data));
    }
    return build_cast(node, build_unsqueeze(node, data, 0, rank_of(data) == 1), dtype);
}

// Results are float32, and are rounded to that last. What it cannot hold is computed in float64.
static DType working_dtype(const OnnxNode *node) {
    return dtype_of(node->in[0]) == DTYPE_FLOAT32 ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
}

// A list with a value for each feature may not add features.
static IrValue *shaped_like_input(OnnxNode *node, IrValue *result) {
    return APPLY(node, "reshape_like", result, node->in[0]);
}

IrValue *build_transformed_scores(OnnxNode *node, IrValue *scores) {
    static const char *const OPS[] = {"copy", "nn.softmax", "sigmoid"};
    int transform = node_choice(node, "post_transform", CHOICES("NONE", "SOFTMAX", "LOGISTIC"));
    return build_cast(node, APPLY(node, OPS[transform], scores), DTYPE_FLOAT32);
}

IrValue *build_classes(OnnxNode *node, IrValue *scores, IrValue *choices, const char *attribute) {
    node_required(node, attribute, ATTRIBUTE_INTS);
    if (!choices) {
        choices = APPLY_WITH(node, "argmax", NAMED({"axis", INTS_VALUE(1)}), scores);
    }
    node->out[1] = build_transformed_scores(node, scores);
    return build_take(node, build_attribute(node, attribute, DTYPE_INT64), choices, 0);
}

static IrValue *linear_scores(OnnxNode *node, int64_t count) {
    if (count < 1) {
        return node_refuse(node, "expected at least one target or class");
    }
    node_required(node, "coefficients", ATTRIBUTE_FLOATS);
    DType dtype = working_dtype(node);
    IrValue *weights =
        build_reshape(node, build_attribute(node, "coefficients", dtype), INT_LIST(count, -1));
    IrValue *scores = APPLY(node, "nn.dense", build_samples(node, dtype), weights);
    IrValue *intercepts = build_attribute(node, "intercepts", dtype);
    if (intercepts && dim_of(intercepts, 0) != count) {
        return node_refuse(
            node, "expected an intercept for each of its %" PRId64 " targets or classes", count);
    }
    return intercepts ? APPLY(node, "add", scores, intercepts) : scores;
}

static IrValue *translate_linear_regressor(OnnxNode *node) {
    return build_transformed_scores(node, linear_scores(node, node_int(node, "targets", 1)));
}

static IrValue *translate_linear_classifier(OnnxNode *node) {
    node_required(node, "classlabels_ints", ATTRIBUTE_INTS);
    node_ignore(node, "multi_class"); // says how the model was trained
    int classes = node_ints(node, "classlabels_ints").count;
    return build_classes(node, linear_scores(node, classes), NULL, "classlabels_ints");
}

static IrValue *translate_scaler(OnnxNode *node) {
    DType dtype = working_dtype(node);
    IrValue *data = build_cast(node, node->in[0], dtype);
    IrValue *offset = build_attribute(node, "offset", dtype);
    IrValue *scale = build_attribute(node, "scale", dtype);
    data = offset ? APPLY(node, "subtract", data, offset) : data;
    data = scale ? APPLY(node, "multiply", data, scale) : data;
    return shaped_like_input(node, build_cast(node, data, DTYPE_FLOAT32));
}

// A row whose size is 0 stays as it is.
static IrValue *divide_rows(OnnxNode *node, IrValue *data, IrValue *sizes) {
    return APPLY(node, "where", build_with_real(node, "equal", sizes, 0), data,
                 APPLY(node, "divide", data, sizes));
}

static IrValue *reduce_rows(OnnxNode *node, const char *op, IrValue *terms) {
    return build_reduce(node, op, terms, (Ints){INT_LIST(-1)}, true);
}

static IrValue *translate_normalizer(OnnxNode *node) {
    enum { MAX, L1, L2 };
    int norm = node_choice(node, "norm", CHOICES("MAX", "L1", "L2"));
    IrValue *data = build_cast(node, node->in[0], working_dtype(node));
    // Dividing by the largest magnitude first keeps sums and squares in range.
    data = divide_rows(node, data,
                       reduce_rows(node, "max", norm == MAX ? data : APPLY(node, "abs", data)));
    if (norm == L1) {
        data = divide_rows(node, data, reduce_rows(node, "sum", APPLY(node, "abs", data)));
    } else if (norm == L2) {
        IrValue *squares = reduce_rows(node, "sum", APPLY(node, "multiply", data, data));
        data = divide_rows(node, data, APPLY(node, "sqrt", squares));
    }
    return build_cast(node, data, DTYPE_FLOAT32);
}

static IrValue *translate_binarizer(OnnxNode *node) {
    IrValue *exceeds =
        build_with_real(node, "greater", build_cast(node, node->in[0], DTYPE_FLOAT64),
                        node_real(node, "threshold", 0));
    return build_cast(node, exceeds, dtype_of(node->in[0]));
}

static IrValue *translate_imputer(OnnxNode *node) {
    IrValue *data = node->in[0];
    DType dtype = dtype_of(data);
    bool is_real = dtype_in(dtype, FLOATS);
    const char *values = is_real ? "imputed_value_floats" : "imputed_value_int64s";
    node_required(node, values, is_real ? ATTRIBUTE_FLOATS : ATTRIBUTE_INTS);
    double real = node_real(node, "replaced_value_float", 0);
    IrValue *integer = build_int(node, node_int(node, "replaced_value_int64", 0));
    IrValue *is_missing = NULL;
    if (!is_real) {
        is_missing = APPLY(node, "equal", build_cast(node, data, DTYPE_INT64), integer);
    } else {
        is_missing =
            isnan(real) ? APPLY(node, "isnan", data) : build_with_real(node, "equal", data, real);
    }
    return shaped_like_input(
        node, APPLY(node, "where", is_missing, build_attribute(node, values, dtype), data));
}

static IrValue *translate_array_feature_extractor(OnnxNode *node) {
    IrValue *data = build_unsqueeze(node, node->in[0], 0, rank_of(node->in[0]) == 1);
    return build_take(node, data, build_reshape(node, node->in[1], INT_LIST(-1)), -1);
}

static IrValue *translate_one_hot_encoder(OnnxNode *node) {
    node_required(node, "cats_int64s", ATTRIBUTE_INTS);
    if (!node_int(node, "zeros", 1)) {
        return node_refuse(node, "is supported only if an unknown category gives zeros");
    }
    IrValue *data = build_unsqueeze(node, node->in[0], -1, 1);
    IrValue *matches = APPLY(node, "equal", build_cast(node, data, DTYPE_INT64),
                             build_attribute(node, "cats_int64s", DTYPE_INT64));
    if (dtype_in(dtype_of(data), FLOATS)) {
        // A cast would put NaN in category 0.
        matches = APPLY(node, "logical_and", matches, APPLY(node, "isfinite", data));
    }
    return build_cast(node, matches, DTYPE_FLOAT32);
}

const Translation learning_translations[] = {
    {"ai.onnx.ml.ArrayFeatureExtractor", 0, 2, translate_array_feature_extractor},
    {"ai.onnx.ml.Binarizer", 0, 1, translate_binarizer},
    {"ai.onnx.ml.Imputer", 0, 1, translate_imputer},
    {"ai.onnx.ml.LinearClassifier", 0, 1, translate_linear_classifier},
    {"ai.onnx.ml.LinearRegressor", 0, 1, translate_linear_regressor},
    {"ai.onnx.ml.Normalizer", 0, 1, translate_normalizer},
    {"ai.onnx.ml.OneHotEncoder", 0, 1, translate_one_hot_encoder},
    {"ai.onnx.ml.Scaler", 0, 1, translate_scaler},
    {0},
};
