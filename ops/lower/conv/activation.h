// The activation that a convolution absorbs, after all else in its epilogue.
#pragma once

#include "ops/lower/conv/conv.h"

// The node's layer, if it is a convolution whose method can take an activation and it has none yet.
Layer *layer_to_activate(const Node *node);

bool start_activation(Graph *graph, Layer *layer, FusedActivation activation);

// A `Tuning.absorb` for an activation that is one operator, and for the steps that may follow any.
bool absorb_activation(Graph *graph, Node *head, const Node *consumer);

// Folds a positive factor into the gate. False, with no change, if that would be inaccurate.
bool rescale_hard_swish(FusedActivation *activation, double factor);

// Whether it is positive, and so far from float32's limits that it can be folded into others.
static inline bool is_foldable_factor(double factor) { return factor > 0x1p-20 && factor < 0x1p20; }
