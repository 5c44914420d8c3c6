// Short ways for lowerings to add operators. They accept NULL as `graph_call` does.
#pragma once

#include "vm/op/authoring.h"
#include "vm/plan/graph.h"

Wire *add_binary(Graph *graph, OpId id, Wire *a, Wire *b);
Wire *add_cast(Graph *graph, Wire *wire, DType dtype);
Wire *add_scalar(Graph *graph, DType dtype, double value);
Wire *add_new_axes(Graph *graph, Wire *wire, int axis, int count);

// `axes` has an entry for each of the wire's.
Wire *add_transpose(Graph *graph, Wire *wire, const int64_t *axes);

// An operator with the node's attributes, but for the one named, which has its default.
Wire *add_like(Graph *graph, const Op *op, const Node *node, const char *without, Wire *const *in,
               int count);

// If the node's weights, and perhaps its data, are 16-bit floats, gives it as a float32 one between
// casts. Any path sums those in float32, and the casts of weights never run. Otherwise gives false.
bool lower_in_float32(Graph *graph, const Node *node, Wire **results);

bool is_all_float32(const Node *node);
