// Standardises groups of channels over the pixels of each channels-last float32 image.
#pragma once

#include "vm/value/broadcast.h"

typedef struct GroupNorm {
    int64_t groups; // divides the channels
    double epsilon;
    const float *gamma; // these three may be NULL
    const float *beta;
    const ElementRun *post_ops;
} GroupNorm;

// The images are not empty. They and the result may have a row stride.
bool group_norm_channels_last(Context *context, const GroupNorm *norm, const Tensor *images,
                              const Tensor *out);
