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
    bool follows_relu;
    bool has_finite_floats; // found out only where that lets zeros or padding be skipped
    bool has_zero_operands; // unless both zero points are constants. Those that are, are in the
                            // next.
    ZeroPoints zeros;
    bool has_scale_operand;
    bool has_residual;
    bool clamps;
    FusedActivation *activation; // the epilogue's, or NULL
    bool shifts_activation;
    bool is_boosted;     // see faint.h
    const float *floors; // likewise, or NULL
} Layer;

// State that starts with a Layer.
void *layer_create(Graph *graph, const Node *node, size_t size, int64_t channels, Kernel *kernel,
                   Describer *describe);

// Whether a node makes int32 sums of bytes, with weights that are not empty.
bool multiplies_bytes(const Node *node);

// The operands of a float32 layer that are both dequantised bytes, and constant weights.
typedef struct DequantizedOperands {
    Wire *in[2];
    ZeroPoints zeros;
    const float *scales; // of the sums, for each channel
} DequantizedOperands;

// The weights may have a scale and a zero point for each of so many channels, along this axis.
bool find_dequantized(Graph *graph, const Node *node, int axis, int64_t channels,
                      DequantizedOperands *out_operands);

// Otherwise dequantised weights become a float32 constant.
void settle_dequantized(Graph *graph, const Node *node);

// Makes a layer, which was created on those bytes, give the floats that the original does.
void layer_dequantize(Layer *layer, const DequantizedOperands *operands);

// A `Tuning.absorb` for, in this order: a bias on sums of bytes, and their cast to floats; scales
// and shifts for each channel; a residual; clamps; and quantising, if it multiplies bytes.
bool layer_absorb(Graph *graph, Node *head, const Node *consumer);

// Packs the node's constant weights, and stops passing them.
bool layer_pack(Graph *graph, Node *node, Weights weights);

Label layer_describe(const char *kernel, const Layer *layer);

// For a kernel that can space out its result's rows, unless it adds a residual that is not.
StrideTaker layer_takes_stride;

// All that follows the sums in this call.
bool layer_epilogue(const OpCall *call, Epilogue *out_epilogue);

ZeroPoints layer_zero_points(const OpCall *call);

// The call as a product of all its data's rows and its one packed matrix.
bool layer_describe_product(const OpCall *call, Gemm *out_gemm);
