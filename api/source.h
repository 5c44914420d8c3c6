// Programs that are not bytecode. source.c assembles them, and in the runtime-only library
// no_source.c refuses them.
#pragma once

#include "vm/bytecode/input_shapes.h"
#include "vm/bytecode/results.h"
#include "vm/file/reader.h"

// A verified module, from a reader that has only just been opened.
Module *source_load(Reader *reader, const InputShapes *shapes, const ResultNames *results,
                    bool optimise);
