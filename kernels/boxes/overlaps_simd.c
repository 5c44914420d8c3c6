#include "kernels/boxes/overlaps.h"

#include "kernels/simd/vector.h"

// The length that each lane's interval shares with [low, high].
ALWAYS_INLINE Floats shared_length(const float *lows, const float *highs, float low, float high,
                                   float margin) {
    Floats length = at_most(load(highs), splat(high)) - at_least(load(lows), splat(low));
    return at_least(length + margin, splat(0));
}

static bool suppresses(const BoxBlock *blocks, int64_t count, const Candidate *rival,
                       const Suppression *rule) {
    const Box box = rival->box;
    const float margin = rule->margin;
    const float area = box_area(box, margin);
    for (uint64_t i = 0; i < (uint64_t)count; i += LANES) {
        const BoxBlock *block = &blocks[i / BLOCK_BOXES];
        const uint64_t at = i % BLOCK_BOXES;
        Floats shared =
            shared_length(block->left + at, block->right + at, box.left, box.right, margin) *
            shared_length(block->top + at, block->bottom + at, box.top, box.bottom, margin);
        Floats total = load(block->area + at) + area - shared;
        Floats ratio = choose(total <= 0, splat(0), shared / total);
        unsigned hits = rule->spares_equal ? lane_bits(ratio > rule->threshold)
                                           : lane_bits(ratio >= rule->threshold);
        for (; hits; hits &= hits - 1) {
            if (block->group[at + (unsigned)__builtin_ctz(hits)] == rival->group) {
                return true;
            }
        }
    }
    return false;
}

static int64_t find_scores(const float *scores, int64_t count, float lowest, int64_t *out_indices) {
    int64_t found = 0;
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        for (unsigned hits = lane_bits(load(scores + i) >= lowest); hits; hits &= hits - 1) {
            out_indices[found++] = i + __builtin_ctz(hits);
        }
    }
    for (; i < count; i++) {
        out_indices[found] = i;
        found += scores[i] >= lowest;
    }
    return found;
}

const OverlapLoops SIMD_SYMBOL(overlap_loops) = {suppresses, find_scores};
