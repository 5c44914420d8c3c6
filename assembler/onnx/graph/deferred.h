// Integer constants stay in the file until a node needs them as they are stored, and so does what
// DequantizeLinear and Transpose make of them. A node that wants them packed in another order can
// then read them itself, and the model never holds both forms.
#pragma once

#include "assembler/onnx/build.h"

// DequantizeLinear, apart from its data.
typedef struct Dequantization {
    IrValue *scale;
    IrValue *zero; // or NULL
    int axis;      // not negative; of no account if there is one scale
    int64_t block; // 0 if the scales are not for blocks
    DType dtype;
} Dequantization;

struct Deferred {
    TensorProto *proto;
    Tensor type; // with a byte for each element
    // The rest is for a tensor that has been dequantised.
    const NodeProto *dequantizer;
    Dequantization how;
    IrValue *(*build)(OnnxNode *node, IrValue *integers, const Dequantization *how);
    bool is_transposed;
    IrValue **packed_rows; // along each axis of a matrix, once they have been made
};

// An initializer or a Constant. On failure it has neither a value nor a deferral.
OnnxValue stored_value(OnnxScope *scope, const IrBuilder *builder, TensorProto *proto);

// Builds the value, if it is deferred.
bool settle_value(OnnxScope *scope, const IrBuilder *builder, OnnxValue *value);

// The same for an input that the node's row `defers`. It is then in `node->in`.
IrValue *node_settle(OnnxNode *node, size_t input);

// What a translation returns for an output that is deferred.
IrValue *node_defer(OnnxNode *node, Deferred deferred);

// The input, if it is a deferred tensor that has not been dequantised, or one that has. Or NULL.
const Deferred *deferred_integers(const OnnxNode *node, size_t input);
const Deferred *deferred_reals(const OnnxNode *node, size_t input);
