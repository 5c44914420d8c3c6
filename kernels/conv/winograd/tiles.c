#include "kernels/conv/winograd/tiles.h"

#include "kernels/conv/worker_blocks.h"
#include "vm/core/thread_pool.h"

// The transformed patches of a block of tiles stay in the second-level cache, which is larger where
// vectors are wider.
enum { BLOCK_BYTES_PER_LANE = 32 << 10, FEWEST_TILES = 12, MOST_TILES = 48 };
enum { MOST_SHARED_TILES = 64, CHANNELS_PER_SHARED_TILE = 6 };

// The transforms magnify a running sum's error, so it is kept shorter than in other products.
enum { FLOAT_K_BLOCK = 64 };

// Streamed weights are transformed so many steps at a time, over all positions.
enum { STREAMED_STEPS = 2304 };

typedef struct WinogradJob {
    TiledConv conv;
    const ConvShape *shape;
    Grid tiles;
    Grid inputs;
    WindowAxis window[MAX_SPATIAL_RANK]; // in the method's order, as is the next
    int64_t slices[MAX_SPATIAL_RANK];
    const float *padding;
    int positions;
    int64_t slice_steps; // of the products
    int64_t outer_steps; // for each outer tap
    int64_t steps;
    int64_t block_tiles;

    int64_t panel_width;
    int64_t patch_stride; // from a tile's transformed slices to the next tile's
    int64_t panel_count;
    // Patches and sums have a row for each tile of a block, and that for each position.
    int64_t patches_position;
    int64_t sums_position;
    int64_t weights_position; // 0 unless they are streamed
    WorkerBlocks blocks;      // of patches, sums and weights
} WinogradJob;

// Where a tile's first slice starts along an axis.
static int64_t patch_start(const WinogradJob *job, const Cell *cell, int axis) {
    return cell->at[axis] * job->window[axis].stride - job->window[axis].pad_before;
}

// The outer taps that a tile is multiplied by. It skips those in the padding, unless that is all.
static Terms outer_taps(const WinogradJob *job, const Cell *cell) {
    const WindowAxis *axis = &job->window[AXIS_OUTER];
    Terms inside =
        terms_within(patch_start(job, cell, AXIS_OUTER), axis->dilation, axis->kernel, axis->in);
    return inside.count ? inside : (Terms){0, 1};
}

// Each slice overwrites the lanes that pad the one before.
static void transform_slices(const WinogradJob *job, const Cell *cell, WinogradTile *patch,
                             float *out) {
    WinogradMethod method = job->conv.method;
    const GridAxis *axes = job->inputs.axes;
    int64_t part_length = slice_taps(method, AXIS_ACROSS) * axes[AXIS_ACROSS].spacing;
    Terms outer = outer_taps(job, cell);
    out += outer.first * job->outer_steps;
    for (int64_t z = outer.first; z < outer.first + outer.count; z++) {
        Cell start = {cell->image};
        int64_t *at = start.at;
        at[AXIS_OUTER] = patch_start(job, cell, AXIS_OUTER) + z * job->window[AXIS_OUTER].dilation;
        bool has_plane = at[AXIS_OUTER] >= 0 && at[AXIS_OUTER] < axes[AXIS_OUTER].size;
        for (int64_t y = 0; y < job->slices[AXIS_DOWN]; y++) {
            at[AXIS_DOWN] = patch_start(job, cell, AXIS_DOWN) + y * job->window[AXIS_DOWN].dilation;
            patch->rows = has_plane ? pixels_inside(&axes[AXIS_DOWN], at[AXIS_DOWN],
                                                    method.line ? 1 : method.patch)
                                    : 0;
            for (int64_t x = 0; x < job->slices[AXIS_ACROSS]; x++, out += job->slice_steps) {
                at[AXIS_ACROSS] = patch_start(job, cell, AXIS_ACROSS) + x * part_length;
                patch->columns = pixels_inside(&axes[AXIS_ACROSS], at[AXIS_ACROSS], method.patch);
                patch->origin = cell_origin(&job->inputs, &start);
                job->conv.kernels->transform_input(patch, job->conv.in, out);
            }
        }
    }
}

static void transform_inputs(const WinogradJob *job, int64_t first, int64_t end, float *patches) {
    WinogradTile patch = {job->conv.method,
                          .row_step = cell_step(&job->inputs.axes[AXIS_DOWN]),
                          .column_step = cell_step(&job->inputs.axes[AXIS_ACROSS]),
                          .pixel_stride = job->shape->in_channels,
                          .channels = job->shape->in_channels,
                          .position_stride = job->patches_position,
                          .padding = job->padding,
                          .zero = job->conv.layer->zeros.a,
                          .is_signed = job->conv.in_dtype == DTYPE_INT8};
    Cell cell = cell_at(&job->tiles, first);
    for (int64_t index = first; index < end; index++, next_cell(&job->tiles, &cell)) {
        transform_slices(job, &cell, &patch, patches + (index - first) * job->patch_stride);
    }
}

static void transform_outputs(const WinogradJob *job, int64_t first, int64_t end, int64_t column,
                              const float *sums) {
    const ConvLayer *layer = job->conv.layer;
    WinogradTile tile = {job->conv.method, .pixel_stride = conv_out_stride(layer),
                         .channels = min_int(job->panel_width, job->shape->out_channels - column),
                         .position_stride = job->sums_position,
                         .bias = layer->zeros.bias ? layer->zeros.bias + column : NULL};
    Epilogue epilogue = epilogue_from(&layer->epilogue, column, column);
    char *out = (char *)job->conv.out + column * output_size(&epilogue);
    Cell cell = cell_at(&job->tiles, first);
    for (int64_t index = first; index < end; index++, sums += job->panel_width) {
        place_tile(&job->tiles, &cell, &tile);
        if (!job->conv.kernels->transform_output(&tile, sums, &epilogue, out)) {
            atomic_store_explicit(&job->conv.is_rejected[index], true, memory_order_relaxed);
        }
        next_cell(&job->tiles, &cell);
    }
}

// Neighbouring tiles of a block that are multiplied by the same steps.
typedef struct TileRun {
    int64_t row;
    int64_t rows;
    int64_t step;
    int64_t step_end;
} TileRun;

static int find_runs(const WinogradJob *job, int64_t first, int64_t end, TileRun *out_runs) {
    int64_t plane_tiles = job->tiles.axes[AXIS_DOWN].count * job->tiles.axes[AXIS_ACROSS].count;
    int count = 0;
    for (int64_t index = first, rows; index < end; index += rows) {
        rows = min_int(plane_tiles - index % plane_tiles, end - index);
        Cell cell = cell_at(&job->tiles, index);
        Terms taps = outer_taps(job, &cell);
        TileRun run = {index - first, rows, taps.first * job->outer_steps,
                       (taps.first + taps.count) * job->outer_steps};
        if (count && out_runs[count - 1].step == run.step &&
            out_runs[count - 1].step_end == run.step_end) {
            out_runs[count - 1].rows += rows;
        } else {
            out_runs[count++] = run;
        }
    }
    return count;
}

// One block of tiles by one panel.
typedef struct Products {
    TileRun runs[MOST_SHARED_TILES];
    int run_count;
    const float *patches;
    float *sums;
    GemmBlock block;
} Products;

// Adds steps [first, end) to one position's sums. The weights, and any to fetch, start at `first`.
static void multiply_position(const WinogradJob *job, Products *products, int position,
                              int64_t first, int64_t end, const float *weights, const float *next) {
    GemmBlock *block = &products->block;
    int64_t k_block = job->conv.in_dtype == DTYPE_FLOAT32 ? FLOAT_K_BLOCK : K_BLOCK;
    for (const TileRun *run = products->runs; run < products->runs + products->run_count; run++) {
        int64_t last = min_int(end, run->step_end);
        block->rows = run->rows;
        block->c = products->sums + position * job->sums_position + run->row * job->panel_width;
        for (int64_t k = max_int(first, run->step); k < last; k += k_block) {
            block->steps = min_int(k_block, last - k);
            block->accumulates = k > run->step;
            block->a = products->patches + position * job->patches_position +
                       run->row * job->patch_stride + k;
            block->b = weights + (k - first) * block->columns;
            block->prefetch = next ? next + (k - first) * block->columns : NULL;
            job->conv.multiply(block);
        }
    }
}

static void multiply_transformed(const WinogradJob *job, Products *products, int64_t column) {
    int64_t size = job->steps * products->block.columns;
    const float *weights = (const float *)job->conv.weights + column * job->positions * job->steps;
    for (int position = 0; position < job->positions; position++, weights += size) {
        multiply_position(job, products, position, 0, job->steps, weights, weights + size);
    }
}

static FilterSlice find_streamed(const WinogradJob *job, int64_t column, int64_t step) {
    const WinogradFilters *filters = job->conv.streamed;
    const float *panel = (const float *)job->conv.weights + column * filters->weights.depth;
    return find_filter_slice(filters, panel, column, step, STREAMED_STEPS / job->positions);
}

// Each position fetches at most one tap of the next steps, which may be the next panel's first.
static void multiply_streamed(const WinogradJob *job, Products *products, int64_t column) {
    const WinogradFilters *filters = job->conv.streamed;
    int64_t first = job->steps;
    int64_t end = 0;
    for (int i = 0; i < products->run_count; i++) {
        first = min_int(first, products->runs[i].step);
        end = max_int(end, products->runs[i].step_end);
    }
    int taps = slice_taps(filters->method, AXIS_DOWN) * slice_taps(filters->method, AXIS_ACROSS);
    int spread = job->positions / taps;
    float *weights = products->sums + job->positions * job->sums_position;
    FilterSlice slice = find_streamed(job, column, first);
    for (int64_t k = first, k_end; k < end; k = k_end) {
        k_end = k + slice.steps;
        winograd_kernels()->transform_weights(filters->method, &slice, weights,
                                              job->weights_position);
        if (k_end < end) {
            slice = find_streamed(job, column, k_end);
        } else if (column + job->panel_width < job->shape->out_channels) {
            slice = find_streamed(job, column + job->panel_width, first);
        }
        for (int i = 0; i < job->positions; i++) {
            multiply_position(job, products, i, k, k_end, weights + i * job->weights_position,
                              i % spread || i / spread >= taps ? NULL : slice.taps[i / spread]);
        }
    }
}

// Computes one panel of channels for the tiles [first, end), whose patches are transformed.
static void convolve_panel(const WinogradJob *job, int64_t first, int64_t end, int64_t column,
                           float *patches) {
    Products products;
    products.run_count = find_runs(job, first, end, products.runs);
    products.patches = patches;
    products.sums = patches + job->positions * job->patches_position;
    products.block = (GemmBlock){
        .columns = round_up(min_int(job->panel_width, job->shape->out_channels - column),
                            job->conv.microkernel->lanes),
        .a_stride = job->patch_stride,
        .taps = &ONE_TAP,
        .tap_count = 1,
        .c_stride = job->panel_width};
    (job->conv.streamed ? multiply_streamed : multiply_transformed)(job, &products, column);
    transform_outputs(job, first, end, column, products.sums);
}

// An item is one block of tiles by one panel. Workers that share a block each transform it, which
// costs less than passing the patches from one core to another.
static void convolve_items(void *data, int64_t begin, int64_t end, int worker) {
    const WinogradJob *job = data;
    WorkerBlock *patches = worker_block(&job->blocks, worker);
    for (int64_t item = begin; item < end; item++) {
        int64_t first = item / job->panel_count * job->block_tiles;
        int64_t last = min_int(first + job->block_tiles, job->tiles.count);
        if (patches->tag != first) {
            transform_inputs(job, first, last, patches->elements);
            patches->tag = first;
        }
        convolve_panel(job, first, last, item % job->panel_count * job->panel_width,
                       patches->elements);
    }
}

// Few tiles with many channels are one block, so that the weights are read, or transformed, once.
static int64_t choose_block_tiles(const WinogradJob *job, int threads) {
    int64_t tiles = job->tiles.count;
    int64_t tile_bytes =
        job->positions * max_int(job->patch_stride, job->panel_width) * (int64_t)sizeof(float);
    int64_t fitting = max_int(
        min_int(BLOCK_BYTES_PER_LANE * job->conv.microkernel->lanes / tile_bytes, MOST_TILES),
        job->conv.streamed ? MOST_TILES : FEWEST_TILES);
    int64_t blocks = round_up(ceil_divide(tiles, fitting), threads);
    bool is_one =
        tiles <= MOST_SHARED_TILES &&
        (job->conv.streamed || tiles * CHANNELS_PER_SHARED_TILE < job->shape->out_channels) &&
        job->panel_count >= threads;
    return is_one ? tiles : ceil_divide(tiles, blocks);
}

static void lay_out_products(WinogradJob *job, int threads) {
    const Microkernel *microkernel = job->conv.microkernel;
    for (int i = 0; i < MAX_SPATIAL_RANK; i++) {
        job->window[i] = method_axis(job->conv.method, &job->shape->window, i);
        job->slices[i] = slices_along(job->conv.method, i, job->window[i].kernel);
    }
    job->positions = patch_positions(job->conv.method);
    job->slice_steps = ceil_divide(job->shape->in_channels, microkernel->kr);
    job->outer_steps = job->slices[AXIS_DOWN] * job->slices[AXIS_ACROSS] * job->slice_steps;
    job->steps = job->slices[AXIS_OUTER] * job->outer_steps;
    int64_t last_slice = round_up(job->slice_steps, microkernel->lanes);
    job->patch_stride = round_up(job->steps - job->slice_steps + last_slice, microkernel->lanes);
    job->panel_width =
        min_int(microkernel->nr, round_up(job->shape->out_channels, microkernel->lanes));
    job->panel_count = ceil_divide(job->shape->out_channels, job->panel_width);
    job->block_tiles = choose_block_tiles(job, threads);
    // A line more keeps the positions out of each other's cache sets.
    job->patches_position = job->block_tiles * job->patch_stride + CACHE_LINE / sizeof(float);
    job->sums_position = job->block_tiles * job->panel_width + CACHE_LINE / sizeof(float);
    if (job->conv.streamed) {
        job->weights_position =
            STREAMED_STEPS / job->positions * job->panel_width + CACHE_LINE / sizeof(float);
    }
}

bool convolve_tiles(Context *context, const TiledConv *conv) {
    const ConvShape *shape = &conv->layer->shape;
    WinogradJob job = {*conv, shape, lay_out_tiles(shape, conv->method),
                       lay_out_blocks(shape, conv->method, 1)};
    lay_out_products(&job, context->thread_count);
    job.padding = arena_new(&context->scratch, (size_t)shape->in_channels, sizeof(float));
    double cost =
        (double)(job.positions * job.patch_stride * job.block_tiles * job.panel_width) / 16;
    return job.padding &&
           reserve_worker_blocks(
               context,
               job.positions * (job.patches_position + job.sums_position + job.weights_position),
               &job.blocks) &&
           parallel_for(context, ceil_divide(job.tiles.count, job.block_tiles) * job.panel_count,
                        cost, convolve_items, &job);
}
