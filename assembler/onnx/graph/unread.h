// Refuses the attributes and inputs that a translation passes over, since they may change the
// result.
#pragma once

#include "assembler/onnx/node.h"

// Call these before and after the node is translated.
void watch_inputs(OnnxNode *node);
void refuse_unread(OnnxNode *node);

// After a call of a local function, which takes what it declares or refers to.
void refuse_undeclared(OnnxNode *node, const FunctionProto *function);
