#include "ops/lower/matrix/packing.h"

#include <math.h>

#include "vm/core/thread_pool.h"

typedef struct PackingJob {
    const Packing *packing;
    char *packed;
    int64_t panels; // in a matrix
    float *staging; // a panel for each worker, if panels are converted after they are copied
} PackingJob;

size_t packed_matrix_size(const Packing *packing) {
    return (size_t)(packed_depth(packing) * round_up(packing->columns, gemm_kernels()->lanes)) *
           weight_size(packing->format);
}

static size_t panel_offset(const Packing *packing, int64_t matrix, int64_t column) {
    return (size_t)matrix * packed_matrix_size(packing) +
           (size_t)(column * packed_depth(packing)) * weight_size(packing->format);
}

static void pack_panels(void *data, int64_t begin, int64_t end, int worker) {
    const PackingJob *job = data;
    const Packing *packing = job->packing;
    const GemmKernels *kernels = gemm_kernels();
    for (int64_t item = begin; item < end; item++) {
        int64_t matrix = item / job->panels;
        int64_t column = item % job->panels * packing->panel_width;
        char *panel = job->packed + panel_offset(packing, matrix, column);
        PanelCopy copy = {
            .from =
                packing->data + matrix * packing->matrix_stride + column * packing->column_stride,
            .depth_stride = packing->depth_stride,
            .column_stride = packing->column_stride,
            .depth = packing->depth,
            .taps = packing->taps,
            .columns = min_int(packing->panel_width, packing->columns - column),
            .scale = packing->scale ? packing->scale + matrix * packing->columns + column : NULL,
            .to = job->staging ? job->staging + worker * packing->depth * packing->panel_width
                               : (float *)panel,
        };
        copy.width = round_up(copy.columns, kernels->lanes);
        kernels->copy_panel(&copy);
        int64_t count = copy.depth * copy.width;
        if (packing->winograd.patch) {
            winograd_kernels()->transform_weights(
                packing->winograd, copy.to,
                count / packing->winograd.kernel / packing->winograd.kernel, (float *)panel);
        } else if (job->staging) {
            kernels->narrow((uint16_t *)panel, copy.to, count, packing->format);
        }
    }
}

static bool pack(Context *context, const void *recipe, void *packed) {
    const Packing *packing = recipe;
    PackingJob job = {packing, packed, ceil_divide(packing->columns, packing->panel_width)};
    int64_t panel = packing->depth * packing->panel_width;
    Arena mark = context->scratch;
    bool converts = packing->winograd.patch || is_half_format(packing->format);
    if (converts) {
        job.staging = arena_buffer(&context->scratch, (size_t)panel,
                                   (size_t)context->thread_count * sizeof(float));
    }
    bool done = (!converts || job.staging) && parallel_for(context, packing->count * job.panels,
                                                           0.5 * (double)panel, pack_panels, &job);
    arena_rewind(&context->scratch, mark);
    return done;
}

static void unpack_panel(const Packing *packing, const char *panel, int64_t columns, float *to) {
    const GemmKernels *kernels = gemm_kernels();
    int64_t width = round_up(columns, kernels->lanes);
    int64_t channels = packing->depth / packing->taps;
    float widened[WIDEST_PANEL];
    for (int64_t k = 0; k < packing->depth; k++) {
        int64_t row = k % packing->taps * channels + k / packing->taps;
        const void *from = panel + (size_t)(row * width) * weight_size(packing->format);
        if (is_half_format(packing->format)) {
            kernels->widen(widened, from, width, packing->format);
            from = widened;
        }
        for (int64_t n = 0; n < columns; n++) {
            float weight = ((const float *)from)[n];
            to[k * packing->depth_stride + n * packing->column_stride] = weight;
        }
    }
}

static void unpack(const void *recipe, const void *packed, void *elements) {
    const Packing *packing = recipe;
    for (int64_t matrix = 0; matrix < packing->count; matrix++) {
        for (int64_t column = 0; column < packing->columns; column += packing->panel_width) {
            unpack_panel(packing, (const char *)packed + panel_offset(packing, matrix, column),
                         min_int(packing->panel_width, packing->columns - column),
                         (float *)elements + matrix * packing->matrix_stride +
                             column * packing->column_stride);
        }
    }
}

const PackedWeights *pack_for_plan(Graph *graph, const Wire *source, const Packing *packing) {
    static const Packer LOSSLESS = {pack, unpack};
    static const Packer ONE_WAY = {pack};
    return graph_pack(graph, source,
                      packing->scale || packing->winograd.patch ? &ONE_WAY : &LOSSLESS, packing,
                      sizeof *packing, (size_t)packing->count * packed_matrix_size(packing));
}

const void *pack_for_call(Context *context, const Packing *packing) {
    void *packed =
        arena_buffer(&context->scratch, (size_t)packing->count, packed_matrix_size(packing));
    return packed && pack(context, packing, packed) ? packed : NULL;
}

void pack_here(const Packing *packing, void *packed) {
    PackingJob job = {packing, packed, ceil_divide(packing->columns, packing->panel_width)};
    pack_panels(&job, 0, job.panels, 0);
}
