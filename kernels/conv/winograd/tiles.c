#include "kernels/conv/winograd/tiles.h"

#include "kernels/conv/worker_blocks.h"
#include "vm/core/thread_pool.h"

// The transformed patches of a block of tiles stay in the second-level cache, which is larger where
// vectors are wider.
enum { BLOCK_BYTES_PER_LANE = 32 << 10, FEWEST_TILES = 12, MOST_TILES = 48 };
enum { MOST_SHARED_TILES = 64, CHANNELS_PER_SHARED_TILE = 6 };

TileGrid lay_out_tiles(const ConvShape *conv, WinogradMethod method) {
    int64_t down = ceil_divide(conv->window.axes[0].out, method.tile);
    int64_t across = ceil_divide(conv->window.axes[1].out, method.tile);
    return (TileGrid){method, down, across, conv->batch * down * across};
}

typedef struct WinogradJob {
    TiledConv conv;
    const ConvShape *shape;
    int positions;
    int64_t steps; // of the products
    int64_t block_tiles;

    int64_t panel_width;
    int64_t patch_stride; // from a tile's transformed channels to the next tile's
    int64_t panel_count;
    // Patches and sums have a row for each tile of a block, and that for each position.
    int64_t patches_position;
    int64_t sums_position;
    WorkerBlocks blocks; // of patches and then sums
} WinogradJob;

static void transform_inputs(const WinogradJob *job, int64_t first, int64_t end, float *patches) {
    const WindowAxis *axes = job->shape->window.axes;
    for (int64_t index = first; index < end; index++, patches += job->patch_stride) {
        int64_t image;
        WinogradTile tile = locate_tile(job->conv.grid, index, &image);
        tile.top -= axes[0].pad_before;
        tile.left -= axes[1].pad_before;
        tile.height = axes[0].in;
        tile.width = axes[1].in;
        tile.pixel_stride = tile.channels = job->shape->in_channels;
        tile.position_stride = job->patches_position;
        tile.zero = job->conv.layer->zeros.a;
        tile.is_signed = job->conv.in_dtype == DTYPE_INT8;
        int64_t origin = image * tile.height * tile.width * tile.channels;
        job->conv.kernels->transform_input(
            &tile, (const char *)job->conv.in + origin * (int64_t)dtype_size(job->conv.in_dtype),
            patches);
    }
}

static void transform_outputs(const WinogradJob *job, int64_t first, int64_t end, int64_t column,
                              const float *sums) {
    for (int64_t index = first; index < end; index++, sums += job->panel_width) {
        int64_t image;
        WinogradTile tile = locate_tile(job->conv.grid, index, &image);
        tile.height = job->shape->window.axes[0].out;
        tile.width = job->shape->window.axes[1].out;
        tile.pixel_stride = conv_out_stride(job->conv.layer);
        tile.channels = min_int(job->panel_width, job->shape->out_channels - column);
        tile.position_stride = job->sums_position;
        int64_t origin = image * tile.height * tile.width * tile.pixel_stride + column;
        const ConvLayer *layer = job->conv.layer;
        tile.bias = layer->zeros.bias ? layer->zeros.bias + column : NULL;
        Epilogue epilogue = epilogue_from(&layer->epilogue, origin, column);
        char *out = (char *)job->conv.out + origin * output_size(&epilogue);
        if (!job->conv.kernels->transform_output(&tile, sums, &epilogue, out)) {
            atomic_store_explicit(&job->conv.grid->is_rejected[index], true, memory_order_relaxed);
        }
    }
}

// Computes one panel of channels for the tiles [first, end), whose patches are transformed.
static void convolve_panel(const WinogradJob *job, int64_t first, int64_t end, int64_t column,
                           float *patches) {
    int64_t width = round_up(min_int(job->panel_width, job->shape->out_channels - column),
                             job->conv.microkernel->lanes);
    float *sums = patches + job->positions * job->patches_position;
    GemmBlock block = {.rows = end - first,
                       .columns = width,
                       .a_stride = job->patch_stride,
                       .taps = &ONE_TAP,
                       .tap_count = 1,
                       .prefetch =
                           (const float *)job->conv.weights + column * job->positions * job->steps,
                       .c_stride = job->panel_width};
    for (int position = 0; position < job->positions; position++) {
        block.c = sums + position * job->sums_position;
        for (int64_t k = 0; k < job->steps; k += K_BLOCK) {
            block.steps = min_int(K_BLOCK, job->steps - k);
            block.accumulates = k > 0;
            block.a = patches + position * job->patches_position + k;
            block.b = block.prefetch;
            block.prefetch = (const float *)block.b + block.steps * width;
            job->conv.multiply(&block);
        }
    }
    transform_outputs(job, first, end, column, sums);
}

// An item is one block of tiles by one panel. Workers that share a block each transform it, which
// costs less than passing the patches from one core to another.
static void convolve_items(void *data, int64_t begin, int64_t end, int worker) {
    const WinogradJob *job = data;
    WorkerBlock *patches = worker_block(&job->blocks, worker);
    for (int64_t item = begin; item < end; item++) {
        int64_t first = item / job->panel_count * job->block_tiles;
        int64_t last = min_int(first + job->block_tiles, job->conv.grid->count);
        if (patches->tag != first) {
            transform_inputs(job, first, last, patches->elements);
            patches->tag = first;
        }
        convolve_panel(job, first, last, item % job->panel_count * job->panel_width,
                       patches->elements);
    }
}

// Few tiles with many channels are one block, so that the weights are read once.
static int64_t choose_block_tiles(const WinogradJob *job, int threads) {
    int64_t tile_bytes =
        job->positions * max_int(job->patch_stride, job->panel_width) * (int64_t)sizeof(float);
    int64_t fitting = max_int(
        min_int(BLOCK_BYTES_PER_LANE * job->conv.microkernel->lanes / tile_bytes, MOST_TILES),
        FEWEST_TILES);
    int64_t blocks = round_up(ceil_divide(job->conv.grid->count, fitting), threads);
    bool is_one = job->conv.grid->count <= MOST_SHARED_TILES &&
                  job->conv.grid->count * CHANNELS_PER_SHARED_TILE < job->shape->out_channels &&
                  job->panel_count >= threads;
    return is_one ? job->conv.grid->count : ceil_divide(job->conv.grid->count, blocks);
}

bool convolve_tiles(Context *context, const TiledConv *conv) {
    const Microkernel *microkernel = conv->microkernel;
    const ConvShape *shape = &conv->layer->shape;
    WinogradJob job = {*conv, shape, conv->grid->method.patch * conv->grid->method.patch,
                       ceil_divide(shape->in_channels, microkernel->kr)};
    job.panel_width = microkernel->nr;
    job.patch_stride = round_up(job.steps, microkernel->lanes);
    job.panel_count = ceil_divide(shape->out_channels, job.panel_width);
    job.block_tiles = choose_block_tiles(&job, context->thread_count);
    // A line more keeps the positions out of each other's cache sets.
    job.patches_position = job.block_tiles * job.patch_stride + CACHE_LINE / sizeof(float);
    job.sums_position = job.block_tiles * job.panel_width + CACHE_LINE / sizeof(float);
    double cost =
        (double)(job.positions * job.patch_stride * job.block_tiles * job.panel_width) / 16;
    return reserve_worker_blocks(
               context, job.positions * (job.patches_position + job.sums_position), &job.blocks) &&
           parallel_for(context, ceil_divide(conv->grid->count, job.block_tiles) * job.panel_count,
                        cost, convolve_items, &job);
}
