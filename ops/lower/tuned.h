// What the tuned operators share: the operator that each stands for, and the work that it absorbs.
#pragma once

#include "ops/lower/matrix/packing.h"
#include "vm/op/authoring.h"
#include "vm/value/broadcast.h"

// The operands are the data; then the weights, unless they are packed; then the residual.
typedef struct Tuned {
    Op op; // under the original's name, with its attributes
    const Op *original;
    Tensor weights; // their type, if they are packed
    bool has_weights;
    bool reads_weights;
    bool was_channels_first; // the original's data and result; this operator's are channels-last
    int64_t channels;        // of the result

    const float *scale; // for each channel; folded into the weights
    const float *bias;
    bool has_residual;
    bool clamps;
    float low;
    float high;
    Packing packing;
    const PackedWeights *packed;
    struct Separable *separable; // the convolutions that run together with this one, or NULL
} Tuned;

// Adds a float32 operator that stands for `node`, on `data` and the node's weights if it has any.
// `channels` is the last dimension of its result.
Wire *tuned_add(Graph *graph, const Node *node, Wire *data, bool was_channels_first,
                int64_t channels, Kernel *kernel, const Tuning *tuning);

// The call as the original operator would see it, apart from the data's elements.
typedef struct OriginalCall {
    OpCall call;
    Tensor in[2];
    Shape data_shape;
} OriginalCall;

void tuned_original(const OpCall *call, OriginalCall *out_original);

// Whether the wire has one element, or one for each channel of the result.
bool fits_channels(const Tuned *tuned, const Wire *wire, const Wire *result);

// A `Tuning.absorb` for a bias, a residual addition and a clamp, in that order.
bool tuned_absorb(Graph *graph, Node *head, const Node *consumer);

// The same and, if the weights are constant, a batch normalisation, which scales them.
bool tuned_absorb_scale(Graph *graph, Node *head, const Node *consumer);

// Packs the node's constant weights as `packing` says, and stops passing them if `drop`.
bool tuned_pack(Graph *graph, Node *node, Packing packing, bool drop);

// What a kernel does to its sums in registers, and what then remains to be done, or NULL.
Finish tuned_finish(const OpCall *call);
const ElementRun *tuned_epilogue(const OpCall *call);

// Runs what remains over the whole result.
bool tuned_run_epilogue(const OpCall *call);

// data * scale + shift, which broadcast: what remains of a batch normalisation.
extern const Op SCALE_SHIFT;

bool is_all_float32(const Node *node);
bool all_finite(const float *values, int64_t count);
