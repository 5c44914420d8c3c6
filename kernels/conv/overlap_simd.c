#include "kernels/conv/overlap.h"

#include "kernels/simd/lanes.h"

enum { RUNS_SIDE_BY_SIDE = 6 };

ALWAYS_INLINE void add_terms(const Overlap *overlap, float *out, int64_t run, int64_t at, int lanes,
                             int64_t term_count, bool has_factors) {
    Floats sum = {0};
    for (int64_t i = 0; i < term_count; i++) {
        Floats term = load_lanes(overlap->terms[i] + run * overlap->term_stride + at, lanes);
        sum = has_factors ? multiply_add(term, load_lanes(overlap->factors[i] + at, lanes), sum)
                          : sum + term;
    }
    store_lanes(out + run * overlap->out_stride + at, sum, lanes);
}

ALWAYS_INLINE void add_runs(Overlap overlap, float *out, int64_t term_count, bool has_factors) {
    int rest = (int)(overlap.length % LANES);
    int64_t whole = overlap.length - rest;
    for (int64_t run = 0; run < overlap.count; run++) {
        for (int64_t at = 0; at < whole; at += LANES) {
            add_terms(&overlap, out, run, at, LANES, term_count, has_factors);
        }
        if (rest) {
            add_terms(&overlap, out, run, whole, rest, term_count, has_factors);
        }
    }
}

// Sums the first element of several runs side by side, since each sum is a chain.
ALWAYS_INLINE void add_scalars(Overlap overlap, float *out, int64_t first, int runs) {
    float sums[RUNS_SIDE_BY_SIDE] = {0};
    for (int64_t i = 0; i < overlap.term_count; i++) {
        const float *term = overlap.terms[i] + first * overlap.term_stride;
        UNROLLED for (int r = 0; r < runs; r++) { sums[r] += term[r * overlap.term_stride]; }
    }
    UNROLLED for (int r = 0; r < runs; r++) { out[(first + r) * overlap.out_stride] = sums[r]; }
}

// A vector would hold one element, and often straddle two cache lines.
static void add_single_channel(Overlap overlap, float *out) {
    int64_t run = 0;
    for (; run + RUNS_SIDE_BY_SIDE <= overlap.count; run += RUNS_SIDE_BY_SIDE) {
        add_scalars(overlap, out, run, RUNS_SIDE_BY_SIDE);
    }
    for (; run < overlap.count; run++) {
        add_scalars(overlap, out, run, 1);
    }
}

static void add(const Overlap *overlap, float *out) {
    if (overlap->factors) {
        add_runs(*overlap, out, overlap->term_count, true);
    } else if (overlap->length == 1) {
        add_single_channel(*overlap, out);
    } else if (overlap->term_count == 1) {
        add_runs(*overlap, out, 1, false);
    } else {
        add_runs(*overlap, out, overlap->term_count, false);
    }
}

const OverlapKernels SIMD_SYMBOL(overlap_kernels) = {add};
