#include "kernels/trees/descent.h"

#include <math.h>

#include "kernels/trees/packing.h"

#define EACH_DESCENT _Pragma("GCC unroll 16") for (size_t i = 0; i < DESCENTS; i++)

// Has the compiler work a value out here. It would otherwise keep its parts, in the registers that
// the descents need.
#define PIN(value) __asm__("" : "+r"(value))

enum { STEPS_BETWEEN_POLLS = 1 << 20 };

static bool must_stop(const RowBlock *block, int64_t *steps, int64_t more) {
    *steps += more;
    if (*steps < STEPS_BETWEEN_POLLS) {
        return false;
    }
    *steps = 0;
    return context_must_stop(block->context);
}

ALWAYS_INLINE void cast_votes(const Forest *forest, size_t leaf, double *totals, bool is_wide) {
    const Votes *votes = &forest->votes;
    for (int32_t i = votes->starts[leaf], end = votes->starts[leaf + 1]; i < end; i++) {
        double weight = real_at(votes->weights, (size_t)i, is_wide) + 0.0;
        double *total = &totals[votes->targets[i]];
        *total = forest->aggregate <= AGGREGATE_AVERAGE ? *total + weight
                 : forest->aggregate == AGGREGATE_MIN   ? fmin(*total, weight)
                                                        : fmax(*total, weight);
    }
}

void descend_plainly(const RowBlock *block) {
    const Forest *forest = block->forest;
    const Branches *branches = &forest->branches;
    bool is_wide = forest->dtype == DTYPE_FLOAT64;
    int64_t steps = 0;
    for (int64_t row = 0; row < block->row_count; row++) {
        for (int64_t tree = 0; tree < forest->tree_count; tree++) {
            int32_t link = forest->roots[tree];
            for (; link >= 0; steps++) {
                double x = real_at(block->rows,
                                   (size_t)(row * block->feature_count + branches->features[link]),
                                   is_wide);
                bool goes_left = isnan(x)
                                     ? branches->nan_goes_left[link]
                                     : x <= real_at(branches->thresholds, (size_t)link, is_wide);
                link = branches->children[link][!goes_left];
            }
            int32_t leaf = ~link;
            cast_votes(forest, (size_t)leaf, block->totals + row * forest->target_count, is_wide);
            if (must_stop(block, &steps,
                          1 + forest->votes.starts[leaf + 1] - forest->votes.starts[leaf])) {
                return;
            }
        }
    }
}

_Static_assert(sizeof(KeyColumn) == DESCENTS, "a node's column is also the offset of its record");

// Constants, for each of which the loops below are compiled.
typedef struct Form {
    bool is_wide;
    bool stores_keys;
} Form;

ALWAYS_INLINE uint64_t make_key(const void *row, const KeyColumn *column, bool is_wide) {
    return key_of_bits(word_at(row, (size_t)column->feature, is_wide), (uint64_t)column->nan_key,
                       is_wide) &
           (uint64_t)column->mask;
}

ALWAYS_INLINE const char *row_at(const RowBlock *block, int64_t row, bool is_wide) {
    return (const char *)block->rows + row * block->feature_count * (is_wide ? 8 : 4);
}

// A row's first key. Its others follow at intervals of DESCENTS.
ALWAYS_INLINE char *keys_at(const RowBlock *block, int64_t row, bool is_wide) {
    int64_t lane = row & (DESCENTS - 1);
    return (char *)block->keys +
           ((row - lane) * block->forest->packed->column_count + lane) * (is_wide ? 8 : 4);
}

// For `count` rows of one group.
ALWAYS_INLINE void store_keys(const RowBlock *block, int64_t first, size_t count, bool is_wide) {
    const PackedTrees *packed = block->forest->packed;
    const char *rows = row_at(block, first, is_wide);
    size_t stride = (size_t)(row_at(block, 1, is_wide) - row_at(block, 0, is_wide));
    void *keys = keys_at(block, first, is_wide);
    for (size_t column = 0, end = (size_t)packed->column_count; column < end; column++) {
        KeyColumn source = packed->columns[column];
#pragma omp simd
        for (size_t i = 0; i < count; i++) {
            set_word(keys, column * DESCENTS + i, make_key(rows + i * stride, &source, is_wide),
                     is_wide);
        }
    }
}

// Moves each node down to a leaf: for successive rows if `row_step` is 1, or all for one if it is
// 0.
ALWAYS_INLINE void descend(const RowBlock *block, int64_t row, size_t row_step, uint32_t depth,
                           size_t nodes[DESCENTS], Form form) {
    const PackedTrees *packed = block->forest->packed;
    const char *words = packed->words;
    bool is_wide = form.is_wide;
    size_t size = is_wide ? sizeof(uint64_t) : sizeof(uint32_t);
    const char *keys = form.stores_keys ? keys_at(block, row, is_wide) : NULL;
    PIN(keys);
    for (uint64_t any_branch = 1; any_branch && depth; depth--) {
        any_branch = 0;
        EACH_DESCENT {
            size_t column = word_at(words + NODE_COLUMN * size, nodes[i], is_wide);
            uint64_t key =
                form.stores_keys
                    ? word_at(keys + i * row_step * size, column, is_wide)
                    : make_key(row_at(block, row + (int64_t)(i * row_step), is_wide),
                               (const KeyColumn *)((const char *)packed->columns + column),
                               is_wide);
            any_branch |= column;
            PIN(any_branch);
            nodes[i] = word_at(words + NODE_NEXT * size, nodes[i], is_wide) +
                       (word_at(words + NODE_KEY * size, nodes[i], is_wide) < key);
        }
    }
}

// One tree, and the rows before `end`, in whole groups.
ALWAYS_INLINE void descend_rows(const RowBlock *block, PackedTree tree, int64_t end, Form form) {
    const Forest *forest = block->forest;
    const void *words = forest->packed->words;
    size_t targets = (size_t)forest->target_count;
    for (int64_t row = 0; row < end; row += DESCENTS) {
        size_t nodes[DESCENTS];
        EACH_DESCENT { nodes[i] = tree.root; }
        descend(block, row, 1, tree.depth, nodes, form);
        double *totals = block->totals + (size_t)row * targets;
        if (forest->packed->leaves_hold_weights) {
            EACH_DESCENT {
                totals[i * targets + tree.target] +=
                    real_at(words, nodes[i] + NODE_KEY, form.is_wide);
            }
        } else {
            EACH_DESCENT {
                cast_votes(forest, word_at(words, nodes[i] + NODE_KEY, form.is_wide),
                           totals + i * targets, form.is_wide);
            }
        }
    }
}

// One row, and up to DESCENTS trees. Gives the depth of the deepest.
ALWAYS_INLINE uint32_t descend_trees(const RowBlock *block, int64_t row, const PackedTree *trees,
                                     size_t count, Form form) {
    const Forest *forest = block->forest;
    const void *words = forest->packed->words;
    size_t nodes[DESCENTS];
    uint32_t depth = 0;
    EACH_DESCENT {
        const PackedTree *tree = &trees[i < count ? i : 0];
        nodes[i] = tree->root;
        depth = tree->depth > depth ? tree->depth : depth;
    }
    descend(block, row, 0, depth, nodes, form);
    double *totals = block->totals + row * forest->target_count;
    EACH_DESCENT {
        if (i < count && forest->packed->leaves_hold_weights) {
            totals[trees[i].target] += real_at(words, nodes[i] + NODE_KEY, form.is_wide);
        } else if (i < count) {
            cast_votes(forest, word_at(words, nodes[i] + NODE_KEY, form.is_wide), totals,
                       form.is_wide);
        }
    }
    return depth;
}

// A tree stays in cache while the block's whole groups of rows descend it. Each row that is left
// over descends several trees at once.
ALWAYS_INLINE void descend_block(const RowBlock *block, Form form) {
    const PackedTree *trees = block->forest->packed->trees;
    int64_t tree_count = block->forest->tree_count;
    int64_t votes = block->forest->packed->leaves_hold_weights ? 1 : block->forest->target_count;
    int64_t grouped = block->row_count & -DESCENTS;
    int64_t steps = 0;
    for (int64_t row = 0; form.stores_keys && row < grouped; row += DESCENTS) {
        store_keys(block, row, DESCENTS, form.is_wide);
    }
    for (int64_t tree = 0; grouped && tree < tree_count; tree++) {
        descend_rows(block, trees[tree], grouped, form);
        if (must_stop(block, &steps, (trees[tree].depth + votes) * grouped)) {
            return;
        }
    }
    for (int64_t row = grouped; row < block->row_count; row++) {
        if (form.stores_keys) {
            store_keys(block, row, 1, form.is_wide);
        }
        for (int64_t tree = 0; tree < tree_count; tree += DESCENTS) {
            size_t count = (size_t)min_int(DESCENTS, tree_count - tree);
            uint32_t depth = descend_trees(block, row, trees + tree, count, form);
            if (must_stop(block, &steps, (depth + votes) * DESCENTS)) {
                return;
            }
        }
    }
}

void descend_packed(const RowBlock *block) {
    bool is_wide = block->forest->dtype == DTYPE_FLOAT64;
    if (is_wide && block->keys) {
        descend_block(block, (Form){true, true});
    } else if (is_wide) {
        descend_block(block, (Form){true, false});
    } else if (block->keys) {
        descend_block(block, (Form){false, true});
    } else {
        descend_block(block, (Form){false, false});
    }
}
