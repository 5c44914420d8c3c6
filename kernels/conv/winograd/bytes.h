// Winograd's F(2, 3) for bytes, on processors that multiply them as int16. Its transforms are
// whole numbers that fit int16, so the sums are the direct method's, exactly.
#pragma once

#include "kernels/conv/conv.h"

// Whether the method applies, and should be faster than the direct one.
bool suits_byte_winograd(const ConvShape *conv);

// It has no padding, so that two can be compared as bytes.
typedef struct ByteFilters {
    Weights weights; // as for the direct method
    const int32_t *zeros;
    int64_t zero_stride;
} ByteFilters;

int64_t byte_winograd_packed_size(const ByteFilters *filters);
bool byte_winograd_pack(Context *context, const ByteFilters *filters, void *packed);

// The layer's packed weights are the transformed ones.
bool conv_byte_winograd(Context *context, const ConvLayer *layer, const Tensor *image, void *out);
