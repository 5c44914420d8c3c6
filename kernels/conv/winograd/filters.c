#include "kernels/conv/winograd/filters.h"

#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

WinogradFilters winograd_filters(const ConvShape *conv, WinogradMethod method, Weights weights) {
    WinogradFilters filters = {weights, method};
    weights_set_format(&filters.weights, WEIGHTS_FLOAT32);
    for (int i = 0; i < MAX_SPATIAL_RANK; i++) {
        filters.kernel[i] = (int32_t)axis_from_end(&conv->window, i + 1).kernel;
    }
    return filters;
}

static int64_t filter_channels(const WinogradFilters *filters) {
    return filters->weights.depth / filters->kernel[0] / filters->kernel[1] / filters->kernel[2];
}

// Along one of the method's axes, with a slice for each phase.
static int64_t filter_slices(const WinogradFilters *filters, int axis) {
    WinogradMethod method = filters->method;
    return slices_along(method, axis, filters->kernel[axis_place(method, axis) - 1]) *
           (transforms_axis(method, axis) ? method.stride : 1);
}

static int64_t count_steps(const WinogradFilters *filters) {
    return filter_slices(filters, AXIS_OUTER) * filter_slices(filters, AXIS_DOWN) *
           filter_slices(filters, AXIS_ACROSS) * filter_channels(filters);
}

FilterSlice find_filter_slice(const WinogradFilters *filters, const float *panel, int64_t column,
                              int64_t first, int64_t most) {
    WinogradMethod method = filters->method;
    int64_t channels = filter_channels(filters);
    int64_t width = panel_columns(&filters->weights, column);
    FilterSlice slice = {.steps = min_int(most, channels - first % channels), width};
    int64_t strides[] = {channels, channels * filters->kernel[0],
                         channels * filters->kernel[0] * filters->kernel[1]};
    int64_t start = first % channels;
    int64_t taps[MAX_SPATIAL_RANK];
    for (int64_t i = AXIS_ACROSS, rest = first / channels; i >= 0; i--) {
        int axis = (int)i;
        int back = axis_place(method, axis) - 1;
        int64_t tap =
            rest % filter_slices(filters, axis) * (method.line ? slice_taps(method, axis) : 1);
        rest /= filter_slices(filters, axis);
        start += tap * strides[back];
        taps[i] = min_int(ceil_divide(filters->kernel[back] - tap, method.stride),
                          slice_taps(method, axis));
    }
    int64_t down = strides[axis_place(method, AXIS_DOWN) - 1] * method.stride;
    int64_t across = strides[axis_place(method, AXIS_ACROSS) - 1] * method.stride;
    for (int y = 0; y < taps[AXIS_DOWN]; y++) {
        for (int x = 0; x < taps[AXIS_ACROSS]; x++) {
            slice.taps[y * slice_taps(method, AXIS_ACROSS) + x] =
                panel + (start + y * down + x * across) * width;
        }
    }
    return slice;
}

int64_t winograd_packed_size(const WinogradFilters *filters) {
    const Weights *weights = &filters->weights;
    return patch_positions(filters->method) * count_steps(filters) *
           round_up(weights->columns, weights->microkernel->lanes) * (int64_t)sizeof(float);
}

typedef struct PackingJob {
    const WinogradFilters *filters;
    float *packed;
    float *panels; // one for each worker
} PackingJob;

static void transform_panels(void *data, int64_t begin, int64_t end, int worker) {
    const PackingJob *job = data;
    const WinogradFilters *filters = job->filters;
    const Weights *weights = &filters->weights;
    int64_t steps = count_steps(filters);
    float *panel = job->panels + worker * weights->depth * weights->panel_width;
    for (int64_t item = begin; item < end; item++) {
        int64_t column = item * weights->panel_width;
        float *out = job->packed + column * patch_positions(filters->method) * steps;
        pack_panel(weights, 0, column, 0, weights->depth, panel);
        for (int64_t step = 0; step < steps; step += filter_channels(filters)) {
            FilterSlice slice = find_filter_slice(filters, panel, column, step, steps);
            winograd_kernels()->transform_weights(filters->method, &slice, out + step * slice.width,
                                                  steps * slice.width);
        }
    }
}

bool winograd_pack(Context *context, const WinogradFilters *filters, void *packed) {
    const Weights *weights = &filters->weights;
    int64_t panel = weights->depth * weights->panel_width;
    PackingJob job = {filters, packed,
                      scratch_buffer(context, panel * context->thread_count, sizeof(float))};
    return job.panels && parallel_for(context, ceil_divide(weights->columns, weights->panel_width),
                                      2 * (double)panel, transform_panels, &job);
}
