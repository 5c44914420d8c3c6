// Puts nodes in an order in which they can run. ONNX asks for one, but ONNX Runtime does not.
#pragma once

#include "assembler/onnx/file/model.h"

// Sorts the graph, its subgraphs and the functions. A graph that is in order stays as it is, and
// one with a cycle is left for its translation to refuse.
bool order_nodes(Context *context, ModelProto *model);

// Leaves the nodes that the outputs need. `out_unknown` gets an output that nothing gives, if any.
bool remove_unneeded_nodes(Context *context, GraphProto *graph, const char **out_unknown);
