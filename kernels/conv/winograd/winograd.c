// Winograd's method for square filters: when it pays, and its blocking and threading.
#include "kernels/conv/winograd/winograd.h"

#include "kernels/conv/worker_blocks.h"
#include "kernels/copy/strided.h"
#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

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

typedef struct WinogradJob {
    const ConvShape *conv; // with a stride of 1
    const Microkernel *microkernel;
    const float *in;
    const float *weights;
    float *out;
    const Epilogue *epilogue;
    const TileGrid *grid;
    int positions;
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
    const WindowAxis *axes = job->conv->window.axes;
    for (int64_t index = first; index < end; index++, patches += job->patch_stride) {
        int64_t image;
        WinogradTile tile = locate_tile(job->grid, index, &image);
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

static void transform_outputs(const WinogradJob *job, int64_t first, int64_t end, int64_t column,
                              const float *sums) {
    for (int64_t index = first; index < end; index++, sums += job->panel_width) {
        int64_t image;
        WinogradTile tile = locate_tile(job->grid, index, &image);
        tile.height = job->conv->window.axes[0].out;
        tile.width = job->conv->window.axes[1].out;
        tile.pixel_stride = job->conv->out_channels;
        tile.channels = min_int(job->panel_width, tile.pixel_stride - column);
        tile.position_stride = job->sums_position;
        int64_t origin = image * tile.height * tile.width * tile.pixel_stride + column;
        Epilogue epilogue = epilogue_from(job->epilogue, origin, column);
        if (!winograd_kernels()->transform_output(&tile, sums, &epilogue, job->out + origin)) {
            atomic_store_explicit(&job->grid->is_rejected[index], true, memory_order_relaxed);
        }
    }
}

// Computes one panel of channels for the tiles [first, end), whose patches are transformed.
static void convolve_panel(const WinogradJob *job, int64_t first, int64_t end, int64_t column,
                           float *patches) {
    int64_t channels = job->conv->in_channels;
    int64_t width = round_up(min_int(job->panel_width, job->conv->out_channels - column),
                             job->microkernel->lanes);
    float *sums = patches + job->positions * job->patches_position;
    GemmBlock block = {.rows = end - first,
                       .columns = width,
                       .a_stride = job->patch_stride,
                       .taps = &ONE_TAP,
                       .tap_count = 1,
                       .prefetch = job->weights + column * job->positions * channels,
                       .c_stride = job->panel_width};
    for (int position = 0; position < job->positions; position++) {
        block.c = sums + position * job->sums_position;
        for (int64_t k = 0; k < channels; k += K_BLOCK) {
            block.steps = min_int(K_BLOCK, channels - k);
            block.accumulates = k > 0;
            block.a = patches + position * job->patches_position + k;
            block.b = block.prefetch;
            block.prefetch = (const float *)block.b + block.steps * width;
            job->microkernel->gemm(&block);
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
        int64_t last = min_int(first + job->block_tiles, job->grid->count);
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
    int64_t fitting =
        max_int(min_int(BLOCK_BYTES_PER_LANE * job->microkernel->lanes / tile_bytes, MOST_TILES),
                FEWEST_TILES);
    int64_t blocks = round_up(ceil_divide(job->grid->count, fitting), threads);
    bool is_one = job->grid->count <= MOST_SHARED_TILES &&
                  job->grid->count * CHANNELS_PER_SHARED_TILE < job->conv->out_channels &&
                  job->panel_count >= threads;
    return is_one ? job->grid->count : ceil_divide(job->grid->count, blocks);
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

static bool convolve_tiles(Context *context, const ConvLayer *layer, const TileGrid *grid,
                           const float *transformed, const Tensor *image, float *out) {
    ConvShape conv = layer->shape;
    WinogradMethod method = grid->method;
    WinogradJob job = {&conv,
                       microkernel_for(WEIGHTS_FLOAT32),
                       method.stride == 2 ? split_phases(context, image, &conv) : image->data,
                       transformed,
                       out,
                       &layer->epilogue,
                       grid,
                       method.patch * method.patch};
    if (!job.in) {
        return false;
    }
    job.panel_width = job.microkernel->nr;
    job.patch_stride = round_up(conv.in_channels, job.microkernel->lanes);
    job.panel_count = ceil_divide(conv.out_channels, job.panel_width);
    job.block_tiles = choose_block_tiles(&job, context->thread_count);
    // A line more keeps the positions out of each other's cache sets.
    job.patches_position = job.block_tiles * job.patch_stride + CACHE_LINE / sizeof(float);
    job.sums_position = job.block_tiles * job.panel_width + CACHE_LINE / sizeof(float);
    double cost =
        (double)(job.positions * job.patch_stride * job.block_tiles * job.panel_width) / 16;
    return reserve_worker_blocks(context, job.positions * (job.patches_position + job.sums_position),
                              &job.blocks) &&
        parallel_for(context, ceil_divide(grid->count, job.block_tiles) * job.panel_count, cost,
                     convolve_items, &job);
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
    return convolve_tiles(context, layer, &grid, winograd->transformed, image, out) &&
           recompute_rejected(context, layer, &grid, image, out) &&
           conv_run_post_ops(context, layer);
}
