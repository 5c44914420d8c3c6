// Deformable convolution. The displaced taps are sampled into an image in which each output has its
// own window, and an ordinary convolution steps over that a window at a time.
#include "ops/image/point_sampler.h"
#include "ops/nn/window/conv.h"
#include "vm/op/arguments.h"

enum { DATA, OFFSET, WEIGHT, MASK };

// That image is many times the size of the data, so it is made in bands of rows.
enum { BAND_ELEMENTS = 1 << 20 };

typedef struct Deformation {
    Conv conv;
    Image image;
    int64_t groups;
    Tensor offsets; // (batch, height, width, groups * taps * 2)
    Tensor mask;    // likewise, with one element for each tap; it has no data if there is none
    bool fades_near_edges; // in TVM only the far edges fade out
    int64_t first_row;     // of the band, among the rows of the batch's outputs
} Deformation;

// The call as that of an ordinary convolution, whose weight comes second.
typedef struct PlainCall {
    Op op;
    OpCall call;
    Tensor in[2];
} PlainCall;

static const OpCall *without_offset(const OpCall *call, const Tensor *weight, PlainCall *plain) {
    static const OperandSpec DATA_AND_WEIGHT[] = {{"data", FLOATS}, {"weight", FLOATS}, {0}};
    *plain = (PlainCall){*call->op, *call, {call->in[DATA], *weight}};
    plain->op.operands = DATA_AND_WEIGHT;
    plain->call.op = &plain->op;
    plain->call.in = plain->in;
    plain->call.in_count = 2;
    return &plain->call;
}

static bool deformable_geometry(const OpCall *call, const Tensor *weight, Deformation *job) {
    PlainCall plain;
    *job = (Deformation){.groups = attr_int(call, "deformable_groups"),
                         .fades_near_edges = call->op->traits & OP_IS_INTERNAL};
    if (!conv_geometry(without_offset(call, weight, &plain), &job->conv) ||
        !image_describe(call, "data_layout", 2, &job->image)) {
        return false;
    }
    int64_t channels = job->image.channels;
    return !dim_is_known(channels) || channels % job->groups == 0 ||
           op_fail(call,
                   "expected deformable_groups=%" PRId64 " to divide the %" PRId64 " channels",
                   job->groups, channels);
}

static Shape offset_shape(const Deformation *job) {
    const WindowAxis *axes = job->conv.shape.window.axes;
    int64_t channels = dim_multiply(dim_multiply(axes[0].kernel, axes[1].kernel), 2 * job->groups);
    return (Shape){4, {job->image.batch, axes[0].out, axes[1].out, channels}};
}

static bool deformable_shape(OpCall *call) {
    static const char *const NAMES[] = {"the batch size of offset", "the height of offset",
                                        "the width of offset", "the channels of offset"};
    Deformation job;
    Shape found;
    if (!deformable_geometry(call, &call->in[WEIGHT], &job) ||
        !layout_logical_shape(call, &job.image.layout, OFFSET, &found)) {
        return false;
    }
    Shape expected = offset_shape(&job);
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        if (!op_expect_dim(call, NAMES[i], expected.dims[i], found.dims[i])) {
            return false;
        }
    }
    Shape mask;
    expected.dims[3] = dim_divide(expected.dims[3], 2);
    return layout_stored_shape(call, &job.image.layout, &expected, &mask) &&
           (call->in_count <= MASK || expect_shape(call, MASK, &mask)) &&
           conv_yield(call, &job.conv);
}

static bool deformable_guess(const OpCall *call, int index, DType *out_dtype, Shape *out_shape) {
    Shape shape;
    if (index == DATA || !conv_guess(call, 1, out_dtype, &shape)) {
        return false;
    }
    if (index == WEIGHT) {
        *out_shape = shape;
        return true;
    }
    Tensor weight = tensor_view(*out_dtype, shape.rank, shape.dims, NULL);
    Deformation job;
    bool guessed = deformable_geometry(call, &weight, &job);
    if (guessed) {
        Shape logical = offset_shape(&job);
        guessed = layout_stored_shape(call, &job.image.layout, &logical, out_shape);
    }
    if (!guessed) {
        status_clear(&call->context->status);
    }
    return guessed;
}

static void sample_point(const Deformation *job, int64_t batch, double y, double x, double weight,
                         Terms channels, Blend *blend, void *pixel) {
    blend_start(blend, channels, pixel);
    if (job->fades_near_edges || !(y < 0 || x < 0)) {
        Taps taps[2];
        linear_taps(y, job->image.sizes[0], &taps[0]);
        linear_taps(x, job->image.sizes[1], &taps[1]);
        blend_add(blend, batch, taps, weight);
    }
    blend_finish(blend);
}

// The place is a row of the band's outputs and a row of taps, and has the pixels of each column of
// outputs and of taps.
static void sample_taps(const void *data, const int64_t *place, Blend *blend, void *pixels,
                        void *spare) {
    (void)spare;
    const Deformation *job = data;
    const WindowAxis down = job->conv.shape.window.axes[0];
    const WindowAxis across = job->conv.shape.window.axes[1];
    const int64_t row = job->first_row + place[0];
    const int64_t batch = row / down.out;
    const double top =
        (double)(row % down.out * down.stride + place[1] * down.dilation - down.pad_before);
    const int64_t pixel_size = job->image.channels * element_size(&job->image.pixels);
    Terms channels = {0, job->image.channels / job->groups};
    for (int64_t group = 0; group < job->groups; group++, channels.first += channels.count) {
        char *pixel = pixels;
        for (int64_t column = 0; column < across.out; column++) {
            int64_t tap =
                (((row * across.out + column) * job->groups + group) * down.kernel + place[1]) *
                across.kernel;
            for (int64_t i = 0; i < across.kernel; i++, tap++, pixel += pixel_size) {
                const double *shift = (const double *)job->offsets.data + 2 * tap;
                const double y = top + shift[0];
                const double x =
                    (double)(column * across.stride + i * across.dilation - across.pad_before) +
                    shift[1];
                const double weight = job->mask.data ? ((const double *)job->mask.data)[tap] : 1;
                if (!interpolate_few(&job->image, batch, y, x, weight, channels, (float *)pixel)) {
                    sample_point(job, batch, y, x, weight, channels, blend, pixel);
                }
            }
        }
    }
}

static const Layout CHANNELS_LAST = {"NHWC", 4, 4, {0, 3, 1, 2}};

// Computes so many rows of the batch's sums, which are channels-last, as one image.
static bool convolve_band(OpCall *call, const Deformation *job, int64_t rows, const Tensor *sums) {
    Conv conv = job->conv;
    conv.data = conv.result = CHANNELS_LAST;
    conv.shape.batch = 1;
    WindowAxis *axes = conv.shape.window.axes;
    axes[0].out = rows;
    for (int i = 0; i < 2; i++) {
        int64_t kernel = axes[i].kernel;
        axes[i] = (WindowAxis){axes[i].out * kernel, axes[i].out, kernel, kernel, .dilation = 1};
    }
    Shape shape = {4, {1, axes[0].in, axes[1].in, conv.shape.in_channels}};
    Tensor windows;
    if (!op_temporary(call, job->image.pixels.dtype, &shape, &windows)) {
        return false;
    }
    int64_t dims[] = {rows, axes[0].kernel, axes[1].in * conv.shape.in_channels};
    Tensor taps = tensor_view(windows.dtype, COUNT_OF(dims), dims, windows.data);
    size_t offset =
        (size_t)(job->first_row * sums->dims[2] * sums->dims[3]) * dtype_size(sums->dtype);
    int64_t band_dims[] = {1, rows, sums->dims[2], sums->dims[3]};
    Tensor band = tensor_view(sums->dtype, 4, band_dims, (char *)sums->data + offset);
    return image_fill(call, &job->image,
                      &(PixelJob){sample_taps, job, (double)(job->groups * axes[1].in)}, &taps) &&
           conv_compute(call, &conv, &windows, &call->in[WEIGHT], &band);
}

static bool deformable_kernel(OpCall *call) {
    Deformation job;
    if (!deformable_geometry(call, &call->in[WEIGHT], &job) || !image_load(call, &job.image) ||
        !layout_unpack(call, &job.image.layout, &call->in[OFFSET], DTYPE_FLOAT64, &job.offsets) ||
        (call->in_count > MASK &&
         !layout_unpack(call, &job.image.layout, &call->in[MASK], DTYPE_FLOAT64, &job.mask))) {
        return false;
    }
    const ConvShape *conv = &job.conv.shape;
    const WindowAxis *axes = conv->window.axes;
    Shape shape = {4, {conv->batch, axes[0].out, axes[1].out, conv->out_channels}};
    int64_t rows = conv->batch * axes[0].out;
    int64_t row_size = dims_product(
        (int64_t[]){axes[1].out, axes[0].kernel, axes[1].kernel, max_int(conv->in_channels, 1)}, 4);
    int64_t band = max_int(BAND_ELEMENTS / row_size, 1);
    Tensor sums;
    bool done = op_temporary(call, call->out[0].dtype, &shape, &sums);
    for (; done && job.first_row < rows; job.first_row += band) {
        Arena mark = call->context->scratch;
        done = convolve_band(call, &job, min_int(band, rows - job.first_row), &sums);
        arena_rewind(&call->context->scratch, mark);
    }
    Tensor planes;
    return done && layout_unpack(call, &CHANNELS_LAST, &sums, sums.dtype, &planes) &&
           layout_pack(call, &job.conv.result, &planes, &call->out[0]);
}

static const AttrSpec DEFORMABLE_ATTRS[] = {
    INTS_ATTR("strides", ATTR_POSITIVE, 1, 1),
    INTS_ATTR("padding", 0, 0, 0),
    INTS_ATTR("dilation", ATTR_POSITIVE, 1, 1),
    INT_ATTR("deformable_groups", ATTR_POSITIVE, 1),
    INT_ATTR("groups", ATTR_POSITIVE, 1),
    OPTIONAL_ATTR("channels", ATTR_INT, ATTR_NON_NEGATIVE),
    OPTIONAL_ATTR("kernel_size", ATTR_INTS, ATTR_POSITIVE),
    STRING_ATTR("data_layout", "NCHW"),
    STRING_ATTR("kernel_layout", "OIHW"),
    STRING_ATTR("out_layout", ""),
    OPTIONAL_ATTR("out_dtype", ATTR_DTYPE, 0),
    {0},
};

const Op deformable_ops[] = {
    {
        .name = "nn.deformable_conv2d",
        .summary = "A 2-D convolution whose taps are each displaced by an offset for each output.",
        .operands = OPERANDS({"data", FLOATS}, {"offset", FLOATS}, {"weight", FLOATS}),
        .attrs = DEFORMABLE_ATTRS,
        .shape = deformable_shape,
        .kernel = deformable_kernel,
        .guess = deformable_guess,
        .variant = 2, // the spatial rank, for `conv_geometry`
    },
    {
        .name = "nn.modulated_conv2d",
        .summary =
            "A deformable convolution in which every edge fades out, and a mask scales each tap.",
        .operands = OPERANDS({"data", FLOATS}, {"offset", FLOATS}, {"weight", FLOATS},
                             {"mask", FLOATS, OPERAND_OPTIONAL}),
        .attrs = DEFORMABLE_ATTRS,
        .shape = deformable_shape,
        .kernel = deformable_kernel,
        .traits = OP_IS_INTERNAL,
        .variant = 2,
    },
    {0},
};
