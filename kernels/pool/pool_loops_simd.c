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

ALWAYS_INLINE Floats divided(const PoolRun *fold, Floats sum, bool averages) {
    return averages ? sum / (float)fold->divisor : sum;
}

// Some vectors of `bytes` each, from `column` of every repeat.
ALWAYS_INLINE void fold_columns(PoolRun fold, int64_t column, int vectors, int bytes,
                                bool averages) {
    for (int64_t repeat = 0; repeat < fold.repeats; repeat++) {
        float *out = (float *)fold.out + repeat * fold.out_step + column;
        const float *in = (const float *)fold.in + repeat * fold.in_step + column;
        Floats folded[MOST_VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) {
            folded[v] = load_bytes((fold.resumes ? out : in) + v * LANES, bytes);
        }
        for (int64_t tap = !fold.resumes; tap < fold.taps; tap++) {
            UNROLLED for (int v = 0; v < vectors; v++) {
                folded[v] = combine(
                    folded[v], load_bytes(in + tap * fold.tap_step + v * LANES, bytes), averages);
            }
        }
        UNROLLED for (int v = 0; v < vectors; v++) {
            store_bytes(out + v * LANES, divided(&fold, folded[v], averages), bytes);
        }
    }
}

// A lone result whose taps are neighbours fills its vectors with those.
ALWAYS_INLINE void fold_runs(PoolRun fold, bool averages) {
    for (int64_t repeat = 0; repeat < fold.repeats; repeat++) {
        float *out = (float *)fold.out + repeat * fold.out_step;
        const float *in = (const float *)fold.in + repeat * fold.in_step;
        Floats folded = load(in);
        for (int64_t tap = LANES; tap < fold.taps; tap += LANES) {
            int64_t start = tap + LANES <= fold.taps ? tap : fold.taps - LANES;
            Int32s is_new = lane_numbers() >= (int32_t)(tap - start);
            folded = choose(is_new, combine(folded, load(in + start), averages), folded);
        }
        UNROLLED for (int half = LANES / 2; half > 0; half /= 2) {
            Floats others;
            UNROLLED for (int i = 0; i < LANES; i++) { others[i] = folded[i ^ half]; }
            folded = combine(folded, others, averages);
        }
        *out = divided(&fold, fold.resumes ? combine(folded, splat(*out), averages) : folded,
                       averages)[0];
    }
}

ALWAYS_INLINE void fold_windows(const PoolRun *fold, bool averages) {
    if (fold->width == 1 && fold->tap_step == 1 && fold->taps >= LANES) {
        fold_runs(*fold, averages);
        return;
    }
    int64_t column = 0;
    for (; column + MOST_VECTORS * LANES <= fold->width; column += MOST_VECTORS * LANES) {
        fold_columns(*fold, column, MOST_VECTORS, VECTOR_BYTES, averages);
    }
    for (; column < fold->width; column += LANES) {
        fold_columns(*fold, column, 1, bytes_left((fold->width - column) * (int64_t)sizeof(float)),
                     averages);
    }
}

static void maximum(const PoolRun *fold) { fold_windows(fold, false); }
static void average(const PoolRun *fold) { fold_windows(fold, true); }

const PoolLoops SIMD_SYMBOL(float_pool_loops) = {maximum, average};
