// An operator of the planner's own that stands in for one of the program's. It has the original's
// name, and the original's rule checks it, so errors read as they do under -O0. But it may take its
// operands transposed or packed, give its results transposed, and run another kernel.
#pragma once

#include "kernels/gemm/weights.h"
#include "ops/lower/build.h"

typedef struct StandInOperand {
    const int64_t *axes; // the transpose that was applied to the original's operand, or NULL
    bool is_packed;      // it is no longer passed, and only its `type` remains
    Tensor type;
} StandInOperand;

// A lowering's state starts with this. Operands beyond the original's may follow those passed.
typedef struct StandIn {
    Op op;
    const Op *original;
    const Attr *attrs; // the original's
    int operand_count;
    StandInOperand *operands;
    const int64_t *result_axes; // the transpose that it applies to each result, or NULL
    bool changes_dtype;         // of its result, to the next
    DType dtype;
} StandIn;

// Zeroed state of `size` bytes, which lasts as long as the plan. Its kernel is the original's.
void *stand_in_create(Graph *graph, const Node *node, size_t size);

// Adds it to the graph, and gives its first result. `in` has the original's number of operands.
Wire *stand_in_add(Graph *graph, StandIn *stand_in, Wire *const *in, const Tuning *tuning);

// Stops passing one of the original's operands to the node, which is a stand-in.
bool stand_in_drop(Graph *graph, Node *node, int operand);

// Chooses between 16 and 32 bits for weights of floats. Small ones stay in cache, where widening
// them on each call is all cost.
void choose_float_format(Graph *graph, Weights *weights, bool may_narrow);

// Packs the constant behind a wire, when planning ends.
const PackedWeights *pack_for_plan(Graph *graph, const Wire *wire, const Weights *weights);

// For listings: "gemm, weights float16 on avx2". The weights are NULL if they come with each call.
Label describe_weights(const char *kernel, const Weights *weights);

// The operator itself, unless it is a stand-in.
const Op *original_op(const Op *op);

// The call as the program wrote it, in scratch. Operands keep their data as it is passed.
bool stand_in_original(const OpCall *call, OpCall *out_original);
