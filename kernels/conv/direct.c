// Direct convolution of channels-last images, as an implicit GEMM. A patch is a few contiguous
// runs. Those that fall in the padding are masked out if they can be, and otherwise it is made
// real.
#include "kernels/conv/conv.h"
#include "vm/core/thread_pool.h"
#include "vm/value/broadcast.h"
#include "vm/value/scratch.h"

static bool has_padding(const WindowAxis *axis) { return axis->pad_before || axis->pad_after; }

// Neighbouring pixels with all their channels are one run, unless each is long enough by itself and
// may have to be masked.
static int64_t taps_in_run(const ConvShape *conv, DType dtype) {
    enum { LONG_RUN = 16 };
    WindowAxis width = axis_from_end(&conv->window, 1);
    bool keeps_apart = dtype_in(dtype, FLOATS) && has_padding(&width) &&
                       conv->in_channels >= LONG_RUN &&
                       window_taps(&conv->window) <= MOST_MASKED_TAPS;
    return conv->groups == 1 && width.dilation == 1 && !keeps_apart ? width.kernel : 1;
}

Weights conv_weights(const ConvShape *conv, const Tensor *filters, FilterOrder order) {
    int64_t taps = window_taps(&conv->window);
    Weights weights =
        weights_of_matrix(filters->data, filters->dtype, filters->count / conv->out_channels,
                          conv->out_channels, order != FILTERS_HWIO);
    weights.count = conv->groups;
    weights.columns /= conv->groups;
    weights.matrix_stride = weights.columns * weights.column_stride;
    weights.taps = order == FILTERS_OIHW ? taps : 1;
    weights.runs = taps / taps_in_run(conv, filters->dtype);
    return weights;
}

static bool may_mask_padding(const ConvLayer *layer) {
    const Window *window = &layer->shape.window;
    WindowAxis width = axis_from_end(window, 1);
    bool is_padded = false;
    for (int i = 0; i < window->rank; i++) {
        is_padded |= has_padding(&window->axes[i]);
    }
    return layer->has_finite_floats && is_padded && layer->weights->runs <= MOST_MASKED_TAPS &&
           (layer->weights->runs == window_taps(window) || !has_padding(&width));
}

// The taps that are `inner` apart in the list are neighbours along this axis.
static const uint64_t *find_masks(Context *context, const WindowAxis *axis, int64_t inner,
                                  int64_t tap_count) {
    uint64_t outside[MOST_MASKED_TAPS] = {0};
    for (int64_t tap = 0; tap < tap_count; tap++) {
        outside[tap / inner % axis->kernel] |= UINT64_C(1) << tap;
    }
    uint64_t *masks = scratch_buffer(context, axis->out, sizeof *masks);
    for (int64_t place = 0; masks && place < axis->out; place++) {
        int64_t start = place * axis->stride - axis->pad_before;
        bool is_inside = start >= 0 && start + (axis->kernel - 1) * axis->dilation < axis->in;
        masks[place] = UINT64_MAX;
        for (int64_t k = 0; !is_inside && k < axis->kernel; k++) {
            int64_t at = start + k * axis->dilation;
            masks[place] &= at < 0 || at >= axis->in ? ~outside[k] : UINT64_MAX;
        }
    }
    return masks;
}

// Unless it is to be masked, the image has its padding.
static bool lay_out_patches(Context *context, const ConvLayer *layer, const Tensor *image,
                            bool is_masked, Patches *patches) {
    const ConvShape *conv = &layer->shape;
    int64_t runs = layer->weights->runs;
    int64_t *taps = scratch_buffer(context, runs, sizeof *taps);
    if (!taps) {
        return false;
    }
    memset(taps, 0, (size_t)runs * sizeof *taps);
    *patches = (Patches){{conv->batch}, .taps = taps};
    int64_t stride = conv->in_channels;
    for (int64_t back = 1, inner = 1; back < PATCH_AXES; back++) {
        WindowAxis axis = axis_from_end(&conv->window, (int)back);
        axis.kernel /= back == 1 ? window_taps(&conv->window) / runs : 1;
        int64_t i = PATCH_AXES - back;
        patches->counts[i] = axis.out;
        patches->strides[i] = axis.out > 1 ? axis.stride * stride : 0;
        int64_t first = is_masked ? -axis.pad_before : 0;
        for (int64_t tap = 0; tap < runs; tap++) {
            taps[tap] += (first + tap / inner % axis.kernel * axis.dilation) * stride;
        }
        patches->masks[i] = is_masked ? find_masks(context, &axis, inner, runs) : NULL;
        if (is_masked && !patches->masks[i]) {
            return false;
        }
        inner *= axis.kernel;
        stride *= back <= conv->window.rank ? image->dims[image->rank - 1 - back] : 1;
    }
    patches->strides[0] = stride;
    return true;
}

bool conv_describe_direct(Context *context, const ConvLayer *layer, const Tensor *image,
                          DirectProduct *out_product) {
    const ConvShape *conv = &layer->shape;
    DirectProduct *product = out_product;
    bool has_bytes = image->dtype != DTYPE_FLOAT32;
    bool is_masked = may_mask_padding(layer);
    const uint8_t padding[sizeof(float)] = {has_bytes ? (uint8_t)layer->zeros.a : 0};
    Tensor padded = *image;
    if ((!is_masked && !window_pad(context, &conv->window, image, 1, padding, &padded)) ||
        !lay_out_patches(context, layer, &padded, is_masked, &product->patches)) {
        return false;
    }
    int64_t pixels = conv->batch * window_outputs(&conv->window);
    bool is_pointwise = !is_masked && pixels * conv->in_channels == padded.count;
    product->groups = (BatchAxis){conv->groups, 1, 1};
    product->gemm = (Gemm){
        .rows = pixels,
        .a = padded.data,
        .a_stride = tensor_row_stride(&padded),
        .prologue = layer->prologue,
        .patches = is_pointwise ? NULL : &product->patches,
        .b = layer->weights,
        .packed = layer->packed,
        .has_finite_b = layer->has_finite_floats,
        .c_stride = conv_out_stride(layer),
        .epilogue = layer->epilogue,
        .batch_rank = conv->groups > 1,
        .batch = &product->groups,
        .a_matrix_stride = conv->in_channels / conv->groups,
        .c_matrix_stride = layer->weights->columns,
        .has_groups = true,
    };
    // A group's share of each pixel is too short a run for them.
    product->gemm.epilogue.post_ops = conv->groups > 1 ? NULL : layer->epilogue.post_ops;
    return !has_bytes || gemm_prepare_bytes(context, &product->gemm, &padded, layer->zeros);
}

bool conv_run_post_ops(Context *context, const ConvLayer *layer) {
    const ConvShape *conv = &layer->shape;
    const ElementRun *post_ops = layer->epilogue.post_ops;
    return !post_ops ||
           parallel_for(context, conv->batch * window_outputs(&conv->window) * conv->out_channels,
                        post_ops->cost, element_run_range, (void *)post_ops);
}

bool conv_direct(Context *context, const ConvLayer *layer, const Tensor *image, void *out) {
    DirectProduct product;
    if (!conv_describe_direct(context, layer, image, &product)) {
        return false;
    }
    product.gemm.c = out;
    return gemm_run(context, &product.gemm) &&
           (product.gemm.epilogue.post_ops || conv_run_post_ops(context, layer));
}

typedef struct Scatter {
    const ConvLayer *layer;
    const int64_t *pixels;
    const float *sums;
    float *out;
} Scatter;

static void scatter_pixels(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Scatter *job = data;
    int64_t channels = job->layer->shape.out_channels;
    for (int64_t i = begin; i < end; i++) {
        int64_t at = job->pixels[i] * conv_out_stride(job->layer);
        Epilogue epilogue = epilogue_from(&job->layer->epilogue, at, 0);
        epilogue_kernels()->add_rows(job->out + at, (const float *[]){job->sums + i * channels}, 1,
                                     channels, &epilogue);
    }
}

bool conv_direct_at(Context *context, const ConvLayer *layer, const Tensor *image,
                    const int64_t *pixels, int64_t count, float *out) {
    int64_t channels = layer->shape.out_channels;
    float *sums = scratch_buffer(context, count * channels, sizeof *sums);
    DirectProduct product;
    if (!sums || !conv_describe_direct(context, layer, image, &product)) {
        return false;
    }
    product.patches.pixels = pixels;
    product.gemm.rows = count;
    product.gemm.c = sums;
    product.gemm.c_stride = channels;
    product.gemm.epilogue = NO_EPILOGUE;
    return gemm_run(context, &product.gemm) &&
           parallel_for(context, count, 20 + (double)channels / 4, scatter_pixels,
                        &(Scatter){layer, pixels, sums, out});
}
