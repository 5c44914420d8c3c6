// Ensembles of decision trees. Their nodes become tables, and every sample descends every tree
// together, a level at a time. A leaf leads to itself.
#include <math.h>

#include "assembler/onnx/operators/domains/learning.h"
#include "vm/core/map.h"

enum { DEEPEST_TREE = 1024, MOST_TARGETS = 1 << 16 };

// How a feature compares with a threshold.
enum { BELOW, EQUAL, ABOVE, MISSING, OUTCOMES };

typedef struct Forest {
    OnnxNode *node;
    int64_t count; // of nodes
    Map indices;   // by tree and node number
    int64_t *features;
    int64_t *successors; // for each outcome at each node
    Integers roots;
} Forest;

static const int64_t *list_of(OnnxNode *node, const char *name, int64_t count) {
    Ints list = node_ints(node, name);
    if (list.count != count) {
        return node_refuse(node, "expected %s to have %" PRId64 " values, but found %d", name,
                           count, list.count);
    }
    return list.items;
}

static int64_t find_tree_node(const Forest *forest, int64_t tree, int64_t number) {
    const MapEntry *entry = map_find(&forest->indices, (int64_t[]){tree, number}, 2 * sizeof tree);
    if (!entry) {
        node_refuse(forest->node, "has no node %" PRId64 " in tree %" PRId64, number, tree);
    }
    return entry ? (int64_t)entry->index : 0;
}

// A tree's nodes are listed together, from its root.
static void index_nodes(Forest *forest, const int64_t *trees) {
    OnnxNode *node = forest->node;
    const int64_t *numbers = list_of(node, "nodes_nodeids", forest->count);
    for (int64_t i = 0; !node->failed && i < forest->count; i++) {
        int64_t key[] = {trees[i], numbers[i]};
        MapEntry *entry = map_insert(node->arena, &forest->indices, key, sizeof key);
        bool is_root = i == 0 || trees[i] != trees[i - 1];
        if (entry && (!is_root || ARRAY_PUSH(node->arena, &forest->roots, i))) {
            entry->index = (size_t)i;
        } else {
            node_check(node, NULL);
        }
    }
}

// A bit for each outcome that takes the true branch. None for a leaf.
static unsigned true_outcomes(OnnxNode *node, const char *mode) {
    static const struct {
        const char *name;
        unsigned outcomes;
    } MODES[] = {
        {"LEAF", 0},
        {"BRANCH_LEQ", 1 << BELOW | 1 << EQUAL},
        {"BRANCH_LT", 1 << BELOW},
        {"BRANCH_GTE", 1 << ABOVE | 1 << EQUAL},
        {"BRANCH_GT", 1 << ABOVE},
        {"BRANCH_EQ", 1 << EQUAL},
        {"BRANCH_NEQ", 1 << BELOW | 1 << ABOVE | 1 << MISSING},
    };
    for (size_t i = 0; i < COUNT_OF(MODES); i++) {
        if (strcmp(mode, MODES[i].name) == 0) {
            return MODES[i].outcomes;
        }
    }
    node_refuse(node, "has no mode \"%s\"", mode);
    return 0;
}

static void link_nodes(Forest *forest, const int64_t *trees, const Strings *modes) {
    OnnxNode *node = forest->node;
    const int64_t *features = list_of(node, "nodes_featureids", forest->count);
    const int64_t *branches[] = {list_of(node, "nodes_falsenodeids", forest->count),
                                 list_of(node, "nodes_truenodeids", forest->count)};
    Ints tracks = node_ints(node, "nodes_missing_value_tracks_true");
    forest->features = node_allocate(node, (size_t)forest->count, sizeof(int64_t));
    forest->successors = node_allocate(node, (size_t)forest->count, OUTCOMES * sizeof(int64_t));
    for (int64_t i = 0; !node->failed && i < forest->count; i++) {
        unsigned outcomes = true_outcomes(node, modes->items[i]);
        bool is_leaf = !outcomes;
        outcomes |= i < tracks.count && tracks.items[i] ? 1 << MISSING : 0;
        forest->features[i] = is_leaf ? 0 : features[i];
        if (forest->features[i] < 0) {
            node_refuse(node, "has no feature %" PRId64, features[i]);
        }
        for (int k = 0; k < OUTCOMES; k++) {
            forest->successors[i * OUTCOMES + k] =
                is_leaf ? i : find_tree_node(forest, trees[i], branches[outcomes >> k & 1][i]);
        }
    }
}

// The longest way from a root to a leaf.
static int measure_depth(const Forest *forest) {
    OnnxNode *node = forest->node;
    int *depths = node_allocate(node, (size_t)forest->count, sizeof *depths);
    int deepest = 0;
    for (bool has_grown = depths && forest->successors; has_grown && !node->failed;) {
        has_grown = false;
        for (int64_t i = 0; i < forest->count * OUTCOMES; i++) {
            int64_t parent = i / OUTCOMES;
            int64_t child = forest->successors[i];
            if (child != parent && depths[child] <= depths[parent] && deepest <= DEEPEST_TREE) {
                depths[child] = depths[parent] + 1;
                deepest = (int)max_int(deepest, depths[child]);
                has_grown = true;
            }
        }
        if (deepest > DEEPEST_TREE) {
            node_refuse(node, "expected trees without cycles, at most %d deep", DEEPEST_TREE);
        } else if (!context_poll(node->builder.program->context)) {
            node_check(node, NULL);
        }
    }
    return deepest;
}

static Forest read_forest(OnnxNode *node) {
    const AttributeProto *modes = node_required(node, "nodes_modes", ATTRIBUTE_STRINGS);
    Forest forest = {node, modes ? (int64_t)modes->strings.count : 0};
    const int64_t *trees = list_of(node, "nodes_treeids", forest.count);
    node_ignore(node, "nodes_hitrates"); // hints for speed
    node_ignore(node, "nodes_hitrates_as_tensor");
    if (modes && trees) {
        index_nodes(&forest, trees);
        link_nodes(&forest, trees, &modes->strings);
    } else {
        node_refuse(node, "expected at least one tree");
    }
    return forest;
}

// Integers are compared as float32, as they are by ONNX Runtime and by the libraries that train
// trees.
static DType working_dtype(const OnnxNode *node) {
    return dtype_of(node->in[0]) == DTYPE_FLOAT64 ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
}

// The leaf that each sample reaches in each tree.
static IrValue *descend(const Forest *forest) {
    OnnxNode *node = forest->node;
    int depth = measure_depth(forest);
    DType dtype = working_dtype(node);
    IrValue *samples = build_samples(node, dtype);
    node_required(node, "nodes_values", ATTRIBUTE_FLOATS);
    IrValue *thresholds = build_attribute(node, "nodes_values", dtype);
    IrValue *features = build_ints(node, forest->features, (size_t)forest->count);
    IrValue *successors = build_ints(node, forest->successors, (size_t)forest->count * OUTCOMES);
    IrValue *zeros = build_filled(node, build_int(node, 0),
                                  IR_VALUES(build_dim(node, samples, 0), build_int(node, 1)));
    IrValue *at =
        APPLY(node, "add", zeros, build_ints(node, forest->roots.items, forest->roots.count));
    for (int level = 0; level < depth; level++) {
        IrValue *x = APPLY_WITH(node, "gather", NAMED({"axis", INT_VALUE(1)}), samples,
                                build_take(node, features, at, 0));
        IrValue *threshold = build_take(node, thresholds, at, 0);
        IrValue *outcome = build_int(node, MISSING);
        for (int k = BELOW; k <= ABOVE; k++) {
            static const char *const TESTS[] = {"less", "equal", "greater"};
            outcome = APPLY(node, "where", APPLY(node, TESTS[k], x, threshold), build_int(node, k),
                            outcome);
        }
        at = APPLY(node, "add", build_with_real(node, "multiply", at, OUTCOMES), outcome);
        at = build_take(node, successors, at, 0);
    }
    return at;
}

// The names of the attributes that say what leaves vote for.
typedef struct VoteNames {
    const char *trees, *nodes, *targets, *weights;
} VoteNames;

// A row for each node: the weights of its votes, or how many there are.
static IrValue *tabulate_votes(const Forest *forest, const VoteNames *names, int64_t columns,
                               bool only_counts) {
    OnnxNode *node = forest->node;
    const AttributeProto *weights = node_required(node, names->weights, ATTRIBUTE_FLOATS);
    int64_t count = weights ? (int64_t)weights->reals.count : 0;
    const int64_t *trees = list_of(node, names->trees, count);
    const int64_t *nodes = list_of(node, names->nodes, count);
    const int64_t *targets = list_of(node, names->targets, count);
    if (columns < 1 || columns > MOST_TARGETS) {
        return node_refuse(node, "expected from 1 to %d targets, but found %" PRId64, MOST_TARGETS,
                           columns);
    }
    float *votes = node_allocate(node, (size_t)forest->count, (size_t)columns * sizeof *votes);
    for (int64_t i = 0; !node->failed && i < count; i++) {
        int64_t column = targets[i];
        if (column < 0 || column >= columns) {
            return node_refuse(node, "has no target %" PRId64, targets[i]);
        }
        votes[find_tree_node(forest, trees[i], nodes[i]) * columns + column] +=
            only_counts ? 1 : (float)weights->reals.items[i];
    }
    return build_constant(
        node, tensor_view(DTYPE_FLOAT32, 2, (int64_t[]){forest->count, columns}, votes));
}

static IrValue *score_leaves(const Forest *forest, IrValue *leaves, const VoteNames *names,
                             int64_t columns) {
    OnnxNode *node = forest->node;
    DType dtype = working_dtype(node);
    IrValue *votes = build_take(node, tabulate_votes(forest, names, columns, false), leaves, 0);
    bool averages = node_choice(node, "aggregate_function", CHOICES("SUM", "AVERAGE"));
    IrValue *scores = build_reduce(node, averages ? "mean" : "sum", build_cast(node, votes, dtype),
                                   (Ints){INT_LIST(1)}, false);
    IrValue *base = build_attribute(node, "base_values", dtype);
    if (base && dim_of(base, 0) != columns) {
        return node_refuse(node, "expected %" PRId64 " base_values, but found %" PRId64, columns,
                           dim_of(base, 0));
    }
    return base ? APPLY(node, "add", scores, base) : scores;
}

static IrValue *score_samples(OnnxNode *node, const VoteNames *names, int64_t columns) {
    Forest forest = read_forest(node);
    return score_leaves(&forest, descend(&forest), names, columns);
}

static IrValue *translate_tree_ensemble_regressor(OnnxNode *node) {
    static const VoteNames NAMES = {"target_treeids", "target_nodeids", "target_ids",
                                    "target_weights"};
    return build_transformed_scores(node,
                                    score_samples(node, &NAMES, node_int(node, "n_targets", 1)));
}

static const VoteNames CLASS_VOTES = {"class_treeids", "class_nodeids", "class_ids",
                                      "class_weights"};

static bool has_negative_vote(OnnxNode *node) {
    const AttributeProto *weights = node_attribute(node, CLASS_VOTES.weights, ATTRIBUTE_FLOATS);
    bool has = false;
    for (size_t i = 0; weights && i < weights->reals.count; i++) {
        has |= weights->reals.items[i] < 0;
    }
    return has;
}

// Of two classes, every vote is for one, and their sum is the second's score. ONNX leaves this
// open, and ONNX Runtime takes the sum for a probability if no vote is negative, and otherwise for
// a margin. Only if the votes name class 0 does it give the first class the opposite score.
static IrValue *classify_by_one_score(OnnxNode *node, int64_t named_class) {
    if (named_class != 0 && node_has(node, "base_values")) {
        return node_refuse(node, "is not supported with base_values and votes for class 1 alone");
    }
    bool is_probability = !has_negative_vote(node);
    IrValue *scores = score_samples(node, &CLASS_VOTES, named_class == 0 ? 1 : 2);
    IrValue *second = build_take(node, scores, build_int(node, -1), 1);
    IrValue *wins = build_with_real(node, "greater", second, is_probability ? 0.5 : 0);
    if (named_class == 0) {
        bool is_final = strcmp(node_string(node, "post_transform", "NONE"), "NONE") == 0;
        IrValue *whole = build_real(node, dtype_of(scores), is_probability && is_final);
        scores = build_concat(node, 1, IR_VALUES(APPLY(node, "subtract", whole, scores), scores));
    }
    return build_classes(node, scores, build_cast(node, wins, DTYPE_INT64), "classlabels_int64s");
}

// As in ONNX Runtime, one of three or more classes with neither a vote nor a base value cannot win,
// although its score of 0 may be the highest.
static IrValue *classify_by_highest_score(OnnxNode *node, int classes) {
    Forest forest = read_forest(node);
    IrValue *leaves = descend(&forest);
    IrValue *scores = score_leaves(&forest, leaves, &CLASS_VOTES, classes);
    IrValue *eligible = scores;
    if (classes > 2 && has_negative_vote(node) && !node_has(node, "base_values")) {
        IrValue *votes =
            build_take(node, tabulate_votes(&forest, &CLASS_VOTES, classes, true), leaves, 0);
        eligible =
            APPLY(node, "where", build_reduce(node, "sum", votes, (Ints){INT_LIST(1)}, false),
                  scores, build_real(node, dtype_of(scores), -INFINITY));
    }
    return build_classes(node, scores,
                         APPLY_WITH(node, "argmax", NAMED({"axis", INTS_VALUE(1)}), eligible),
                         "classlabels_int64s");
}

static IrValue *translate_tree_ensemble_classifier(OnnxNode *node) {
    node_required(node, "classlabels_int64s", ATTRIBUTE_INTS);
    int classes = node_ints(node, "classlabels_int64s").count;
    Ints targets = node_ints(node, CLASS_VOTES.targets);
    bool has_one_score = classes == 2 && targets.count > 0;
    for (int i = 0; i < targets.count; i++) {
        has_one_score &= targets.items[i] == targets.items[0];
    }
    return has_one_score ? classify_by_one_score(node, targets.items[0])
                         : classify_by_highest_score(node, classes);
}

const Translation trees_translations[] = {
    {"ai.onnx.ml.TreeEnsembleClassifier", 0, 1, translate_tree_ensemble_classifier},
    {"ai.onnx.ml.TreeEnsembleRegressor", 0, 1, translate_tree_ensemble_regressor},
    {0},
};
