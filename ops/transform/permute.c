// Operators that reorder axes, some of them after splitting an axis into blocks.
#include "kernels/copy/strided.h"
#include "ops/transform/results.h"
#include "ops/transform/views.h"
#include "vm/op/arguments.h"
#include "vm/value/layout.h"

bool transpose_order(const OpCall *call, int *order) {
    int rank = call->in[0].rank;
    Ints axes = attr_ints(call, "axes");
    if (axes.count != 0 && axes.count != rank) {
        return op_fail(call, "expected axes to list all %d axes, but found %d", rank, axes.count);
    }
    bool is_used[MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        if (!op_axis(call, axes.count ? axes.items[i] : rank - 1 - i, rank, &order[i])) {
            return false;
        }
        if (is_used[order[i]]) {
            return op_fail(call, "expected distinct axes, but found axis %d twice", order[i]);
        }
        is_used[order[i]] = true;
    }
    return true;
}

static bool transpose_shape(OpCall *call) {
    const Tensor *data = &call->in[0];
    int order[MAX_RANK] = {0};
    if (!transpose_order(call, order)) {
        return false;
    }
    Shape shape = {0};
    for (int i = 0; i < data->rank; i++) {
        shape_push(&shape, data->dims[order[i]]);
    }
    return op_yield(call, data->dtype, &shape);
}

static bool transpose_kernel(OpCall *call) {
    int order[MAX_RANK];
    return transpose_order(call, order) &&
           copy_transposed(call->context, call->out[0].data, &call->in[0], order);
}

static bool read_layout(const OpCall *call, const char *name, BlockedLayout *layout) {
    const char *text = attr_string(call, name);
    return parse_layout(text, layout) ||
           op_fail(call, "expected %s to be a layout such as NCHW or NCHW4c, but found \"%s\"",
                   name, text);
}

typedef struct LayoutChange {
    BlockedLayout from;
    BlockedLayout to;
    int64_t sizes[ALPHABET]; // of whole axes
} LayoutChange;

static bool layout_geometry(const OpCall *call, LayoutChange *change) {
    const BlockedLayout *from = &change->from;
    if (!read_layout(call, "src_layout", &change->from) ||
        !read_layout(call, "dst_layout", &change->to) ||
        !op_expect_rank(call, 0, from->rank, from->rank)) {
        return false;
    }
    if (from->letter_set != change->to.letter_set) {
        return op_fail(call, "expected layouts of the same axes, but found \"%s\" and \"%s\"",
                       attr_string(call, "src_layout"), attr_string(call, "dst_layout"));
    }
    for (int i = 0; i < from->rank; i++) {
        int64_t block = from->blocks[from->letters[i]];
        if (!from->is_inner[i]) {
            change->sizes[from->letters[i]] = dim_multiply(call->in[0].dims[i], max_int(block, 1));
        } else if (!op_expect_dim(call, "the size of a block", block, call->in[0].dims[i])) {
            return false;
        }
    }
    return true;
}

// A last block that is not full is padded with zeros.
static int64_t block_count(const LayoutChange *change, int letter) {
    int64_t block = max_int(change->to.blocks[letter], 1);
    return dim_divide(dim_add(change->sizes[letter], block - 1), block);
}

static bool layout_transform_shape(OpCall *call) {
    LayoutChange change;
    if (!layout_geometry(call, &change)) {
        return false;
    }
    Shape shape = {0};
    for (int i = 0; i < change.to.rank; i++) {
        int letter = change.to.letters[i];
        shape_push(&shape,
                   change.to.is_inner[i] ? change.to.blocks[letter] : block_count(&change, letter));
    }
    return op_yield(call, call->in[0].dtype, &shape);
}

// Sees `whole`, whose axes are the capitals of `order`, in the layout and shape of `blocked`.
static View view_in_blocks(const Tensor *whole, const BlockedLayout *order, const Tensor *blocked,
                           const BlockedLayout *layout) {
    View view = view_of(whole);
    int64_t strides[ALPHABET] = {0};
    for (int i = 0, axis = 0; i < order->rank; i++) {
        if (!order->is_inner[i]) {
            strides[order->letters[i]] = view.axes[axis++].stride;
        }
    }
    view.rank = layout->rank;
    for (int i = 0; i < layout->rank; i++) {
        int letter = layout->letters[i];
        int64_t step = layout->is_inner[i] ? 1 : max_int(layout->blocks[letter], 1);
        view.axes[i] = (ViewAxis){blocked->dims[i], strides[letter] * step};
    }
    return view;
}

// Makes room for the data with whole axes, in the result's order and with its padding.
static bool prepare_whole(const OpCall *call, const LayoutChange *change, Tensor *out_whole) {
    Shape shape = {0};
    for (int i = 0; i < change->to.rank; i++) {
        int64_t block = max_int(change->to.blocks[change->to.letters[i]], 1);
        if (!change->to.is_inner[i]) {
            shape_push(&shape, call->out[0].dims[i] * block);
        }
    }
    if (!op_temporary(call, call->out[0].dtype, &shape, out_whole)) {
        return false;
    }
    return out_whole->count == call->in[0].count ||
           fill_tensor(call->context, out_whole, &(Element){0});
}

// Undoes the source's blocks, then makes the result's. Most changes need only one of the steps.
static bool layout_transform_kernel(OpCall *call) {
    const Tensor *data = &call->in[0];
    const Tensor *result = &call->out[0];
    LayoutChange change;
    if (!layout_geometry(call, &change)) {
        return false;
    }
    if (!change.from.has_blocks && data->count == result->count) {
        View blocks = view_in_blocks(data, &change.from, result, &change.to);
        return view_pack(call->context, result->data, &blocks);
    }
    Tensor whole = *result;
    if (change.to.has_blocks && !prepare_whole(call, &change, &whole)) {
        return false;
    }

    View place = view_in_blocks(&whole, &change.to, data, &change.from);
    View blocks = view_in_blocks(&whole, &change.to, result, &change.to);
    return view_unpack(call->context, &place, data->data) &&
           (!change.to.has_blocks || view_pack(call->context, result->data, &blocks));
}

// The parts that depth_to_space and space_to_depth regroup an image's axes from.
enum { BATCH, CHANNEL, ROW, COLUMN, BLOCK_ROW, BLOCK_COLUMN, IMAGE_PARTS };
enum { TO_SPACE, TO_DEPTH };

static int channel_axis(const OpCall *call) { return attr_is(call, "layout", "NHWC") ? 3 : 1; }
static int row_axis(const OpCall *call) { return channel_axis(call) == 1 ? 2 : 1; }

// As in TVM, what does not fill a whole block is left out.
static bool regroup_image(OpCall *call, int64_t block, bool to_depth) {
    if (!op_expect_rank(call, 0, 4, 4)) {
        return false;
    }
    Shape shape = tensor_shape(&call->in[0]);
    int64_t *channels = &shape.dims[channel_axis(call)];
    *channels = (to_depth ? dim_multiply : dim_divide)(*channels, block * block);
    for (int axis = row_axis(call); axis < row_axis(call) + 2; axis++) {
        shape.dims[axis] = (to_depth ? dim_divide : dim_multiply)(shape.dims[axis], block);
    }
    return op_yield(call, call->in[0].dtype, &shape);
}

static bool depth_shape(OpCall *call) {
    return regroup_image(call, attr_int(call, "block_size"), call->op->variant == TO_DEPTH);
}

// Sees a tensor whose parts are stored in this order with one axis for each part.
static View view_of_parts(const Tensor *tensor, const int64_t *sizes, const int *stored) {
    int64_t dims[IMAGE_PARTS];
    int order[IMAGE_PARTS];
    for (int i = 0; i < IMAGE_PARTS; i++) {
        dims[i] = sizes[stored[i]];
        order[stored[i]] = i;
    }
    View view = view_reshaped(tensor, dims, IMAGE_PARTS);
    return view_permuted(&view, order);
}

// By whether channels come last, then by whether the mode is CRD.
static const int SPATIAL_PARTS[2][IMAGE_PARTS] = {
    {BATCH, CHANNEL, ROW, BLOCK_ROW, COLUMN, BLOCK_COLUMN},
    {BATCH, ROW, BLOCK_ROW, COLUMN, BLOCK_COLUMN, CHANNEL},
};
static const int DEEP_PARTS[2][2][IMAGE_PARTS] = {
    {{BATCH, BLOCK_ROW, BLOCK_COLUMN, CHANNEL, ROW, COLUMN},
     {BATCH, CHANNEL, BLOCK_ROW, BLOCK_COLUMN, ROW, COLUMN}},
    {{BATCH, ROW, COLUMN, BLOCK_ROW, BLOCK_COLUMN, CHANNEL},
     {BATCH, ROW, COLUMN, CHANNEL, BLOCK_ROW, BLOCK_COLUMN}},
};

// `deep_dims` is the shape with the blocks among the channels.
static bool move_blocks(OpCall *call, const Tensor *data, const int64_t *deep_dims, int64_t block,
                        bool to_depth) {
    bool channels_last = channel_axis(call) == 3;
    const int64_t *sides = &deep_dims[row_axis(call)];
    int64_t channels = deep_dims[channel_axis(call)] / (block * block);
    int64_t sizes[IMAGE_PARTS] = {deep_dims[0], channels, sides[0], sides[1], block, block};
    const int *spatial = SPATIAL_PARTS[channels_last];
    const int *deep =
        DEEP_PARTS[channels_last][attr_is(call, "mode", "CRD") || attr_is(call, "mode", "CDR")];
    View from = view_of_parts(data, sizes, to_depth ? spatial : deep);
    View to = view_of_parts(&call->out[0], sizes, to_depth ? deep : spatial);
    return view_copy(call->context, &to, &from);
}

static bool depth_kernel(OpCall *call) {
    const Tensor *result = &call->out[0];
    bool to_depth = call->op->variant == TO_DEPTH;
    int64_t block = attr_int(call, "block_size");
    Shape used = tensor_shape(&call->in[0]);
    for (int axis = 1; axis < 4; axis++) {
        bool is_channel = axis == channel_axis(call);
        if (is_channel != to_depth) {
            used.dims[axis] = result->dims[axis] * (is_channel ? block * block : block);
        }
    }
    Tensor data;
    return crop_to_shape(call, &call->in[0], &used, &data) &&
           move_blocks(call, &data, to_depth ? result->dims : data.dims, block, to_depth);
}

static bool reorg_shape(OpCall *call) {
    const int64_t *dims = call->in[0].dims;
    int64_t stride = attr_int(call, "stride");
    int64_t quotient;
    return regroup_image(call, stride, true) &&
           divide_exactly(call, "the channel count", dims[1], stride * stride, &quotient) &&
           divide_exactly(call, "the height", dims[2], stride, &quotient) &&
           divide_exactly(call, "the width", dims[3], stride, &quotient);
}

// Darknet runs space_to_depth as if the operand's shape were that of the result.
static bool reorg_kernel(OpCall *call) {
    return move_blocks(call, &call->in[0], call->in[0].dims, attr_int(call, "stride"), true);
}

#define BLOCK_ATTRS INT_ATTR("block_size", ATTR_POSITIVE, 1), CHOICE_ATTR("layout", "NCHW", "NHWC")

const Op permute_ops[] = {
    {
        .name = "transpose",
        .id = OP_TRANSPOSE,
        .summary = "Puts the axes in the given order, or reverses them if none is given.",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs = ATTRS(OPTIONAL_ATTR("axes", ATTR_INTS, 0)),
        .shape = transpose_shape,
        .kernel = transpose_kernel,
        .traits = OP_MOVES_DATA,
    },
    {
        .name = "layout_transform",
        .summary = "Changes between layouts such as NHWC and NCHW4c, padding blocks with zeros.",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs = ATTRS(REQUIRED_ATTR("src_layout", ATTR_STRING, 0),
                       REQUIRED_ATTR("dst_layout", ATTR_STRING, 0)),
        .shape = layout_transform_shape,
        .kernel = layout_transform_kernel,
    },
    {
        .name = "nn.depth_to_space",
        .id = OP_REGROUP_PIXELS,
        .summary =
            "Spreads whole groups of channels over square blocks of pixels. The mode \"CDR\" "
            "is TVM's other spelling of \"CRD\".",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs = ATTRS(BLOCK_ATTRS, CHOICE_ATTR("mode", "DCR", "CRD", "CDR")),
        .shape = depth_shape,
        .kernel = depth_kernel,
        .traits = OP_MOVES_DATA,
    },
    {
        .name = "nn.space_to_depth",
        .id = OP_REGROUP_PIXELS,
        .summary =
            "Gathers whole square blocks of pixels into channels, undoing nn.depth_to_space.",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs = ATTRS(BLOCK_ATTRS, CHOICE_ATTR("mode", "DCR", "CRD", "")),
        .shape = depth_shape,
        .kernel = depth_kernel,
        .traits = OP_MOVES_DATA,
        .variant = TO_DEPTH,
    },
    {
        .name = "vision.yolo_reorg",
        .summary = "Darknet's reorg layer, which trades height and width for channels.",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs = ATTRS(INT_ATTR("stride", ATTR_POSITIVE, 1)),
        .shape = reorg_shape,
        .kernel = reorg_kernel,
        .traits = OP_MOVES_DATA,
    },
    {0},
};
