// A depthwise convolution fused, row by row, with the convolutions around it. It reads floats in
// any case: bytes are widened once, into a ring of rows, or never leave that form.
#include "kernels/conv/depthwise.h"
#include "kernels/conv/worker_blocks.h"
#include "kernels/gemm/floors.h"
#include "vm/core/thread_pool.h"
#include "vm/value/broadcast.h"
#include "vm/value/scratch.h"

// What a band reads and writes between the stages stays well inside the second-level cache.
enum { BAND_ELEMENTS = 64 << 10 };

typedef struct SeparableJob {
    const ConvLayer *const *stages;
    const ConvLayer *last;
    const Tensor *image;
    DirectProduct expand;
    Sliding depthwise;
    Gemm project;
    // A ring of input rows, tagged with the last band, and then twice the room for a band.
    WorkerBlocks rows;
    int64_t ring_size;
} SeparableJob;

static int64_t row_size(const ConvLayer *layer) {
    return axis_from_end(&layer->shape.window, 1).out * layer->shape.out_channels;
}

// For rows of one image, which are counted through the batch.
static void fill_rows(const SeparableJob *job, int64_t row, int64_t count, float *to) {
    const SlidingRow *first_row = &job->depthwise.first_row;
    if (!job->stages[STAGE_EXPAND]) {
        int64_t size = first_row->in_width * first_row->in_channels;
        sliding_kernels()->centre_bytes(to, (const uint8_t *)job->image->data + row * size,
                                        count * size, job->image->dtype,
                                        job->stages[STAGE_DEPTHWISE]->zeros.a);
        return;
    }
    const int64_t *strides = job->expand.patches.strides;
    int64_t height = job->depthwise.height.in;
    Gemm gemm = job->expand.gemm;
    gemm.rows = count * first_row->in_width;
    gemm.a = (const char *)gemm.a + (row / height * strides[0] + row % height * strides[2]) *
                                        (int64_t)dtype_size(gemm.b->microkernel->a_dtype);
    gemm.c = to;
    gemm.c_stride = first_row->in_stride;
    gemm_run_here(&gemm);
    apply_floors_in_place(job->stages[STAGE_DEPTHWISE]->floors, to, gemm.c_stride, gemm.rows,
                          first_row->in_channels);
}

// The input rows, counted through the batch, from a band's first window to its last.
static Terms rows_under_band(const Sliding *sliding, int64_t index) {
    const WindowAxis *height = &sliding->height;
    Terms band = sliding_band(sliding, index);
    int64_t top = band.first % height->out * height->stride - height->pad_before;
    int64_t end = top + (band.count - 1) * height->stride + window_span(height);
    int64_t first = max_int(top, 0);
    return (Terms){band.first / height->out * height->in + first, min_int(end, height->in) - first};
}

// Brings into the ring the rows that a band needs and that are not there already.
static void fill_ring(const SeparableJob *job, int64_t band, WorkerBlock *ring) {
    const Sliding *sliding = &job->depthwise;
    int64_t size = sliding->first_row.in_width * sliding->first_row.in_stride;
    Terms wanted = rows_under_band(sliding, band);
    Terms held =
        ring->tag >= 0 && ring->tag < band ? rows_under_band(sliding, ring->tag) : (Terms){0};
    int64_t end = wanted.first + wanted.count;
    for (int64_t row = max_int(wanted.first, held.first + held.count), count; row < end;
         row += count) {
        int64_t place = row % sliding->ring_rows;
        count = min_int(end - row, sliding->ring_rows - place);
        fill_rows(job, row, count, ring->elements + place * size);
    }
    ring->tag = band;
}

static void project_band(const SeparableJob *job, Terms band, float *filtered) {
    Gemm gemm = job->project;
    int64_t count = band.count * row_size(job->stages[STAGE_DEPTHWISE]);
    int64_t first = band.first * gemm.rows * gemm.c_stride;
    gemm.rows *= band.count;
    gemm.a = filtered;
    apply_floors_in_place(job->last->floors, filtered, gemm.a_stride, gemm.rows, gemm.b->depth);
    if (gemm.b->microkernel->a_dtype == DTYPE_INT16) {
        dtype_convert(filtered + count, DTYPE_INT16, filtered, DTYPE_UINT8, (size_t)count);
        gemm.a = filtered + count;
    }
    gemm.c = (char *)gemm.c + first * output_size(&gemm.epilogue);
    gemm.epilogue = epilogue_from(&gemm.epilogue, first, 0);
    gemm_run_here(&gemm);
}

static void convolve_bands(void *data, int64_t begin, int64_t end, int worker) {
    const SeparableJob *job = data;
    bool projects = job->stages[STAGE_PROJECT];
    WorkerBlock *block = worker_block(&job->rows, worker);
    float *filtered = block->elements + job->ring_size;
    const SlidingRow *first_row = &job->depthwise.first_row;
    int64_t filtered_row =
        first_row->out_width * first_row->out_stride * output_size(&first_row->epilogue);
    int64_t out_row = row_size(job->last);
    for (int64_t index = begin; index < end; index++) {
        Terms band = sliding_band(&job->depthwise, index);
        SlidingRow rows[TALLEST_BAND];
        for (int64_t i = 0; i < band.count; i++) {
            rows[i] = sliding_row(&job->depthwise, band.first + i,
                                  job->ring_size ? block->elements : NULL);
            rows[i].out = projects ? (char *)filtered + i * filtered_row : rows[i].out;
        }
        if (job->ring_size) {
            fill_ring(job, index, block);
        }
        sliding_kernels()->slide_rows(rows, (int)band.count);
        if (projects) {
            project_band(job, band, filtered);
        }
        if (job->last->epilogue.post_ops) {
            element_run_range((void *)job->last->epilogue.post_ops, band.first * out_row,
                              (band.first + band.count) * out_row, worker);
        }
    }
}

static bool prepare_projection(Context *context, SeparableJob *job, void *out) {
    const ConvLayer *project = job->stages[STAGE_PROJECT];
    job->project = (Gemm){.rows = axis_from_end(&project->shape.window, 1).out,
                          .a_stride = job->depthwise.first_row.out_stride,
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
    expand.has_finite_floats = false;
    return conv_describe_direct(context, &expand, job->image, &job->expand);
}

// Between the stages, pixels of floats start on a vector, since one that straddles two cache lines
// takes twice as long.
static void align_pixels(SeparableJob *job) {
    SlidingRow *row = &job->depthwise.first_row;
    int64_t lanes = job->stages[STAGE_DEPTHWISE]->weights->microkernel->lanes;
    if (job->image->dtype != DTYPE_FLOAT32) {
        return;
    }
    if (job->stages[STAGE_EXPAND] && row->in_stride > lanes) {
        row->in_stride = round_up(row->in_stride, lanes);
    }
    if (job->stages[STAGE_PROJECT] && row->out_stride > lanes) {
        row->out_stride = round_up(row->out_stride, lanes);
    }
}

static bool run_by_rows(Context *context, const ConvLayer *const *stages, Tensor *image,
                        void *out) {
    const ConvLayer *expand = stages[STAGE_EXPAND];
    const ConvLayer *depthwise = stages[STAGE_DEPTHWISE];
    const ConvLayer *project = stages[STAGE_PROJECT];
    bool has_bytes = image->dtype != DTYPE_FLOAT32;
    SeparableJob job = {stages, project ? project : depthwise, image};
    if (!apply_floors(context, (expand ? expand : depthwise)->floors, image)) {
        return false;
    }
    job.depthwise = sliding_depthwise(depthwise, image, project ? NULL : out);
    align_pixels(&job);
    if ((expand && !prepare_expansion(context, &job)) ||
        (project && !prepare_projection(context, &job, out))) {
        return false;
    }
    Sliding *sliding = &job.depthwise;
    const WindowAxis *height = &sliding->height;
    int64_t in_row = sliding->first_row.in_width * sliding->first_row.in_stride;
    int64_t out_row = sliding->first_row.out_width * sliding->first_row.out_stride;
    // Rows that a long stride passes over would be expanded for nothing.
    int64_t most_rows = height->stride > window_span(height)
                            ? 1
                            : BAND_ELEMENTS / (height->stride * in_row + out_row + 1);
    sliding_set_bands(sliding, most_rows, context->thread_count);
    if (expand || has_bytes) {
        sliding->ring_rows = (sliding->band_rows - 1) * height->stride + window_span(height);
        job.ring_size = round_up(sliding->ring_rows * in_row + 1, CACHE_LINE / sizeof(float));
        job.expand.gemm.epilogue.output = has_bytes ? OUTPUT_ROUNDED : OUTPUT_FLOATS;
    }
    int64_t band_size = project ? sliding->band_rows * out_row : 0;
    return reserve_worker_blocks(context, job.ring_size + 2 * band_size, &job.rows) &&
           parallel_for(context, image->dims[0] * sliding->bands,
                        (double)sliding->band_rows * row_cost(stages), convolve_bands, &job);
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
        if (!result.data || !apply_floors(context, stages[i]->floors, &image) ||
            (result.count && !(i == STAGE_DEPTHWISE ? conv_depthwise : conv_direct)(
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
    Tensor data = *image;
    return suits_rows || image->dtype != DTYPE_FLOAT32 ? run_by_rows(context, stages, &data, out)
                                                       : run_in_turn(context, stages, data, out);
}
