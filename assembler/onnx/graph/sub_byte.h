// Integers of 2 and 4 bits. Between nodes each has a byte, and `OnnxValue.bits` says what it is.
#pragma once

#include "assembler/onnx/node.h"

// Refuses a node that has no meaning for the ones among its inputs. If it only moves them, its
// output is such integers too.
void follow_sub_bytes(OnnxNode *node);

// Like `node_dtype`, and allows those types too. It sets `out_bits` if the attribute is there.
DType node_output_dtype(OnnxNode *node, const char *name, DType fallback);

// Confine the bytes to `out_bits`, if that is set.
IrValue *build_wrapped(OnnxNode *node, IrValue *bytes);
IrValue *build_saturated(OnnxNode *node, IrValue *bytes);
