// Convolutions in one to three dimensions, by several methods. No result may be empty.
#pragma once

#include "kernels/conv/window.h"
#include "kernels/gemm/bytes.h"

typedef struct ConvShape {
    bool is_transposed;
    int64_t batch;
    int64_t groups;
    int64_t in_channels;
    int64_t out_channels;
    Window window;
} ConvShape;

// ---- Channels first, in float32, float64, int32 or int64 --------------------------------------
//
// The filters are (out_channels, in_channels / groups, taps...), or if transposed,
// (out_channels / groups, in_channels, taps...). The data may not be empty. Padding may be
// negative.

bool conv_planar(Context *context, const ConvShape *conv, const void *data, const void *filters,
                 const Tensor *out);

// As the definition has it, for -O0.
bool conv_reference(Context *context, const ConvShape *conv, const void *data, const void *filters,
                    const Tensor *out);

// ---- Channels last, in float32 or bytes, with padding that is not negative --------------------

typedef struct ConvLayer {
    ConvShape shape;
    const Weights *weights;
    const void *packed; // NULL if they are to be packed now
    Epilogue epilogue;
    ZeroPoints zeros; // for an image of bytes, whose own must be one of its dtype's values
    // From one pixel of the result to the next, if they are spaced out; then there is no residual.
    int64_t out_stride;
    bool has_finite_floats; // as weights, so zeros and padding add nothing to a sum
    // Or NULL. Only for a pointwise convolution of floats, whose image may then have a row stride.
    const Prologue *prologue;
    const float *floors; // or NULL. Only `conv_separable` applies them.
} ConvLayer;

static inline int64_t conv_out_stride(const ConvLayer *layer) {
    return layer->out_stride ? layer->out_stride : layer->shape.out_channels;
}

// How filters are stored. H and W stand for all spatial axes.
typedef enum FilterOrder { FILTERS_OIHW, FILTERS_OHWI, FILTERS_HWIO } FilterOrder;

// A matrix for each group, for the direct method.
Weights conv_weights(const ConvShape *conv, const Tensor *filters, FilterOrder order);

// The direct method: a product whose rows are read from the padded image.
bool conv_direct(Context *context, const ConvLayer *layer, const Tensor *image, void *out);

// Only these pixels of the result, without the post-ops. There must be one group.
bool conv_direct_at(Context *context, const ConvLayer *layer, const Tensor *image,
                    const int64_t *pixels, int64_t count, float *out);

// The direct method's product, without its result. A padded copy of the image goes to scratch.
typedef struct DirectProduct {
    Gemm gemm;
    Patches patches;
    BatchAxis groups;
} DirectProduct;

bool conv_describe_direct(Context *context, const ConvLayer *layer, const Tensor *image,
                          DirectProduct *out_product);

// Whether it is depthwise, or has groups so narrow that they can run as if it were.
bool conv_suits_depthwise(const ConvShape *conv);

// One float32 panel that is as wide as the channels.
Weights depthwise_weights(const ConvShape *conv, const Tensor *filters, FilterOrder order);

// For an image of bytes, the weights are packed and have their zero points taken out, and
// every sum is below 2^24.
bool conv_depthwise(Context *context, const ConvLayer *layer, const Tensor *image, void *out);

// Whether it is transposed, and each of its groups is one channel.
bool conv_is_transposed_depthwise(const ConvShape *conv);

// A matrix for each group, of filters that are (in_channels, taps..., out_channels / groups).
Weights transposed_weights(const ConvShape *conv, const Tensor *filters);

// Depthwise filters are instead (taps..., channels), and are not packed.
bool conv_transposed(Context *context, const ConvLayer *layer, const Tensor *image, float *out);

// A depthwise convolution with the convolutions before and after it, computed a row at a time, so
// that the wide images between them never leave the cache. The first or the last may be NULL. All
// have packed, finite weights, and the last is pointwise. They have weights of floats, or else
// bytes with symmetric weights, and then each but the last gives bytes.
typedef enum Stage { STAGE_EXPAND, STAGE_DEPTHWISE, STAGE_PROJECT, STAGE_COUNT } Stage;

// Narrower rows make poor products, and wider ones leave the cache. Floats then take the stages one
// after another.
static inline bool row_suits_separable(int64_t width) { return width >= 20 && width <= 4096; }

bool conv_separable(Context *context, const ConvLayer *const *stages, const Tensor *image,
                    void *out);

// Runs the epilogue's post-ops over the whole result.
bool conv_run_post_ops(Context *context, const ConvLayer *layer);
