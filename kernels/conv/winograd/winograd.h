// Winograd's method, for float32 convolutions of channels-last images.
#pragma once

#include "kernels/conv/winograd/accuracy.h"

// The method that should be fastest, whose `patch` is 0 if that is the direct one.
WinogradMethod winograd_choose(const ConvShape *conv);

// Whether the filters are better transformed in each call, a few at a time, than once. Transformed
// ones are up to four times as large, to keep and to fetch.
bool winograd_streams_filters(const ConvShape *conv, WinogradMethod method);

typedef struct Winograd {
    WinogradMethod method;
    const float *channel_weights; // from `screen_filters`
    const float *transformed;     // or NULL; the layer's weights are then packed float32
} Winograd;

// The layer has the direct method's weights, for the tiles that Winograd's would spoil.
bool conv_winograd(Context *context, const ConvLayer *layer, const Winograd *winograd,
                   const Tensor *image, float *out);
