// The planner's rewrites from the operators of a program onto the fastest kernels.
#pragma once

#include "vm/plan/graph.h"

extern const Lowerings LOWERINGS;

Lower lower_attention;
Lower lower_block_product;
Lower lower_concatenate;
Lower lower_conv;
Lower lower_dynamic_pad;
Lower lower_group_norm;
Lower lower_mean;
Lower lower_pool;
Lower lower_product;
Lower lower_recurrence;
Lower lower_reshape;
Lower lower_squeeze;
Lower lower_transpose_of_new_axes;
Lower lower_resize;
Lower lower_slice;
Lower lower_split;
Lower lower_svm;
Lower lower_tree_ensemble;

Node *absorb_gate(Graph *graph, Node *join);
void fuse_excitations(Graph *graph);
void fuse_prologues(Graph *graph);
void fuse_rearrangements(Graph *graph);
void fuse_reductions(Graph *graph);

// A product's result without the product, if its data is one-hot. Otherwise NULL.
Wire *look_up_rows(Graph *graph, const Node *product, bool is_transposed);
