// Writes an ONNX model as Relay text, with its weights in a file of their own.
#pragma once

#include "vm/file/reader.h"
#include "vm/op/op.h"

// The weights become parameters of @main, after the inputs.
bool onnx_write_text(Reader *model, const OpTable *ops, bool optimise, const char *text_path,
                     const char *weights_path);
