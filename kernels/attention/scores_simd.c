#include "kernels/attention/scores.h"

#include "kernels/gemm/microkernel.h"
#include "kernels/math/elementwise_loops.h"
#include "kernels/math/transcendental.h"
#include "kernels/simd/lanes.h"
#include "kernels/simd/words.h"

enum { SUMS = 4, SUM_BLOCK = 64 * LANES };

// ---- Float32 ----

ALWAYS_INLINE const float *float_row(Rows rows, int64_t index) {
    return (const float *)rows.data + index * rows.stride;
}

// For a head's short rows, `dot_rows` and `weigh_rows` are faster than the microkernel's loops.
ALWAYS_INLINE void dot_some(float *out, const float *vector, Rows from, int64_t first, int count) {
    Floats sums[SUMS] = {0};
    for (int64_t k = 0; k < from.width; k += LANES) {
        int lanes = lanes_left(from.width - k);
        Floats x = load_lanes(vector + k, lanes);
        UNROLLED for (int i = 0; i < count; i++) {
            sums[i] = multiply_add(x, load_lanes(float_row(from, first + i) + k, lanes), sums[i]);
        }
    }
    UNROLLED for (int i = 0; i < count; i++) { out[first + i] = sum_lanes(sums[i]); }
}

static void dot_rows(void *out, const void *vector, const Rows *rows) {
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
            sums[v] =
                multiply_add(splat(weights[i]),
                             load_lanes(float_row(from, i) + column + v * LANES, lanes), sums[v]);
        }
    }
    UNROLLED for (int v = 0; v < vectors; v++) {
        store_lanes(out + column + v * LANES, sums[v], lanes);
    }
}

static void weigh_rows(void *out, const void *weights, const Rows *rows) {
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
ALWAYS_INLINE double exponentiate_row(float *scores, int64_t count, float scale,
                                      const float *mask) {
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
    return total;
}

static double exponentiate(void *scores, int64_t count, double scale, const void *mask) {
    return mask ? exponentiate_row(scores, count, (float)scale, mask)
                : exponentiate_row(scores, count, (float)scale, NULL);
}

static bool scale_rows(void *rows, int64_t stride, int64_t count, int64_t width,
                       const double *scales) {
    Int32s spoiled = {0};
    for (int64_t row = 0; row < count; row++) {
        float *elements = (float *)rows + row * stride;
        float scale = (float)scales[row];
        for (int64_t i = 0; i < width; i += LANES) {
            int lanes = lanes_left(width - i);
            Floats scaled = load_lanes(elements + i, lanes) * scale;
            store_lanes(elements + i, scaled, lanes);
            spoiled |= scaled * 0 != 0;
        }
    }
    return sum_lanes(choose(spoiled, splat(1), splat(0))) == 0;
}

static void squash(void *data, int64_t count, double scale) {
    float *scores = data;
    for (int64_t i = 0; i < count; i += LANES) {
        int lanes = lanes_left(count - i);
        store_lanes(scores + i, vector_tanh(load_lanes(scores + i, lanes) * (float)scale), lanes);
    }
}

// ---- Float64 ----

static void dot_doubles(void *out, const void *vector, const Rows *rows) {
    microkernel_for(WEIGHTS_FLOAT64)
        ->dots(&(GemmBlock){1, rows->count, rows->width, vector, .b = rows->data,
                            .b_stride = rows->stride, .c = out});
}

static void weigh_doubles(void *out, const void *weights, const Rows *rows) {
    int64_t offsets[MOST_WEIGHED_ROWS];
    for (int64_t i = 0; i < rows->count; i++) {
        offsets[i] = i * rows->stride * (int64_t)sizeof(double);
    }
    microkernel_for(WEIGHTS_FLOAT64)
        ->strided(&(GemmBlock){1, rows->width, rows->count, weights, .a_step_stride = 1,
                               .b = rows->data, offsets, .c = out});
}

static void map_doubles(VectorOperation function, double *scores, int64_t count) {
    elementwise_loops()->functions[function].float64(scores, (const void *[]){scores},
                                                     (size_t)count, NULL);
}

enum { DOUBLE_LANES = LANES / 2 };

ALWAYS_INLINE Doubles load_doubles(const double *from, int64_t left) {
    return (Doubles)load_lanes((const float *)from, lanes_left(2 * left));
}

ALWAYS_INLINE void store_doubles(double *to, Doubles vector, int64_t left) {
    store_lanes((float *)to, (Floats)vector, lanes_left(2 * left));
}

ALWAYS_INLINE Doubles adjusted_doubles(const double *scores, double scale, const double *mask,
                                       int64_t at, int64_t left) {
    Doubles scaled = load_doubles(scores + at, left) * scale;
    return mask ? scaled + load_doubles(mask + at, left) : scaled;
}

// `peaks` where either is NaN.
ALWAYS_INLINE Doubles higher(Doubles peaks, Doubles x) {
    return (Doubles)choose((Int32s)(x > peaks), (Floats)x, (Floats)peaks);
}

static double exponentiate_doubles(void *data, int64_t count, double scale, const void *mask) {
    double *scores = data;
    const Doubles lowest = -INFINITY - (Doubles){0};
    Doubles peak = lowest;
    for (int64_t i = 0; i < count; i += DOUBLE_LANES) {
        Floats x = (Floats)adjusted_doubles(scores, scale, mask, i, count - i);
        peak = higher(
            peak, (Doubles)choose(lane_numbers() < lanes_left(2 * (count - i)), x, (Floats)lowest));
    }
    UNROLLED for (int distance = 2; distance < LANES; distance *= 2) {
        peak = higher(peak, (Doubles)exchange_lanes((Floats)peak, distance));
    }
    for (int64_t i = 0; i < count; i += DOUBLE_LANES) {
        store_doubles(scores + i, adjusted_doubles(scores, scale, mask, i, count - i) - peak,
                      count - i);
    }
    map_doubles(VECTOR_EXP, scores, count);
    double total = 0;
    for (int64_t first = 0; first < count; first += SUM_BLOCK) {
        Doubles sums = {0};
        for (int64_t i = first; i < count && i < first + SUM_BLOCK; i += DOUBLE_LANES) {
            sums += load_doubles(scores + i, count - i);
        }
        UNROLLED for (int distance = 2; distance < LANES; distance *= 2) {
            sums += (Doubles)exchange_lanes((Floats)sums, distance);
        }
        total += sums[0];
    }
    return total;
}

static bool scale_doubles(void *rows, int64_t stride, int64_t count, int64_t width,
                          const double *scales) {
    int64_t spoiled = 0;
    for (int64_t row = 0; row < count; row++) {
        double *elements = (double *)rows + row * stride;
        double scale = scales[row];
        for (int64_t i = 0; i < width; i++) {
            elements[i] *= scale;
            spoiled |= elements[i] * 0 != 0;
        }
    }
    return !spoiled;
}

static void squash_doubles(void *scores, int64_t count, double scale) {
    scale_doubles(scores, 0, 1, count, &scale);
    map_doubles(VECTOR_TANH, scores, count);
}

// ---- Both ----

#define PLAIN_LOOPS(Real)                                                                          \
    static void accumulate_##Real(double *totals, const Rows *rows) {                              \
        int64_t width = rows->width;                                                               \
        for (int64_t row = 0; row < rows->count; row++, totals += width) {                         \
            const Real *terms = (const Real *)rows->data + row * rows->stride;                     \
            for (int64_t i = 0; i < width; i++) {                                                  \
                totals[i] += terms[i];                                                             \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    static void select_##Real(void *data, int64_t count, double scale, const uint8_t *keep,        \
                              double fill) {                                                       \
        Real *scores = data;                                                                       \
        _Pragma("omp simd simdlen(16)") for (int64_t i = 0; i < count; i++) {                      \
            Real scaled = scores[i] * (Real)scale;                                                 \
            scores[i] = keep[i] ? scaled : (Real)fill;                                             \
        }                                                                                          \
    }
PLAIN_LOOPS(float)
PLAIN_LOOPS(double)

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

const AttentionKernels SIMD_SYMBOL(attention_kernels) = {
    {dot_rows, weigh_rows, exponentiate, scale_rows, accumulate_float, squash, select_float},
    {dot_doubles, weigh_doubles, exponentiate_doubles, scale_doubles, accumulate_double,
     squash_doubles, select_double},
    rotate_halves,
};
