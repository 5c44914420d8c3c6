// Takes a block of rows down every tree, and gathers the votes of the leaves that they reach.
#pragma once

#include "kernels/trees/forest.h"

typedef struct RowBlock {
    const Context *context;
    const Forest *forest;
    const void *rows;
    int64_t row_count;
    int64_t feature_count;
    void *keys; // room for those of whole groups of rows, or NULL to make each when it is needed
    // For each row and target. It stays at `no_votes` until the target gets a vote.
    double *totals;
} RowBlock;

// A sum is never -0 again once 0 or anything else has been added.
static inline double no_votes(Aggregate aggregate) {
    return aggregate <= AGGREGATE_AVERAGE ? -0.0 : __builtin_nan("");
}

// These return early if the run must stop.
void descend_plainly(const RowBlock *block);
void descend_packed(const RowBlock *block);
