// Writes an ONNX model as Relay text, with its weights in a file of their own.
#pragma once

#include "vm/bytecode/input_shapes.h"
#include "vm/bytecode/results.h"
#include "vm/file/reader.h"

// The weights become parameters of @main, after the inputs.
bool onnx_write_text(Reader *model, const OpTable *ops, const InputShapes *shapes,
                     const ResultNames *results, bool optimise, const char *text_path,
                     const char *weights_path);
