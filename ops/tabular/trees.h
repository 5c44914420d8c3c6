// The operator of tree ensembles, for its lowering.
#pragma once

#include "kernels/trees/forest.h"
#include "vm/op/authoring.h"

// The forest of a call whose rule has seen the values of all its tables.
Forest forest_of_call(const OpCall *call);

// How many features a row must have.
int64_t forest_feature_count(const Forest *forest);

// The part of the rule that depends on the rows.
bool yield_forest_results(OpCall *call, int64_t feature_count, int64_t target_count,
                          bool has_labels);

bool run_forest(OpCall *call, const Forest *forest);
