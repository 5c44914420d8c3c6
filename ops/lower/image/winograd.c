// Winograd's method for square filters: blocking, threading, and when it pays.
#include "kernels/conv/transforms.h"

#include <math.h>

#include "kernels/copy/strided.h"
#include "ops/lower/image/image.h"
#include "ops/lower/worker_blocks.h"

// The transformed patches of a block of tiles stay in the second-level cache, which is larger where
// vectors are wider.
enum { BLOCK_BYTES_PER_LANE = 32 << 10, FEWEST_TILES = 12, MOST_TILES = 48 };
enum { MOST_SHARED_TILES = 64, CHANNELS_PER_SHARED_TILE = 6 };
// Assumed for a height or width that is not known.
enum { TYPICAL_SIZE = 28 };

// Costs are in multiply-adds: those that could be done while a weight comes from memory, that
// transforming one position of one channel takes, and that starting and storing a sum takes.
static const double FETCH_COST = 24;
static const double TRANSFORM_COST = 14;
static const double SUM_COST = 4;

// The direct method counts as tiles of 1. Channels count in whole vectors of the widest kind, so
// that every machine makes the same choice.
static double estimate(const Conv *conv, WinogradMethod method) {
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

WinogradMethod choose_winograd(const Conv *conv) {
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
                       axis->dilation == 1;
        }
        WinogradMethod rival = best.patch ? best : (WinogradMethod){0, 1, method.kernel, 1};
        best = applies && estimate(conv, method) < estimate(conv, rival) ? method : best;
    }
    return best;
}

typedef struct WinogradJob {
    const Conv *conv;
    const float *in;
    const float *weights;
    float *out;
    Finish finish;
    WinogradMethod method;
    int positions;
    int64_t across; // tiles in a row
    int64_t down;
    int64_t tile_count;
    int64_t block_tiles;

    int64_t panel_width;
    int64_t patch_stride; // from a tile's transformed channels to the next tile's
    int64_t panel_count;
    // Patches and sums have a row for each tile of a block, and that for each position.
    int64_t patches_position;
    int64_t sums_position;
    WorkerBlocks blocks; // of patches and then sums
    atomic_bool finite;
} WinogradJob;

// The tile's place in the result, and which image it belongs to.
static WinogradTile locate(const WinogradJob *job, int64_t tile, int64_t *out_image) {
    *out_image = tile / job->across / job->down;
    return (WinogradTile){job->method, tile / job->across % job->down * job->method.tile,
                          tile % job->across * job->method.tile};
}

static void transform_inputs(const WinogradJob *job, int64_t first, int64_t end, float *patches) {
    const WindowAxis *axes = job->conv->window.axes;
    for (int64_t index = first; index < end; index++, patches += job->patch_stride) {
        int64_t image;
        WinogradTile tile = locate(job, index, &image);
        tile.top -= axes[0].pad_before;
        tile.left -= axes[1].pad_before;
        tile.height = axes[0].in;
        tile.width = axes[1].in;
        tile.pixel_stride = tile.channels = job->conv->in_channels;
        tile.position_stride = job->patches_position;
        winograd_kernels()->transform_input(
            &tile, job->in + image * tile.height * tile.width * tile.channels, patches);
    }
}

static void transform_outputs(WinogradJob *job, int64_t first, int64_t end, int64_t column,
                              const float *sums) {
    for (int64_t index = first; index < end; index++, sums += job->panel_width) {
        int64_t image;
        WinogradTile tile = locate(job, index, &image);
        tile.height = job->conv->window.axes[0].out;
        tile.width = job->conv->window.axes[1].out;
        tile.pixel_stride = job->conv->out_channels;
        tile.channels = min_int(job->panel_width, tile.pixel_stride - column);
        tile.position_stride = job->sums_position;
        int64_t origin = image * tile.height * tile.width * tile.pixel_stride + column;
        Finish finish = finish_from(&job->finish, origin, column);
        if (!winograd_kernels()->transform_output(&tile, sums, &finish, job->out + origin)) {
            atomic_store_explicit(&job->finite, false, memory_order_relaxed);
        }
    }
}

// Computes one panel of channels for the tiles [first, end), whose patches are transformed.
static void convolve_panel(WinogradJob *job, int64_t first, int64_t end, int64_t column,
                           float *patches) {
    const GemmKernels *kernels = gemm_kernels();
    int64_t channels = job->conv->in_channels;
    int64_t width =
        round_up(min_int(job->panel_width, job->conv->out_channels - column), kernels->lanes);
    float *sums = patches + job->positions * job->patches_position;
    PanelProduct product = {.row_stride = job->patch_stride,
                            .row_count = (int)(end - first),
                            .taps = &ONE_TAP,
                            .tap_count = 1,
                            .run = channels,
                            .columns = (int)width,
                            .out_stride = job->panel_width};
    product.upcoming = job->weights + column * job->positions * channels;
    for (int position = 0; position < job->positions; position++) {
        product.a = patches + position * job->patches_position;
        product.out = sums + position * job->sums_position;
        product.panel = product.upcoming;
        product.upcoming = product.panel + channels * width;
        kernels->multiply_panel(&product);
    }
    transform_outputs(job, first, end, column, sums);
}

// An item is one block of tiles by one panel. Workers that share a block each transform it, which
// costs less than passing the patches from one core to another.
static void convolve_items(void *data, int64_t begin, int64_t end, int worker) {
    WinogradJob *job = data;
    WorkerBlock *patches = worker_block(&job->blocks, worker);
    for (int64_t item = begin; item < end; item++) {
        int64_t first = item / job->panel_count * job->block_tiles;
        int64_t last = min_int(first + job->block_tiles, job->tile_count);
        if (patches->name != first) {
            transform_inputs(job, first, last, patches->elements);
            patches->name = first;
        }
        convolve_panel(job, first, last, item % job->panel_count * job->panel_width,
                       patches->elements);
    }
}

// Few tiles with many channels are one block, so that the weights are read once.
static int64_t choose_block_tiles(const WinogradJob *job, int threads) {
    int64_t tile_bytes =
        job->positions * max_int(job->patch_stride, job->panel_width) * (int64_t)sizeof(float);
    int64_t fitting =
        max_int(min_int(BLOCK_BYTES_PER_LANE * gemm_kernels()->lanes / tile_bytes, MOST_TILES),
                FEWEST_TILES);
    int64_t blocks = round_up(ceil_divide(job->tile_count, fitting), threads);
    bool is_one = job->tile_count <= MOST_SHARED_TILES &&
                  job->tile_count * CHANNELS_PER_SHARED_TILE < job->conv->out_channels &&
                  job->panel_count >= threads;
    return is_one ? job->tile_count : ceil_divide(job->tile_count, blocks);
}

// Makes each two by two pixels one pixel, so that a stride of 2 becomes a stride of 1.
static const float *split_phases(const OpCall *call, Conv *conv) {
    WindowAxis *axes = conv->window.axes;
    for (int i = 0; i < 2; i++) {
        axes[i].pad_after += (axes[i].pad_before + axes[i].in + axes[i].pad_after) % 2;
    }
    PaddedImage image;
    float *phases =
        pad_image(call, conv, &image)
            ? op_scratch(call, dims_product(image.dims, COUNT_OF(image.dims)), sizeof(float))
            : NULL;
    if (!phases) {
        return NULL;
    }
    for (int i = 0; i < 2; i++) {
        axes[i].in = image.dims[2 + i] / 2;
        axes[i].pad_before = 0;
    }
    int64_t pairs[] = {conv->batch * axes[0].in, 2, axes[1].in, 2 * conv->in_channels};
    Tensor padded = tensor_view(DTYPE_FLOAT32, COUNT_OF(pairs), pairs, (void *)image.data);
    conv->in_channels *= 4;
    return copy_transposed(call->context, phases, &padded, (int[]){0, 2, 1, 3}) ? phases : NULL;
}

bool convolve_winograd(const OpCall *call, const Conv *original, bool *out_finite) {
    const Tuned *tuned = call->state;
    Context *context = call->context;
    WinogradMethod method = tuned->packing.winograd;
    Conv split = *original;
    const Conv *conv = &split;
    const float *data = method.stride == 2 ? split_phases(call, &split) : call->in[0].data;
    if (!data) {
        return false;
    }
    WinogradJob job = {conv,
                       data,
                       tuned->packed->data,
                       call->out[0].data,
                       tuned_finish(call),
                       method,
                       method.patch * method.patch,
                       .finite = true};
    job.down = ceil_divide(conv->window.axes[0].out, method.tile);
    job.across = ceil_divide(conv->window.axes[1].out, method.tile);
    job.tile_count = conv->batch * job.down * job.across;
    job.panel_width = tuned->packing.panel_width;
    job.patch_stride = round_up(conv->in_channels, gemm_kernels()->lanes);
    job.panel_count = ceil_divide(conv->out_channels, job.panel_width);
    job.block_tiles = choose_block_tiles(&job, context->thread_count);
    // A line more keeps the positions out of each other's cache sets.
    job.patches_position = job.block_tiles * job.patch_stride + CACHE_LINE / sizeof(float);
    job.sums_position = job.block_tiles * job.panel_width + CACHE_LINE / sizeof(float);
    double cost =
        (double)(job.positions * job.patch_stride * job.block_tiles * job.panel_width) / 16;
    bool done =
        reserve_worker_blocks(context, job.positions * (job.patches_position + job.sums_position),
                              &job.blocks) &&
        parallel_for(context, ceil_divide(job.tile_count, job.block_tiles) * job.panel_count, cost,
                     convolve_items, &job);
    *out_finite = done && atomic_load(&job.finite);
    return done;
}
