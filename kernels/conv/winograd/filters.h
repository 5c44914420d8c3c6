// Transforms filters of floats for Winograd's method.
#pragma once

#include "kernels/conv/conv.h"
#include "kernels/conv/winograd/transforms.h"

// It has no padding, so that two can be compared as bytes.
typedef struct WinogradFilters {
    Weights weights; // as for the direct method, in the format float32
    WinogradMethod method;
    int32_t kernel[MAX_SPATIAL_RANK]; // from the width on
} WinogradFilters;

WinogradFilters winograd_filters(const ConvShape *conv, WinogradMethod method, Weights weights);

// The products' depth runs over slices, phases and channels. This gives its steps from `first` on,
// in the direct method's panel for this column: at most `most`, and none beyond their phase.
FilterSlice find_filter_slice(const WinogradFilters *filters, const float *panel, int64_t column,
                              int64_t first, int64_t most);

int64_t winograd_packed_size(const WinogradFilters *filters);

// Transforms them all, into panels of (position, step, column). It uses scratch.
bool winograd_pack(Context *context, const WinogradFilters *filters, void *packed);
