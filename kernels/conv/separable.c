// A depthwise convolution fused, row by row, with the convolutions around it. It reads floats in
// any case: bytes are widened once, into a ring of rows, or never leave that form.
#include "kernels/conv/sliding.h"
#include "kernels/conv/worker_blocks.h"
#include "vm/core/thread_pool.h"
#include "vm/value/broadcast.h"
#include "vm/value/scratch.h"

typedef struct SeparableJob {
    const ConvLayer *const *stages;
    const ConvLayer *last;
    const Tensor *image;
    DirectProduct expand;
    Sliding depthwise;
    Gemm project;
    // A ring of input rows, tagged with the last output row, and then room for two output rows.
    WorkerBlocks rows;
    int64_t ring_size;
} SeparableJob;

static int64_t row_size(const ConvLayer *layer) {
    return axis_from_end(&layer->shape.window, 1).out * layer->shape.out_channels;
}

// `row` is counted through the batch.
static void fill_row(const SeparableJob *job, int64_t row, float *to) {
    const SlidingRow *first_row = &job->depthwise.first_row;
    if (!job->stages[STAGE_EXPAND]) {
        int64_t count = first_row->in_width * first_row->channels;
        sliding_kernels()->centre_bytes(to, (const uint8_t *)job->image->data + row * count, count,
                                        job->image->dtype, job->stages[STAGE_DEPTHWISE]->zeros.a);
        return;
    }
    const int64_t *strides = job->expand.patches.strides;
    int64_t height = job->depthwise.height.in;
    Gemm gemm = job->expand.gemm;
    gemm.rows = first_row->in_width;
    gemm.a = (const char *)gemm.a + (row / height * strides[0] + row % height * strides[2]) *
                                        (int64_t)dtype_size(gemm.b->microkernel->a_dtype);
    gemm.c = to;
    gemm_run_here(&gemm);
}

// The input rows, counted through the batch, in the window of output row `index`.
static Terms rows_in_window(const WindowAxis *height, int64_t index) {
    int64_t top = index % height->out * height->stride - height->pad_before;
    int64_t first = max_int(top, 0);
    return (Terms){index / height->out * height->in + first,
                   min_int(top + window_span(height), height->in) - first};
}

// Brings into the ring the rows that output row `index` needs and that are not there already.
static void fill_ring(const SeparableJob *job, int64_t index, WorkerBlock *ring) {
    const WindowAxis *height = &job->depthwise.height;
    const SlidingRow *first_row = &job->depthwise.first_row;
    Terms wanted = rows_in_window(height, index);
    Terms held = ring->tag >= 0 && ring->tag < index ? rows_in_window(height, ring->tag) : (Terms){0};
    int64_t span = window_span(height);
    for (int64_t row = max_int(wanted.first, held.first + held.count);
         row < wanted.first + wanted.count; row++) {
        fill_row(job, row, ring->elements + row % span * first_row->in_width * first_row->channels);
    }
    ring->tag = index;
}

static void project_row(const SeparableJob *job, int64_t index, float *filtered) {
    Gemm gemm = job->project;
    int64_t count = row_size(job->stages[STAGE_DEPTHWISE]);
    int64_t first = index * gemm.rows * gemm.c_stride;
    gemm.a = filtered;
    if (gemm.b->microkernel->a_dtype == DTYPE_INT16) {
        dtype_convert(filtered + count, DTYPE_INT16, filtered, DTYPE_UINT8, (size_t)count);
        gemm.a = filtered + count;
    }
    gemm.c = (char *)gemm.c + first * output_size(&gemm.epilogue);
    gemm.epilogue = epilogue_from(&gemm.epilogue, first, 0);
    gemm_run_here(&gemm);
}

static void convolve_rows(void *data, int64_t begin, int64_t end, int worker) {
    const SeparableJob *job = data;
    bool projects = job->stages[STAGE_PROJECT];
    WorkerBlock *rows = worker_block(&job->rows, worker);
    int64_t out_row = row_size(job->last);
    for (int64_t index = begin; index < end; index++) {
        SlidingRow row =
            sliding_row(&job->depthwise, index, job->ring_size ? rows->elements : NULL);
        if (job->ring_size) {
            fill_ring(job, index, rows);
        }
        if (projects) {
            row.out = rows->elements + job->ring_size;
        }
        sliding_kernels()->slide_row(&row);
        if (projects) {
            project_row(job, index, row.out);
        }
        if (job->last->epilogue.post_ops) {
            element_run_range((void *)job->last->epilogue.post_ops, index * out_row,
                              (index + 1) * out_row, worker);
        }
    }
}

static bool prepare_projection(Context *context, SeparableJob *job, void *out) {
    const ConvLayer *project = job->stages[STAGE_PROJECT];
    job->project = (Gemm){.rows = axis_from_end(&project->shape.window, 1).out,
                          .a_stride = project->shape.in_channels,
                          .b = project->weights,
                          .packed = project->packed,
                          .c = out,
                          .c_stride = conv_out_stride(project),
                          .epilogue = project->epilogue};
    if (job->image->dtype == DTYPE_FLOAT32) {
        return true;
    }
    // No one else sees the bytes between the two, so their zero point can suit the microkernel.
    Epilogue *between = &job->depthwise.first_row.epilogue;
    ZeroPoints zeros = project->zeros;
    between->zero_point = (project->weights->microkernel->a_dtype == DTYPE_INT8 ? INT8_MIN : 0) -
                          (int32_t)floorf(between->low);
    zeros.a = between->zero_point;
    return gemm_prepare_terms(context, &job->project, zeros);
}

static double row_cost(const ConvLayer *const *stages) {
    double cost = 0;
    for (int i = 0; i < STAGE_COUNT; i++) {
        cost +=
            stages[i] ? (double)(row_size(stages[i]) * (stages[i]->weights->depth + 4)) / 16 : 0;
    }
    return cost;
}

// Rows are expanded from wherever they start, so the image needs its padding.
static bool prepare_expansion(Context *context, SeparableJob *job) {
    ConvLayer expand = *job->stages[STAGE_EXPAND];
    expand.may_skip_padding = false;
    return conv_describe_direct(context, &expand, job->image, &job->expand);
}

static bool run_by_rows(Context *context, const ConvLayer *const *stages, const Tensor *image,
                        void *out) {
    const ConvLayer *expand = stages[STAGE_EXPAND];
    const ConvLayer *depthwise = stages[STAGE_DEPTHWISE];
    const ConvLayer *project = stages[STAGE_PROJECT];
    bool has_bytes = image->dtype != DTYPE_FLOAT32;
    SeparableJob job = {stages, project ? project : depthwise, image};
    job.depthwise = sliding_depthwise(depthwise, image, project ? NULL : out);
    if ((expand && !prepare_expansion(context, &job)) ||
        (project && !prepare_projection(context, &job, out))) {
        return false;
    }
    if (expand || has_bytes) {
        const SlidingRow *row = &job.depthwise.first_row;
        job.ring_size =
            round_up(window_span(&job.depthwise.height) * row->in_width * row->channels + 1,
                     CACHE_LINE / sizeof(float));
        job.expand.gemm.epilogue.output = has_bytes ? OUTPUT_ROUNDED : OUTPUT_FLOATS;
    }
    return reserve_worker_blocks(context, job.ring_size + 2 * row_size(depthwise), &job.rows) &&
           parallel_for(context, image->dims[0] * job.depthwise.height.out, row_cost(stages),
                        convolve_rows, &job);
}

static bool run_in_turn(Context *context, const ConvLayer *const *stages, Tensor image, void *out) {
    int64_t dims[STAGE_COUNT][4];
    Stage last = stages[STAGE_PROJECT] ? STAGE_PROJECT : STAGE_DEPTHWISE;
    for (Stage i = stages[STAGE_EXPAND] ? STAGE_EXPAND : STAGE_DEPTHWISE; i <= last; i++) {
        const ConvShape *conv = &stages[i]->shape;
        const WindowAxis *axes = conv->window.axes;
        memcpy(dims[i], (int64_t[]){conv->batch, axes[0].out, axes[1].out, conv->out_channels},
               sizeof dims[i]);
        Tensor result = tensor_view(DTYPE_FLOAT32, COUNT_OF(dims[i]), dims[i], out);
        result.data = i == last ? out : scratch_buffer(context, result.count, sizeof(float));
        if (!result.data || (result.count && !(i == STAGE_DEPTHWISE ? conv_depthwise : conv_direct)(
                                                 context, stages[i], &image, result.data))) {
            return false;
        }
        image = result;
    }
    return true;
}

bool conv_separable(Context *context, const ConvLayer *const *stages, const Tensor *image,
                    void *out) {
    const Window *window = &stages[STAGE_DEPTHWISE]->shape.window;
    bool suits_rows = row_suits_separable(axis_from_end(window, 1).in) && image->count &&
                      window_inputs(window) && window_outputs(window);
    return suits_rows || image->dtype != DTYPE_FLOAT32 ? run_by_rows(context, stages, image, out)
                                                       : run_in_turn(context, stages, *image, out);
}
