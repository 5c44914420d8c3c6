// Translates the model's graph as a function whose parameters are the graph's inputs.
#pragma once

#include "assembler/onnx/graph/graph.h"

// An input that has an initializer.
typedef struct DefaultInput {
    const ValueInfoProto *declared;
    TensorProto *initializer;
    TensorObject *value; // NULL if it can only be a constant
    bool is_parameter;
} DefaultInput;

typedef ARRAY(DefaultInput) DefaultInputList;

// Adds a global called @main. The inputs that have initializers are constants in it, apart from
// those that the list makes parameters, which come after the others.
IrFunction *translate_entry(Importer *importer, const DefaultInputList *defaults);
