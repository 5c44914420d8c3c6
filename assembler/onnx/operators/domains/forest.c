// The operator has one test: whether a feature is at most a threshold. The others become that, and
// a test of membership becomes a binary search among the bounds of its members.
#include "assembler/onnx/operators/domains/forest.h"

#include <math.h>
#include <stdlib.h>

#include "assembler/onnx/operators/domains/learning.h"
#include "vm/core/map.h"
#include "vm/value/real_order.h"

enum { POLL_INTERVAL = 1 << 14 };

// What is worked out for each node.
typedef struct NodeFacts {
    int32_t parents;
    int32_t waiting;  // parents that are not yet in the order
    int32_t link;     // to its leaf, or to its first branch
    int32_t identity; // equal for equal subtrees
    bool is_reached;
} NodeFacts;

typedef struct Tables {
    SourceForest *forest;
    NodeFacts *facts;
    int32_t *order; // parents before children
    int32_t branch_count;
    int32_t *features;
    double *thresholds;
    bool *nan_goes_left;
    int32_t (*children)[2]; // a node of the source is held as its complement until all are placed
    ARRAY(int32_t) vote_starts;
    int32_t *targets;
    double *weights;
    ARRAY(double) bounds; // of the set that is being searched
} Tables;

void *forest_allocate(SourceForest *forest, size_t count, size_t item_size) {
    void *items = forest->node->failed ? NULL : arena_new(&forest->arena, count, item_size);
    return items ? items : (void *)node_check(forest->node, NULL);
}

static bool may_go_on(const Tables *tables, int32_t step) {
    return step % POLL_INTERVAL || context_poll(tables->forest->arena.context);
}

// Breadth first, and a tree at a time, so that the levels that all rows visit lie together.
static bool order_nodes(Tables *tables) {
    const SourceForest *forest = tables->forest;
    NodeFacts *facts = tables->facts;
    for (int32_t i = 0; i < forest->node_count; i++) {
        for (int k = 0; k < 2 && forest->nodes[i].mode != MODE_LEAF; k++) {
            NodeFacts *child = &facts[forest->nodes[i].next[k]];
            child->waiting = ++child->parents;
        }
    }
    int32_t count = 0;
    for (int32_t top = 0, done = 0; top < forest->node_count; top++) {
        if (!facts[top].parents) {
            tables->order[count++] = top;
        }
        for (; done < count; done++) {
            const TreeNode *parent = &forest->nodes[tables->order[done]];
            for (int k = 0; k < 2 && parent->mode != MODE_LEAF; k++) {
                if (--facts[parent->next[k]].waiting == 0) {
                    tables->order[count++] = parent->next[k];
                }
            }
        }
    }
    return count == forest->node_count ||
           node_refuse(forest->node, "expected trees without cycles");
}

// The votes of each node together, as pairs of a target and a weight. Those of node i end at
// `ends[i]`.
static double (*group_votes(SourceForest *forest, bool keeps_zeros, int32_t *ends))[2] {
    for (const TreeVote *vote = forest->votes; vote < forest->votes + forest->vote_count; vote++) {
        ends[vote->node + 1] += keeps_zeros || vote->weight != 0;
    }
    for (int32_t i = 0; i < forest->node_count; i++) {
        ends[i + 1] += ends[i];
    }
    double(*pairs)[2] = forest_allocate(forest, (size_t)ends[forest->node_count], sizeof *pairs);
    for (int32_t i = 0; pairs && i < forest->vote_count; i++) {
        const TreeVote *vote = &forest->votes[i];
        if (keeps_zeros || vote->weight != 0) {
            memcpy(pairs[ends[vote->node]++], (double[]){vote->target, vote->weight},
                   sizeof *pairs);
        }
    }
    return pairs;
}

// Leaves with equal votes become one. A forest of pure leaves is left with one for each class.
static bool tabulate_leaves(Tables *tables, bool keeps_zeros) {
    SourceForest *forest = tables->forest;
    int32_t *ends = forest_allocate(forest, (size_t)forest->node_count + 1, sizeof *ends);
    double(*pairs)[2] = ends ? group_votes(forest, keeps_zeros, ends) : NULL;
    size_t most = pairs ? (size_t)ends[forest->node_count] : 0;
    tables->targets = forest_allocate(forest, most, sizeof(int32_t));
    tables->weights = forest_allocate(forest, most, sizeof(double));
    bool done = pairs && tables->weights && ARRAY_PUSH(&forest->arena, &tables->vote_starts, 0);
    Map leaves = {0};
    for (int32_t i = 0, count = 0; done && i < forest->node_count; i++) {
        if (forest->nodes[i].mode != MODE_LEAF) {
            continue;
        }
        int32_t first = i ? ends[i - 1] : 0;
        MapEntry *leaf = map_insert(&forest->arena, &leaves, pairs + first,
                                    (size_t)(ends[i] - first) * sizeof *pairs);
        done = leaf && may_go_on(tables, i);
        if (done && !leaf->index) {
            for (int32_t k = first; k < ends[i]; k++, count++) {
                tables->targets[count] = (int32_t)pairs[k][0];
                tables->weights[count] = pairs[k][1];
            }
            leaf->index = tables->vote_starts.count;
            done = ARRAY_PUSH(&forest->arena, &tables->vote_starts, count);
        }
        tables->facts[i].identity = tables->facts[i].link = done ? -(int32_t)leaf->index : 0;
    }
    return done;
}

// Converters write a test of membership as a chain of equalities, each with its own copy of the
// subtree that follows.
static bool identify_subtrees(Tables *tables) {
    SourceForest *forest = tables->forest;
    Map subtrees = {0};
    for (int32_t step = forest->node_count; step-- > 0;) {
        int32_t i = tables->order[step];
        const TreeNode *test = &forest->nodes[i];
        if (test->mode == MODE_LEAF) {
            continue;
        }
        double key[] = {test->mode,
                        test->nan_is_true,
                        test->feature,
                        test->mode == MODE_MEMBER ? i : test->values[0],
                        tables->facts[test->next[0]].identity,
                        tables->facts[test->next[1]].identity};
        MapEntry *entry = map_insert(&forest->arena, &subtrees, key, sizeof key);
        if (!entry || !may_go_on(tables, step)) {
            return false;
        }
        entry->index = entry->index ? entry->index : subtrees.count;
        tables->facts[i].identity = (int32_t)entry->index;
    }
    return true;
}

// The highest number of the dtype that is below the value, or at most the value. NaN if none is.
static double bound_under(DType dtype, double value, bool is_strict) {
    double nearest = dtype == DTYPE_FLOAT32 ? (float)value : value;
    if (nearest < value || (nearest == value && !is_strict)) {
        return nearest;
    }
    return nearest == -INFINITY     ? NAN
           : dtype == DTYPE_FLOAT32 ? nextafterf((float)nearest, -INFINITY)
                                    : nextafter(nearest, -INFINITY);
}

// Searches the intervals from `low` to `high` between the bounds. They lead alternately to the two
// nodes, and NaN goes to the interval `nan_side`.
static int32_t add_search(Tables *tables, int32_t feature, const double *bounds,
                          const int32_t next[2], size_t nan_side, size_t low, size_t high) {
    if (low == high) {
        tables->facts[next[low % 2]].is_reached = true;
        return ~next[low % 2];
    }
    size_t middle = (low + high) / 2;
    int32_t branch = tables->branch_count++;
    tables->features[branch] = feature;
    tables->thresholds[branch] = bounds[middle];
    tables->nan_goes_left[branch] = nan_side <= middle;
    tables->children[branch][0] = add_search(tables, feature, bounds, next, nan_side, low, middle);
    tables->children[branch][1] =
        add_search(tables, feature, bounds, next, nan_side, middle + 1, high);
    return branch;
}

static int32_t add_comparison(Tables *tables, const TreeNode *test) {
    bool holds_below = test->mode == MODE_LEQ || test->mode == MODE_LT;
    double bound = isnan(test->values[0]) && !holds_below
                       ? INFINITY
                       : bound_under(tables->forest->dtype, test->values[0],
                                     test->mode == MODE_LT || test->mode == MODE_GTE);
    return add_search(tables, test->feature, &bound,
                      (int32_t[]){test->next[holds_below], test->next[!holds_below]},
                      test->nan_is_true != holds_below, 0, 1);
}

// The node that follows a failed test, if it only adds members to the same set.
static const TreeNode *next_in_chain(const Tables *tables, const TreeNode *test) {
    const TreeNode *next = &tables->forest->nodes[test->next[0]];
    const NodeFacts *facts = tables->facts;
    bool extends = test->mode == MODE_EQ && next->mode == MODE_EQ &&
                   next->feature == test->feature && facts[test->next[0]].parents == 1 &&
                   facts[next->next[1]].identity == facts[test->next[1]].identity;
    return extends ? next : NULL;
}

static bool add_membership(Tables *tables, const TreeNode *first, int32_t *out_link) {
    SourceForest *forest = tables->forest;
    bool is_negated = first->mode == MODE_NEQ;
    int32_t next[] = {first->next[0], first->next[1]};
    bool nan_is_member = false;
    tables->bounds.count = 0;
    for (const TreeNode *test = first; test; test = next_in_chain(tables, test)) {
        next[0] = test->next[0];
        nan_is_member |= test->nan_is_true && !is_negated;
        for (int32_t i = 0; i < max_int(test->value_count, 1); i++) {
            double member = test->value_count ? test->values[i] : NAN;
            if (!ARRAY_PUSH(&forest->arena, &tables->bounds, member) ||
                !ARRAY_PUSH(&forest->arena, &tables->bounds, member)) {
                return false;
            }
        }
    }
    double *bounds = tables->bounds.items;
    qsort(bounds, tables->bounds.count, sizeof *bounds, compare_reals);
    size_t count = 0;
    for (size_t i = 0; i < tables->bounds.count; i += 2) {
        double member = bounds[i];
        double highest = bound_under(forest->dtype, member, false);
        if (!count || highest != bounds[count - 1]) {
            bounds[count++] = bound_under(forest->dtype, member, true);
            bounds[count++] = highest;
        }
    }
    *out_link =
        add_search(tables, first->feature, bounds, (int32_t[]){next[is_negated], next[!is_negated]},
                   nan_is_member, 0, count);
    return true;
}

static bool allocate_branches(Tables *tables, bool *out_has_equalities) {
    SourceForest *forest = tables->forest;
    size_t most = 0;
    for (const TreeNode *test = forest->nodes; test < forest->nodes + forest->node_count; test++) {
        most += test->mode == MODE_LEAF ? 0
                : test->mode < MODE_EQ  ? 1
                                        : 2 * (size_t)max_int(test->value_count, 1);
        *out_has_equalities |= test->mode == MODE_EQ;
    }
    if (most > INT32_MAX) {
        return node_refuse(forest->node, "has too many tests");
    }
    tables->features = forest_allocate(forest, most, sizeof(int32_t));
    tables->thresholds = forest_allocate(forest, most, sizeof(double));
    tables->nan_goes_left = forest_allocate(forest, most, sizeof(bool));
    tables->children = forest_allocate(forest, most, sizeof *tables->children);
    return tables->children;
}

static bool tabulate_branches(Tables *tables) {
    SourceForest *forest = tables->forest;
    NodeFacts *facts = tables->facts;
    bool has_equalities = false;
    bool done = allocate_branches(tables, &has_equalities) &&
                (!has_equalities || identify_subtrees(tables));
    for (size_t i = 0; i < forest->roots.count; i++) {
        facts[forest->roots.items[i]].is_reached = true;
    }
    for (int32_t step = 0; done && step < forest->node_count; step++) {
        const TreeNode *test = &forest->nodes[tables->order[step]];
        NodeFacts *own = &facts[tables->order[step]];
        if (own->is_reached && test->mode < MODE_EQ) {
            own->link = add_comparison(tables, test);
        } else if (own->is_reached && test->mode != MODE_LEAF) {
            done = add_membership(tables, test, &own->link);
        }
        done = done && may_go_on(tables, step);
    }
    for (int64_t i = 0; done && i < 2 * (int64_t)tables->branch_count; i++) {
        int32_t *child = &tables->children[i / 2][i % 2];
        *child = *child < 0 ? facts[~*child].link : *child;
    }
    for (size_t i = 0; i < forest->roots.count; i++) {
        forest->roots.items[i] = facts[forest->roots.items[i]].link;
    }
    return done;
}

static IrValue *build_vector(OnnxNode *node, DType dtype, int64_t count, void *items) {
    return build_constant(node, tensor_view(dtype, 1, &count, items));
}

void build_forest_tables(SourceForest *forest, bool keeps_zeros,
                         IrValue *out_tables[FOREST_TABLES]) {
    OnnxNode *node = forest->node;
    Tables tables = {forest,
                     forest_allocate(forest, (size_t)forest->node_count, sizeof(NodeFacts))};
    tables.order = forest_allocate(forest, (size_t)forest->node_count, sizeof(int32_t));
    if (!tables.facts || !tables.order || !order_nodes(&tables) ||
        !tabulate_leaves(&tables, keeps_zeros) || !tabulate_branches(&tables)) {
        node_check(node, NULL);
        return;
    }
    int64_t branches = tables.branch_count;
    int64_t votes = tables.vote_starts.items[tables.vote_starts.count - 1];
    *out_tables++ =
        build_vector(node, DTYPE_INT32, (int64_t)forest->roots.count, forest->roots.items);
    *out_tables++ = build_vector(node, DTYPE_INT32, branches, tables.features);
    *out_tables++ = build_reals(node, (Reals){tables.thresholds, branches}, forest->dtype);
    *out_tables++ = build_vector(node, DTYPE_BOOL, branches, tables.nan_goes_left);
    *out_tables++ = build_constant(
        node, tensor_view(DTYPE_INT32, 2, (int64_t[]){branches, 2}, tables.children));
    *out_tables++ = build_vector(node, DTYPE_INT32, (int64_t)tables.vote_starts.count,
                                 tables.vote_starts.items);
    *out_tables++ = build_vector(node, DTYPE_INT32, votes, tables.targets);
    *out_tables = build_reals(node, (Reals){tables.weights, votes}, forest->dtype);
}
