// The ONNX importer: a model in, the same IR that Relay text gives out.
#pragma once

#include "assembler/ir/ir.h"
#include "vm/bytecode/input_shapes.h"
#include "vm/bytecode/results.h"
#include "vm/file/reader.h"

// Whether a file that has only just been opened is meant as a model, by its name or first bytes.
bool onnx_recognise(const Reader *reader);

// What the model calls its values, in the program's arena. Empty when zeroed.
typedef struct OnnxNames {
    Map nodes;     // a node's one output, by the offset of its span
    Map constants; // by the address of its tensor
} OnnxNames;

// Whether a constant goes to the weights file when a model is written as text, and whether it can
// keep this name there.
bool onnx_is_weight(const Tensor *tensor);
bool onnx_is_weight_name(const char *name);

// Fills a program that has just been opened with the model's graph, as @main. `names` is NULL
// unless the program will be written as text.
bool onnx_import(IrProgram *program, Reader *reader, const InputShapes *shapes,
                 const ResultNames *results, OnnxNames *names);
