// Convolution of channels-first images, with pixels in the vectors: a matrix product of the filters
// and an im2col matrix whose rows are shifted views of the data.
//
// Each channel is padded, and split by the stride into planes in which the next output reads the
// next element. A tap is then one run of a plane. That run passes through the margin at the end of
// each row, which gives some columns of the product that are not outputs.
#include "kernels/conv/conv.h"
#include "kernels/copy/strided.h"
#include "vm/value/scratch.h"

// Tap `t` of an axis starts `t / period * step` into plane `t % period`.
typedef struct Split {
    WindowAxis axis;
    int64_t period;
    int64_t step;
    int64_t length;
} Split;

typedef struct Correlation {
    int rank;
    Split splits[MAX_SPATIAL_RANK];
    Shape shape; // of the split data: (channels of the batch, planes of each axis, their lengths)
    Tensor planes;
    View view;
} Correlation;

// Where a margin would be most of the work, or of the memory, each tap has a plane to itself.
static Split split_axis(const WindowAxis *axis, bool is_outermost) {
    Split split = {*axis, min_int(window_period(axis), axis->kernel)};
    split.step = split.period * axis->dilation / axis->stride;
    int64_t margin = (axis->kernel - 1) / split.period * split.step;
    if (split.step > axis->out || (!is_outermost && margin > 2 * axis->out)) {
        return (Split){*axis, axis->kernel, 0, axis->out};
    }
    split.length = axis->out + margin;
    return split;
}

static bool fill_plane(Context *context, const Correlation *job, View from, int64_t plane) {
    View to = {job->view.data, job->view.element_size, 1 + job->rank, {job->view.axes[0]}};
    for (int i = job->rank; i > 0; i--) {
        const Split *split = &job->splits[i - 1];
        int64_t tap = plane % split->period;
        int64_t start = tap * split->axis.dilation - split->axis.pad_before;
        Terms inside = terms_within(start, split->axis.stride, split->length, split->axis.in);
        if (!inside.count) {
            return true;
        }
        to.data += tap * job->view.axes[i].stride;
        to.axes[i] = job->view.axes[job->rank + i];
        view_slice(&to, i, inside.first, inside.count, 1);
        view_slice(&from, i, start + inside.first * split->axis.stride, inside.count,
                   split->axis.stride);
        plane /= split->period;
    }
    return view_copy(context, &to, &from) && context_poll(context);
}

static bool split_data(Context *context, const ConvShape *conv, DType dtype, const void *data,
                       Correlation *job) {
    Shape whole = {1, {conv->batch * conv->in_channels}};
    job->shape = (Shape){1 + 2 * job->rank, {whole.dims[0]}};
    bool is_ready = true;
    for (int i = 0; i < job->rank; i++) {
        const WindowAxis *axis = &conv->window.axes[i];
        const Split *split = &job->splits[i];
        job->splits[i] = split_axis(axis, i == 0);
        job->shape.dims[1 + i] = split->period;
        job->shape.dims[1 + job->rank + i] = split->length;
        shape_push(&whole, axis->in);
        is_ready &= split->period == 1 && axis->stride == 1 && !axis->pad_before &&
                    split->length == axis->in;
    }
    job->planes = tensor_view(dtype, job->shape.rank, job->shape.dims, (void *)data);
    View from = view_reshaped(&job->planes, whole.dims, whole.rank);
    bool done = is_ready || (scratch_tensor(context, dtype, &job->shape, &job->planes) &&
                             fill_zeros(context, &job->planes));
    if (done) {
        job->view = view_of(&job->planes);
    }
    for (int64_t i = 0; done && !is_ready && i < dims_product(job->shape.dims + 1, job->rank);
         i++) {
        done = fill_plane(context, job, from, i);
    }
    return done;
}

// For each channel of a group and each of its taps. The list grows by an axis at a time.
static const int64_t *find_taps(Context *context, const Correlation *job, int64_t inputs,
                                int64_t depth) {
    int64_t *offsets = scratch_buffer(context, depth, sizeof *offsets);
    if (!offsets) {
        return NULL;
    }
    offsets[0] = 0;
    for (int64_t i = job->rank, count = 1; i >= 0; i--) {
        Split split = i ? job->splits[i - 1] : (Split){{.kernel = inputs}, inputs};
        for (int64_t tap = 1; tap < split.axis.kernel; tap++) {
            int64_t shift = tap % split.period * job->view.axes[i].stride +
                            tap / split.period * split.step * job->view.axes[job->rank + i].stride;
            for (int64_t k = 0; k < count; k++) {
                offsets[tap * count + k] = offsets[k] + shift;
            }
        }
        count *= split.axis.kernel;
    }
    return offsets;
}

static bool same_strides(const View *a, const View *b) {
    bool same = true;
    for (int i = 0; i < a->rank; i++) {
        same &= a->axes[i].size == 1 || a->axes[i].stride == b->axes[i].stride;
    }
    return same;
}

static bool correlate(Context *context, const ConvShape *conv, DType dtype, const void *data,
                      const void *filters, const View *out) {
    Correlation job = {conv->window.rank};
    if (!split_data(context, conv, dtype, data, &job)) {
        return false;
    }
    int64_t size = (int64_t)dtype_size(dtype);
    int64_t inputs = conv->in_channels / conv->groups;
    int64_t outputs = conv->out_channels / conv->groups;
    int64_t depth = inputs * window_taps(&conv->window);
    int64_t columns = 1;
    View sums = *out;
    for (int i = 0; i < job.rank; i++) {
        int64_t stride = job.view.axes[1 + job.rank + i].stride;
        sums.axes[AXIS_SPATIAL + i].stride = stride;
        columns += (conv->window.axes[i].out - 1) * stride / size;
    }
    sums.axes[AXIS_CHANNEL].stride = columns * size;
    sums.axes[AXIS_BATCH].stride = dim_multiply(conv->out_channels, columns * size);
    bool is_direct = columns == window_outputs(&conv->window) && same_strides(&sums, out);
    if (!is_direct) {
        sums.data = scratch_buffer(context, conv->batch, (size_t)sums.axes[AXIS_BATCH].stride);
    }
    Weights im2col = weights_of_matrix(job.view.data, dtype, depth, columns, false);
    im2col.matrix_stride = inputs * job.view.axes[0].stride / size;
    im2col.depth_stride = 0;
    im2col.row_offsets = find_taps(context, &job, inputs, depth);
    Gemm gemm = {
        .rows = outputs,
        .a = filters,
        .a_stride = depth,
        .b = &im2col,
        .c = sums.data,
        .c_stride = columns,
        .epilogue = NO_EPILOGUE,
        .batch_rank = 2,
        .batch = (BatchAxis[]){{conv->batch, 0, conv->groups}, {conv->groups, 1, 1}},
        .a_matrix_stride = outputs * depth,
        .c_matrix_stride = outputs * columns,
    };
    return im2col.row_offsets && sums.data && gemm_run(context, &gemm) &&
           (is_direct || view_copy(context, out, &sums));
}

// Along an axis of a transposed convolution, the taps that are a period apart reach the same
// outputs, which are a stride apart. Each such phase is an ordinary correlation with those taps in
// reverse, so no time is spent on the gaps that a stride leaves.
static WindowAxis phase_axis(const WindowAxis *axis, int64_t first_tap, int64_t *out_first_output) {
    int64_t period = window_period(axis);
    int64_t reach = first_tap * axis->dilation - axis->pad_before;
    int64_t whole_strides = dim_divide(reach, axis->stride);
    *out_first_output = reach - whole_strides * axis->stride;
    WindowAxis phase = {
        .in = axis->in,
        .out = ceil_divide(axis->out - *out_first_output, axis->stride),
        .kernel = ceil_divide(axis->kernel - first_tap, period),
        .stride = 1,
        .dilation = period * axis->dilation / axis->stride,
    };
    phase.pad_before = whole_strides + (phase.kernel - 1) * phase.dilation;
    return phase;
}

// `weight` has the axes (groups, outputs, inputs, taps...).
static bool add_phase(Context *context, const ConvShape *conv, const int64_t *first_taps,
                      const void *data, View weight, const Tensor *out) {
    ConvShape phase = *conv;
    View to = view_of(out);
    int64_t weight_count = conv->in_channels / conv->groups * conv->out_channels;
    for (int i = 0; i < conv->window.rank; i++) {
        const WindowAxis *whole = &conv->window.axes[i];
        int64_t first_output;
        WindowAxis axis = phase_axis(whole, first_taps[i], &first_output);
        if (axis.out <= 0) {
            return true;
        }
        int64_t period = window_period(whole);
        view_slice(&weight, 1 + AXIS_SPATIAL + i, first_taps[i] + (axis.kernel - 1) * period,
                   axis.kernel, -period);
        view_slice(&to, AXIS_SPATIAL + i, first_output, axis.out, whole->stride);
        weight_count *= axis.kernel;
        phase.window.axes[i] = axis;
    }
    void *taps = scratch_buffer(context, weight_count, dtype_size(out->dtype));
    return taps && view_pack(context, taps, &weight) &&
           correlate(context, &phase, out->dtype, data, taps, &to);
}

static bool correlate_phases(Context *context, const ConvShape *conv, const void *data,
                             const void *filters, const Tensor *out) {
    Shape split = {
        3, {conv->out_channels / conv->groups, conv->groups, conv->in_channels / conv->groups}};
    int64_t phases[MAX_SPATIAL_RANK] = {1, 1, 1};
    bool leaves_gaps = false;
    for (int i = 0; i < conv->window.rank; i++) {
        const WindowAxis *axis = &conv->window.axes[i];
        shape_push(&split, axis->kernel);
        phases[i] = min_int(window_period(axis), axis->kernel);
        leaves_gaps |= phases[i] < axis->stride;
    }
    Tensor stored = tensor_view(out->dtype, split.rank, split.dims, (void *)filters);
    View by_output = view_of(&stored);
    View by_group = view_permuted(&by_output, (const int[]){1, 0, 2, 3, 4, 5});
    bool done = !leaves_gaps || fill_zeros(context, out);
    for (int64_t i = 0; done && i < dims_product(phases, MAX_SPATIAL_RANK); i++) {
        int64_t first_taps[] = {i % phases[0], i / phases[0] % phases[1],
                                i / phases[0] / phases[1]};
        Arena mark = context->scratch;
        done = add_phase(context, conv, first_taps, data, by_group, out) && context_poll(context);
        arena_rewind(&context->scratch, mark);
    }
    return done;
}

bool conv_planar(Context *context, const ConvShape *conv, const void *data, const void *filters,
                 const Tensor *out) {
    View to = view_of(out);
    return conv->is_transposed ? correlate_phases(context, conv, data, filters, out)
                               : correlate(context, conv, out->dtype, data, filters, &to);
}
