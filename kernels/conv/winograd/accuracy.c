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
    WinogradMethod method;
    Grid tiles;
    Grid blocks;
    int64_t channels;
    const float *channel_weights;
    const float *image;
    WindowAxis window[MAX_SPATIAL_RANK];
    int64_t reach[MAX_SPATIAL_RANK]; // the pixels in all of a tile's slices
    BlockMagnitude *magnitudes;
    atomic_bool *is_rejected;
} Screening;

static void measure_blocks(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Screening *job = data;
    magnitude_kernels()->measure_blocks(&job->blocks, begin, end, job->image, job->channels,
                                        job->channel_weights, job->magnitudes);
}

// The blocks along an axis that a tile's slices touch. They are a dilation apart.
static inline Terms blocks_under(const Screening *job, const Cell *tile, int i) {
    const WindowAxis *axis = &job->window[i];
    int64_t start = tile->at[i] * axis->stride - axis->pad_before;
    Terms pixels = terms_within(start, axis->dilation, job->reach[i], axis->in);
    int64_t first = start + pixels.first * axis->dilation;
    if (!transforms_axis(job->method, i) || !pixels.count) {
        return (Terms){first, pixels.count};
    }
    int64_t place = axis->dilation == 1 ? first : first / axis->dilation;
    return (Terms){first - (place + 1) / 2 * axis->dilation, (place % 2 + pixels.count + 1) / 2};
}

static bool is_even(const Screening *job, const Cell *tile) {
    const GridAxis *axes = job->blocks.axes;
    const WindowAxis *window = job->window;
    Terms outer = blocks_under(job, tile, AXIS_OUTER);
    Terms down = blocks_under(job, tile, AXIS_DOWN);
    Terms across = blocks_under(job, tile, AXIS_ACROSS);
    bool even = window[AXIS_ACROSS].pad_before - tile->at[AXIS_ACROSS] <=
                widest_even_padding(&window[AXIS_ACROSS]);
    for (int64_t z = 0; z < outer.count; z++) {
        int64_t plane =
            tile->image * axes[AXIS_OUTER].count + outer.first + z * window[AXIS_OUTER].dilation;
        BlockMagnitude patch = {0, INFINITY};
        for (int64_t y = 0; y < down.count; y++) {
            int64_t row =
                plane * axes[AXIS_DOWN].count + down.first + y * window[AXIS_DOWN].dilation;
            for (int64_t x = 0; x < across.count; x++) {
                BlockMagnitude block =
                    job->magnitudes[row * axes[AXIS_ACROSS].count + across.first +
                                    x * window[AXIS_ACROSS].dilation];
                patch.peak = block.peak > patch.peak ? block.peak : patch.peak;
                patch.level = block.level < patch.level ? block.level : patch.level;
            }
            even &= patch.peak <= (double)patch.level * EVENNESS;
            patch = job->method.line ? (BlockMagnitude){0, INFINITY} : patch;
        }
    }
    return even;
}

static void screen_range(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Screening *job = data;
    Cell tile = cell_at(&job->tiles, begin);
    for (int64_t index = begin; index < end; index++, next_cell(&job->tiles, &tile)) {
        atomic_init(&job->is_rejected[index], !is_even(job, &tile));
    }
}

atomic_bool *screen_tiles(Context *context, const ConvShape *conv, WinogradMethod method,
                          const float *channel_weights, const Tensor *image) {
    Screening job = {method,
                     lay_out_tiles(conv, method),
                     lay_out_blocks(conv, method, 2),
                     conv->in_channels,
                     channel_weights,
                     image->data};
    for (int i = 0; i < MAX_SPATIAL_RANK; i++) {
        job.window[i] = method_axis(method, &conv->window, i);
        job.reach[i] = slices_along(method, i, job.window[i].kernel) * slice_taps(method, i);
        if (transforms_axis(method, i)) {
            job.reach[i] = (job.reach[i] + method.tile - 1) * method.stride;
        }
    }
    job.is_rejected = scratch_buffer(context, job.tiles.count, sizeof(atomic_bool));
    job.magnitudes = scratch_buffer(context, job.blocks.count, sizeof *job.magnitudes);
    double tile_cost = 20 + (double)dims_product(job.reach, MAX_SPATIAL_RANK) / 2;
    bool done = job.is_rejected && job.magnitudes &&
                parallel_for(context, job.blocks.count, 10 + (double)conv->in_channels / 2,
                             measure_blocks, &job) &&
                parallel_for(context, job.tiles.count, tile_cost, screen_range, &job);
    return done ? job.is_rejected : NULL;
}
