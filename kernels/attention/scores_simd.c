#include "kernels/attention/scores.h"

#include "kernels/math/transcendental.h"
#include "kernels/simd/lanes.h"

enum { SUMS = 4, SUM_BLOCK = 64 * LANES };

ALWAYS_INLINE void dot_some(float *out, const float *vector, Rows from, int64_t first, int count) {
    Floats sums[SUMS] = {0};
    for (int64_t k = 0; k < from.width; k += LANES) {
        int lanes = lanes_left(from.width - k);
        Floats x = load_lanes(vector + k, lanes);
        UNROLLED for (int i = 0; i < count; i++) {
            sums[i] = multiply_add(x, load_lanes(from.data + (first + i) * from.stride + k, lanes),
                                   sums[i]);
        }
    }
    UNROLLED for (int i = 0; i < count; i++) { out[first + i] = sum_lanes(sums[i]); }
}

static void dot_rows(float *out, const float *vector, const Rows *rows) {
    int64_t i = 0;
    for (; i + SUMS <= rows->count; i += SUMS) {
        dot_some(out, vector, *rows, i, SUMS);
    }
    for (; i < rows->count; i++) {
        dot_some(out, vector, *rows, i, 1);
    }
}

ALWAYS_INLINE void weigh_columns(float *out, const float *weights, Rows from, int64_t column,
                                 int vectors, int lanes) {
    Floats sums[SUMS] = {0};
    for (int64_t i = 0; i < from.count; i++) {
        UNROLLED for (int v = 0; v < vectors; v++) {
            sums[v] = multiply_add(
                splat(weights[i]),
                load_lanes(from.data + i * from.stride + column + v * LANES, lanes), sums[v]);
        }
    }
    UNROLLED for (int v = 0; v < vectors; v++) {
        store_lanes(out + column + v * LANES, sums[v], lanes);
    }
}

static void weigh_rows(float *out, const float *weights, const Rows *rows) {
    int64_t column = 0;
    for (; column + SUMS * LANES <= rows->width; column += SUMS * LANES) {
        weigh_columns(out, weights, *rows, column, SUMS, LANES);
    }
    for (; column < rows->width; column += LANES) {
        weigh_columns(out, weights, *rows, column, 1, lanes_left(rows->width - column));
    }
}

ALWAYS_INLINE Floats adjusted(const float *scores, float scale, const float *mask, int64_t at,
                              int lanes) {
    Floats scaled = load_lanes(scores + at, lanes) * scale;
    scaled = mask ? scaled + load_lanes(mask + at, lanes) : scaled;
    return lanes == LANES ? scaled : choose(lane_numbers() < lanes, scaled, splat(-INFINITY));
}

// The peak may pass over a NaN, which then spoils the sum anyway.
ALWAYS_INLINE float exponentiate_row(float *scores, int64_t count, float scale, const float *mask) {
    int64_t whole = count - count % LANES;
    int rest = (int)(count - whole);
    Floats last = adjusted(scores, scale, mask, whole, rest);
    Floats peaks = last;
    for (int64_t i = 0; i < whole; i += LANES) {
        peaks = at_least(peaks, adjusted(scores, scale, mask, i, LANES));
    }
    Floats peak = splat(fold_lanes(peaks, at_least));
    Floats sums = {0};
    if (rest) {
        sums = decay_from(last, peak);
        store_some(scores + whole, sums, rest);
    }
    double total = 0;
    int64_t i = 0;
    do {
        for (int64_t end = whole - i < SUM_BLOCK ? whole : i + SUM_BLOCK; i < end; i += LANES) {
            Floats terms = decay_from(adjusted(scores, scale, mask, i, LANES), peak);
            store(scores + i, terms);
            sums += terms;
        }
        total += sum_lanes(sums);
        sums = splat(0);
    } while (i < whole);
    return (float)total;
}

static float exponentiate(float *scores, int64_t count, float scale, const float *mask) {
    return mask ? exponentiate_row(scores, count, scale, mask)
                : exponentiate_row(scores, count, scale, NULL);
}

static bool scale_rows(float *rows, int64_t stride, int64_t count, int64_t width,
                       const float *scales) {
    Int32s spoiled = {0};
    for (int64_t row = 0; row < count; row++) {
        float *elements = rows + row * stride;
        float scale = scales[row];
        for (int64_t i = 0; i < width; i += LANES) {
            int lanes = lanes_left(width - i);
            Floats scaled = load_lanes(elements + i, lanes) * scale;
            store_lanes(elements + i, scaled, lanes);
            spoiled |= scaled * 0 != 0;
        }
    }
    return sum_lanes(choose(spoiled, splat(1), splat(0))) == 0;
}

static void accumulate(double *totals, const Rows *rows) {
    int64_t width = rows->width;
    for (int64_t row = 0; row < rows->count; row++, totals += width) {
        const float *terms = rows->data + row * rows->stride;
        for (int64_t i = 0; i < width; i++) {
            totals[i] += terms[i];
        }
    }
}

static void squash_scores(float *scores, int64_t count, float scale) {
    for (int64_t i = 0; i < count; i += LANES) {
        int lanes = lanes_left(count - i);
        store_lanes(scores + i, vector_tanh(load_lanes(scores + i, lanes) * scale), lanes);
    }
}

static void select_scores(float *scores, int64_t count, float scale, const uint8_t *keep,
                          float fill) {
    for (int64_t i = 0; i < count; i += LANES) {
        int lanes = lanes_left(count - i);
        Int32s kept = {0};
        for (int lane = 0; lane < lanes; lane++) {
            kept[lane] = keep[i + lane];
        }
        store_lanes(scores + i,
                    choose(kept != 0, load_lanes(scores + i, lanes) * scale, splat(fill)), lanes);
    }
}

static void rotate_halves(float *out, const float *row, const float *cos, const float *sin,
                          int64_t half) {
    for (int64_t i = 0, j = half; i < half; i += LANES, j += LANES) {
        int lanes = lanes_left(half - i);
        Floats first = load_lanes(row + i, lanes);
        Floats second = load_lanes(row + j, lanes);
        store_lanes(out + i,
                    first * load_lanes(cos + i, lanes) - second * load_lanes(sin + i, lanes),
                    lanes);
        store_lanes(out + j,
                    second * load_lanes(cos + j, lanes) + first * load_lanes(sin + j, lanes),
                    lanes);
    }
}

const AttentionKernels SIMD_SYMBOL(attention_kernels) = {dot_rows,      weigh_rows,   exponentiate,
                                                         scale_rows,    accumulate,   squash_scores,
                                                         select_scores, rotate_halves};
