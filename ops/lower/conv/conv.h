// A convolution on channels-last images.
#pragma once

#include "kernels/conv/winograd/winograd.h"
#include "ops/lower/layer.h"

typedef enum ConvMethod { CONV_DIRECT, CONV_DEPTHWISE, CONV_WINOGRAD, CONV_COL2IM } ConvMethod;

typedef struct SeparableBlock SeparableBlock;

typedef struct LoweredConv {
    Layer layer;
    ConvShape shape; // as far as it is known
    FilterOrder order;
    ConvMethod method;
    bool may_transform_bytes;
    Winograd winograd;
    const PackedWeights *transformed;
    const Prologue *prologue; // or NULL
    SeparableBlock *block;    // that it is fused into, or NULL
} LoweredConv;

// NULL if the node is anything else.
LoweredConv *as_lowered_conv(const Node *node);

// Whether each output reads only the pixel at its own place.
bool is_pointwise(const Window *window);

// Whether it is one product of its pixels, which are floats, and packed weights.
bool is_packed_product(const LoweredConv *conv);

// Packs the constant filters of a stage of a separable block.
bool pack_stage(Graph *graph, Node *node);

// A `Tuning.absorb` that also fuses a depthwise convolution with its neighbours.
bool absorb_into_conv(Graph *graph, Node *head, const Node *consumer);
