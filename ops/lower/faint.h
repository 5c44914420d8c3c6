// Channels whose weights training has decayed to almost nothing. Many processors take a hundred
// cycles over each product with a subnormal number, so a layer avoids those where that loses
// nothing.
#pragma once

#include "ops/lower/layer.h"

// Replaces the constant weights that `weights` describes, if some outputs have only faint ones.
// Those grow by a power of two, which the epilogue's scale undoes.
bool boost_faint_outputs(Graph *graph, Node *node, Weights weights);

// Gives the layer a floor for each of its data's channels, if some have only faint weights. It must
// come before boosting. Unless the layer is depthwise, each output must read every channel.
bool find_floors(Graph *graph, Layer *layer, const Weights *weights, int64_t channels,
                 bool is_depthwise);
