// Trees laid out so that a step down takes no branch of the processor's.
//
// Floats are compared as keys: unsigned words of the same size, in the same order. NaN becomes the
// lowest or the highest key, so a feature has a column of keys for each way that its NaNs go.
//
// A node is three words, interleaved with its sibling's: the next node is at `words[NODE_NEXT]`,
// plus one if the row's key exceeds the node's. A leaf leads to itself, since it reads column 0,
// whose keys are all zero. That frees its own key to hold its index or its one weight.
#pragma once

#include "kernels/trees/forest.h"
#include "vm/core/processor.h"

enum { NODE_KEY = 0, NODE_COLUMN = 2, NODE_NEXT = 4, PAIR_WORDS = 6 };

// So many descents are in flight at once, which hides the latency of their loads. Keys are stored
// for as many rows side by side, and a node's column is multiplied by it.
enum { DESCENTS = 8 };

// The last two are all zeros or all ones.
typedef struct KeyColumn {
    int32_t feature;
    int16_t nan_key;
    int16_t mask; // zero for column 0
} KeyColumn;

typedef struct PackedTree {
    uint32_t root;
    uint32_t depth;
    uint32_t target; // if leaves hold weights
} PackedTree;

typedef struct PackedTrees {
    const void *words;
    size_t size; // of those, in bytes
    const PackedTree *trees;
    const KeyColumn *columns;
    int64_t column_count;
    int64_t most_steps;       // for a row, through all the trees
    bool leaves_hold_weights; // each tree only adds to one target
} PackedTrees;

// `is_wide` tells 64 bits from 32.
ALWAYS_INLINE uint64_t word_at(const void *words, size_t index, bool is_wide) {
    uint64_t wide;
    uint32_t narrow;
    if (is_wide) {
        memcpy(&wide, (const uint64_t *)words + index, sizeof wide);
        return wide;
    }
    memcpy(&narrow, (const uint32_t *)words + index, sizeof narrow);
    return narrow;
}

ALWAYS_INLINE void set_word(void *words, size_t index, uint64_t word, bool is_wide) {
    if (is_wide) {
        ((uint64_t *)words)[index] = word;
    } else {
        ((uint32_t *)words)[index] = (uint32_t)word;
    }
}

ALWAYS_INLINE double real_at(const void *reals, size_t index, bool is_wide) {
    uint64_t bits = word_at(reals, index, is_wide);
    double wide;
    memcpy(&wide, &bits, sizeof wide);
    return is_wide ? wide : float_from_bits((uint32_t)bits);
}

ALWAYS_INLINE uint64_t key_of_bits(uint64_t bits, uint64_t nan_key, bool is_wide) {
    if (is_wide) {
        uint64_t key = bits ^ (-(bits >> 63) | 1ULL << 63);
        uint64_t is_nan = -(uint64_t)(bits << 1 > 0x7ffULL << 53);
        return (key & ~is_nan) | (nan_key & is_nan);
    }
    uint32_t narrow = (uint32_t)bits;
    uint32_t key = narrow ^ (-(narrow >> 31) | 1U << 31);
    uint32_t is_nan = -(uint32_t)((int32_t)(narrow & INT32_MAX) > 0xff << 23);
    return (key & ~is_nan) | ((uint32_t)nan_key & is_nan);
}
