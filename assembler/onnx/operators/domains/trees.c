// Reads the attributes of the three operators for ensembles of decision trees.
#include <math.h>

#include "assembler/onnx/operators/domains/forest.h"
#include "assembler/onnx/operators/domains/learning.h"
#include "vm/core/map.h"

enum { MOST_NODES = 1 << 28, MOST_TARGETS = 1 << 16 };

static const char *const AGGREGATES[] = {"average", "sum", "min",
                                         "max"}; // by TreeEnsemble's numbers
enum { AVERAGE, SUM, MIN, MAX };

// Integers are compared as float32, as they are by ONNX Runtime and by the libraries that train
// trees.
static SourceForest open_forest(OnnxNode *node, size_t node_count, size_t vote_count) {
    SourceForest forest = {node,
                           {.context = node->builder.program->context},
                           dtype_of(node->in[0]) == DTYPE_FLOAT64 ? DTYPE_FLOAT64 : DTYPE_FLOAT32};
    if (node_count == 0 || node_count > MOST_NODES || vote_count > MOST_NODES) {
        node_refuse(node, "expected at least one tree, and at most %d nodes and votes", MOST_NODES);
    }
    node_ignore(node, "nodes_hitrates"); // hints for speed
    node_ignore(node, "nodes_hitrates_as_tensor");
    forest.nodes = forest_allocate(&forest, node_count, sizeof(TreeNode));
    forest.votes = forest_allocate(&forest, vote_count, sizeof(TreeVote));
    forest.node_count = node->failed ? 0 : (int32_t)node_count;
    forest.vote_count = node->failed ? 0 : (int32_t)vote_count;
    return forest;
}

static int32_t checked_index(OnnxNode *node, const char *what, int64_t index, int64_t count) {
    if (index < 0 || index >= count) {
        node_refuse(node, "has no %s %" PRId64, what, index);
        return 0;
    }
    return (int32_t)index;
}

static void add_root(SourceForest *forest, int32_t root) {
    if (!ARRAY_PUSH(&forest->arena, &forest->roots, root)) {
        node_check(forest->node, NULL);
    }
}

static int64_t checked_targets(OnnxNode *node, int64_t count) {
    if (count < 1 || count > MOST_TARGETS) {
        node_refuse(node, "expected from 1 to %d targets, but found %" PRId64, MOST_TARGETS, count);
    }
    return node->failed ? 1 : count;
}

static const int64_t *list_of(OnnxNode *node, const char *name, int64_t count) {
    Ints list = node_ints(node, name);
    if (list.count != count) {
        return node_refuse(node, "expected %s to have %" PRId64 " values, but found %d", name,
                           count, list.count);
    }
    return list.items;
}

static const double *reals_of(OnnxNode *node, const char *name, int64_t count) {
    Reals list = node_reals(node, name);
    if (list.count != count) {
        return node_refuse(node, "expected %s to have %" PRId64 " values, but found %" PRId64, name,
                           count, list.count);
    }
    return list.items;
}

// Builds the operator, and closes the forest. `base` has a value for each target.
static IrValue *apply_forest(SourceForest *forest, Reals base, IrValue *labels, bool keeps_zeros,
                             const NamedAttr *attrs) {
    OnnxNode *node = forest->node;
    IrValue *operands[FOREST_TABLES + 3] = {build_samples(node, forest->dtype)};
    build_forest_tables(forest, keeps_zeros, operands + 1);
    operands[FOREST_TABLES + 1] = build_reals(node, base, forest->dtype);
    operands[FOREST_TABLES + 2] = labels;
    arena_release(&forest->arena);
    return node_apply(node, "ml.tree_ensemble", attrs, operands, COUNT_OF(operands) - !labels);
}

// The older operators name a node by its tree and its number in that tree.
typedef struct NodeNames {
    const int64_t *trees;
    const int64_t *numbers;
    Map roots;   // by tree
    Map indices; // by both; filled only if some node is not where its number suggests
} NodeNames;

static void remember(SourceForest *forest, Map *map, const void *key, size_t size, int32_t index) {
    MapEntry *entry = map_insert(&forest->arena, map, key, size);
    if (entry && (index % (1 << 16) || context_poll(forest->arena.context))) {
        entry->index = (size_t)index;
    } else {
        node_check(forest->node, NULL);
    }
}

static int32_t find_node(SourceForest *forest, NodeNames *names, int64_t tree, int64_t number) {
    const MapEntry *root = map_find(&names->roots, &tree, sizeof tree);
    uint64_t guess = (root ? root->index : 0) + (uint64_t)number;
    if (guess < (uint64_t)forest->node_count && names->trees[guess] == tree &&
        names->numbers[guess] == number) {
        return (int32_t)guess;
    }
    bool is_filled = names->indices.count;
    for (int32_t i = 0; !is_filled && !forest->node->failed && i < forest->node_count; i++) {
        remember(forest, &names->indices, (int64_t[]){names->trees[i], names->numbers[i]},
                 2 * sizeof tree, i);
    }
    const MapEntry *entry = map_find(&names->indices, (int64_t[]){tree, number}, 2 * sizeof tree);
    if (!entry) {
        node_refuse(forest->node, "has no node %" PRId64 " in tree %" PRId64, number, tree);
    }
    return entry ? (int32_t)entry->index : 0;
}

static TreeMode mode_named(OnnxNode *node, const char *name) {
    static const char *const NAMES[] = {
        "BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",        "BRANCH_GT",
        "BRANCH_EQ",  "BRANCH_NEQ", [MODE_LEAF] = "LEAF"};
    for (TreeMode mode = 0; mode <= MODE_LEAF; mode++) {
        if (NAMES[mode] && strcmp(name, NAMES[mode]) == 0) {
            return mode;
        }
    }
    node_refuse(node, "has no mode \"%s\"", name);
    return MODE_LEAF;
}

// A tree's nodes are listed together, from its root.
static void read_named_nodes(SourceForest *forest, NodeNames *names, const char *const *modes) {
    OnnxNode *node = forest->node;
    int32_t count = forest->node_count;
    const int64_t *trees = names->trees = list_of(node, "nodes_treeids", count);
    names->numbers = list_of(node, "nodes_nodeids", count);
    const int64_t *features = list_of(node, "nodes_featureids", count);
    const int64_t *next[] = {list_of(node, "nodes_falsenodeids", count),
                             list_of(node, "nodes_truenodeids", count)};
    const double *values = reals_of(node, "nodes_values", count);
    Ints tracks = node_ints(node, "nodes_missing_value_tracks_true");
    for (int32_t i = 0; !node->failed && i < count; i++) {
        if (i == 0 || trees[i] != trees[i - 1]) {
            add_root(forest, i);
            remember(forest, &names->roots, &trees[i], sizeof *trees, i);
        }
        TreeNode *test = &forest->nodes[i];
        *test = (TreeNode){mode_named(node, modes[i]), i < tracks.count && tracks.items[i],
                           .value_count = 1, &values[i]};
        for (int k = 0; k < 2 && test->mode != MODE_LEAF; k++) {
            test->feature = checked_index(node, "feature", features[i], INT32_MAX);
            test->next[k] = find_node(forest, names, trees[i], next[k][i]);
        }
    }
}

// The names of the attributes that say what leaves vote for.
typedef struct VoteNames {
    const char *trees, *nodes, *targets, *weights;
} VoteNames;

static SourceForest read_named_forest(OnnxNode *node, const VoteNames *attributes,
                                      int64_t target_count) {
    const AttributeProto *modes = node_required(node, "nodes_modes", ATTRIBUTE_STRINGS);
    Reals weights = node_reals(node, attributes->weights);
    SourceForest forest =
        open_forest(node, modes ? modes->strings.count : 0, (size_t)weights.count);
    NodeNames names = {0};
    if (modes) {
        read_named_nodes(&forest, &names, modes->strings.items);
    }
    const int64_t *trees = list_of(node, attributes->trees, weights.count);
    const int64_t *numbers = list_of(node, attributes->nodes, weights.count);
    const int64_t *targets = list_of(node, attributes->targets, weights.count);
    for (int32_t i = 0; names.trees && !node->failed && i < forest.vote_count; i++) {
        forest.votes[i] =
            (TreeVote){find_node(&forest, &names, trees[i], numbers[i]),
                       checked_index(node, "target", targets[i], target_count), weights.items[i]};
    }
    return forest;
}

// One for each target. Two classes may have only the first's.
static Reals read_base_values(OnnxNode *node, int64_t count, bool is_binary) {
    Reals given = node_reals(node, "base_values");
    if (given.count && given.count != count && !(is_binary && given.count == 1)) {
        node_refuse(node, "expected %" PRId64 " base_values, but found %" PRId64, count,
                    given.count);
    }
    double *values = node_allocate(node, (size_t)count, sizeof *values);
    for (int64_t i = 0; values && i < given.count; i++) {
        values[i] = given.items[i];
    }
    return (Reals){values, values ? count : 0};
}

static IrValue *translate_tree_ensemble_regressor(OnnxNode *node) {
    static const VoteNames NAMES = {"target_treeids", "target_nodeids", "target_ids",
                                    "target_weights"};
    static const int NUMBERS_BY_NAME[] = {SUM, AVERAGE, MIN, MAX};
    int aggregate = NUMBERS_BY_NAME[node_choice(node, "aggregate_function",
                                                CHOICES("SUM", "AVERAGE", "MIN", "MAX"))];
    int64_t targets = checked_targets(node, node_int(node, "n_targets", 1));
    SourceForest forest = read_named_forest(node, &NAMES, targets);
    return apply_forest(&forest, read_base_values(node, targets, false), NULL, aggregate >= MIN,
                        NAMED({"aggregate", STRING_VALUE(AGGREGATES[aggregate])},
                              {"transform", STRING_VALUE(post_transform_name(node))},
                              {"out_dtype", DTYPE_VALUE(DTYPE_FLOAT32)}));
}

// ONNX leaves a classifier of two classes with votes for only one open, so this follows ONNX
// Runtime. Their sum is a probability if no vote is negative, and otherwise a margin, and it
// decides the label. Votes for class 0 are really for class 1, and class 0 gets the opposite score.
// But with two base values they stay where they are, and the second value is not used.
static void decide_by_one_score(SourceForest *forest, double base[2], bool is_probability,
                                NamedAttr *attrs) {
    OnnxNode *node = forest->node;
    bool names_first = forest->votes[0].target == 0;
    if (names_first && node_reals(node, "base_values").count < 2) {
        for (int32_t i = 0; i < forest->vote_count; i++) {
            forest->votes[i].target = 1;
        }
        base[1] = base[0];
        *attrs++ = (NamedAttr){
            "whole", REAL_VALUE(is_probability && keeps_probabilities(post_transform_name(node)))};
    }
    base[1 - forest->votes[0].target] = 0;
    *attrs++ = (NamedAttr){"decider", INT_VALUE(forest->votes[0].target)};
    *attrs = (NamedAttr){"cut", REAL_VALUE(is_probability ? 0.5 : 0)};
}

// As in ONNX Runtime, one of three or more classes with neither a vote nor a base value cannot win,
// although its score of 0 may be the highest.
static IrValue *translate_tree_ensemble_classifier(OnnxNode *node) {
    static const VoteNames NAMES = {"class_treeids", "class_nodeids", "class_ids", "class_weights"};
    Classes classes = read_classes(node, "classlabels_int64s");
    int64_t count = checked_targets(node, classes.count);
    SourceForest forest = read_named_forest(node, &NAMES, count);
    Reals base = read_base_values(node, count, count == 2);
    bool has_one_score = count == 2 && forest.vote_count > 0 && !node->failed;
    bool has_negative = false;
    for (int32_t i = 0; i < forest.vote_count; i++) {
        has_one_score &= forest.votes[i].target == forest.votes[0].target;
        has_negative |= forest.votes[i].weight < 0;
    }
    bool needs_vote = count > 2 && has_negative && !node_reals(node, "base_values").count;
    NamedAttr attrs[7] = {{"transform", STRING_VALUE(post_transform_name(node))},
                          {"out_dtype", DTYPE_VALUE(DTYPE_FLOAT32)},
                          {"needs_vote", BOOL_VALUE(needs_vote)}};
    if (has_one_score) {
        decide_by_one_score(&forest, base.items, !has_negative, attrs + 3);
    }
    return build_classified(node, &classes,
                            apply_forest(&forest, base, classes.numbers, needs_vote, attrs));
}

// The sets follow one another, and each ends with NaN.
static void read_memberships(SourceForest *forest) {
    OnnxNode *node = forest->node;
    Reals members = node_reals(node, "membership_values");
    int64_t next = 0;
    for (int32_t i = 0; !node->failed && i < forest->node_count; i++) {
        TreeNode *test = &forest->nodes[i];
        if (test->mode == MODE_MEMBER && next >= members.count) {
            node_refuse(node, "expected a set of membership_values for node %d", i);
        } else if (test->mode == MODE_MEMBER) {
            test->values = members.items + next;
            for (test->value_count = 0; next < members.count && !isnan(members.items[next++]);) {
                test->value_count++;
            }
        }
    }
}

// The leaves follow the branches among the forest's nodes.
static void read_numbered_nodes(SourceForest *forest, Reals modes, int64_t leaf_count) {
    OnnxNode *node = forest->node;
    int32_t count = (int32_t)modes.count;
    const double *splits = reals_of(node, "nodes_splits", count);
    const int64_t *features = list_of(node, "nodes_featureids", count);
    const int64_t *next[] = {list_of(node, "nodes_falsenodeids", count),
                             list_of(node, "nodes_truenodeids", count)};
    const int64_t *is_leaf[] = {list_of(node, "nodes_falseleafs", count),
                                list_of(node, "nodes_trueleafs", count)};
    Ints tracks = node_ints(node, "nodes_missing_value_tracks_true");
    for (int32_t i = 0; !node->failed && i < count; i++) {
        TreeNode *test = &forest->nodes[i];
        *test = (TreeNode){
            (TreeMode)checked_index(node, "mode", element_as_int(modes.items, DTYPE_FLOAT64, i),
                                    MODE_LEAF),
            i < tracks.count && tracks.items[i],
            checked_index(node, "feature", features[i], INT32_MAX), .value_count = 1, &splits[i]};
        for (int k = 0; k < 2; k++) {
            test->next[k] = is_leaf[k][i]
                                ? count + checked_index(node, "leaf", next[k][i], leaf_count)
                                : checked_index(node, "node", next[k][i], count);
        }
    }
    Ints roots = node_ints(node, "tree_roots");
    for (int i = 0; !node->failed && i < roots.count; i++) {
        add_root(forest, checked_index(node, "node", roots.items[i], count));
    }
    if (!roots.count) {
        node_refuse(node, "expected at least one tree");
    }
    read_memberships(forest);
}

static IrValue *translate_tree_ensemble(OnnxNode *node) {
    Reals modes = node_reals(node, "nodes_modes");
    Reals weights = node_reals(node, "leaf_weights");
    int64_t count = checked_targets(node, node_int(node, "n_targets", 1));
    int aggregate = checked_index(node, "aggregate_function",
                                  node_int(node, "aggregate_function", SUM), COUNT_OF(AGGREGATES));
    int transform = checked_index(node, "post_transform", node_int(node, "post_transform", 0),
                                  COUNT_OF(POST_TRANSFORMS));
    SourceForest forest =
        open_forest(node, (size_t)(modes.count + weights.count), (size_t)weights.count);
    const int64_t *targets = list_of(node, "leaf_targetids", weights.count);
    for (int32_t i = 0; !node->failed && i < forest.vote_count; i++) {
        int32_t leaf = (int32_t)modes.count + i;
        forest.nodes[leaf].mode = MODE_LEAF;
        forest.votes[i] =
            (TreeVote){leaf, checked_index(node, "target", targets[i], count), weights.items[i]};
    }
    read_numbered_nodes(&forest, modes, weights.count);
    Reals zeros = {node_allocate(node, (size_t)count, sizeof(double)), count};
    return apply_forest(&forest, zeros, NULL, aggregate >= MIN,
                        NAMED({"aggregate", STRING_VALUE(AGGREGATES[aggregate])},
                              {"transform", STRING_VALUE(POST_TRANSFORMS[transform])}));
}

const Translation trees_translations[] = {
    {"ai.onnx.ml.TreeEnsemble", 0, 1, translate_tree_ensemble},
    {"ai.onnx.ml.TreeEnsembleClassifier", 0, 1, translate_tree_ensemble_classifier},
    {"ai.onnx.ml.TreeEnsembleRegressor", 0, 1, translate_tree_ensemble_regressor},
    {0},
};
