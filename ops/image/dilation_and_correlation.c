// Operators that combine each pixel's neighbourhood with something else: dilation and correlation.
#include <math.h>

#include "ops/nn/window/layout.h"
#include "ops/nn/window/window.h"

// An item that costs more cycles than this looks out for a stop by itself.
enum { LONG_ITEM = 1 << 22 };

// Dilation works on float64 or on int64.
typedef union Wide {
    double real;
    uint64_t bits;
} Wide;

typedef struct Dilation {
    Layout data_layout;
    Layout weight_layout;
    Window window;
    Shape result;
    DType dtype;
    Tensor padded, weight, out;
    const Context *watched; // only for long items
} Dilation;

static bool must_stop(const Context *watched) { return watched && context_must_stop(watched); }

static bool dilation_geometry(const OpCall *call, Dilation *job) {
    Shape data, weight;
    int64_t strides[2], dilations[2];
    if (!layout_parse(call, "data_layout", "NCHW", &job->data_layout) ||
        !layout_parse(call, "kernel_layout", "IHW", &job->weight_layout) ||
        !layout_logical_shape(call, &job->data_layout, 0, &data) ||
        !layout_logical_shape(call, &job->weight_layout, 1, &weight) ||
        !op_expect_dim(call, "the channels of weight", data.dims[AXIS_CHANNEL], weight.dims[0]) ||
        !window_list(call, "strides", 2, strides) ||
        !window_list(call, "dilations", 2, dilations)) {
        return false;
    }
    if (weight.dims[1] == 0 || weight.dims[2] == 0) {
        return op_fail(call, "expected a window with elements, but found the weight %s",
                       tensor_label(&call->in[1]).text);
    }
    job->window = (Window){.rank = 2};
    for (int i = 0; i < 2; i++) {
        job->window.axes[i] = (WindowAxis){.in = data.dims[AXIS_SPATIAL + i],
                                           .kernel = weight.dims[1 + i],
                                           .stride = strides[i],
                                           .dilation = dilations[i]};
    }
    if (!window_read_padding(call, &job->window) || !window_slide(call, &job->window, false)) {
        return false;
    }
    job->result = window_result(&job->window, data.dims[AXIS_BATCH], data.dims[AXIS_CHANNEL]);
    job->dtype = attr_dtype(call, "out_dtype", call->in[0].dtype);
    return job->dtype != DTYPE_BOOL ||
           op_fail(call, "expected a numeric out_dtype, but found bool");
}

static bool dilation_shape(OpCall *call) {
    Dilation job;
    Shape stored;
    return dilation_geometry(call, &job) &&
           layout_stored_shape(call, &job.data_layout, &job.result, &stored) &&
           op_yield(call, job.dtype, &stored);
}

// Raises each of a row's outputs to its input plus `weight`.
static void raise_row(const Dilation *job, Wide *out, const Wide *in, Wide weight, bool is_first) {
    const WindowAxis *axis = &job->window.axes[1];
    if (dtype_in(job->dtype, FLOATS)) {
        for (int64_t x = 0; x < axis->out; x++) {
            double sum = in[x * axis->stride].real + weight.real;
            out[x].real = is_first || sum > out[x].real || sum != sum ? sum : out[x].real;
        }
        return;
    }
    // Integer sums wrap. Masked, and with their sign bit flipped, they order as unsigned numbers.
    uint64_t top_bit = (uint64_t)1 << (8 * dtype_size(job->dtype) - 1);
    uint64_t mask = 2 * top_bit - 1;
    uint64_t sign = dtype_in(job->dtype, SIGNED_INTEGERS) ? top_bit : 0;
    for (int64_t x = 0; x < axis->out; x++) {
        uint64_t sum = (in[x * axis->stride].bits + weight.bits) & mask;
        out[x].bits = is_first || (sum ^ sign) > (out[x].bits ^ sign) ? sum : out[x].bits;
    }
}

static void dilate_rows(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Dilation *job = data;
    const WindowAxis *down = &job->window.axes[0];
    const WindowAxis *across = &job->window.axes[1];
    int64_t taps = down->kernel * across->kernel;
    for (int64_t row = begin; row < end; row++) {
        int64_t plane = row / down->out;
        int64_t top = plane * job->padded.dims[2] + row % down->out * down->stride;
        const Wide *weights = (const Wide *)job->weight.data + plane % job->weight.dims[0] * taps;
        for (int64_t y = 0; y < down->kernel && !must_stop(job->watched); y++) {
            const Wide *in =
                (const Wide *)job->padded.data + (top + y * down->dilation) * job->padded.dims[3];
            for (int64_t x = 0; x < across->kernel; x++) {
                raise_row(job, (Wide *)job->out.data + row * across->out, in + x * across->dilation,
                          *weights++, x + y == 0);
            }
        }
    }
}

static bool dilation_kernel(OpCall *call) {
    Dilation job;
    if (!dilation_geometry(call, &job)) {
        return false;
    }
    DType wide = dtype_in(job.dtype, FLOATS) ? DTYPE_FLOAT64 : DTYPE_INT64;
    Tensor data, weight, logical;
    const WindowAxis *axes = job.window.axes;
    double cost = 60 + 3 * (double)axes[1].out * (double)axes[0].kernel * (double)axes[1].kernel;
    job.watched = cost > LONG_ITEM ? call->context : NULL;
    return op_convert(call, &call->in[0], job.dtype, &data) &&
           op_convert(call, &call->in[1], job.dtype, &weight) &&
           layout_unpack(call, &job.data_layout, &data, wide, &logical) &&
           layout_unpack(call, &job.weight_layout, &weight, wide, &job.weight) &&
           window_pad(call->context, &job.window, &logical, AXIS_SPATIAL, &(uint64_t){0},
                      &job.padded) &&
           layout_stage(call, &job.data_layout, &call->out[0], wide, &job.out) &&
           parallel_for(call->context, job.out.count / axes[1].out, cost, dilate_rows, &job) &&
           layout_pack(call, &job.data_layout, &job.out, &call->out[0]);
}

// The window covers a patch with all its displacements. Tensors have their channels last.
typedef struct Correlation {
    Layout layout;
    Window window;
    Shape result;
    int64_t patch, reach, step;
    int64_t shifts; // along one axis
    bool multiplies;
    Tensor padded[2], out;
    const Context *watched; // only for long items
} Correlation;

static bool correlation_geometry(const OpCall *call, Correlation *job) {
    *job = (Correlation){
        .window = {.rank = 2},
        .patch = attr_int(call, "kernel_size"),
        .reach = attr_int(call, "max_displacement"),
        .step = attr_int(call, "stride2"),
        .multiplies = attr_bool(call, "is_multiply"),
    };
    if (job->patch % 2 == 0) {
        return op_fail(call, "expected an odd kernel_size, but found %" PRId64, job->patch);
    }
    Shape first, second;
    bool ok = layout_parse(call, "layout", "NHWC", &job->layout) &&
              layout_logical_shape(call, &job->layout, 0, &first) &&
              layout_logical_shape(call, &job->layout, 1, &second);
    for (int i = 0; ok && i < first.rank; i++) {
        ok = op_expect_dim(call, "a dimension of data2", first.dims[i], second.dims[i]);
    }
    WindowAxis *axes = job->window.axes;
    for (int i = 0; ok && i < 2; i++) {
        axes[i] = (WindowAxis){.in = first.dims[1 + i],
                               .kernel = job->patch + 2 * job->reach,
                               .stride = attr_int(call, "stride1"),
                               .dilation = 1};
    }
    if (!ok || !window_read_padding(call, &job->window) ||
        !window_slide(call, &job->window, false)) {
        return false;
    }
    job->shifts = job->reach / job->step * 2 + 1;
    job->result = (Shape){
        4, {first.dims[0], axes[0].out, axes[1].out, dim_multiply(job->shifts, job->shifts)}};
    return true;
}

static bool correlation_shape(OpCall *call) {
    Correlation job;
    Shape stored;
    return correlation_geometry(call, &job) &&
           layout_stored_shape(call, &job.layout, &job.result, &stored) &&
           op_yield(call, call->in[0].dtype, &stored);
}

// The patches start at these pixels of the two padded images.
static double compare_patches(const Correlation *job, int64_t first, int64_t second) {
    const int64_t *dims = job->padded[0].dims;
    int64_t run = job->patch * dims[3];
    double sum = 0;
    for (int64_t y = 0; run > 0 && y < job->patch; y++) {
        const double *a = (const double *)job->padded[0].data + (first + y * dims[2]) * dims[3];
        const double *b = (const double *)job->padded[1].data + (second + y * dims[2]) * dims[3];
        for (int64_t i = 0; i < run; i++) {
            sum += job->multiplies ? a[i] * b[i] : fabs(a[i] - b[i]);
        }
    }
    return sum / (double)(run * job->patch);
}

// An item is one row of displacements of one output pixel.
static void correlate(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Correlation *job = data;
    const int64_t *dims = job->padded[0].dims;
    const WindowAxis *axes = job->window.axes;
    int64_t middle = job->shifts / 2;
    for (int64_t item = begin; item < end; item++) {
        int64_t pixel = item / job->shifts;
        int64_t row = pixel / axes[1].out;
        int64_t y = row / axes[0].out * dims[1] + row % axes[0].out * axes[0].stride + job->reach;
        int64_t first = y * dims[2] + pixel % axes[1].out * axes[1].stride + job->reach;
        int64_t second = first + (item % job->shifts - middle) * job->step * dims[2];
        double *out = (double *)job->out.data + item * job->shifts;
        for (int64_t shift = 0; shift < job->shifts && !must_stop(job->watched); shift++) {
            out[shift] = compare_patches(job, first, second + (shift - middle) * job->step);
        }
    }
}

static bool correlation_kernel(OpCall *call) {
    Correlation job;
    bool ok = correlation_geometry(call, &job);
    for (int i = 0; ok && i < 2; i++) {
        Tensor logical;
        ok = layout_unpack(call, &job.layout, &call->in[i], DTYPE_FLOAT64, &logical) &&
             window_pad(call->context, &job.window, &logical, 1, &(uint64_t){0}, &job.padded[i]);
    }
    if (!ok || !layout_stage(call, &job.layout, &call->out[0], DTYPE_FLOAT64, &job.out)) {
        return false;
    }
    double terms = (double)(job.patch * job.patch) * (double)(job.padded[0].dims[3] + 1);
    double cost = 100 + 4 * terms * (double)job.shifts;
    job.watched = cost > LONG_ITEM ? call->context : NULL;
    return parallel_for(call->context, job.out.count / job.shifts, cost, correlate, &job) &&
           layout_pack(call, &job.layout, &job.out, &call->out[0]);
}

const Op dilation_and_correlation_ops[] = {
    {
        .name = "image.dilation2d",
        .summary = "Grey-scale dilation: the largest sum of pixel and weight in each window.",
        .operands = OPERANDS({"data", NUMBERS}, {"weight", NUMBERS}),
        .attrs =
            ATTRS(INTS_ATTR("strides", ATTR_POSITIVE, 1, 1),
                  INTS_ATTR("padding", ATTR_NON_NEGATIVE, 0, 0),
                  INTS_ATTR("dilations", ATTR_POSITIVE, 1, 1), STRING_ATTR("data_layout", "NCHW"),
                  STRING_ATTR("kernel_layout", "IHW"), OPTIONAL_ATTR("out_dtype", ATTR_DTYPE, 0)),
        .shape = dilation_shape,
        .kernel = dilation_kernel,
    },
    {
        .name = "nn.correlation",
        .summary = "Compares each patch of one feature map with the displaced patches of another.",
        .operands = OPERANDS({"data1", FLOATS}, {"data2", FLOATS, OPERAND_LIKE_FIRST}),
        .attrs = ATTRS(INT_ATTR("kernel_size", ATTR_POSITIVE, 1),
                       INT_ATTR("max_displacement", ATTR_NON_NEGATIVE, 1),
                       INT_ATTR("stride1", ATTR_POSITIVE, 1), INT_ATTR("stride2", ATTR_POSITIVE, 1),
                       INTS_ATTR("padding", ATTR_NON_NEGATIVE, 0, 0),
                       BOOL_ATTR("is_multiply", true), STRING_ATTR("layout", "NCHW")),
        .shape = correlation_shape,
        .kernel = correlation_kernel,
    },
    {0},
};
