// Each channel is padded, and split by the stride into planes in which the next output reads the
// next element. A tap is then one run of a plane. That run passes through the margin at the end of
// each row, which gives some columns of the product that are not outputs.
#include "ops/nn/window/correlation.h"

#include "ops/nn/gemm.h"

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
    int64_t groups;
    int64_t weight_step; // from one group to the next, in bytes
    int64_t data_step;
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

static bool fill_plane(const OpCall *call, const Correlation *job, View from, int64_t plane) {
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
    return view_copy(call->context, &to, &from) && context_poll(call->context);
}

static bool split_data(const OpCall *call, const Conv *conv, DType dtype, const void *data,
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
    bool done = is_ready || (op_temporary(call, dtype, &job->shape, &job->planes) &&
                             fill_zeros(call, &job->planes));
    if (done) {
        job->view = view_of(&job->planes);
    }
    for (int64_t i = 0; done && !is_ready && i < dims_product(job->shape.dims + 1, job->rank);
         i++) {
        done = fill_plane(call, job, from, i);
    }
    return done;
}

// For each channel of a group and each of its taps. The list grows by an axis at a time.
static const int64_t *find_taps(const OpCall *call, const Correlation *job, int64_t inputs,
                                int64_t depth) {
    int64_t *offsets = op_scratch(call, depth, sizeof *offsets);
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

static void locate_group(const void *source, int64_t index, Matrix *weight, Matrix *data) {
    const Correlation *job = source;
    weight->data += index % job->groups * job->weight_step;
    data->data += index * job->data_step;
}

static bool same_strides(const View *a, const View *b) {
    bool same = true;
    for (int i = 0; i < a->rank; i++) {
        same &= a->axes[i].size == 1 || a->axes[i].stride == b->axes[i].stride;
    }
    return same;
}

bool correlate(const OpCall *call, const Conv *conv, DType dtype, const void *data,
               const void *weight, const View *out) {
    Correlation job = {conv->window.rank, .groups = conv->groups};
    if (!split_data(call, conv, dtype, data, &job)) {
        return false;
    }
    int64_t size = (int64_t)dtype_size(dtype);
    int64_t inputs = conv->in_channels / conv->groups;
    Gemm gemm = {dtype,
                 conv->batch * conv->groups,
                 conv->out_channels / conv->groups,
                 1,
                 inputs,
                 .right = {job.view.data, 0, size},
                 .locate = locate_group,
                 .source = &job};
    View sums = *out;
    for (int i = 0; i < job.rank; i++) {
        int64_t stride = job.view.axes[1 + job.rank + i].stride;
        sums.axes[AXIS_SPATIAL + i].stride = stride;
        gemm.columns += (conv->window.axes[i].out - 1) * stride / size;
        gemm.depth *= conv->window.axes[i].kernel;
    }
    sums.axes[AXIS_CHANNEL].stride = gemm.columns * size;
    sums.axes[AXIS_BATCH].stride = dim_multiply(conv->out_channels, gemm.columns * size);
    gemm.left = (Matrix){weight, gemm.depth * size, size};
    gemm.row_offsets = find_taps(call, &job, inputs, gemm.depth);
    job.weight_step = gemm.rows * gemm.left.row_stride;
    job.data_step = inputs * job.view.axes[0].stride;
    bool is_direct = same_strides(&sums, out);
    gemm.out = sums.data =
        is_direct ? out->data : op_scratch(call, conv->batch, (size_t)sums.axes[AXIS_BATCH].stride);
    return gemm.row_offsets && gemm.out && gemm_run(call, &gemm) &&
           (is_direct || view_copy(call->context, out, &sums));
}
