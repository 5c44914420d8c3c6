#include "kernels/trees/packing.h"

#include "vm/core/map.h"

enum { NO_TARGET = -1, MANY_TARGETS = -2, POLL_INTERVAL = 1 << 16 };

// What lies below a link.
typedef struct Subtree {
    uint32_t depth;
    int32_t target;
} Subtree;

typedef struct Packing {
    const Forest *forest;
    bool is_wide;
    Arena *scratch;
    Subtree *subtrees; // for each branch
    Map column_indices;
    ARRAY(KeyColumn) columns;
    void *words;
    PackedTrees *packed;
} Packing;

static Subtree subtree_of(const Packing *packing, int32_t link) {
    if (link >= 0) {
        return packing->subtrees[link];
    }
    const Votes *votes = &packing->forest->votes;
    int32_t first = votes->starts[~link];
    int32_t count = votes->starts[~link + 1] - first;
    return (Subtree){0, count == 1 ? votes->targets[first] : count ? MANY_TARGETS : NO_TARGET};
}

static void survey_branches(Packing *packing) {
    const Branches *branches = &packing->forest->branches;
    for (int64_t i = branches->count; i-- > 0;) {
        Subtree left = subtree_of(packing, branches->children[i][0]);
        Subtree right = subtree_of(packing, branches->children[i][1]);
        bool keeps_left = right.target == NO_TARGET || right.target == left.target;
        packing->subtrees[i] = (Subtree){(uint32_t)max_int(left.depth, right.depth) + 1,
                                         keeps_left                 ? left.target
                                         : left.target == NO_TARGET ? right.target
                                                                    : MANY_TARGETS};
    }
}

// Zero after a failure.
static size_t column_of(Packing *packing, int32_t branch) {
    const Branches *branches = &packing->forest->branches;
    KeyColumn column = {branches->features[branch], branches->nan_goes_left[branch] ? 0 : -1, -1};
    MapEntry *entry =
        map_insert(packing->scratch, &packing->column_indices, &column, sizeof column);
    if (entry && !entry->index && ARRAY_PUSH(packing->scratch, &packing->columns, column)) {
        entry->index = packing->columns.count - 1;
    }
    return entry ? entry->index : 0;
}

static uint64_t bits_of(double value, bool is_wide) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return is_wide ? bits : float_to_bits((float)value);
}

// A leaf without a vote adds -0, which changes no sum.
static uint64_t leaf_key(const Packing *packing, int32_t leaf) {
    const Votes *votes = &packing->forest->votes;
    if (!packing->packed->leaves_hold_weights) {
        return (uint64_t)leaf;
    }
    bool has_vote = votes->starts[leaf] < votes->starts[leaf + 1];
    return bits_of(
        has_vote ? real_at(votes->weights, (size_t)votes->starts[leaf], packing->is_wide) + 0.0
                 : -0.0,
        packing->is_wide);
}

// Adding zero turns a threshold of -0 into 0, which neither zero exceeds.
static bool place_node(Packing *packing, size_t at, int32_t link) {
    bool is_wide = packing->is_wide;
    uint64_t key = link < 0 ? leaf_key(packing, ~link) : 0;
    size_t column = link < 0 ? 0 : column_of(packing, link);
    if (link >= 0) {
        double threshold = real_at(packing->forest->branches.thresholds, (size_t)link, is_wide);
        key = key_of_bits(bits_of(threshold + 0.0, is_wide), 0, is_wide);
    }
    set_word(packing->words, at + NODE_KEY, key, is_wide);
    set_word(packing->words, at + NODE_COLUMN, column * DESCENTS, is_wide);
    set_word(packing->words, at + NODE_NEXT, link < 0 ? at : (size_t)link * PAIR_WORDS, is_wide);
    return link < 0 || column;
}

// Each branch has a pair for its children. The roots follow those.
static bool place_trees(Packing *packing, PackedTree *trees) {
    const Forest *forest = packing->forest;
    PackedTrees *packed = packing->packed;
    packed->leaves_hold_weights = forest->aggregate <= AGGREGATE_AVERAGE;
    for (int64_t i = 0; i < forest->tree_count; i++) {
        Subtree tree = subtree_of(packing, forest->roots[i]);
        trees[i] = (PackedTree){(uint32_t)((forest->branches.count + i / 2) * PAIR_WORDS + i % 2),
                                tree.depth, (uint32_t)max_int(tree.target, 0)};
        packed->most_steps += tree.depth + 1;
        packed->leaves_hold_weights &= tree.target != MANY_TARGETS;
    }
    bool done = ARRAY_PUSH(packing->scratch, &packing->columns, (KeyColumn){0});
    for (int64_t i = 0; done && i < forest->branches.count * 2; i++) {
        done = place_node(packing, (size_t)(i / 2 * PAIR_WORDS + i % 2),
                          forest->branches.children[i / 2][i % 2]) &&
               (i % POLL_INTERVAL || context_poll(packing->scratch->context));
    }
    for (int64_t i = 0; done && i < forest->tree_count; i++) {
        done = place_node(packing, trees[i].root, forest->roots[i]);
    }
    return done;
}

static PackedTrees *pack_trees(Arena *arena, Arena *scratch, const Forest *forest) {
    size_t size = (size_t)(forest->branches.count + ceil_divide(forest->tree_count, 2)) *
                  PAIR_WORDS * dtype_size(forest->dtype);
    Packing packing = {forest, forest->dtype == DTYPE_FLOAT64, scratch};
    PackedTree *trees = arena_new(arena, (size_t)forest->tree_count, sizeof *trees);
    PackedTrees *packed = packing.packed = trees ? arena_new(arena, 1, sizeof *packed) : NULL;
    packing.words = packed ? arena_buffer(arena, size, 1) : NULL;
    packing.subtrees = packing.words
                           ? arena_buffer(scratch, (size_t)forest->branches.count, sizeof(Subtree))
                           : NULL;
    if (!packing.subtrees) {
        return NULL;
    }
    *packed = (PackedTrees){packing.words, size, trees};
    survey_branches(&packing);
    if (!place_trees(&packing, trees)) {
        return NULL;
    }
    packed->column_count = (int64_t)packing.columns.count;
    packed->columns =
        arena_copy(arena, packing.columns.items, packing.columns.count, sizeof(KeyColumn));
    return packed->columns ? packed : NULL;
}

static bool copy_votes(Arena *arena, const Votes *votes, size_t real_size, Votes *out_votes) {
    size_t count = (size_t)votes->starts[votes->leaf_count];
    const int32_t *starts =
        arena_copy(arena, votes->starts, (size_t)votes->leaf_count + 1, sizeof *starts);
    const int32_t *targets =
        starts ? arena_copy(arena, votes->targets, count, sizeof *targets) : NULL;
    *out_votes = (Votes){votes->leaf_count, starts, targets,
                         targets ? arena_copy(arena, votes->weights, count, real_size) : NULL};
    return out_votes->weights;
}

bool forest_pack(Arena *arena, const Forest *forest, Forest *out_packed) {
    Arena scratch = {.context = arena->context};
    Forest copy = *forest;
    copy.packed = pack_trees(arena, &scratch, forest);
    arena_release(&scratch);
    copy.roots = NULL;
    copy.branches = (Branches){0};
    copy.votes = (Votes){0};
    size_t targets = (size_t)forest->target_count;
    size_t real_size = dtype_size(forest->dtype);
    if (!copy.packed || (!copy.packed->leaves_hold_weights &&
                         !copy_votes(arena, &forest->votes, real_size, &copy.votes))) {
        return false;
    }
    copy.base_values = arena_copy(arena, forest->base_values, targets, real_size);
    if (copy.base_values && forest->labels) {
        copy.labels = arena_copy(arena, forest->labels, targets, sizeof *copy.labels);
    }
    *out_packed = copy;
    return copy.base_values && (copy.labels || !forest->labels);
}
