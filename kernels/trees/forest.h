// Ensembles of decision trees. Each row's votes are gathered in float64 and in the order of the
// trees, so results depend neither on the path nor on the thread count.
#pragma once

#include "kernels/math/post_transform.h"
#include "vm/core/context.h"
#include "vm/value/tensor.h"

enum { MAX_FOREST_TABLE = 1 << 28 }; // entries

typedef enum Aggregate { AGGREGATE_SUM, AGGREGATE_AVERAGE, AGGREGATE_MIN, AGGREGATE_MAX } Aggregate;

// What the leaves vote for: leaf i has the votes from starts[i] up to starts[i + 1].
typedef struct Votes {
    int64_t leaf_count;
    const int32_t *starts;
    const int32_t *targets;
    const void *weights;
} Votes;

// A link is the index of a branch, or the complement of a leaf's. A branch links only to later
// ones, which rules out cycles, and several may link to the same.
typedef struct Branches {
    int64_t count;
    const int32_t *features;
    const void *thresholds; // a feature goes left if it is at most this
    const bool *nan_goes_left;
    const int32_t (*children)[2];
} Branches;

// A model of two classes whose label one score decides.
typedef struct Decision {
    int64_t target; // negative to choose the highest score instead
    double cut;     // the second class wins above this
    double whole;   // the first score becomes this minus the second, unless it is NaN
} Decision;

// The tables must have been checked.
typedef struct Forest {
    DType dtype; // of rows, thresholds, weights and base values: float32 or float64
    int64_t tree_count;
    const int32_t *roots; // links
    Branches branches;
    Votes votes;
    int64_t target_count;
    const void *base_values;
    Aggregate aggregate;
    PostTransform transform;
    const int64_t *labels; // for each target, or NULL
    Decision decision;
    bool needs_vote;                  // a target without a vote cannot have the highest score
    const struct PackedTrees *packed; // in place of the roots and branches, or NULL
} Forest;

// Copies the forest into the arena, in the form that runs fastest.
bool forest_pack(Arena *arena, const Forest *forest, Forest *out_packed);

// `labels` is written only if the forest has them.
bool forest_run(Context *context, const Forest *forest, const Tensor *rows, const Tensor *scores,
                int64_t *labels);
