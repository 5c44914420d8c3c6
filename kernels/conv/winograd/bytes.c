#include "kernels/conv/winograd/bytes.h"

#include "kernels/conv/winograd/tiles.h"
#include "vm/core/thread_pool.h"

enum { KERNEL = 3, TAPS = KERNEL * KERNEL, PATCH = 4, POSITIONS = PATCH * PATCH };
static const WinogradMethod METHOD = {PATCH, 2, 1};

// The transformed filters are doubled along each axis, and four times any sum must fit int32.
enum { MOST_CHANNELS = INT32_MAX / 4 / TAPS / UINT8_MAX / UINT8_MAX };

// Fewer channels do not repay the transforms, and fewer pixels the larger weights.
enum { FEWEST_CHANNELS = 32, FEWEST_PIXELS = 100 };

bool suits_byte_winograd(const ConvShape *conv) {
    bool suits = microkernel_for(WEIGHTS_INT8)->a_dtype == DTYPE_INT16 && conv->window.rank == 2 &&
                 conv->groups == 1 && conv->in_channels <= MOST_CHANNELS &&
                 min_int(conv->in_channels, conv->out_channels) >= FEWEST_CHANNELS;
    const WindowAxis *axes = conv->window.axes;
    for (int i = 0; suits && i < 2; i++) {
        suits = axes[i].kernel == KERNEL && axes[i].stride == 1 && axes[i].dilation == 1 &&
                axes[i].out != 1;
    }
    int64_t pixels = suits ? dim_multiply(axes[0].out, axes[1].out) : 0;
    return !dim_is_known(pixels) || pixels >= FEWEST_PIXELS;
}

static int64_t channel_pairs(const Weights *weights) {
    return ceil_divide(weights->depth / TAPS, 2);
}

int64_t byte_winograd_packed_size(const ByteFilters *filters) {
    const Weights *weights = &filters->weights;
    return POSITIONS * channel_pairs(weights) * 2 * (int64_t)sizeof(int16_t) *
           round_up(weights->columns, weights->microkernel->lanes);
}

static void transform_line(const int *taps, int stride, int *out, int out_stride) {
    int first = taps[0];
    int middle = taps[stride];
    int last = taps[2 * stride];
    out[0] = 2 * first;
    out[out_stride] = first + middle + last;
    out[2 * out_stride] = first - middle + last;
    out[3 * out_stride] = 2 * last;
}

static void transform_filter(const ByteFilters *filters, int64_t channel, int64_t column,
                             int out[POSITIONS]) {
    const Weights *weights = &filters->weights;
    int taps[TAPS];
    for (int tap = 0; tap < TAPS; tap++) {
        int64_t k =
            weights->taps > 1 ? channel * TAPS + tap : tap * weights->depth / TAPS + channel;
        int64_t at = k * weights->depth_stride + column * weights->column_stride;
        taps[tap] = (weights->dtype == DTYPE_INT8 ? ((const int8_t *)weights->data)[at]
                                                  : ((const uint8_t *)weights->data)[at]) -
                    filters->zeros[column * filters->zero_stride];
    }
    int rows[KERNEL][PATCH];
    for (int y = 0; y < KERNEL; y++) {
        transform_line(taps + y * KERNEL, 1, rows[y], 1);
    }
    for (int x = 0; x < PATCH; x++) {
        transform_line(&rows[0][0] + x, PATCH, out + x, PATCH);
    }
}

typedef struct PackingJob {
    const ByteFilters *filters;
    int16_t *packed;
} PackingJob;

static void transform_panels(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const PackingJob *job = data;
    const Weights *weights = &job->filters->weights;
    int64_t depth = 2 * channel_pairs(weights);
    for (int64_t first = begin * weights->panel_width; first < end * weights->panel_width;
         first += weights->panel_width) {
        int64_t width = panel_columns(weights, first);
        int16_t *panel = job->packed + first * POSITIONS * depth;
        for (int64_t channel = 0; channel < depth; channel++) {
            for (int64_t n = 0; n < width; n++) {
                int transformed[POSITIONS] = {0};
                if (channel < weights->depth / TAPS && first + n < weights->columns) {
                    transform_filter(job->filters, channel, first + n, transformed);
                }
                int16_t *to = panel + (channel / 2 * width + n) * 2 + channel % 2;
                for (int position = 0; position < POSITIONS; position++) {
                    to[position * depth * width] = (int16_t)transformed[position];
                }
            }
        }
    }
}

bool byte_winograd_pack(Context *context, const ByteFilters *filters, void *packed) {
    const Weights *weights = &filters->weights;
    return parallel_for(context, ceil_divide(weights->columns, weights->panel_width),
                        8 * (double)weights->depth * weights->panel_width, transform_panels,
                        &(PackingJob){filters, packed});
}

bool conv_byte_winograd(Context *context, const ConvLayer *layer, const Tensor *image, void *out) {
    const ByteWinogradKernels *kernels = byte_winograd_kernels();
    TiledConv conv = {layer,
                      METHOD,
                      &kernels->tiles,
                      layer->weights->microkernel,
                      kernels->gemm,
                      image->data,
                      image->dtype,
                      layer->packed,
                      out};
    return convolve_tiles(context, &conv) && conv_run_post_ops(context, layer);
}
