// ONNX Runtime's operators that are a standard one under another name, or a few steps from one.
#include "assembler/onnx/graph/standard.h"
#include "assembler/onnx/operators/layers/window.h"

static IrValue *translate_range(OnnxNode *node) {
    IrValue *const *in = node->in;
    IrValue *step = in[2] ? in[2] : build_real(node, dtype_of(in[0]), 1);
    return build_standard(
        node, (Standard){"Range"},
        IR_VALUES(build_scalar(node, in[0]), build_scalar(node, in[1]), build_scalar(node, step)));
}

static IrValue *translate_pad(OnnxNode *node) {
    IrValue *const *in = node->in;
    return build_standard(node, (Standard){"Pad"},
                          IR_VALUES(in[0], in[1], build_scalar(node, in[2])));
}

static IrValue *translate_expand_dims(OnnxNode *node) {
    IrValue *axes = build_reshape(node, build_cast(node, node->in[1], DTYPE_INT64), INT_LIST(1));
    return build_standard(node, (Standard){"Unsqueeze"}, IR_VALUES(node->in[0], axes));
}

static IrValue *translate_unique(OnnxNode *node) {
    enum { FIRST_INDICES = 1, INVERSE, OCCURRENCES };
    IrValue *outputs[MIN_NODE_SLOTS] = {0};
    IrValue *distinct = build_standard(
        node, (Standard){"Unique", 0, ATTRIBUTES(int_attribute("sorted", 0)), outputs}, node->in,
        1);
    node->out[1] = outputs[INVERSE];
    node->out[2] = outputs[OCCURRENCES];
    return distinct;
}

static IrValue *translate_nhwc_max_pool(OnnxNode *node) {
    IrValue *images = build_move_axis(node, node->in[0], -1, 1);
    return build_move_axis(node, build_standard(node, (Standard){"MaxPool"}, &images, 1), 1, -1);
}

// A transposed convolution's padding crops its result.
static IrValue *translate_conv_transpose_with_dynamic_pads(OnnxNode *node) {
    enum { DATA, WEIGHTS, PADS, BIAS };
    IrValue *const *in = node->in;
    IrValue *whole = build_standard(node, (Standard){"ConvTranspose"},
                                    IR_VALUES(in[DATA], in[WEIGHTS], in[BIAS]));
    if (!in[PADS] || read_auto_pad(node) != PAD_AS_GIVEN) {
        return whole;
    }
    IrValue *axes = build_with_real(
        node, "add", build_iota(node, build_int(node, rank_of(whole) - FIRST_WINDOW_AXIS)),
        FIRST_WINDOW_AXIS);
    return build_standard(node, (Standard){"Pad"},
                          IR_VALUES(whole, APPLY(node, "negative", in[PADS]), NULL, axes));
}

// PyTorch's `unfold`: the windows along an axis, each laid along a new last one.
static IrValue *translate_unfold_tensor(OnnxNode *node) {
    IrValue *data = node->in[0];
    int axis = node_axis(node, node_int(node, "dim", -1), rank_of(data));
    int64_t size = node_int(node, "size", 0);
    int64_t step = node_int(node, "step", 1);
    if (size < 1 || step < 1) {
        return node_refuse(node, "expected a positive size and step");
    }
    IrValue *room = APPLY(node, "subtract", build_dim(node, data, axis), build_int(node, size));
    build_require(node, build_with_real(node, "greater_equal", room, 0),
                  "expected a size that fits in the axis");
    IrValue *count =
        build_with_real(node, "add", APPLY(node, "divide", room, build_int(node, step)), 1);
    IrValue *starts = APPLY(node, "multiply", build_iota(node, count), build_int(node, step));
    IrValue *places = APPLY(node, "add", build_unsqueeze(node, starts, 1, 1),
                            build_iota(node, build_int(node, size)));
    return build_move_axis(node, build_take(node, data, places, axis), axis + 1, -1);
}

// |a|² + |b|² - 2ab needs no difference for each feature. In float64, little of it cancels.
static IrValue *translate_cdist(OnnxNode *node) {
    bool takes_root = node_choice(node, "metric", CHOICES("sqeuclidean", "euclidean"));
    IrValue *points[2];
    IrValue *norms[2];
    for (int i = 0; i < 2; i++) {
        points[i] = build_cast(node, node->in[i], DTYPE_FLOAT64);
        norms[i] = build_reduce(node, "sum", APPLY(node, "multiply", points[i], points[i]),
                                (Ints){INT_LIST(1)}, i == 0);
    }
    IrValue *products = APPLY(node, "nn.dense", points[0], points[1]);
    IrValue *squares = APPLY(node, "subtract", APPLY(node, "add", norms[0], norms[1]),
                             build_with_real(node, "multiply", products, 2));
    squares = build_with_real(node, "maximum", squares, 0);
    return build_cast(node, takes_root ? APPLY(node, "sqrt", squares) : squares,
                      dtype_of(node->in[0]));
}

static IrValue *translate_crop_and_resize(OnnxNode *node) {
    enum { IMAGES, BOXES, INDICES, SIZE };
    IrValue *const *in = node->in;
    Ints size;
    if (!node_constant_ints(node, in[SIZE], &size)) {
        return node_refuse(node, "needs a crop_size that is a constant");
    }
    bool is_nearest = node_choice(node, "mode", CHOICES("bilinear", "nearest"));
    const NamedAttr *attrs =
        NAMED({"crop_size", LIST_VALUE(size.items, size.count)},
              {"method", STRING_VALUE(is_nearest ? "nearest_neighbor" : "bilinear")},
              {"extrapolation_value", REAL_VALUE(node_real(node, "extrapolation_value", 0))});
    return APPLY_WITH(node, "image.crop_and_resize", attrs, in[IMAGES], in[BOXES], in[INDICES]);
}

const Translation contributed_translations[] = {
    {"com.microsoft.CDist", 0, 2, translate_cdist},
    {"com.microsoft.ConvTransposeWithDynamicPads", 0, 2,
     translate_conv_transpose_with_dynamic_pads},
    {"com.microsoft.CropAndResize", 0, 4, translate_crop_and_resize},
    {"com.microsoft.ExpandDims", 0, 2, translate_expand_dims, .precision = MOVES_DATA},
    {"com.microsoft.GatherND", 0, 2, translate_as_standard, "GatherND", .precision = MOVES_DATA},
    {"com.microsoft.GridSample", 0, 2, translate_as_standard, "GridSample"},
    {"com.microsoft.Inverse", 0, 1, translate_directly, "inverse"},
    {"com.microsoft.NhwcMaxPool", 0, 1, translate_nhwc_max_pool},
    {"com.microsoft.Pad", 0, 2, translate_pad, .precision = MOVES_DATA},
    {"com.microsoft.Range", 0, 2, translate_range},
    {"com.microsoft.Trilu", 0, 1, translate_as_standard, "Trilu", .precision = MOVES_DATA},
    {"com.microsoft.UnfoldTensor", 0, 1, translate_unfold_tensor, .precision = MOVES_DATA},
    {"com.microsoft.Unique", 0, 1, translate_unique, .precision = AS_STORED},
    {0},
};
