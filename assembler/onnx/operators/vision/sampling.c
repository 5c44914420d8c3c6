// Sampling images on grids, and putting their patches back together.
#include "assembler/onnx/operators/layers/window.h"

static IrValue *translate_grid_sample(OnnxNode *node) {
    static const char *const METHODS[] = {"bilinear", "nearest", "bicubic", "bilinear", "bicubic"};
    int mode =
        node_choice(node, "mode", CHOICES("linear", "nearest", "cubic", "bilinear", "bicubic"));
    const NamedAttr *attrs =
        NAMED({"method", STRING_VALUE(METHODS[mode])},
              {"layout", STRING_VALUE(rank_of(node->in[0]) == 5 ? "NCDHW" : "NCHW")},
              {"padding_mode", STRING_VALUE(node_string(node, "padding_mode", "zeros"))},
              {"align_corners", BOOL_VALUE(node_int(node, "align_corners", 0) != 0)},
              {"round_first", BOOL_VALUE(true)});
    return APPLY_WITH(node, "image.grid_sample", attrs, node->in[0],
                      build_move_axis(node, node->in[1], -1, 1));
}

static IrValue *item_of(OnnxNode *node, IrValue *values, int64_t index, int axis) {
    return build_take(node, values, build_int(node, index), axis);
}

// So many positions, spread evenly between -1 and 1.
static IrValue *unit_positions(OnnxNode *node, IrValue *count, DType dtype) {
    IrValue *last = build_with_real(node, "subtract", count, 1);
    IrValue *offsets = APPLY(node, "subtract",
                             build_with_real(node, "multiply", build_iota(node, count), 2), last);
    IrValue *span =
        node_int(node, "align_corners", 0) ? build_with_real(node, "maximum", last, 1) : count;
    return APPLY(node, "divide", build_cast(node, offsets, dtype), build_cast(node, span, dtype));
}

// The matrices' columns are for x, y, z if there is one, and then the translation.
static IrValue *translate_affine_grid(OnnxNode *node) {
    int64_t length = dim_of(node->in[1], 0);
    if (length != 4 && length != 5) {
        return node_refuse(node, "expected a size with 4 or 5 elements");
    }
    int rank = (int)length - FIRST_WINDOW_AXIS;
    if (dims_differ(dim_of(node->in[0], 1), rank) ||
        dims_differ(dim_of(node->in[0], 2), rank + 1)) {
        return node_refuse(node, "expected matrices of %d by %d", rank, rank + 1);
    }
    IrValue *matrices = build_unsqueeze(node, node->in[0], 1, rank);
    IrValue *grid = item_of(node, matrices, rank, -1);
    for (int column = 0; column < rank; column++) {
        IrValue *count = item_of(node, node->in[1], length - 1 - column, 0);
        IrValue *positions = unit_positions(node, count, dtype_of(matrices));
        grid = APPLY(node, "add", grid,
                     APPLY(node, "multiply", item_of(node, matrices, column, -1),
                           build_unsqueeze(node, positions, 1, column + 1)));
    }
    return grid;
}

static IrValue *translate_deform_conv(OnnxNode *node) {
    enum { DATA, WEIGHTS, OFFSETS, BIAS, MASK };
    IrValue *const *in = node->in;
    OnnxWindow window = read_window(node, in[DATA], in[WEIGHTS]);
    if (window.rank != 2) {
        return node_refuse(node, "expected images of rank 4, but found rank %d", rank_of(in[DATA]));
    }
    const NamedAttr *attrs =
        NAMED(WINDOW_ATTRS(&window), {"groups", INT_VALUE(node_int(node, "group", 1))},
              {"deformable_groups", INT_VALUE(node_int(node, "offset_group", 1))});
    IrValue *sums =
        node_apply(node, "nn.modulated_conv2d", attrs,
                   (IrValue *[]){in[DATA], in[OFFSETS], in[WEIGHTS], in[MASK]}, in[MASK] ? 4 : 3);
    return in[BIAS] ? APPLY(node, "nn.bias_add", sums, in[BIAS]) : sums;
}

static IrValue *translate_col2im(OnnxNode *node) {
    enum { DATA, IMAGE_SHAPE, BLOCK_SHAPE, MOST_AXES = MAX_RANK - FIRST_WINDOW_AXIS };
    int64_t length = dim_of(node->in[IMAGE_SHAPE], 0);
    if (length < 1 || length > MOST_AXES) {
        return node_refuse(node, "expected an image_shape with a fixed length from 1 to %d",
                           MOST_AXES);
    }
    int rank = (int)length;
    int64_t strides[MOST_AXES];
    int64_t dilations[MOST_AXES];
    int64_t pads[2 * MOST_AXES];
    read_window_list(node, "strides", rank, 1, strides);
    read_window_list(node, "dilations", rank, 1, dilations);
    read_window_list(node, "pads", 2 * rank, 0, pads);
    const NamedAttr *attrs =
        NAMED({"strides", LIST_VALUE(strides, rank)}, {"padding", LIST_VALUE(pads, 2 * rank)},
              {"dilation", LIST_VALUE(dilations, rank)});
    return APPLY_WITH(node, "image.col2im", attrs, node->in[DATA], node->in[IMAGE_SHAPE],
                      node->in[BLOCK_SHAPE]);
}

const Translation sampling_translations[] = {
    {"AffineGrid", 20, 2, translate_affine_grid},
    {"Col2Im", 18, 3, translate_col2im},
    {"DeformConv", 19, 3, translate_deform_conv},
    {"GridSample", 16, 2, translate_grid_sample},
    {0},
};
