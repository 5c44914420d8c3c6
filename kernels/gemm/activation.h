// The activations that a convolution applies to its own results, while those are in registers or in
// the first-level cache.
#pragma once

#include <stdbool.h>

typedef enum ActivationKind {
    ACTIVATION_IDENTITY,
    ACTIVATION_HARD_SWISH, // x * clip(slope * x + offset, 0, top)
    ACTIVATION_SILU,       // x * sigmoid(slope * x)
    ACTIVATION_PRELU,      // leaky relu too
    ACTIVATION_GELU,
    ACTIVATION_GELU_TANH,
} ActivationKind;

// The function, then a scale and a shift, and then a clamp.
typedef struct FusedActivation {
    ActivationKind kind;
    float slope;
    float offset;
    float top;
    const float *slopes; // of a PReLU, for each channel
    const float *scale;  // for each channel. It and the shift are both NULL, or neither is.
    const float *shift;
    bool clamps;
    float low;
    float high;
} FusedActivation;
