// float16 and bfloat16 are storage types: operators compute in float32, and a result is rounded
// only where its bits are needed. A row's `Precision` says what its translation is given.
#pragma once

#include "assembler/onnx/node.h"

// Sets `in` and `out_dtypes` from `given`, before the node is translated.
void prepare_precision(OnnxNode *node);

// One of the translation's outputs, for later nodes.
OnnxValue finished_output(const OnnxNode *node, size_t index);

// The value in the dtype that the model gives it. NULL on failure.
IrValue *rounded_value(const IrBuilder *builder, OnnxValue value);
