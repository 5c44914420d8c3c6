// Operators that put new elements around or between those of their operand.
#include "kernels/copy/strided.h"
#include "ops/transform/results.h"
#include "vm/op/arguments.h"

// The first four are in the order of pad_mode's choices.
typedef enum PadMode { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP, PAD_SYMMETRIC } PadMode;

typedef struct Padding {
    PadMode mode;
    Element value;
    int64_t before[MAX_RANK]; // negative to crop
    int64_t after[MAX_RANK];
} Padding;

// Fills an axis beyond its first `size` positions, from those.
static bool extend_axis(Context *context, const View *line, int axis, int64_t size,
                        const Padding *padding) {
    int64_t total = line->axes[axis].size;
    View to = view_part(line, axis, size, total - size);
    if (padding->mode == PAD_CONSTANT) {
        return view_fill(context, &to, &padding->value);
    }
    View from = *line;
    if (padding->mode == PAD_EDGE || size == 1) {
        view_slice(&from, axis, size - 1, total - size, 0);
        return view_copy(context, &to, &from);
    }
    int64_t filled = size;
    int64_t period = size;
    if (padding->mode != PAD_WRAP) {
        int64_t mirrored = padding->mode == PAD_REFLECT ? size - 1 : size;
        to.axes[axis].size = min_int(mirrored, total - size);
        view_slice(&from, axis, mirrored - 1, to.axes[axis].size, -1);
        if (!view_copy(context, &to, &from)) {
            return false;
        }
        filled += to.axes[axis].size;
        period = 2 * mirrored;
    }
    // The rest repeats what is there, in steps that double.
    for (int64_t count; filled < total; filled += count) {
        int64_t shift = filled / period * period;
        count = min_int(shift, total - filled);
        to = view_part(line, axis, filled, count);
        from = view_part(line, axis, filled - shift, count);
        if (!view_copy(context, &to, &from)) {
            return false;
        }
    }
    return true;
}

// Copies the data, then grows the filled region by one axis at a time, from the last.
static bool pad_into(Context *context, const Tensor *data, const Padding *padding,
                     const Tensor *result) {
    View kept = view_of(data);
    View region = view_of(result);
    for (int i = 0; i < data->rank; i++) {
        int64_t skipped = max_int(-padding->before[i], 0);
        int64_t begin = max_int(padding->before[i], 0);
        int64_t count = min_int(data->dims[i] - skipped, result->dims[i] - begin);
        if (count <= 0) {
            return fill_tensor(context, result, &padding->value);
        }
        view_slice(&kept, i, skipped, count, 1);
        view_slice(&region, i, begin, count, 1);
    }
    bool done = view_copy(context, &region, &kept);
    for (int i = data->rank - 1; done && i >= 0; i--) {
        int64_t size = region.axes[i].size;
        int64_t begin = max_int(padding->before[i], 0);
        if (size < result->dims[i]) {
            view_slice(&region, i, -begin, result->dims[i], 1);
            View forwards = view_part(&region, i, begin, result->dims[i] - begin);
            View backwards = region;
            view_slice(&backwards, i, begin + size - 1, begin + size, -1);
            done = extend_axis(context, &forwards, i, size, padding) &&
                   extend_axis(context, &backwards, i, size, padding);
        }
    }
    return done;
}

// Takes the widths of the axes from `first_axis` on from a list of pairs.
static void set_widths(Padding *padding, Ints pairs, int first_axis, int64_t sign) {
    for (int i = 0; i < pairs.count / 2; i++) {
        padding->before[first_axis + i] = dim_multiply(sign, pairs.items[2 * i]);
        padding->after[first_axis + i] = dim_multiply(sign, pairs.items[2 * i + 1]);
    }
}

static Shape padded_shape(Shape shape, const Padding *padding) {
    for (int i = 0; i < shape.rank; i++) {
        shape.dims[i] = dim_add(shape.dims[i], dim_add(padding->before[i], padding->after[i]));
    }
    return shape;
}

// The data itself if all widths are zero, otherwise a padded scratch copy.
static bool pad_to_scratch(const OpCall *call, const Tensor *data, const Padding *padding,
                           Tensor *out_padded) {
    Shape shape = padded_shape(tensor_shape(data), padding);
    *out_padded = *data;
    return dims_product(shape.dims, shape.rank) == data->count ||
           (op_temporary(call, data->dtype, &shape, out_padded) &&
            pad_into(call->context, data, padding, out_padded));
}

enum { PLAIN_PAD, DYNAMIC_PAD, MIRROR_PAD };

static bool pad_geometry(OpCall *call, Padding *padding) {
    int rank = call->in[0].rank;
    Ints pairs = attr_ints(call, "pad_width");
    if (call->op->variant == DYNAMIC_PAD &&
        !(expect_shape(call, 1, &(Shape){2, {rank, 2}}) && op_operand_ints(call, 1, &pairs))) {
        return false;
    }
    if (!op_expect_dim(call, "the number of pairs in pad_width", rank, pairs.count / 2)) {
        return false;
    }
    for (int i = 0; i < pairs.count; i++) {
        if (dim_is_known(pairs.items[i]) &&
            (pairs.items[i] < -INT32_MAX || pairs.items[i] > INT32_MAX)) {
            return op_fail(call, "expected pad_width to be within 32 bits, but found %" PRId64,
                           pairs.items[i]);
        }
    }
    *padding = (Padding){0};
    set_widths(padding, pairs, 0, 1);
    if (call->op->variant == MIRROR_PAD) {
        padding->mode = attr_is(call, "mode", "REFLECT") ? PAD_REFLECT : PAD_SYMMETRIC;
        return true;
    }
    padding->mode = (PadMode)attr_choice(call, "pad_mode");
    return expect_scalar(call, call->in_count - 1);
}

static bool pad_shape(OpCall *call) {
    const Tensor *data = &call->in[0];
    Padding padding;
    if (!pad_geometry(call, &padding)) {
        return false;
    }
    Shape shape = padded_shape(tensor_shape(data), &padding);
    if (!op_yield(call, data->dtype, &shape)) {
        return false;
    }
    return padding.mode == PAD_CONSTANT || data->count != 0 || call->out[0].count <= 0 ||
           op_fail(call, "expected elements to pad with, but shape %s has none",
                   dims_label(data->dims, data->rank).text);
}

static bool pad_kernel(OpCall *call) {
    const Tensor *data = &call->in[0];
    Padding padding;
    if (!pad_geometry(call, &padding)) {
        return false;
    }
    if (padding.mode == PAD_CONSTANT) {
        padding.value = element_from_operand(call, call->in_count - 1);
        return pad_into(call->context, data, &padding, &call->out[0]);
    }
    // Padding may repeat elements that a negative width removes, so those are cropped afterwards.
    Padding crop = {0};
    bool crops = false;
    for (int i = 0; i < data->rank; i++) {
        crops |= padding.before[i] < 0 || padding.after[i] < 0;
        crop.before[i] = min_int(padding.before[i], 0);
        padding.before[i] = max_int(padding.before[i], 0);
        padding.after[i] = max_int(padding.after[i], 0);
    }
    if (!crops) {
        return pad_into(call->context, data, &padding, &call->out[0]);
    }
    Tensor padded;
    return pad_to_scratch(call, data, &padding, &padded) &&
           pad_into(call->context, &padded, &crop, &call->out[0]);
}

static bool dilate_shape(OpCall *call) {
    Shape shape = tensor_shape(&call->in[0]);
    Ints strides = attr_ints(call, "strides");
    if (!op_expect_dim(call, "the length of strides", shape.rank, strides.count)) {
        return false;
    }
    for (int i = 0; i < shape.rank; i++) {
        if (shape.dims[i] != 0 && strides.items[i] != 1) {
            shape.dims[i] = dim_add(dim_multiply(dim_add(shape.dims[i], -1), strides.items[i]), 1);
        }
    }
    return op_yield(call, call->in[0].dtype, &shape);
}

static bool dilate_kernel(OpCall *call) {
    Ints strides = attr_ints(call, "strides");
    View data = view_of(&call->in[0]);
    View places = view_of(&call->out[0]);
    for (int i = 0; i < data.rank; i++) {
        view_slice(&places, i, 0, data.axes[i].size, strides.items[i]);
    }
    return fill_result(call, element_from_real(call, attr_real(call, "dilation_value"))) &&
           view_copy(call->context, &places, &data);
}

// The block shape of space_to_batch_nd or batch_to_space_nd, and its paddings or crops.
static bool batch_geometry(const OpCall *call, const char *widths, int64_t sign, Ints *out_blocks,
                           Padding *padding) {
    Ints pairs = attr_ints(call, widths);
    *out_blocks = attr_ints(call, "block_shape");
    if (!op_expect_rank(call, 0, out_blocks->count + 1, MAX_RANK)) {
        return false;
    }
    if (pairs.count != 2 * out_blocks->count) {
        return op_fail(call, "expected %s to have %d pairs, like block_shape, but found %d", widths,
                       out_blocks->count, pairs.count / 2);
    }
    *padding = (Padding){0};
    set_widths(padding, pairs, 1, sign);
    return true;
}

// Sees a padded image in the batched order: the axes within a block, the batch, then the blocks.
static View view_as_batches(const Tensor *image, Ints blocks) {
    View view = view_of(image);
    for (int i = 0; i < blocks.count; i++) {
        // Each pass puts one more axis in front.
        int axis = 2 * i + 1;
        ViewAxis whole = view.axes[axis];
        view_slice(&view, axis, 0, whole.size / blocks.items[i], blocks.items[i]);
        view_insert(&view, i, (ViewAxis){blocks.items[i], whole.stride});
    }
    return view;
}

static bool space_to_batch_shape(OpCall *call) {
    Ints blocks;
    Padding padding;
    if (!batch_geometry(call, "paddings", 1, &blocks, &padding)) {
        return false;
    }
    Shape shape = padded_shape(tensor_shape(&call->in[0]), &padding);
    shape.dims[0] = dim_multiply(shape.dims[0], dims_product(blocks.items, blocks.count));
    bool divides = true;
    for (int i = 1; divides && i <= blocks.count; i++) {
        divides = divide_exactly(call, "a padded dimension", shape.dims[i], blocks.items[i - 1],
                                 &shape.dims[i]);
    }
    return divides && op_yield(call, call->in[0].dtype, &shape);
}

static bool space_to_batch_kernel(OpCall *call) {
    Ints blocks;
    Padding padding;
    Tensor image;
    if (!batch_geometry(call, "paddings", 1, &blocks, &padding)) {
        return false;
    }
    padding.value = element_from_real(call, attr_real(call, "pad_value"));
    if (!pad_to_scratch(call, &call->in[0], &padding, &image)) {
        return false;
    }
    View batches = view_as_batches(&image, blocks);
    return view_pack(call->context, call->out[0].data, &batches);
}

// As in TVM, batches that do not fill a whole block are left out.
static Shape uncropped_shape(const Tensor *batches, Ints blocks) {
    Shape shape = tensor_shape(batches);
    for (int i = 0; i < blocks.count; i++) {
        shape.dims[0] = dim_divide(shape.dims[0], blocks.items[i]);
        shape.dims[i + 1] = dim_multiply(shape.dims[i + 1], blocks.items[i]);
    }
    return shape;
}

static bool batch_to_space_shape(OpCall *call) {
    Ints blocks;
    Padding crop;
    if (!batch_geometry(call, "crops", -1, &blocks, &crop)) {
        return false;
    }
    Shape shape = padded_shape(uncropped_shape(&call->in[0], blocks), &crop);
    return op_yield(call, call->in[0].dtype, &shape);
}

static bool batch_to_space_kernel(OpCall *call) {
    const Tensor *result = &call->out[0];
    Ints blocks;
    Padding crop;
    if (!batch_geometry(call, "crops", -1, &blocks, &crop)) {
        return false;
    }
    Shape shape = uncropped_shape(&call->in[0], blocks);
    bool crops = dims_product(shape.dims, shape.rank) != result->count;
    Tensor image = *result;
    if (crops && !op_temporary(call, result->dtype, &shape, &image)) {
        return false;
    }
    View batches = view_as_batches(&image, blocks);
    return view_unpack(call->context, &batches, call->in[0].data) &&
           (!crops || pad_into(call->context, &image, &crop, result));
}

#define PAD_MODE_ATTR CHOICE_ATTR("pad_mode", "constant", "edge", "reflect", "wrap")
#define BLOCK_SHAPE_ATTR INTS_ATTR("block_shape", ATTR_POSITIVE, 1, 1)

const Op pad_ops[] = {
    {
        .name = "nn.pad",
        .id = OP_PAD,
        .summary = "Extends both ends of each axis with a value, the edge, a reflection or the "
                   "other end. A negative width crops the result.",
        .operands = OPERANDS(DATA_OPERAND, {"pad_value", ANY_DTYPE}),
        .attrs = ATTRS(REQUIRED_ATTR("pad_width", ATTR_PAIRS, 0), PAD_MODE_ATTR),
        .shape = pad_shape,
        .kernel = pad_kernel,
    },
    {
        .name = "dyn.nn.pad",
        .id = OP_DYN_PAD,
        .summary = "Like nn.pad, with the widths as an operand.",
        .operands = OPERANDS(DATA_OPERAND, {"pad_width", INTEGERS}, {"pad_value", ANY_DTYPE}),
        .attrs = ATTRS(UNUSED_ATTR("pad_width"), PAD_MODE_ATTR),
        .shape = pad_shape,
        .kernel = pad_kernel,
        .variant = DYNAMIC_PAD,
    },
    {
        .name = "nn.mirror_pad",
        .summary = "Extends each axis with its mirror image, with or without the edge.",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs = ATTRS(CHOICE_ATTR("mode", "SYMMETRIC", "REFLECT"),
                       REQUIRED_ATTR("pad_width", ATTR_PAIRS, ATTR_NON_NEGATIVE)),
        .shape = pad_shape,
        .kernel = pad_kernel,
        .traits = OP_MOVES_DATA,
        .variant = MIRROR_PAD,
    },
    {
        .name = "nn.dilate",
        .summary = "Spaces the elements out along each axis, and fills the gaps with a value.",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs = ATTRS(INTS_ATTR("strides", ATTR_POSITIVE, 1, 1), REAL_ATTR("dilation_value", 0)),
        .shape = dilate_shape,
        .kernel = dilate_kernel,
    },
    {
        .name = "nn.space_to_batch_nd",
        .summary = "Pads the axes after the first, and makes each position in a block a batch.",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs = ATTRS(BLOCK_SHAPE_ATTR, REQUIRED_ATTR("paddings", ATTR_PAIRS, ATTR_NON_NEGATIVE),
                       REAL_ATTR("pad_value", 0)),
        .shape = space_to_batch_shape,
        .kernel = space_to_batch_kernel,
    },
    {
        .name = "nn.batch_to_space_nd",
        .summary = "Interleaves batches into blocks and crops them, undoing nn.space_to_batch_nd.",
        .operands = OPERANDS(DATA_OPERAND),
        .attrs = ATTRS(BLOCK_SHAPE_ATTR, REQUIRED_ATTR("crops", ATTR_PAIRS, ATTR_NON_NEGATIVE)),
        .shape = batch_to_space_shape,
        .kernel = batch_to_space_kernel,
        .traits = OP_MOVES_DATA,
    },
    {0},
};
