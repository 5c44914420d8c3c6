// Keeps the names of a model's outputs, and what the model says about itself.
#pragma once

#include "assembler/ir/ir.h"
#include "assembler/onnx/file/model.h"

bool keep_properties(IrProgram *program, const ModelProto *model);

// Keeps the sizes that the graph states for its outputs, where they say more than `outputs` do.
bool keep_declared_sizes(IrProgram *program, const GraphProto *graph, IrValue *const *outputs);
