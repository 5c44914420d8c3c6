// The assembler: Relay text or an ONNX model in, bytecode out.
#pragma once

#include "assembler/ir/ir.h"
#include "vm/bytecode/input_shapes.h"
#include "vm/bytecode/results.h"
#include "vm/file/reader.h"
#include "vm/link/signature.h"

// Gives a module that is not verified yet, or NULL. `name` is the file that errors cite. The text
// need not be terminated, and the module keeps its own copy. `optimise` is false for -O0.
// The resolver is NULL if nothing is linked.
Module *assemble(Context *context, const OpTable *ops, const char *name, const char *text,
                 size_t size, const ResultNames *results, Resolver *resolver, bool optimise);

// The first half of that: fills a program that has just been opened from its source text.
bool read_program(IrProgram *program, const ResultNames *results, Resolver *resolver);

// Like `assemble`, for a model in a reader that has only just been opened.
Module *assemble_onnx(Reader *reader, const OpTable *ops, const InputShapes *shapes,
                      const ResultNames *results, bool optimise);
