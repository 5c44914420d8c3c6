// The ONNX importer: a model in, the same IR that Relay text gives out.
#pragma once

#include "assembler/ir/ir.h"
#include "vm/file/reader.h"

// Whether a file that has only just been opened is meant as a model, by its name or first bytes.
bool onnx_recognise(const Reader *reader);

// What the model calls its values, in the program's arena. Empty when zeroed.
typedef struct OnnxNames {
    Map nodes;     // a node's one output, by the offset of its span
    Map constants; // by the address of its tensor
} OnnxNames;

// Fills a program that has just been opened with the model's graph, as @main. `names` may be NULL.
bool onnx_import(IrProgram *program, Reader *reader, OnnxNames *names);
