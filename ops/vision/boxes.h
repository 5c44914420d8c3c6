// What the detection operators share: scored boxes, their ranking and greedy suppression.
#pragma once

#include "kernels/boxes/box.h"
#include "vm/op/authoring.h"

// Attributes and operands that limit a count mean "no limit" unless they are positive.
static inline int64_t limit_if_positive(int64_t limit) { return limit > 0 ? limit : INT64_MAX; }

// From two opposite corners, in either order.
Box box_between(const double corners[4]);

// An empty list with room for `capacity` candidates.
bool candidates_reserve(const OpCall *call, int64_t capacity, Candidates *out_candidates);

// Keeps the best `wanted`, stably ordered by falling score. The items move to new scratch memory.
bool candidates_rank(const OpCall *call, int64_t wanted, Candidates *candidates);

// Removes each candidate that overlaps an earlier survivor too much.
bool candidates_suppress(const OpCall *call, const Suppression *rule, Candidates *candidates);

// Converts every operand to float64, and gives each result a float64 stand-in filled with `filler`.
// `work` runs once for each entry of the batch, which is the first operand's first axis.
typedef bool BatchWork(const OpCall *call, int64_t batch, const Tensor *in, const Tensor *out);
bool for_each_batch(const OpCall *call, double filler, BatchWork *work);

// The part of a float64 tensor at one position of its first axis.
static inline double *batch_entry(const Tensor *tensor, int64_t batch) {
    return (double *)tensor->data + batch * (tensor->count / tensor->dims[0]);
}
