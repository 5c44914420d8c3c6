// Keeps the names of a model's outputs, and what the model says about itself.
#pragma once

#include "assembler/ir/ir.h"
#include "assembler/onnx/file/model.h"

bool keep_properties(IrProgram *program, const ModelProto *model);
