// Tuned float32 depthwise convolution and pooling.
#include "kernels/conv/sliding.h"

#include "ops/lower/channels_last.h"
#include "ops/lower/image/image.h"
#include "ops/lower/lowerings.h"
#include "vm/value/broadcast.h"

SlidingRow sliding_row(const SlidingJob *job, int64_t index, const float *ring) {
    const WindowAxis *height = &job->height;
    SlidingRow row = job->first_row;
    int64_t in_row = row.in_width * row.channels;
    int64_t y = index % height->out;
    int64_t top = y * height->stride - height->pad_before;
    Terms taps = terms_within(top, height->dilation, height->kernel, height->in);
    row.row_count = taps.count;
    if (taps.count) {
        int64_t first = index / height->out * height->in + top + taps.first * height->dilation;
        row.in = ring ? ring : row.in;
        row.start = (ring ? first % height->kernel : first) * in_row;
        row.row_step = taps.count > 1 ? height->dilation * in_row : 0;
        row.ring_size = ring ? height->kernel * in_row : INT64_MAX;
    }
    if (row.out) {
        row.out += index * row.out_width * row.channels;
    }
    row.finish = finish_from(&row.finish, index * row.out_width * row.channels, 0);
    if (row.weights) {
        row.weights += taps.first * row.kernel * row.group * row.weight_stride;
    }
    row.row_divisor =
        job->pool && job->pool->window.rank > 1 ? (float)pool_divisor(job->pool, 0, y) : 1;
    return row;
}

static void slide_rows(void *data, int64_t begin, int64_t end, int worker) {
    const SlidingJob *job = data;
    for (int64_t index = begin; index < end; index++) {
        SlidingRow row = sliding_row(job, index, NULL);
        sliding_kernels()->slide_row(&row);
        if (job->epilogue) {
            int64_t length = row.out_width * row.channels;
            element_run_range((void *)job->epilogue, index * length, (index + 1) * length, worker);
        }
    }
}

bool run_sliding(const SlidingJob *job) {
    const SlidingRow *row = &job->first_row;
    int64_t length = row->out_width * row->channels;
    double taps = (double)min_int(row->kernel, row->in_width) *
                  (double)min_int(job->height.kernel, job->height.in);
    return parallel_for(job->call->context, job->call->out[0].count / length,
                        (double)length * (0.5 + taps * (double)row->group / 8), slide_rows,
                        (void *)job);
}

static SlidingJob sliding_job(const OpCall *call, SlidingKind kind, const Window *window,
                              int64_t channels) {
    WindowAxis width = axis_from_end(window, 1);
    SlidingRow row = {kind,
                      call->in[0].data,
                      .channels = channels,
                      .in_width = width.in,
                      .out_width = width.out,
                      .kernel = width.kernel,
                      .stride = width.stride,
                      .dilation = width.dilation,
                      .pad = width.pad_before,
                      .group = 1,
                      .out = call->out[0].data};
    return (SlidingJob){call, NULL, axis_from_end(window, 2), row, call->epilogue};
}

SlidingJob depthwise_job(const OpCall *call, const Conv *conv, const float *weights,
                         Finish finish) {
    SlidingJob job = sliding_job(call, SLIDING_WEIGHTED, &conv->window, conv->out_channels);
    job.first_row.weights = weights;
    job.first_row.weight_stride = round_up(conv->out_channels, gemm_kernels()->lanes);
    job.first_row.group = conv->in_channels / conv->groups;
    job.first_row.finish = finish;
    job.epilogue = tuned_epilogue(call);
    return job;
}

static bool pool_kernel(OpCall *call) {
    OriginalCall original;
    Pool pool;
    tuned_original(call, &original);
    if (!pool_geometry(&original.call, 0, &pool)) {
        return false;
    }
    SlidingJob job = sliding_job(call, pool.is_average ? SLIDING_AVERAGE : SLIDING_MAXIMUM,
                                 &pool.window, pool.channels);
    if (!pool.is_average) {
        return run_sliding(&job);
    }
    int last = pool.window.rank - 1;
    float *divisors = op_scratch(call, pool.window.axes[last].out, sizeof *divisors);
    for (int64_t x = 0; divisors && x < pool.window.axes[last].out; x++) {
        divisors[x] = (float)pool_divisor(&pool, last, x);
    }
    job.pool = &pool;
    job.first_row.divisors = divisors;
    return divisors && run_sliding(&job);
}

// Whether every window of a maximum is sure to hold an element.
static bool windows_are_filled(const Pool *pool) {
    bool filled = true;
    for (int i = 0; i < pool->window.rank; i++) {
        const WindowAxis *axis = &pool->window.axes[i];
        bool ends_inside =
            dim_is_known(axis->in)
                ? axis->in > 0 && (axis->out - 1) * axis->stride - axis->pad_before < axis->in
                : axis->stride + axis->pad_after <= axis->kernel;
        filled &= axis->dilation == 1 &&
                  (!dim_is_known(axis->kernel) || (axis->pad_before < axis->kernel && ends_inside));
    }
    return filled;
}

void lower_pool(Graph *graph, const Node *node, Wire **results) {
    static const Tuning TUNING = {.takes_epilogue = true};
    OpCall call = node_call(graph, node);
    Pool pool;
    if (graph->failed || !is_all_float32(node) || !pool_geometry(&call, 0, &pool)) {
        return;
    }
    bool transposes = is_channels_first(&pool.layout) && has_channels_last_form(node->in[0]);
    bool may_vary = node->op->variant & POOL_ADAPTIVE && (pool.is_adaptive || !node->is_static);
    if (!(transposes || is_channels_last(&pool.layout)) || may_vary ||
        !(pool.is_average || windows_are_filled(&pool))) {
        return;
    }
    results[0] = add_channels_last(graph, node, &pool.layout, pool.channels, pool_kernel, &TUNING);
}
