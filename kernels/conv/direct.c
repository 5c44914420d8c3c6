// Direct convolution of channels-last images, as an implicit GEMM. The padding is made real, so a
// patch is a few contiguous runs, and the microkernel needs no borders.
#include "kernels/conv/conv.h"
#include "vm/core/thread_pool.h"
#include "vm/value/broadcast.h"
#include "vm/value/scratch.h"

// Neighbouring pixels with all their channels are one run.
static int64_t taps_in_run(const ConvShape *conv) {
    WindowAxis width = axis_from_end(&conv->window, 1);
    return conv->groups == 1 && width.dilation == 1 ? width.kernel : 1;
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
    weights.runs = taps / taps_in_run(conv);
    return weights;
}

static bool lay_out_patches(Context *context, const ConvLayer *layer, const Tensor *padded,
                            Patches *patches) {
    const ConvShape *conv = &layer->shape;
    int64_t strides[PATCH_AXES] = {0, 0, 0, conv->in_channels};
    for (int back = 1; back < PATCH_AXES; back++) {
        int64_t length = back <= conv->window.rank ? padded->dims[padded->rank - 1 - back] : 1;
        strides[PATCH_AXES - 1 - back] = strides[PATCH_AXES - back] * length;
    }
    *patches = (Patches){{conv->batch}, {strides[0]}};
    WindowAxis axes[PATCH_AXES];
    for (int i = 1; i < PATCH_AXES; i++) {
        axes[i] = axis_from_end(&conv->window, PATCH_AXES - i);
        patches->counts[i] = axes[i].out;
        patches->strides[i] = axes[i].out > 1 ? axes[i].stride * strides[i] : 0;
    }
    axes[PATCH_AXES - 1].kernel /= taps_in_run(conv);
    int64_t *taps = scratch_buffer(context, layer->weights->runs, sizeof *taps);
    for (int64_t tap = 0; taps && tap < layer->weights->runs; tap++) {
        taps[tap] = 0;
        for (int64_t i = PATCH_AXES - 1, rest = tap; i > 0; rest /= axes[i--].kernel) {
            taps[tap] += rest % axes[i].kernel * axes[i].dilation * strides[i];
        }
    }
    patches->taps = taps;
    return taps;
}

bool conv_describe_direct(Context *context, const ConvLayer *layer, const Tensor *image,
                          DirectProduct *out_product) {
    const ConvShape *conv = &layer->shape;
    DirectProduct *product = out_product;
    bool has_bytes = image->dtype != DTYPE_FLOAT32;
    const uint8_t padding[sizeof(float)] = {has_bytes ? (uint8_t)layer->zeros.a : 0};
    Tensor padded;
    if (!window_pad(context, &conv->window, image, 1, padding, &padded) ||
        !lay_out_patches(context, layer, &padded, &product->patches)) {
        return false;
    }
    int64_t pixels = conv->batch * window_outputs(&conv->window);
    bool is_pointwise = pixels * conv->in_channels == padded.count;
    product->groups = (BatchAxis){conv->groups, 1, 1};
    product->gemm = (Gemm){
        .rows = pixels,
        .a = padded.data,
        .a_stride = conv->in_channels,
        .patches = is_pointwise ? NULL : &product->patches,
        .b = layer->weights,
        .packed = layer->packed,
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
    int64_t *offsets = scratch_buffer(context, count, sizeof *offsets);
    float *sums = offsets ? scratch_buffer(context, count * channels, sizeof *sums) : NULL;
    DirectProduct product;
    if (!sums || !conv_describe_direct(context, layer, image, &product)) {
        return false;
    }
    for (int64_t i = 0; i < count; i++) {
        find_patches(&product.patches, pixels[i], 1, &offsets[i]);
    }
    product.patches.offsets = offsets;
    product.gemm.rows = count;
    product.gemm.c = sums;
    product.gemm.c_stride = channels;
    product.gemm.epilogue = NO_EPILOGUE;
    return gemm_run(context, &product.gemm) &&
           parallel_for(context, count, 20 + (double)channels / 4, scatter_pixels,
                        &(Scatter){layer, pixels, sums, out});
}
