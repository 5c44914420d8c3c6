// Layout strings such as NHWC or OIHW4i4o: where each logical axis of a tensor is stored.
#pragma once

#include "vm/value/tensor.h"

enum { MAX_LOGICAL_RANK = 5 };

// The arrays are indexed by logical axis: its place in a canonical order such as NCHW.
typedef struct Layout {
    const char *text;
    int logical_rank;
    int rank; // of the stored tensor: higher than the logical rank if the layout is blocked
    int axes[MAX_LOGICAL_RANK];
    // Only where an axis is split into blocks; otherwise both are 0.
    int64_t blocks[MAX_LOGICAL_RANK];
    int block_axes[MAX_LOGICAL_RANK];
} Layout;

enum { ALPHABET = 26 };

// A layout such as NCHW4c, which stores C in blocks of 4: C counts blocks, and c is inside one.
typedef struct BlockedLayout {
    int rank;
    int letters[MAX_RANK]; // from 0 for A
    bool is_inner[MAX_RANK];
    int64_t blocks[ALPHABET]; // 0 for a letter that is not split
    uint32_t letter_set;
    bool has_blocks;
} BlockedLayout;

// False, with no status, if the text is not a layout.
bool parse_layout(const char *text, BlockedLayout *layout);
