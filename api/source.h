// Programs that are not bytecode. source.c assembles them, and in the runtime-only library
// no_source.c refuses them.
#pragma once

#include "vm/bytecode/input_shapes.h"
#include "vm/bytecode/results.h"
#include "vm/file/reader.h"
#include "vm/link/signature.h"

typedef struct LoadRequest {
    InputShapes shapes;
    ResultNames results;
    bool optimise;
    Resolver *resolver;
    bool is_model; // set for an ONNX model
} LoadRequest;

// A module that is not verified yet, from a reader that has only just been opened. Empties the
// request's shapes and results, unless those are left for the bytecode.
Module *source_load(Reader *reader, LoadRequest *request);
