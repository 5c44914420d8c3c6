// These give the node's result with the nn.pad before it folded in, or NULL.
#pragma once

#include "vm/plan/graph.h"

Wire *fold_padding_into_conv(Graph *graph, const Node *node);
Wire *fold_padding_into_pool(Graph *graph, const Node *node);
