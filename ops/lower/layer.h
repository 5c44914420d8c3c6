// What products and convolutions share: packed weights, and the consumers that their epilogues
// absorb.
#pragma once

#include "kernels/gemm/bytes.h"
#include "ops/lower/stand_in.h"

enum { LAYER_DATA, LAYER_WEIGHTS, LAYER_DATA_ZERO, LAYER_WEIGHT_ZERO };

// After the original's operands come the scale and then the residual, if it has them.
typedef struct Layer {
    StandIn stand_in;
    int64_t channels; // the result's last dimension
    Weights weights;
    const PackedWeights *packed; // NULL if the weights come with each call
    Epilogue epilogue;           // its constant parts
    bool has_bytes;
    bool has_scale_operand;
    bool has_residual;
    bool clamps;
} Layer;

// State that starts with a Layer.
void *layer_create(Graph *graph, const Node *node, size_t size, int64_t channels, Kernel *kernel,
                   Describer *describe);

// Whether a node makes int32 sums of bytes, with weights that are not empty.
bool multiplies_bytes(const Node *node);

// A `Tuning.absorb` for, in this order: turning sums of bytes into floats; scales and shifts for
// each channel; a residual; and a clamp.
bool layer_absorb(Graph *graph, Node *head, const Node *consumer);

// Large weights stay in 16 bits. Small ones stay in cache, where widening them is all cost.
bool keeps_narrow(const Tensor *weights);

// Packs the node's constant weights, and stops passing them.
bool layer_pack(Graph *graph, Node *node, Weights weights);

// All that follows the sums in this call.
bool layer_epilogue(const OpCall *call, Epilogue *out_epilogue);

ZeroPoints layer_zero_points(const OpCall *call);

// data * scale + shift, which broadcast: what remains of a batch normalisation.
extern const Op SCALE_SHIFT;
