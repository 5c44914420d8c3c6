// An activation's arithmetic, on vectors that all hold the same channels.
#pragma once

#include "kernels/gemm/activation.h"
#include "kernels/math/transcendental.h"
#include "kernels/simd/lanes.h"

// What the activation has for those channels.
typedef struct ChannelTerms {
    Floats slopes;
    Floats scale;
    Floats shift;
} ChannelTerms;

ALWAYS_INLINE ChannelTerms load_channel_terms(const FusedActivation *activation, int64_t channel,
                                              int lanes) {
    ChannelTerms terms = {{0}};
    if (activation->slopes) {
        terms.slopes = load_lanes(activation->slopes + channel, lanes);
    }
    if (activation->scale) {
        terms.scale = load_lanes(activation->scale + channel, lanes);
        terms.shift = load_lanes(activation->shift + channel, lanes);
    }
    return terms;
}

// `kind` is the activation's own, and a constant.
ALWAYS_INLINE Floats apply_function(ActivationKind kind, const FusedActivation *activation,
                                    const ChannelTerms *terms, Floats x) {
    switch (kind) {
    case ACTIVATION_HARD_SWISH: {
        Floats gate = multiply_add(x, splat(activation->slope), splat(activation->offset));
        return x * at_most(at_least(gate, splat(0)), splat(activation->top));
    }
    case ACTIVATION_SILU:
        return gated(x, x * (activation->slope * (float)-M_LOG2E));
    case ACTIVATION_PRELU:
        return choose(x > 0, x, x * terms->slopes);
    case ACTIVATION_GELU:
        return vector_gelu(x);
    case ACTIVATION_GELU_TANH:
        return vector_gelu_tanh(x);
    default:
        return x;
    }
}

// What follows the function.
ALWAYS_INLINE void rescale_and_clamp(const FusedActivation *activation, const ChannelTerms *terms,
                                     Floats *x, int count) {
    if (activation->scale) {
        UNROLLED for (int i = 0; i < count; i++) { x[i] = x[i] * terms->scale + terms->shift; }
    }
    if (activation->clamps) {
        UNROLLED for (int i = 0; i < count; i++) {
            x[i] = at_most(at_least(x[i], splat(activation->low)), splat(activation->high));
        }
    }
}

// Runs `statement(kind)` with the activation's kind as a constant.
#define SWITCH_ON_KIND(activation, statement)                                                      \
    switch ((activation)->kind) {                                                                  \
    case ACTIVATION_IDENTITY:                                                                      \
        statement(ACTIVATION_IDENTITY) break;                                                      \
    case ACTIVATION_HARD_SWISH:                                                                    \
        statement(ACTIVATION_HARD_SWISH) break;                                                    \
    case ACTIVATION_SILU:                                                                          \
        statement(ACTIVATION_SILU) break;                                                          \
    case ACTIVATION_PRELU:                                                                         \
        statement(ACTIVATION_PRELU) break;                                                         \
    case ACTIVATION_GELU:                                                                          \
        statement(ACTIVATION_GELU) break;                                                          \
    case ACTIVATION_GELU_TANH:                                                                     \
        statement(ACTIVATION_GELU_TANH) break;                                                     \
    }
