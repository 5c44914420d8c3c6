// Every form that is older than its operator's own row, and the experimental operators that opset
// 10 removed. A row here serves from its `since` until the operator's other row takes over.
#include "assembler/onnx/graph/standard.h"
#include "assembler/onnx/loop.h"

static IrValue *scale_and_shift(OnnxNode *node, IrValue *x, double scale, double shift) {
    return build_with_real(node, "add", build_with_real(node, "multiply", x, scale), shift);
}

static IrValue *translate_affine(OnnxNode *node) {
    return scale_and_shift(node, node->in[0], node_real(node, "alpha", 1),
                           node_real(node, "beta", 0));
}

static IrValue *translate_scale(OnnxNode *node) {
    return build_with_real(node, "multiply", node->in[0], node_real(node, "scale", 1));
}

// alpha * f(beta * x)
static IrValue *translate_scaled_function(OnnxNode *node) {
    IrValue *x = build_with_real(node, "multiply", node->in[0], node_real(node, "beta", 1));
    IrValue *curve = build_standard(node, (Standard){node->translation->op}, &x, 1);
    return build_with_real(node, "multiply", curve, node_real(node, "alpha", 1));
}

static IrValue *translate_image_scaler(OnnxNode *node) {
    IrValue *bias = build_attribute(node, "bias", dtype_of(node->in[0]));
    return bias ? APPLY(node, "nn.bias_add", translate_scale(node), bias) : translate_scale(node);
}

// The border is left, top, right and bottom. `scale` is the height and width to keep.
static IrValue *translate_crop(OnnxNode *node) {
    Ints border = node_ints(node, "border");
    Ints kept = node_ints(node, "scale");
    if (border.count != 4 || (kept.count && kept.count != 2)) {
        return node_refuse(node, "expected a border of 4 values, and a scale of 2 or none");
    }
    IrValue *images = node->in[0];
    for (int i = 0; i < 2; i++) {
        IrValue *size = build_dim(node, images, 2 + i);
        IrValue *begin = build_int(node, border.items[1 - i]);
        IrValue *end = kept.count
                           ? APPLY(node, "add", begin, build_int(node, kept.items[i]))
                           : APPLY(node, "subtract", size, build_int(node, border.items[3 - i]));
        IrValue *steps = APPLY(node, "stack",
                               build_tuple(node, IR_VALUES(build_int(node, 0), begin, end, size)));
        build_require(node,
                      APPLY(node, "less_equal", build_slice(node, steps, 0, 0, -1),
                            build_slice(node, steps, 0, 1, INT64_MAX)),
                      "expected a region within the image");
        images = build_standard(node, (Standard){"Slice"},
                                IR_VALUES(images, build_unsqueeze(node, begin, 0, 1),
                                          build_unsqueeze(node, end, 0, 1),
                                          build_ints(node, INT_LIST(2 + i))));
    }
    return images;
}

static IrValue *translate_reshape(OnnxNode *node) {
    node_ignore(node, "consumed_inputs");
    node_required(node, "shape", ATTRIBUTE_INTS);
    return build_standard(node, (Standard){"Reshape"},
                          IR_VALUES(node->in[0], node_input_or_ints(node, 1, "shape")));
}

// As in ONNX Runtime, the statistics are over the batch too.
static IrValue *translate_mean_variance_normalization(OnnxNode *node) {
    IrValue *x = node->in[0];
    Ints axes = node_int(node, "across_channels", 0) ? (Ints){INT_LIST(0, 1, 2, 3)}
                                                     : (Ints){INT_LIST(0, 2, 3)};
    if (!node_int(node, "normalize_variance", 1)) {
        return APPLY(node, "subtract", x, build_reduce(node, "mean", x, axes, true));
    }
    Standard standard = {"MeanVarianceNormalization",
                         .attributes = ATTRIBUTES(ints_attribute("axes", axes))};
    return build_standard(node, standard, &x, 1);
}

static IrValue *resample(OnnxNode *node, IrValue *data, IrValue *scales, const char *rounding) {
    const Attributes *attributes =
        ATTRIBUTES(string_attribute("mode", node_string(node, "mode", "nearest")),
                   string_attribute("coordinate_transformation_mode", "asymmetric"),
                   string_attribute("nearest_mode", rounding));
    return build_standard(node, (Standard){"Resize", .attributes = attributes},
                          IR_VALUES(data, NULL, scales));
}

static bool may_shrink(OnnxNode *node, IrValue *scales) {
    double least;
    return !constant_real(build_reduce(node, "min", scales, (Ints){0}, false), &least) || least < 1;
}

// Upsample, and Resize of opset 10. The nearest element is the next one on an axis that shrinks.
static IrValue *translate_upsample(OnnxNode *node) {
    IrValue *data = node->in[0];
    IrValue *scales = node->in[1] ? node->in[1] : build_attribute(node, "scales", DTYPE_FLOAT32);
    if (!scales) {
        return node_refuse(node, "needs scales");
    }
    if (!node_choice(node, "mode", CHOICES("nearest", "linear", "cubic")) &&
        may_shrink(node, scales)) {
        data = resample(node, data, build_with_real(node, "minimum", scales, 1), "ceil");
        scales = build_with_real(node, "maximum", scales, 1);
    }
    return resample(node, data, scales, "floor");
}

enum { LENGTHS, FIRST_OPERAND, TIME_AXIS = 1 };

// Scans one item of the batch, for as long as its length says. Zeros fill the rest.
static IrValue **scan_item(const Loop *loop, IrValue *index, IrValue *const *carried) {
    (void)carried;
    OnnxNode *node = loop->node;
    size_t count = node->in_count - FIRST_OPERAND;
    size_t state_count = count - (size_t)node_int(node, "num_scan_inputs", 0);
    IrValue **inputs = node_allocate(node, count, sizeof(IrValue *));
    IrValue **results =
        node_allocate(node, 1 + node->out_count + MIN_NODE_SLOTS, sizeof(IrValue *));
    IrValue *lengths = node->in[LENGTHS];
    IrValue *steps = lengths ? build_iota(node, build_take(node, lengths, index, 0)) : NULL;
    for (size_t i = 0; !node->failed && i < count; i++) {
        inputs[i] = build_take(node, node->in[FIRST_OPERAND + i], index, 0);
        inputs[i] = steps && i >= state_count ? build_take(node, inputs[i], steps, 0) : inputs[i];
    }
    const AttributeProto *body = node_required(node, "body", ATTRIBUTE_GRAPH);
    if (!body || !results || node->failed) {
        return NULL;
    }
    const Attributes *attributes =
        ATTRIBUTES(*body, int_attribute("num_scan_inputs", (int64_t)(count - state_count)),
                   ints_attribute("scan_input_directions", node_ints(node, "directions")));
    build_standard(node, (Standard){"Scan", 0, attributes, results + 1}, inputs, count);
    for (size_t i = 1 + state_count; steps && i <= node->out_count; i++) {
        results[i] =
            build_lengthened(node, results[i], 0, build_dim(node, node->in[count], TIME_AXIS), 0);
    }
    results[0] = build_real(node, DTYPE_BOOL, true);
    return node->failed ? NULL : results;
}

// Every input and output has a batch axis first.
static IrValue *translate_batched_scan(OnnxNode *node) {
    if (node->in_count <= FIRST_OPERAND) {
        return node_refuse(node, "needs an input to scan");
    }
    Loop loop = {node, scan_item, .limit = build_dim(node, node->in[FIRST_OPERAND], 0),
                 .condition = build_real(node, DTYPE_BOOL, true), .scanned_count = node->out_count};
    IrValue **results = node->failed ? NULL : build_loop(&loop);
    for (size_t i = 0; results && i < node->out_count; i++) {
        node->out[i] = results[i];
    }
    return node->out[0];
}

const Translation old_forms_translations[] = {
    {"Affine", 1, 1, translate_affine},
    {"Crop", 1, 1, translate_crop, .precision = MOVES_DATA},
    {"DynamicSlice", 1, 3, translate_as_standard, "Slice", .precision = MOVES_DATA},
    {"ImageScaler", 1, 1, translate_image_scaler},
    // ONNX Runtime's optimiser writes it into models of any opset.
    {"LayerNormalization", 1, 2, translate_as_standard, "LayerNormalization"},
    {"MeanVarianceNormalization", 1, 1, translate_mean_variance_normalization},
    {"ParametricSoftplus", 1, 1, translate_scaled_function, "Softplus"},
    {"Reshape", 1, 1, translate_reshape, .precision = MOVES_DATA},
    {"Resize", 10, 2, translate_upsample},
    {"Scale", 1, 1, translate_scale},
    {"ScaledTanh", 1, 1, translate_scaled_function, "Tanh"},
    {"Scan", 8, 0, translate_batched_scan, .precision = AS_STORED},
    {"ThresholdedRelu", 1, 1, translate_as_standard, "ThresholdedRelu"},
    {"Upsample", 7, 1, translate_upsample},
    {0},
};
