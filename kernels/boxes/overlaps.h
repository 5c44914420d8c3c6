// The vector loops of non-maximum suppression.
#pragma once

#include "kernels/boxes/box.h"
#include "kernels/simd/dispatch.h"

enum { BLOCK_BOXES = WIDEST_VECTOR / sizeof(float) };

// Boxes with a lane for each. An unused lane's area is NaN, so that it suppresses nothing.
typedef struct BoxBlock {
    float left[BLOCK_BOXES], top[BLOCK_BOXES], right[BLOCK_BOXES], bottom[BLOCK_BOXES];
    float area[BLOCK_BOXES];
    double group[BLOCK_BOXES];
} BoxBlock;

typedef struct OverlapLoops {
    // Whether any of the first `count` boxes in the blocks suppresses the rival.
    bool (*suppresses)(const BoxBlock *blocks, int64_t count, const Candidate *rival,
                       const Suppression *rule);
    // Lists the indices of the scores that are at least `lowest`, and returns their number.
    int64_t (*find_scores)(const float *scores, int64_t count, float lowest, int64_t *out_indices);
} OverlapLoops;

SIMD_DECLARE(OverlapLoops, overlap_loops)
