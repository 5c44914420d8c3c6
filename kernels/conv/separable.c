// A depthwise convolution fused, row by row, with the convolutions around it.
#include "kernels/conv/sliding.h"
#include "kernels/conv/worker_blocks.h"
#include "vm/core/thread_pool.h"
#include "vm/value/broadcast.h"

typedef struct SeparableJob {
    const ConvLayer *const *stages;
    const ConvLayer *last;
    DirectProduct expand;
    Sliding depthwise;
    Gemm project;
    // A ring of expanded rows, tagged with the row that it ends at, and then one filtered row.
    WorkerBlocks rows;
    int64_t ring_size;
} SeparableJob;

static int64_t row_size(const ConvLayer *layer) {
    return layer->shape.window.axes[1].out * layer->shape.out_channels;
}

// Brings into the ring the rows that output row `index` needs and that are not there already.
static void expand_rows(const SeparableJob *job, int64_t index, WorkerBlock *ring) {
    const WindowAxis *height = &job->depthwise.height;
    const int64_t *strides = job->expand.patches.strides;
    int64_t image = index / height->out;
    int64_t top = index % height->out * height->stride - height->pad_before;
    int64_t first = image * height->in + max_int(top, 0);
    int64_t end = image * height->in + min_int(top + height->kernel, height->in);
    Gemm gemm = job->expand.gemm;
    gemm.rows = job->depthwise.first_row.in_width;
    for (int64_t row = ring->tag > first && ring->tag < end ? ring->tag : first; row < end; row++) {
        gemm.a = (const float *)job->expand.gemm.a + image * strides[0] +
                 row % height->in * strides[2];
        gemm.c = ring->elements + row % height->kernel * gemm.rows * gemm.c_stride;
        gemm_run_here(&gemm);
    }
    ring->tag = end;
}

static void convolve_rows(void *data, int64_t begin, int64_t end, int worker) {
    const SeparableJob *job = data;
    bool expands = job->stages[STAGE_EXPAND];
    bool projects = job->stages[STAGE_PROJECT];
    WorkerBlock *rows = worker_block(&job->rows, worker);
    int64_t out_row = row_size(job->last);
    for (int64_t index = begin; index < end; index++) {
        SlidingRow row = sliding_row(&job->depthwise, index, expands ? rows->elements : NULL);
        if (expands) {
            expand_rows(job, index, rows);
        }
        if (projects) {
            row.out = rows->elements + job->ring_size;
        }
        sliding_kernels()->slide_row(&row);
        if (projects) {
            Gemm gemm = job->project;
            gemm.a = row.out;
            gemm.c = (float *)gemm.c + index * out_row;
            gemm.epilogue = epilogue_from(&gemm.epilogue, index * out_row, 0);
            gemm_run_here(&gemm);
        }
        if (job->last->epilogue.post_ops) {
            element_run_range((void *)job->last->epilogue.post_ops, index * out_row,
                              (index + 1) * out_row, worker);
        }
    }
}

bool conv_separable(Context *context, const ConvLayer *const *stages, const Tensor *image,
                    float *out) {
    const ConvLayer *expand = stages[STAGE_EXPAND];
    const ConvLayer *depthwise = stages[STAGE_DEPTHWISE];
    const ConvLayer *project = stages[STAGE_PROJECT];
    SeparableJob job = {stages, project ? project : depthwise};
    job.depthwise = sliding_depthwise(depthwise, image, project ? NULL : out);
    if (expand) {
        if (!conv_describe_direct(context, expand, image, &(float){0}, &job.expand)) {
            return false;
        }
        job.ring_size =
            round_up(job.depthwise.height.kernel * row_size(expand), CACHE_LINE / sizeof(float));
    }
    if (project) {
        job.project = (Gemm){.rows = project->shape.window.axes[1].out,
                             .a_stride = project->shape.in_channels,
                             .b = project->weights,
                             .packed = project->packed,
                             .c = out,
                             .c_stride = project->shape.out_channels,
                             .epilogue = project->epilogue};
    }
    double cost = 0;
    for (int i = 0; i < STAGE_COUNT; i++) {
        cost += stages[i] ? (double)(row_size(stages[i]) * (stages[i]->weights->depth + 4)) / 16 : 0;
    }
    return reserve_worker_blocks(context, job.ring_size + row_size(depthwise), &job.rows) &&
           parallel_for(context, image->dims[0] * job.depthwise.height.out, cost, convolve_rows,
                        &job);
}
