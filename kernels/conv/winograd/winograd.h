// Winograd's method, for float32 convolutions of channels-last images.
#pragma once

#include "kernels/conv/winograd/accuracy.h"

// The method that should be fastest, whose `patch` is 0 if that is the direct one.
WinogradMethod winograd_choose(const ConvShape *conv);

// It has no padding, so that two can be compared as bytes.
typedef struct WinogradFilters {
    Weights weights; // as for the direct method, in the format float32
    WinogradMethod method;
    int32_t kernel[MAX_SPATIAL_RANK]; // from the width on
} WinogradFilters;

WinogradFilters winograd_filters(const ConvShape *conv, WinogradMethod method, Weights weights);

int64_t winograd_packed_size(const WinogradFilters *filters);

// Transforms and packs them. It uses scratch.
bool winograd_pack(Context *context, const WinogradFilters *filters, void *packed);

typedef struct Winograd {
    WinogradMethod method;
    const float *channel_weights; // from `screen_filters`
    const float *transformed;
} Winograd;

// The layer has the direct method's weights, for the tiles that Winograd's would spoil.
bool conv_winograd(Context *context, const ConvLayer *layer, const Winograd *winograd,
                   const Tensor *image, float *out);
