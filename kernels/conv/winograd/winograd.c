// Winograd's method for floats: when it pays, its weights, and the tiles that it leaves.
#include "kernels/conv/winograd/winograd.h"

#include "kernels/copy/strided.h"
#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

// Assumed for a height or width that is not known.
enum { TYPICAL_SIZE = 28 };

// Costs are in multiply-adds: those that could be done while a weight comes from memory, that
// transforming one position of one channel takes, and that starting and storing a sum takes.
static const double FETCH_COST = 24;
static const double TRANSFORM_COST = 14;
static const double SUM_COST = 4;

// The direct method counts as tiles of 1. Channels count in whole vectors of the widest kind, so
// that every machine makes the same choice.
static double estimate(const ConvShape *conv, WinogradMethod method) {
    enum { VECTOR = 16 };
    double tiles = dim_is_known(conv->batch) ? (double)conv->batch : 1;
    for (int i = 0; i < 2; i++) {
        int64_t out = conv->window.axes[i].out;
        tiles *= (double)ceil_divide(dim_is_known(out) ? out : TYPICAL_SIZE, method.tile);
    }
    int64_t depth = conv->in_channels *
                    (method.patch ? method.stride * method.stride : method.kernel * method.kernel);
    int64_t columns = round_up(conv->out_channels, VECTOR);
    double products = ((double)depth + SUM_COST) * (double)columns * fmax(tiles, FETCH_COST);
    double transforms = tiles * (double)(round_up(depth, VECTOR) + columns) * TRANSFORM_COST;
    return method.patch ? method.patch * method.patch * (products + transforms) : products;
}

WinogradMethod winograd_choose(const ConvShape *conv) {
    static const WinogradMethod METHODS[] = {
        {4, 2, 3, 1}, {6, 4, 3, 1}, {6, 3, 4, 1}, {6, 2, 5, 1}, {6, 4, 5, 2},
        {6, 4, 6, 2}, {6, 3, 7, 2}, {6, 3, 8, 2}, {6, 2, 9, 2},
    };
    WinogradMethod best = {0};
    for (size_t i = 0; conv->window.rank == 2 && conv->groups == 1 && i < COUNT_OF(METHODS); i++) {
        WinogradMethod method = METHODS[i];
        bool applies = true;
        for (const WindowAxis *axis = conv->window.axes; axis < conv->window.axes + 2; axis++) {
            applies &= axis->kernel == method.kernel && axis->stride == method.stride &&
                       axis->dilation == 1 && pads_suit_winograd(axis);
        }
        WinogradMethod rival = best.patch ? best : (WinogradMethod){0, 1, method.kernel, 1};
        best = applies && estimate(conv, method) < estimate(conv, rival) ? method : best;
    }
    return best;
}

// The depth of a transformed panel, where the positions in a patch take the place of taps.
static int64_t transformed_depth(const WinogradFilters *filters) {
    WinogradMethod method = filters->method;
    int side = method.patch * method.stride;
    return filters->weights.depth / method.kernel / method.kernel * side * side;
}

int64_t winograd_packed_size(const WinogradFilters *filters) {
    const Weights *weights = &filters->weights;
    return transformed_depth(filters) * round_up(weights->columns, weights->microkernel->lanes) *
           (int64_t)sizeof(float);
}

typedef struct PackingJob {
    const WinogradFilters *filters;
    float *packed;
    float *panels; // one for each worker
} PackingJob;

static void transform_panels(void *data, int64_t begin, int64_t end, int worker) {
    const PackingJob *job = data;
    const Weights *weights = &job->filters->weights;
    WinogradMethod method = job->filters->method;
    float *panel = job->panels + worker * weights->depth * weights->panel_width;
    for (int64_t item = begin; item < end; item++) {
        int64_t column = item * weights->panel_width;
        int64_t count = weights->depth * panel_columns(weights, column);
        pack_panel(weights, 0, column, 0, weights->depth, panel);
        winograd_kernels()->transform_weights(method, panel, count / method.kernel / method.kernel,
                                              job->packed +
                                                  column * transformed_depth(job->filters));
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

// Makes each two by two pixels one pixel, so that a stride of 2 becomes a stride of 1.
static const float *split_phases(Context *context, const Tensor *image, ConvShape *conv) {
    WindowAxis *axes = conv->window.axes;
    for (int i = 0; i < 2; i++) {
        axes[i].pad_after += (axes[i].pad_before + axes[i].in + axes[i].pad_after) % 2;
    }
    Tensor padded;
    float *phases = window_pad(context, &conv->window, image, 1, &(float){0}, &padded)
                        ? scratch_buffer(context, padded.count, sizeof(float))
                        : NULL;
    if (!phases) {
        return NULL;
    }
    for (int i = 0; i < 2; i++) {
        axes[i].in = padded.dims[1 + i] / 2;
        axes[i].pad_before = 0;
    }
    int64_t pairs[] = {conv->batch * axes[0].in, 2, axes[1].in, 2 * conv->in_channels};
    padded = tensor_view(DTYPE_FLOAT32, COUNT_OF(pairs), pairs, padded.data);
    conv->in_channels *= 4;
    return copy_transposed(context, phases, &padded, (int[]){0, 2, 1, 3}) ? phases : NULL;
}

static bool convolve_floats(Context *context, ConvLayer layer, const TileGrid *grid,
                            const float *transformed, const Tensor *image, float *out) {
    const Microkernel *microkernel = microkernel_for(WEIGHTS_FLOAT32);
    const float *in =
        grid->method.stride == 2 ? split_phases(context, image, &layer.shape) : image->data;
    return in && convolve_tiles(context, &(TiledConv){&layer, grid, &winograd_kernels()->tiles,
                                                      microkernel, microkernel->gemm, in,
                                                      DTYPE_FLOAT32, transformed, out});
}

// The outputs of the rejected tiles, by their index among the result's pixels.
static bool recompute_rejected(Context *context, const ConvLayer *layer, const TileGrid *grid,
                               const Tensor *image, float *out) {
    int64_t side = grid->method.tile;
    int64_t most = count_rejected(grid) * side * side;
    if (!most) {
        return true;
    }
    int64_t *pixels = scratch_buffer(context, most, sizeof *pixels);
    int64_t height = layer->shape.window.axes[0].out;
    int64_t width = layer->shape.window.axes[1].out;
    int64_t count = 0;
    for (int64_t index = 0; pixels && index < grid->count; index++) {
        int64_t batch;
        WinogradTile tile = locate_tile(grid, index, &batch);
        int64_t bottom = grid->is_rejected[index] ? min_int(tile.top + side, height) : 0;
        for (int64_t y = tile.top; y < bottom; y++) {
            for (int64_t x = tile.left; x < min_int(tile.left + side, width); x++) {
                pixels[count++] = (batch * height + y) * width + x;
            }
        }
    }
    return pixels && conv_direct_at(context, layer, image, pixels, count, out);
}

bool conv_winograd(Context *context, const ConvLayer *layer, const Winograd *winograd,
                   const Tensor *image, float *out) {
    TileGrid grid;
    if (!screen_tiles(context, &layer->shape, winograd->method, winograd->channel_weights, image,
                      &grid)) {
        return false;
    }
    if (!image->count || count_rejected(&grid) > grid.count / 2) {
        return conv_direct(context, layer, image, out);
    }
    return convolve_floats(context, *layer, &grid, winograd->transformed, image, out) &&
           recompute_rejected(context, layer, &grid, image, out) &&
           conv_run_post_ops(context, layer);
}
