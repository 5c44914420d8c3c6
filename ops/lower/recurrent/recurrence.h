// What the lowering of a recurrent pass shares with the pairing of two.
#pragma once

#include "kernels/gemm/weights.h"
#include "ops/nn/recurrent/recurrence.h"
#include "vm/plan/graph.h"

// What the engine holds as its weights.
typedef struct PackedGates {
    Weights weights;
    const char *packed;
} PackedGates;

// Readies the call of a lowered pass for the engine, which will refer to `gates`.
bool open_pass(const OpCall *call, PackedGates *gates, RecurrentPass *pass);

// Has a lowered pass also run the other direction of its layer, if it has one.
bool pair_directions(Graph *graph, Node *node);
