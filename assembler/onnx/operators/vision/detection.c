// Boxes: pooling what they hold, and suppressing those that overlap.
#include "assembler/onnx/build.h"

enum { FIRST_OPSET_WITH_HALF_PIXELS = 16 };

static IrValue *translate_roi_align(OnnxNode *node) {
    enum { DATA, BOXES, IMAGES };
    IrValue *boxes = node->in[BOXES];
    boxes =
        build_cast(node, boxes, dtype_of(boxes) == DTYPE_FLOAT64 ? DTYPE_FLOAT64 : DTYPE_FLOAT32);
    IrValue *images =
        build_unsqueeze(node, build_cast(node, node->in[IMAGES], dtype_of(boxes)), 1, 1);
    bool has_half_pixels = node->opset >= FIRST_OPSET_WITH_HALF_PIXELS &&
                           !node_choice(node, "coordinate_transformation_mode",
                                        CHOICES("half_pixel", "output_half_pixel"));
    const NamedAttr *attrs =
        NAMED({"pooled_size",
               INTS_VALUE(node_int(node, "output_height", 1), node_int(node, "output_width", 1))},
              {"spatial_scale", REAL_VALUE(node_real(node, "spatial_scale", 1))},
              {"sample_ratio", INT_VALUE(node_int(node, "sampling_ratio", 0))},
              {"mode",
               STRING_VALUE(node_choice(node, "mode", CHOICES("avg", "max")) ? "max_term" : "avg")},
              {"half_pixel", BOOL_VALUE(has_half_pixels)});
    return APPLY_WITH(node, "vision.region_align", attrs, node->in[DATA],
                      build_concat(node, 1, IR_VALUES(images, boxes)));
}

static IrValue *translate_max_roi_pool(OnnxNode *node) {
    Ints sizes = node_ints(node, "pooled_shape");
    const NamedAttr *attrs =
        NAMED({"pooled_size", LIST_VALUE(sizes.items, sizes.count)},
              {"spatial_scale", REAL_VALUE(node_real(node, "spatial_scale", 1))});
    return APPLY_WITH(node, "vision.roi_pool", attrs, node->in[0], node->in[1]);
}

static IrValue *translate_non_max_suppression(OnnxNode *node) {
    enum { BOXES, SCORES, LIMIT, OVERLAP, THRESHOLD };
    IrValue *const *in = node->in;
    IrValue *boxes = in[BOXES];
    if (node_int(node, "center_point_box", 0)) {
        IrValue *centres = build_slice(node, boxes, 2, 0, 2);
        IrValue *halves = build_with_real(node, "divide", build_slice(node, boxes, 2, 2, 4), 2);
        boxes = build_concat(node, 2,
                             IR_VALUES(APPLY(node, "subtract", centres, halves),
                                       APPLY(node, "add", centres, halves)));
    }
    IrValue *operands[] = {boxes, in[SCORES], in[LIMIT] ? in[LIMIT] : build_int(node, 0),
                           in[OVERLAP] ? in[OVERLAP] : build_real(node, DTYPE_FLOAT32, 0),
                           in[THRESHOLD]};
    return node_apply(node, "vision.select_boxes", NULL, operands, THRESHOLD + !!in[THRESHOLD]);
}

const Translation detection_translations[] = {
    {"MaxRoiPool", 1, 2, translate_max_roi_pool},
    {"NonMaxSuppression", 10, 2, translate_non_max_suppression},
    {"RoiAlign", 10, 3, translate_roi_align},
    {0},
};
