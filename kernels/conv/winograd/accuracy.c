#include "kernels/conv/winograd/accuracy.h"

#include "kernels/conv/winograd/magnitudes.h"
#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

bool screen_filters(Context *context, const Weights *weights, int64_t channels,
                    float *out_channel_weights, bool *out_suit) {
    float *panel = scratch_buffer(context, weights->depth * weights->panel_width, sizeof *panel);
    bool *is_ignored = arena_new(&context->scratch, (size_t)channels, sizeof *is_ignored);
    if (!panel || !is_ignored) {
        return false;
    }
    memset(out_channel_weights, 0, (size_t)channels * sizeof(float));
    *out_suit = true;
    for (int64_t column = 0; *out_suit && column < weights->columns;
         column += weights->panel_width) {
        pack_panel(weights, 0, column, 0, weights->depth, panel);
        *out_suit = magnitude_kernels()->filters_suit(panel, weights->depth / channels, channels,
                                                      panel_columns(weights, column),
                                                      out_channel_weights, is_ignored);
    }
    for (int64_t channel = 0; channel < channels; channel++) {
        *out_suit &= !is_ignored[channel] || out_channel_weights[channel] == 0;
    }
    return true;
}

typedef struct Screening {
    const ConvShape *conv;
    const TileGrid *grid;
    const float *channel_weights;
    const float *image;
    int64_t blocks_down;
    int64_t blocks_across;
    BlockMagnitude *blocks;
} Screening;

static void measure_block_rows(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Screening *job = data;
    int64_t height = job->conv->window.axes[0].in;
    int64_t width = job->conv->window.axes[1].in;
    int64_t channels = job->conv->in_channels;
    for (int64_t row = begin; row < end; row++) {
        int64_t y = row % job->blocks_down * 2;
        const float *upper = job->image + (row / job->blocks_down * height + y) * width * channels;
        magnitude_kernels()->measure_blocks(
            upper, y + 1 < height ? upper + width * channels : upper, width, channels,
            job->channel_weights, job->blocks + row * job->blocks_across);
    }
}

// The blocks along an axis that the patch of the tile at this output touches.
static Terms blocks_under(const WindowAxis *axis, WinogradMethod method, int64_t output) {
    int64_t start = output * axis->stride - axis->pad_before;
    int64_t first = max_int(start, 0) / 2;
    return (Terms){first,
                   ceil_divide(min_int(start + method.patch * axis->stride, axis->in), 2) - first};
}

static void screen_tile_rows(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Screening *job = data;
    const TileGrid *grid = job->grid;
    const WindowAxis *axes = job->conv->window.axes;
    for (int64_t row = begin; row < end; row++) {
        Terms down = blocks_under(&axes[0], grid->method, row % grid->down * grid->method.tile);
        int64_t top = row / grid->down * job->blocks_down + down.first;
        for (int64_t tile = 0; tile < grid->across; tile++) {
            Terms across = blocks_under(&axes[1], grid->method, tile * grid->method.tile);
            BlockMagnitude patch = {0, INFINITY};
            for (int64_t y = top; y < top + down.count; y++) {
                const BlockMagnitude *blocks = job->blocks + y * job->blocks_across + across.first;
                for (int64_t x = 0; x < across.count; x++) {
                    patch.peak = blocks[x].peak > patch.peak ? blocks[x].peak : patch.peak;
                    patch.level = blocks[x].level < patch.level ? blocks[x].level : patch.level;
                }
            }
            atomic_init(&grid->is_rejected[row * grid->across + tile],
                        patch.peak > (double)patch.level * EVENNESS);
        }
    }
}

bool screen_tiles(Context *context, const ConvShape *conv, WinogradMethod method,
                  const float *channel_weights, const Tensor *image, TileGrid *out_grid) {
    const WindowAxis *axes = conv->window.axes;
    TileGrid *grid = out_grid;
    *grid = lay_out_tiles(conv, method);
    grid->is_rejected = scratch_buffer(context, grid->count, sizeof(atomic_bool));
    Screening job = {conv,
                     grid,
                     channel_weights,
                     image->data,
                     ceil_divide(axes[0].in, 2),
                     ceil_divide(axes[1].in, 2)};
    int64_t block_rows = conv->batch * job.blocks_down;
    job.blocks = scratch_buffer(context, block_rows * job.blocks_across, sizeof *job.blocks);
    return grid->is_rejected && job.blocks &&
           parallel_for(context, block_rows,
                        (double)job.blocks_across * (10 + (double)conv->in_channels / 2),
                        measure_block_rows, &job) &&
           parallel_for(context, conv->batch * grid->down, 40 * (double)grid->across,
                        screen_tile_rows, &job);
}

int64_t count_rejected(const TileGrid *grid) {
    int64_t count = 0;
    for (int64_t i = 0; i < grid->count; i++) {
        count += atomic_load_explicit(&grid->is_rejected[i], memory_order_relaxed);
    }
    return count;
}
