#include "kernels/conv/overlap.h"

#include "kernels/simd/lanes.h"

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

static void add(const Overlap *overlap, float *out) {
    if (overlap->factors) {
        add_runs(*overlap, out, overlap->term_count, true);
    } else if (overlap->term_count == 1) {
        add_runs(*overlap, out, 1, false);
    } else {
        add_runs(*overlap, out, overlap->term_count, false);
    }
}

const OverlapKernels SIMD_SYMBOL(overlap_kernels) = {add};
