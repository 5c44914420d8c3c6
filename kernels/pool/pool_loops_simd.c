#include "kernels/pool/pool_loops.h"

#include "kernels/simd/words.h"

enum { MOST_VECTORS = 4 };

ALWAYS_INLINE Floats combine(Floats a, Floats b, bool averages) {
#if defined(__AVX512F__)
    if (!averages) { // `larger`, in two instructions
        return _mm512_mask_max_ps(b, _mm512_cmp_ps_mask(b, b, _CMP_ORD_Q), b, a);
    }
#endif
    return averages ? a + b : larger(a, b);
}

ALWAYS_INLINE Floats divided(const PoolRun *run, Floats sum, bool averages) {
    return averages && run->divisor > 1 ? sum / (float)run->divisor : sum;
}

// Some vectors of `bytes` each.
ALWAYS_INLINE void pool_vectors(const PoolRun *run, float *out, const float *in, int vectors,
                                int bytes, bool averages) {
    Floats pooled[MOST_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) {
        pooled[v] = load_bytes((run->resumes ? out : in) + v * LANES, bytes);
    }
    for (int64_t tap = !run->resumes; tap < run->taps; tap++) {
        UNROLLED for (int v = 0; v < vectors; v++) {
            pooled[v] = combine(pooled[v], load_bytes(in + tap * run->tap_step + v * LANES, bytes),
                                averages);
        }
    }
    UNROLLED for (int v = 0; v < vectors; v++) {
        store_bytes(out + v * LANES, divided(run, pooled[v], averages), bytes);
    }
}

// The columns up to `end`, in blocks of so many vectors. If `taps` is not 0 it is the run's, which
// does not resume.
ALWAYS_INLINE void pool_blocks(PoolRun run, int64_t end, int vectors, int taps, bool averages) {
    run.taps = taps ? taps : run.taps;
    run.resumes &= !taps;
    for (int64_t repeat = 0; repeat < run.repeats; repeat++) {
        float *out = (float *)run.out + repeat * run.out_step;
        const float *in = (const float *)run.in + repeat * run.in_step;
        for (int64_t column = 0; column < end; column += vectors * LANES) {
            pool_vectors(&run, out + column, in + column, vectors, VECTOR_BYTES, averages);
        }
    }
}

// One vector, or less, of every repeat.
ALWAYS_INLINE void pool_column(PoolRun run, int64_t column, bool averages) {
    int bytes = bytes_left((run.width - column) * (int64_t)sizeof(float));
    for (int64_t repeat = 0; repeat < run.repeats; repeat++) {
        pool_vectors(&run, (float *)run.out + repeat * run.out_step + column,
                     (const float *)run.in + repeat * run.in_step + column, 1, bytes, averages);
    }
}

// A single result whose taps are neighbours fills its vectors with those.
ALWAYS_INLINE void pool_contiguous(PoolRun run, bool averages) {
    for (int64_t repeat = 0; repeat < run.repeats; repeat++) {
        float *out = (float *)run.out + repeat * run.out_step;
        const float *in = (const float *)run.in + repeat * run.in_step;
        Floats pooled = load(in);
        int64_t tap = LANES;
        for (; tap + 4 * LANES <= run.taps; tap += 4 * LANES) {
            Floats first = combine(load(in + tap), load(in + tap + LANES), averages);
            Floats second =
                combine(load(in + tap + 2 * LANES), load(in + tap + 3 * LANES), averages);
            pooled = combine(pooled, combine(first, second, averages), averages);
        }
        for (; tap < run.taps; tap += LANES) {
            int64_t start = tap + LANES <= run.taps ? tap : run.taps - LANES;
            Int32s is_new = lane_numbers() >= (int32_t)(tap - start);
            pooled = choose(is_new, combine(pooled, load(in + start), averages), pooled);
        }
        UNROLLED for (int half = LANES / 2; half > 0; half /= 2) {
            Floats others;
            UNROLLED for (int i = 0; i < LANES; i++) { others[i] = pooled[i ^ half]; }
            pooled = combine(pooled, others, averages);
        }
        *out = divided(&run, run.resumes ? combine(pooled, splat(*out), averages) : pooled,
                       averages)[0];
    }
}

ALWAYS_INLINE void pool_windows(const PoolRun *run, bool averages) {
    if (run->width == 1 && run->tap_step == 1 && run->taps >= LANES) {
        pool_contiguous(*run, averages);
        return;
    }
    // Loops over so few taps would take as long as the work.
    int taps = !run->resumes && (run->taps == 2 || run->taps == 3) ? (int)run->taps : 0;
    int64_t column = run->width - run->width % (taps ? LANES : MOST_VECTORS * LANES);
    if (column) {
        taps == 2   ? pool_blocks(*run, column, 1, 2, averages)
        : taps == 3 ? pool_blocks(*run, column, 1, 3, averages)
                    : pool_blocks(*run, column, MOST_VECTORS, 0, averages);
    }
    for (; column < run->width; column += LANES) {
        pool_column(*run, column, averages);
    }
}

static void maximum(const PoolRun *run) { pool_windows(run, false); }
static void average(const PoolRun *run) { pool_windows(run, true); }

const PoolLoops SIMD_SYMBOL(float_pool_loops) = {maximum, average};
