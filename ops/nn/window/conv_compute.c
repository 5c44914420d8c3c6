// Convolutions of any dtype and layout, transposed or not, as correlations.
#include "ops/nn/gemm.h"
#include "ops/nn/window/correlation.h"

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
static bool add_phase(const OpCall *call, const Conv *conv, const int64_t *first_taps,
                      const Tensor *data, View weight, const Tensor *out) {
    Conv phase = *conv;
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
    void *taps = op_scratch(call, weight_count, dtype_size(out->dtype));
    return taps && view_pack(call->context, taps, &weight) &&
           correlate(call, &phase, data->dtype, data->data, taps, &to);
}

static bool spread(const OpCall *call, const Conv *conv, const Tensor *data, const Tensor *weight,
                   const Tensor *out) {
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
    View by_output = view_reshaped(weight, split.dims, split.rank);
    View by_group = view_permuted(&by_output, (const int[]){1, 0, 2, 3, 4, 5});
    bool done = !leaves_gaps || fill_zeros(call, out);
    for (int64_t i = 0; done && i < dims_product(phases, MAX_SPATIAL_RANK); i++) {
        int64_t first_taps[] = {i % phases[0], i / phases[0] % phases[1],
                                i / phases[0] / phases[1]};
        Arena mark = call->context->scratch;
        done =
            add_phase(call, conv, first_taps, data, by_group, out) && context_poll(call->context);
        arena_rewind(&call->context->scratch, mark);
    }
    return done;
}

// The factors are in logical order, and have a dtype that a Gemm takes.
static bool convolve(const OpCall *call, const Conv *conv, const Tensor *data, const Tensor *weight,
                     const Tensor *out) {
    Tensor sums;
    if (!layout_stage(call, &conv->result, out, gemm_dtype(out->dtype), &sums)) {
        return false;
    }
    View to = view_of(&sums);
    return (conv->is_transposed
                ? spread(call, conv, data, weight, &sums)
                : correlate(call, conv, data->dtype, data->data, weight->data, &to)) &&
           layout_pack(call, &conv->result, &sums, out);
}

// Channels are paired within their groups.
bool conv_of_pairs(const OpCall *call, const Conv *conv, const Factor *factors, const Tensor *out) {
    int64_t inputs = conv->in_channels / conv->groups;
    Conv halved = *conv;
    halved.in_channels = ceil_divide(inputs, 2) * conv->groups;
    Tensor pairs[2];
    for (int i = 0; i < 2; i++) {
        int64_t plane = dims_product(factors[i].elements.dims + AXIS_SPATIAL, conv->window.rank);
        if (!pair_up(call, &factors[i], inputs, plane, &pairs[i])) {
            return false;
        }
    }
    return convolve(call, &halved, &pairs[0], &pairs[1], out);
}

bool conv_compute(const OpCall *call, const Conv *conv, const Tensor *data, const Tensor *weight,
                  const Tensor *out) {
    if (data->count == 0) {
        return fill_zeros(call, out);
    }
    Tensor images;
    Tensor filters;
    if (!layout_unpack(call, &conv->data, data, data->dtype, &images) ||
        !layout_unpack(call, &conv->weight, weight, weight->dtype, &filters)) {
        return false;
    }
    Factor narrow[] = {{images}, {filters}};
    if (can_pair(call, narrow, out->dtype)) {
        return conv_of_pairs(call, conv, narrow, out);
    }
    return gemm_operand(call, &images, out->dtype, &images) &&
           gemm_operand(call, &filters, out->dtype, &filters) &&
           convolve(call, conv, &images, &filters, out);
}
