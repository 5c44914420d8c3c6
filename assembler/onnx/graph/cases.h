// Translates a graph's nodes in as many cases as it takes for every value to have one rank.
//
// When a node asks a question (graph/questions.h), the translation splits into the two branches of
// a conditional. The nodes that depend on it are translated in both, side by side, until the values
// that are still needed have the same types, and there the conditional ends. If the graph ends
// first, or there are too many cases, values of different types meet in a union (unions.h). A case
// in which a node is refused becomes an error of the runs that reach it.
#pragma once

#include "assembler/onnx/graph/graph.h"

// A refusal that is left for the run.
typedef struct Fault {
    const char *message;
    const NodeProto *node;
    bool is_one_of_several; // the run that meets it may be in a case that failed in another way
} Fault;

// Takes the failure of a node that has just been reported, unless no run could do without it.
bool take_fault(Importer *importer, Fault *out_fault);

// Fails the run with the fault unless the condition holds.
void require_against(OnnxNode *node, IrValue *condition, Fault fault);

// Afterwards the scope has the names of the graph's outputs.
bool translate_in_cases(OnnxScope *scope, const IrBuilder *builder, const GraphProto *graph);
