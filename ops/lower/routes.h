// Sends each layer with weights or products to the engine that suits its dtype and shape.
#pragma once

#include "vm/plan/graph.h"

Lower route_product;
Lower route_conv;
Lower route_attention;
Lower route_recurrence;

// Whether a node makes int32 sums of bytes, and its weights are constant and not empty.
bool has_constant_bytes(const Node *node);

// These add operators, and accept NULL as `graph_call` does.

Wire *add_cast(Graph *graph, Wire *wire, DType dtype);
Wire *add_zero(Graph *graph, DType dtype);

// An operator that has the node's attributes, apart from `out_dtype`.
Wire *add_like(Graph *graph, const char *name, const Node *node, Wire *const *in, int count);

// qnn.dense, with the two operands' zero points.
Wire *add_byte_product(Graph *graph, Wire *data, Wire *weights, Wire *const *zeros);
