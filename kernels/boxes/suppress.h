// Greedy non-maximum suppression.
#pragma once

#include "kernels/boxes/box.h"
#include "vm/core/context.h"

// In bytes, and a multiple of a cache line.
size_t suppression_workspace(int64_t count);

// Removes each candidate that overlaps an earlier survivor too much. Safe on worker threads. False,
// with no status, if the run must stop.
bool suppress_overlaps(const Context *context, const Suppression *rule, Candidates *candidates,
                       void *workspace);
