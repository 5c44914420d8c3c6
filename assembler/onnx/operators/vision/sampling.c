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

// The offsets, in a flattened image of these sizes, of a lattice with these counts and steps.
static IrValue *lattice(OnnxNode *node, IrValue *sizes, IrValue *counts, const int64_t *steps,
                        int rank) {
    IrValue *offsets = build_int(node, 0);
    for (int i = 0; i < rank; i++) {
        IrValue *along = APPLY(node, "multiply", build_iota(node, item_of(node, counts, i, 0)),
                               build_int(node, steps[i]));
        offsets = APPLY(node, "multiply", offsets, item_of(node, sizes, i, 0));
        offsets = APPLY(node, "add", build_unsqueeze(node, offsets, -1, 1), along);
    }
    return build_reshape(node, offsets, INT_LIST(-1));
}

// Adds every patch into a padded image, and then crops that.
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
    IrValue *ends[] = {build_ints(node, pads, (size_t)rank),
                       build_ints(node, pads + rank, (size_t)rank)};
    IrValue *sizes =
        APPLY(node, "add", node->in[IMAGE_SHAPE], APPLY(node, "add", ends[0], ends[1]));
    IrValue *reach =
        APPLY(node, "multiply", build_with_real(node, "subtract", node->in[BLOCK_SHAPE], 1),
              build_ints(node, dilations, (size_t)rank));
    IrValue *room = build_with_real(node, "subtract", APPLY(node, "subtract", sizes, reach), 1);
    IrValue *counts = build_with_real(
        node, "add", APPLY(node, "floor_divide", room, build_ints(node, strides, (size_t)rank)), 1);
    IrValue *taps = lattice(node, sizes, node->in[BLOCK_SHAPE], dilations, rank);
    IrValue *places = APPLY(node, "add", build_unsqueeze(node, taps, 1, 1),
                            lattice(node, sizes, counts, strides, rank));

    // (batch, channels, taps, patches)
    IrValue *patches = APPLY(
        node, "dyn.reshape", node->in[DATA],
        build_concat(node, 0,
                     IR_VALUES(build_ints(node, INT_LIST(0, -1)), build_shape(node, taps),
                               build_slice(node, build_shape(node, node->in[DATA]), 0, 2, 3))));
    IrValue *outer = build_slice(node, build_shape(node, patches), 0, 0, FIRST_WINDOW_AXIS);
    IrValue *blank = APPLY(node, "dyn.full", build_real(node, dtype_of(patches), 0),
                           build_concat(node, 0, IR_VALUES(outer, sizes)));
    IrValue *sums = APPLY_WITH(
        node, "scatter_elements", NAMED({"axis", INT_VALUE(2)}, {"reduction", STRING_VALUE("add")}),
        build_reshape(node, blank, INT_LIST(0, 0, -1)),
        build_reshape(node, APPLY(node, "broadcast_to_like", places, patches), INT_LIST(0, 0, -3)),
        build_reshape(node, patches, INT_LIST(0, 0, -3)));
    for (int i = 0; i < 2; i++) {
        ends[i] = build_concat(
            node, 0, IR_VALUES(build_ints(node, INT_LIST(0, 0)), APPLY(node, "negative", ends[i])));
    }
    return build_padded(node, APPLY(node, "reshape_like", sums, blank), ends[0], ends[1], 0);
}

const Translation sampling_translations[] = {
    {"AffineGrid", 20, 2, translate_affine_grid},
    {"Col2Im", 18, 3, translate_col2im},
    {"DeformConv", 19, 3, translate_deform_conv},
    {"GridSample", 16, 2, translate_grid_sample},
    {0},
};
