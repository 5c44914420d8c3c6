// Winograd's method for floats: when it pays, and the tiles that it leaves.
#include "kernels/conv/winograd/winograd.h"

#include "kernels/copy/strided.h"
#include "kernels/gemm/sparsity.h"
#include "vm/value/scratch.h"

// Assumed for a size that is not known: of a sequence, and of an image or a volume.
enum { TYPICAL_LENGTH = 256, TYPICAL_SIZE = 28 };

// These bound the patches' memory, and the arithmetic on their places.
enum { MOST_SLICES = 32, MOST_DILATION = 1024 };

// Costs are in multiply-adds: those that could be done while a weight comes from memory, that
// transforming one position of one channel takes, and that starting and storing a sum takes.
static const double FETCH_COST = 24;
static const double TRANSFORM_COST = 14;
static const double SUM_COST = 4;
static const double STREAMING_COST = 10; // of transforming a weight for one position

// The weights of the forms that save the least for their size must repay their memory too.
static const double LEAST_GAIN = 1.25;

// Channels count in whole vectors of the widest kind, so that every machine makes the same choice.
enum { VECTOR = 16 };

static const WinogradMethod DIRECT = {0};

static int64_t count_slices(const Window *window, WinogradMethod method) {
    int64_t slices = 1;
    for (int i = 0; i < MAX_SPATIAL_RANK; i++) {
        slices *= slices_along(method, i, method_axis(method, window, i).kernel);
    }
    return slices;
}

static double count_tiles(const ConvShape *conv, WinogradMethod method) {
    double tiles = dim_is_known(conv->batch) ? (double)conv->batch : 1;
    for (int i = 0; i < MAX_SPATIAL_RANK; i++) {
        WindowAxis axis = method_axis(method, &conv->window, i);
        bool is_sequence = window_taps(&conv->window) == axis.kernel;
        int64_t size = dim_is_known(axis.out) ? axis.out
                       : is_sequence          ? TYPICAL_LENGTH
                                              : TYPICAL_SIZE;
        bool is_tiled = method.patch && transforms_axis(method, i);
        tiles *= (double)(is_tiled ? cells_along(size, method.tile, axis.dilation) : size);
    }
    return tiles;
}

// The limits count transformed weights. The lower ones are for forms that lose less by streaming.
bool winograd_streams_filters(const ConvShape *conv, WinogradMethod method) {
    enum { MOST_FOR_LINE = 1 << 18, MOST_FOR_VOLUME = 1 << 20, MOST_FOR_IMAGE = 1 << 22 };
    int64_t slices = count_slices(&conv->window, method);
    return patch_positions(method) * slices * conv->in_channels * conv->out_channels >
           (method.line                             ? MOST_FOR_LINE
            : conv->window.rank == MAX_SPATIAL_RANK ? MOST_FOR_VOLUME
                                                    : MOST_FOR_IMAGE);
}

static double product_cost(double rows, double depth, int64_t columns, double fetch_cost) {
    return (depth + SUM_COST) * (double)columns * fmax(rows, fetch_cost);
}

// The direct method skips padding, which can be much of a dilated filter's work.
static double taps_in_image(const Window *window) {
    double taps = 1;
    for (const WindowAxis *axis = window->axes; axis < window->axes + window->rank; axis++) {
        bool skips = axis->dilation > 1 && axis->out > 0;
        double padding =
            skips ? (double)(axis->pad_before + axis->pad_after) / (double)axis->out : 0;
        taps *= fmax((double)axis->kernel - padding, 1);
    }
    return taps;
}

// Few columns take vectors of the depth, at about half the speed.
static double direct_cost(const ConvShape *conv, double time_share) {
    return product_cost(count_tiles(conv, DIRECT) * time_share,
                        (double)conv->in_channels * taps_in_image(&conv->window),
                        min_int(round_up(conv->out_channels, VECTOR), 2 * conv->out_channels),
                        FETCH_COST);
}

static double winograd_cost(const ConvShape *conv, WinogradMethod method, bool streams) {
    double tiles = count_tiles(conv, method);
    int64_t slices = count_slices(&conv->window, method);
    int64_t channels = conv->in_channels * method.stride * method.stride;
    int64_t columns = round_up(conv->out_channels, VECTOR);
    double transformed = tiles * (double)(slices * round_up(channels, VECTOR) + columns);
    double depth = (double)(slices * channels);
    double taps = slice_taps(method, AXIS_DOWN) * slice_taps(method, AXIS_ACROSS);
    double products = streams ? product_cost(tiles + STREAMING_COST, depth, columns,
                                             FETCH_COST * taps / patch_positions(method))
                              : product_cost(tiles, depth, columns, FETCH_COST);
    return patch_positions(method) * (products + transformed * TRANSFORM_COST);
}

static bool suits_axis(WinogradMethod method, const WindowAxis *axis, int i) {
    if (axis->stride != method.stride || axis->kernel < 3 ||
        axis->dilation > (method.stride == 1 ? MOST_DILATION : 1)) {
        return false;
    }
    int64_t padding = widest_even_padding(axis);
    return (method.line || slices_along(method, i, axis->kernel) == 1) &&
           axis->pad_after <= padding &&
           axis->pad_before <= padding + (method.line ? axis->dilation : 0);
}

static bool applies(const ConvShape *conv, WinogradMethod method) {
    bool suits = conv->groups == 1 && count_slices(&conv->window, method) <= MOST_SLICES;
    for (int i = 0; i < MAX_SPATIAL_RANK; i++) {
        WindowAxis axis = method_axis(method, &conv->window, i);
        suits &= !transforms_axis(method, i) || suits_axis(method, &axis, i);
    }
    return suits;
}

// Its `patch` is 0 if none costs less than `least`.
static WinogradMethod cheapest_method(const ConvShape *conv, bool must_stream, double least) {
    // Patch, tile, stride and line.
    static const WinogradMethod METHODS[] = {
        {4, 2, 1},    {6, 4, 1},    {6, 3, 1},    {6, 2, 1},    {6, 4, 2},    {6, 3, 2},
        {6, 2, 2},    {6, 4, 1, 1}, {8, 5, 1, 1}, {8, 4, 1, 1}, {6, 4, 1, 2}, {8, 5, 1, 2},
        {8, 4, 1, 2}, {6, 4, 1, 3}, {8, 5, 1, 3}, {8, 4, 1, 3},
    };
    WinogradMethod best = DIRECT;
    for (const WinogradMethod *method = METHODS; method < METHODS + COUNT_OF(METHODS); method++) {
        if (!applies(conv, *method)) {
            continue;
        }
        bool is_bulky = method->line || count_slices(&conv->window, *method) > 1;
        bool streams = must_stream || winograd_streams_filters(conv, *method);
        double cost = winograd_cost(conv, *method, streams) * (is_bulky ? LEAST_GAIN : 1);
        if (cost < least) {
            best = *method;
            least = cost;
        }
    }
    return best;
}

WinogradMethod winograd_choose(const ConvShape *conv) {
    return cheapest_method(conv, false, direct_cost(conv, 1));
}

// The method may have been chosen before the sizes were known. Few tiles may not repay fetching its
// weights, and any other can stream the direct method's. Few pixels repay no method.
static Winograd choose_again(const ConvLayer *layer, Winograd planned) {
    const ConvShape *conv = &layer->shape;
    if (count_tiles(conv, planned.method) >= FETCH_COST || count_tiles(conv, DIRECT) < FETCH_COST ||
        layer->weights->microkernel->format != WEIGHTS_FLOAT32) {
        return planned;
    }
    WinogradMethod method =
        cheapest_method(conv, true, winograd_cost(conv, planned.method, !planned.transformed));
    return method.patch ? (Winograd){method, planned.channel_weights} : planned;
}

// Makes each two by two pixels one pixel, so that a stride of 2 becomes a stride of 1.
static const float *split_phases(Context *context, const Tensor *image, ConvShape *conv) {
    int first = conv->window.rank - 2;
    WindowAxis *axes = conv->window.axes + first;
    Window plane = {2, {axes[0], axes[1]}};
    for (int i = 0; i < 2; i++) {
        plane.axes[i].pad_after += (axes[i].pad_before + axes[i].in + axes[i].pad_after) % 2;
    }
    Tensor padded;
    float *phases = window_pad(context, &plane, image, 1 + first, &(float){0}, &padded)
                        ? scratch_buffer(context, padded.count, sizeof(float))
                        : NULL;
    if (!phases) {
        return NULL;
    }
    for (int i = 0; i < 2; i++) {
        axes[i] = (WindowAxis){padded.dims[1 + first + i] / 2, axes[i].out,
                               ceil_divide(axes[i].kernel, 2), 1, 1};
    }
    conv->in_channels *= 4;
    int64_t pairs[] = {padded.count / axes[1].in / conv->in_channels, 2, axes[1].in,
                       conv->in_channels / 2};
    padded = tensor_view(DTYPE_FLOAT32, COUNT_OF(pairs), pairs, padded.data);
    return copy_transposed(context, phases, &padded, (int[]){0, 2, 1, 3}) ? phases : NULL;
}

static bool convolve_floats(Context *context, ConvLayer layer, const Winograd *winograd,
                            atomic_bool *is_rejected, const Tensor *image, float *out) {
    WinogradFilters filters = winograd_filters(&layer.shape, winograd->method, *layer.weights);
    const Microkernel *microkernel = filters.weights.microkernel;
    TiledConv conv = {
        .layer = &layer,
        .method = winograd->method,
        .kernels = &winograd_kernels()->tiles,
        .microkernel = microkernel,
        .multiply = microkernel->gemm,
        .in =
            winograd->method.stride == 2 ? split_phases(context, image, &layer.shape) : image->data,
        .in_dtype = DTYPE_FLOAT32,
        .weights = winograd->transformed ? winograd->transformed : layer.packed,
        .out = out,
        .is_rejected = is_rejected,
        .streamed = winograd->transformed ? NULL : &filters,
    };
    return conv.in && convolve_tiles(context, &conv);
}

static int64_t count_rejected(const Grid *tiles, const atomic_bool *is_rejected) {
    int64_t count = 0;
    for (int64_t i = 0; i < tiles->count; i++) {
        count += atomic_load_explicit(&is_rejected[i], memory_order_relaxed);
    }
    return count;
}

static bool recompute_rejected(Context *context, const ConvLayer *layer, const Grid *tiles,
                               const atomic_bool *is_rejected, const Tensor *image, float *out) {
    int width = (int)tiles->axes[AXIS_ACROSS].side;
    int area = (int)tiles->axes[AXIS_DOWN].side * width;
    int64_t most = count_rejected(tiles, is_rejected) * area;
    if (!most) {
        return true;
    }
    int64_t *pixels = scratch_buffer(context, most, sizeof *pixels);
    int64_t count = 0;
    for (int64_t index = 0; pixels && index < tiles->count; index++) {
        if (!is_rejected[index]) {
            continue;
        }
        Cell cell = cell_at(tiles, index);
        WinogradTile tile;
        place_tile(tiles, &cell, &tile);
        for (int i = 0; i < area; i++) {
            if (tile_holds(&tile, i / width, i % width)) {
                pixels[count++] = tile_pixel(&tile, i / width, i % width);
            }
        }
    }
    return pixels && conv_direct_at(context, layer, image, pixels, count, out);
}

// The direct method can skip the image's zeros, which the transforms would fill in.
static double sparse_share(const ConvLayer *layer, const Tensor *image) {
    int64_t channels = layer->shape.in_channels;
    Gemm pixels = {image->count / channels, image->data, channels, .b = layer->weights,
                   .has_finite_b = layer->has_finite_floats};
    return time_without_zeros(&pixels, channels);
}

bool conv_winograd(Context *context, const ConvLayer *layer, const Winograd *planned,
                   const Tensor *image, float *out) {
    const ConvShape *conv = &layer->shape;
    const Winograd chosen = choose_again(layer, *planned);
    double saved_share = 1 - winograd_cost(conv, chosen.method, !chosen.transformed) /
                                 direct_cost(conv, sparse_share(layer, image));
    if (!image->count || saved_share <= 0) {
        return conv_direct(context, layer, image, out);
    }
    Grid tiles = lay_out_tiles(conv, chosen.method);
    atomic_bool *is_rejected =
        screen_tiles(context, conv, chosen.method, chosen.channel_weights, image);
    if (!is_rejected) {
        return false;
    }
    if ((double)count_rejected(&tiles, is_rejected) > saved_share * (double)tiles.count) {
        return conv_direct(context, layer, image, out);
    }
    return convolve_floats(context, *layer, &chosen, is_rejected, image, out) &&
           recompute_rejected(context, layer, &tiles, is_rejected, image, out) &&
           conv_run_post_ops(context, layer);
}
