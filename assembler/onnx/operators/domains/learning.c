#include "assembler/onnx/operators/domains/learning.h"

#include <math.h>

#include "assembler/onnx/string_forms.h"

Reals node_reals(OnnxNode *node, const char *name) {
    Label tensor_name = {""};
    label_append(&tensor_name, "%s_as_tensor", name);
    bool is_list = node_attribute_type(node, name) == ATTRIBUTE_FLOATS;
    const AttributeProto *list = is_list ? node_attribute(node, name, ATTRIBUTE_FLOATS) : NULL;
    if (list && list->reals.count) {
        return (Reals){list->reals.items, (int64_t)list->reals.count};
    }
    IrValue *constant =
        node_tensor(node, is_list || node_has(node, tensor_name.text) ? tensor_name.text : name);
    if (constant && (constant->kind != IR_CONSTANT || !dtype_in(dtype_of(constant), NUMBERS))) {
        node_refuse(node, "expected its attribute %s to be a vector of numbers", name);
    }
    const Tensor *tensor = constant && !node->failed ? &constant->tensor->tensor : NULL;
    double *items = tensor ? node_allocate(node, (size_t)tensor->count, sizeof *items) : NULL;
    if (items) {
        dtype_convert(items, DTYPE_FLOAT64, tensor->data, tensor->dtype, (size_t)tensor->count);
    }
    return (Reals){items, items ? tensor->count : 0};
}

// A cast of a large constant would be left to the planner, and the file would hold float64.
IrValue *build_reals(OnnxNode *node, Reals reals, DType dtype) {
    void *items = node_allocate(node, (size_t)reals.count, dtype_size(dtype));
    if (items) {
        dtype_convert(items, dtype, reals.items, DTYPE_FLOAT64, (size_t)reals.count);
    }
    return build_constant(node, tensor_view(dtype, 1, &reals.count, items));
}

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

const char *const POST_TRANSFORMS[] = {"none", "softmax", "logistic", "softmax_zero", "probit"};

const char *post_transform_name(OnnxNode *node) {
    return POST_TRANSFORMS[node_choice(
        node, "post_transform", CHOICES("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"))];
}

bool keeps_probabilities(const char *transform) {
    return strcmp(transform, "none") == 0 || strcmp(transform, "probit") == 0;
}

IrValue *build_transformed_scores(OnnxNode *node, IrValue *scores) {
    const char *name = post_transform_name(node);
    if (strcmp(name, "softmax") == 0) {
        scores = APPLY(node, "nn.softmax", scores);
    } else if (strcmp(name, "logistic") == 0) {
        scores = APPLY(node, "sigmoid", scores);
    } else if (strcmp(name, "none") != 0) {
        scores =
            APPLY_WITH(node, "ml.post_transform", NAMED({"transform", STRING_VALUE(name)}), scores);
    }
    return build_cast(node, scores, DTYPE_FLOAT32);
}

IrValue *build_indices(OnnxNode *node, int64_t count) {
    int64_t *indices = node_allocate(node, (size_t)count, sizeof *indices);
    for (int64_t i = 0; indices && i < count; i++) {
        indices[i] = i;
    }
    return build_ints(node, indices, (size_t)count);
}

Classes read_classes(OnnxNode *node, const char *numbers_attribute) {
    Classes classes = {.numbers = build_attribute(node, numbers_attribute, DTYPE_INT64)};
    Strings strings = node_strings(node, "classlabels_strings");
    if (strings.count) {
        classes.numbers = build_indices(node, (int64_t)strings.count);
        classes.strings = build_strings(node, strings.items, strings.count);
    } else if (!classes.numbers) {
        node_refuse(node, "needs the attribute %s or classlabels_strings", numbers_attribute);
    }
    classes.count = node->failed ? 0 : dim_of(classes.numbers, 0);
    return classes;
}

IrValue *build_classified(OnnxNode *node, const Classes *classes, IrValue *results) {
    node->out[1] = build_field(node, results, 0);
    IrValue *labels = build_field(node, results, 1);
    return classes->strings ? build_entries(node, classes->strings, labels) : labels;
}

IrValue *build_chosen(OnnxNode *node, const Classes *classes, IrValue *scores, IrValue *choices) {
    node->out[1] = build_transformed_scores(node, scores);
    return build_entries(node, classes->strings ? classes->strings : classes->numbers, choices);
}

IrValue *build_best(OnnxNode *node, IrValue *scores) {
    return APPLY_WITH(node, "argmax", NAMED({"axis", INTS_VALUE(1)}), scores);
}

IrValue *build_linear_scores(OnnxNode *node, int64_t count) {
    Reals coefficients = node_reals(node, "coefficients");
    if (count < 1 || !coefficients.count || coefficients.count % count) {
        return node_refuse(
            node, "expected a row of coefficients for each of its %" PRId64 " targets or classes",
            count);
    }
    DType dtype = working_dtype(node);
    IrValue *weights =
        build_reshape(node, build_reals(node, coefficients, dtype), INT_LIST(count, -1));
    return APPLY(node, "nn.dense", build_samples(node, dtype), weights);
}

static IrValue *scores_with_intercepts(OnnxNode *node, int64_t count) {
    IrValue *intercepts = build_attribute(node, "intercepts", working_dtype(node));
    if (intercepts && dim_of(intercepts, 0) != count) {
        return node_refuse(
            node, "expected an intercept for each of its %" PRId64 " targets or classes", count);
    }
    IrValue *scores = build_linear_scores(node, count);
    return intercepts ? APPLY(node, "add", scores, intercepts) : scores;
}

static IrValue *translate_linear_regressor(OnnxNode *node) {
    return build_transformed_scores(node,
                                    scores_with_intercepts(node, node_int(node, "targets", 1)));
}

// Two classes may have one score, which is the second's. As in ONNX Runtime, the first then gets
// one minus it, or its negative if it is still to become a probability.
static IrValue *translate_linear_classifier(OnnxNode *node) {
    node_ignore(node, "multi_class"); // says how the model was trained
    Classes classes = read_classes(node, "classlabels_ints");
    if (classes.count != 2 || node_reals(node, "intercepts").count != 1) {
        IrValue *scores = scores_with_intercepts(node, classes.count);
        return build_chosen(node, &classes, scores, build_best(node, scores));
    }
    IrValue *second = scores_with_intercepts(node, 1);
    IrValue *whole =
        build_real(node, dtype_of(second), keeps_probabilities(post_transform_name(node)));
    IrValue *wins = build_with_real(node, "greater", build_squeeze(node, second, 1), 0);
    return build_chosen(
        node, &classes,
        build_concat(node, 1, IR_VALUES(APPLY(node, "subtract", whole, second), second)),
        build_cast(node, wins, DTYPE_INT64));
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

// Each input is cut or padded to its stated number of features.
static IrValue *translate_feature_vectorizer(OnnxNode *node) {
    Ints widths = node_ints(node, "inputdimensions");
    if ((size_t)widths.count != node->in_count) {
        return node_refuse(node, "expected inputdimensions for each of its %zu inputs",
                           node->in_count);
    }
    IrValue **parts = node_allocate(node, node->in_count, sizeof(IrValue *));
    for (int i = 0; parts && i < widths.count; i++) {
        int64_t width = widths.items[i];
        if (width < 0 || !rank_of(node->in[i])) {
            return node_refuse(node, "cannot take %" PRId64 " features from input %d", width, i);
        }
        IrValue *rows = build_cast(node, build_matrix(node, node->in[i], rank_of(node->in[i]) > 1),
                                   DTYPE_FLOAT32);
        parts[i] =
            dim_of(rows, 1) == width
                ? rows
                : build_slice(node, build_lengthened(node, rows, 1, build_int(node, width), 0), 1,
                              0, width);
    }
    return build_concat(node, 1, parts, node->in_count);
}

const Translation learning_translations[] = {
    {"ai.onnx.ml.ArrayFeatureExtractor", 0, 2, translate_array_feature_extractor},
    {"ai.onnx.ml.Binarizer", 0, 1, translate_binarizer},
    {"ai.onnx.ml.FeatureVectorizer", 0, 1, translate_feature_vectorizer},
    {"ai.onnx.ml.Imputer", 0, 1, translate_imputer},
    {"ai.onnx.ml.LinearClassifier", 0, 1, translate_linear_classifier},
    {"ai.onnx.ml.LinearRegressor", 0, 1, translate_linear_regressor},
    {"ai.onnx.ml.Normalizer", 0, 1, translate_normalizer},
    {"ai.onnx.ml.Scaler", 0, 1, translate_scaler},
    {0},
};
