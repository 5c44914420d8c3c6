// Resizing, by interpolation or by cropping and padding.
#include "assembler/onnx/build.h"

// The node's axes, or all of the data's.
static Shape read_axes(OnnxNode *node) {
    int rank = rank_of(node->in[0]);
    Ints given = node_ints(node, "axes");
    Shape axes = {0};
    if (given.count > rank) {
        node_refuse(node, "expected at most %d axes, but found %d", rank, given.count);
    }
    for (int i = 0; i < rank && (!given.count || i < given.count); i++) {
        shape_push(&axes, given.count ? node_axis(node, given.items[i], rank) : i);
    }
    return axes;
}

// An empty tensor stands for an input that is left out.
static IrValue *unless_empty(IrValue *value) {
    note_read(value);
    return value && value->type->tensor.count != 0 ? value : NULL;
}

#define COPIED_STRING(node, name, fallback)                                                        \
    { name, STRING_VALUE(node_string(node, name, fallback)) }

static IrValue *translate_resize(OnnxNode *node) {
    enum { DATA, REGION, SCALES, SIZES };
    IrValue *scales = unless_empty(node->in[SCALES]);
    IrValue *sizes = unless_empty(node->in[SIZES]);
    if (!scales == !sizes) {
        return node_refuse(node, "needs either scales or sizes");
    }
    const char *policy = node_string(node, "keep_aspect_ratio_policy", "stretch");
    const char *transform = node_string(node, "coordinate_transformation_mode", "half_pixel");
    Shape axes = read_axes(node);
    const NamedAttr *attrs =
        NAMED({"axis", LIST_VALUE(axes.dims, axes.rank)},
              {"sizing", STRING_VALUE(scales ? "scale" : policy)},
              {"coordinate_transformation_mode", STRING_VALUE(transform)},
              COPIED_STRING(node, "mode", "nearest"),
              COPIED_STRING(node, "nearest_mode", "round_prefer_floor"),
              {"cubic_alpha", REAL_VALUE(node_real(node, "cubic_coeff_a", -0.75))},
              {"exclude_outside", BOOL_VALUE(node_int(node, "exclude_outside", 0) != 0)},
              {"antialias", BOOL_VALUE(node_int(node, "antialias", 0) != 0)},
              {"extrapolation_value", REAL_VALUE(node_real(node, "extrapolation_value", 0))},
              {"exact", BOOL_VALUE(true)});
    IrValue *operands[] = {node->in[DATA], scales ? scales : sizes, unless_empty(node->in[REGION])};
    bool crops = operands[2] && strcmp(transform, "tf_crop_and_resize") == 0;
    return node_apply(node, "image.resample", attrs, operands, 2 + crops);
}

// Negative padding crops.
static IrValue *translate_center_crop_pad(OnnxNode *node) {
    IrValue *data = node->in[0];
    Shape listed = read_axes(node);
    IrValue *axes = build_ints(node, listed.dims, (size_t)listed.rank);
    IrValue *growth = APPLY(node, "subtract", build_cast(node, node->in[1], DTYPE_INT64),
                            build_take(node, build_shape(node, data), axes, 0));
    growth = build_per_axis(node, rank_of(data), 0, axes, growth);
    IrValue *before = build_with_real(node, "trunc_divide", growth, 2);
    return build_padded(node, data, before, APPLY(node, "subtract", growth, before), 0);
}

const Translation resize_translations[] = {
    {"CenterCropPad", 18, 2, translate_center_crop_pad, .precision = MOVES_DATA},
    {"Resize", 11, 1, translate_resize},
    {0},
};
