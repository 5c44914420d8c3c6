// Turns decision trees as ONNX describes them into the tables of ml.tree_ensemble.
#pragma once

#include "assembler/onnx/build.h"

// TreeEnsemble's numbers, and one for leaves.
typedef enum TreeMode {
    MODE_LEQ,
    MODE_LT,
    MODE_GTE,
    MODE_GT,
    MODE_EQ,
    MODE_NEQ,
    MODE_MEMBER,
    MODE_LEAF,
} TreeMode;

typedef struct TreeNode {
    TreeMode mode;
    bool nan_is_true;
    int32_t feature;
    int32_t next[2];      // the nodes that follow if the test fails, and if it holds
    int32_t value_count;  // 1 unless it tests membership
    const double *values; // what the feature is compared with
} TreeNode;

typedef struct TreeVote {
    int32_t node;
    int32_t target;
    double weight;
} TreeVote;

// Its indices of nodes are in range.
typedef struct SourceForest {
    OnnxNode *node;
    Arena arena; // for whatever the tables no longer need
    DType dtype; // float32 or float64
    TreeNode *nodes;
    int32_t node_count;
    ARRAY(int32_t) roots;
    TreeVote *votes;
    int32_t vote_count;
} SourceForest;

enum { FOREST_TABLES = 8 };

// Zeroed memory from the forest's arena, or NULL.
void *forest_allocate(SourceForest *forest, size_t count, size_t item_size);

// Gives the operator's operands from `roots` to `weights`. Votes of zero are left out unless
// `keeps_zeros`.
void build_forest_tables(SourceForest *forest, bool keeps_zeros,
                         IrValue *out_tables[FOREST_TABLES]);
