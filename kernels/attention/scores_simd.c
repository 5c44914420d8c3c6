#include "kernels/attention/scores.h"

#include <float.h>

#include "kernels/gemm/microkernel.h"
#include "kernels/math/elementwise_loops.h"
#include "kernels/math/transcendental.h"
#include "kernels/simd/lanes.h"
#include "kernels/simd/words.h"
#include "vm/core/sizes.h"

enum { SUMS = 4, SUM_BLOCK = 64 * LANES };

enum { BYTES_AHEAD = 8192 };

// ---- Float32 ----

ALWAYS_INLINE const float *float_row(Rows rows, int64_t index) {
    return (const float *)rows.data + index * rows.stride;
}

// Each load of a tile fetches a little of a later one, so that memory is never idle or swamped.
typedef struct Lookahead {
    uintptr_t address;
    size_t step;
} Lookahead;

ALWAYS_INLINE void fetch_ahead(Lookahead *ahead) {
    __builtin_prefetch(pointer_to(ahead->address));
    ahead->address += ahead->step;
}

typedef struct Pace {
    int64_t row_bytes;
    int64_t distance; // in rows
    size_t step;      // 0 if the rows are not dense, and are left to the processor
} Pace;

ALWAYS_INLINE Pace pace_of(const CacheRows *cache, int64_t passes) {
    int64_t bytes = cache->rows.width * (int64_t)dtype_size(cache->dtype);
    int64_t loads = passes * ceil_divide(cache->rows.width, LANES);
    return (Pace){bytes, round_up(BYTES_AHEAD / (bytes + 1) + 1, TILE_ROWS),
                  cache->rows.stride == cache->rows.width && loads ? ceil_divide(bytes, loads) : 0};
}

ALWAYS_INLINE Lookahead look_ahead(const CacheRows *cache, Pace pace, int64_t first) {
    int64_t end = round_up(cache->rows.count, TILE_ROWS);
    int64_t row = first + min_int(pace.distance, end);
    const void *data = row < end ? cache->rows.data : cache->next;
    return (Lookahead){(uintptr_t)data + (size_t)((row < end ? row : row - end) * pace.row_bytes),
                       pace.step};
}

// The tile that starts at this row, in float32.
ALWAYS_INLINE Rows tile_at(const CacheRows *cache, int64_t first) {
    Rows rows = cache->rows;
    int64_t count = min_int(TILE_ROWS, rows.count - first);
    if (cache->dtype == DTYPE_FLOAT32) {
        return (Rows){float_row(rows, first), rows.stride, count, rows.width};
    }
    int64_t together = rows.stride == rows.width ? count : 1;
    for (int64_t i = 0; i < count; i += together) {
        dtype_convert(cache->tile + i * rows.width, DTYPE_FLOAT32,
                      (const uint16_t *)rows.data + (first + i) * rows.stride, cache->dtype,
                      (size_t)(together * rows.width));
    }
    return (Rows){cache->tile, rows.width, count, rows.width};
}

ALWAYS_INLINE void add_products_of(Floats sums[LANES], const float *vector, const float *row,
                                   int64_t stride, int count, int lanes, Lookahead *ahead) {
    Floats x = load_lanes(vector, lanes);
    UNROLLED for (int i = 0; i < LANES; i++) {
        sums[i] = multiply_add(x, load_lanes(row, lanes), sums[i]);
        fetch_ahead(ahead);
        row = as_base(i + 1 < count ? row + stride : row);
    }
}

// A vector of dot products, with `count` rows. Its other lanes repeat the last.
ALWAYS_INLINE Floats dot_each(const float *vector, Rows from, int64_t first, int count,
                              Lookahead *ahead) {
    Floats sums[LANES] = {0};
    const float *row = float_row(from, first);
    int64_t k = 0;
    for (; count == LANES && k + LANES <= from.width; k += LANES) {
        add_products_of(sums, vector + k, row + k, from.stride, LANES, LANES, ahead);
    }
    if (count == LANES && k < from.width) {
        add_products_of(sums, vector + k, row + k, from.stride, LANES, (int)(from.width % LANES),
                        ahead);
    }
    for (; count < LANES && k < from.width; k += LANES) {
        add_products_of(sums, vector + k, row + k, from.stride, count, lanes_left(from.width - k),
                        ahead);
    }
    return fold_each(sums, plus);
}

static void dot_rows(void *out, int64_t out_stride, const Rows *vectors, const CacheRows *keys) {
    Pace pace = pace_of(keys, vectors->count);
    for (int64_t first = 0; first < keys->rows.count; first += TILE_ROWS) {
        Rows tile = tile_at(keys, first);
        Lookahead ahead = look_ahead(keys, pace, first);
        for (int64_t row = 0; row < tile.count; row += LANES) {
            int count = lanes_left(tile.count - row);
            for (int64_t i = 0; i < vectors->count; i++) {
                store_lanes((float *)out + i * out_stride + first + row,
                            dot_each(float_row(*vectors, i), tile, row, count, &ahead), count);
            }
        }
    }
}

ALWAYS_INLINE void weigh_columns(float *out, const float *weights, Rows tile, int64_t column,
                                 int vectors, int lanes, bool accumulates, Lookahead *ahead) {
    Floats sums[SUMS] = {0};
    const float *row = (const float *)tile.data + column;
    _Pragma("GCC unroll 2") for (int64_t i = 0; i < tile.count; i++, row += tile.stride) {
        UNROLLED for (int v = 0; v < vectors; v++) {
            sums[v] = multiply_add(splat(weights[i]), load_lanes(row + v * LANES, lanes), sums[v]);
            fetch_ahead(ahead);
        }
    }
    UNROLLED for (int v = 0; v < vectors; v++) {
        float *to = out + column + v * LANES;
        store_lanes(to, accumulates ? load_lanes(to, lanes) + sums[v] : sums[v], lanes);
    }
}

static void weigh_rows(void *out, const Rows *weights, const CacheRows *values) {
    Pace pace = pace_of(values, weights->count);
    int64_t width = values->rows.width;
    for (int64_t first = 0; first < values->rows.count; first += TILE_ROWS) {
        Rows tile = tile_at(values, first);
        Lookahead ahead = look_ahead(values, pace, first);
        for (int64_t i = 0; i < weights->count; i++) {
            float *to = (float *)out + i * width;
            const float *factors = float_row(*weights, i) + first;
            int64_t column = 0;
            for (; column + SUMS * LANES <= width; column += SUMS * LANES) {
                weigh_columns(to, factors, tile, column, SUMS, LANES, first > 0, &ahead);
            }
            for (; column + 2 * LANES <= width; column += 2 * LANES) {
                weigh_columns(to, factors, tile, column, 2, LANES, first > 0, &ahead);
            }
            for (; column < width; column += LANES) {
                weigh_columns(to, factors, tile, column, 1, lanes_left(width - column), first > 0,
                              &ahead);
            }
        }
    }
}

ALWAYS_INLINE Floats adjusted(const float *scores, float scale, const float *mask, int64_t at,
                              int lanes) {
    Floats scaled = load_lanes(scores + at, lanes) * scale;
    scaled = mask ? scaled + load_lanes(mask + at, lanes) : scaled;
    return lanes == LANES ? scaled : choose(lane_numbers() < lanes, scaled, splat(-INFINITY));
}

// A score 100 below its peak, as Swin's masks leave, would give a subnormal term, and many
// processors are slow to multiply those. A row whose weighted sum then overflows is mended like any
// other.
ALWAYS_INLINE Floats term_of(Floats score, Floats peak) {
    return scaled_decay_from(score, peak, 0x1p56F);
}

// The peak may pass over a NaN, which then spoils the sum anyway.
ALWAYS_INLINE SoftmaxSum exponentiate_row(float *scores, int64_t count, float scale,
                                          const float *mask) {
    int64_t whole = count - count % LANES;
    int rest = (int)(count - whole);
    Floats last = adjusted(scores, scale, mask, whole, rest);
    Floats peaks = at_least(splat(-FLT_MAX), last);
    for (int64_t i = 0; i < whole; i += LANES) {
        peaks = at_least(peaks, adjusted(scores, scale, mask, i, LANES));
    }
    Floats peak = splat(fold_lanes(peaks, at_least));
    Floats sums = {0};
    if (rest) {
        sums = term_of(last, peak);
        store_some(scores + whole, sums, rest);
    }
    double total = 0;
    int64_t i = 0;
    do {
        for (int64_t end = whole - i < SUM_BLOCK ? whole : i + SUM_BLOCK; i < end; i += LANES) {
            Floats terms = term_of(adjusted(scores, scale, mask, i, LANES), peak);
            store(scores + i, terms);
            sums += terms;
        }
        total += sum_lanes(sums);
        sums = splat(0);
    } while (i < whole);
    return (SoftmaxSum){peak[0], total};
}

static SoftmaxSum exponentiate(void *scores, int64_t count, double scale, const void *mask) {
    return mask ? exponentiate_row(scores, count, (float)scale, mask)
                : exponentiate_row(scores, count, (float)scale, NULL);
}

// Leaves the row adjusted, and padded with -infinity. Gives the peak of each lane.
ALWAYS_INLINE Floats adjust_row(float *scores, int64_t count, float scale, const float *mask) {
    Floats peaks = splat(-FLT_MAX);
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        Floats x = adjusted(scores, scale, mask, i, LANES);
        store(scores + i, x);
        peaks = at_least(peaks, x);
    }
    if (i < count) {
        Floats x = adjusted(scores, scale, mask, i, (int)(count % LANES));
        store(scores + i, x);
        peaks = at_least(peaks, x);
    }
    return peaks;
}

// One row would wait for its lanes to be folded, twice. A vector of rows folds them together.
static void exponentiate_short(const ScoreRow *rows, int64_t row_count, int64_t count,
                               float totals[MOST_SIDE_BY_SIDE]) {
    for (int64_t first = 0; first < row_count; first += LANES, rows += LANES) {
        int lanes = lanes_left(row_count - first);
        Floats each[LANES];
        for (int r = 0; r < LANES; r++) {
            each[r] = r < lanes
                          ? adjust_row(rows[r].scores, count, (float)rows[r].scale, rows[r].mask)
                          : splat(0);
        }
        float peaks[LANES];
        store(peaks, fold_each(each, at_least));
        for (int r = 0; r < lanes; r++) {
            float *scores = rows[r].scores;
            Floats sums = {0};
            for (int64_t i = 0; i < count; i += LANES) {
                Floats terms = term_of(load(scores + i), splat(peaks[r]));
                store(scores + i, terms);
                sums += terms;
            }
            each[r] = sums;
        }
        store(totals + first, fold_each(each, plus));
    }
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

static void dot_doubles(void *out, int64_t out_stride, const Rows *vectors, const CacheRows *keys) {
    const Rows *rows = &keys->rows;
    microkernel_for(WEIGHTS_FLOAT64)
        ->dots(&(GemmBlock){vectors->count, rows->count, rows->width, vectors->data,
                            vectors->stride, .b = rows->data, .b_stride = rows->stride, .c = out,
                            out_stride});
}

static void weigh_doubles(void *out, const Rows *weights, const CacheRows *values) {
    const Rows *rows = &values->rows;
    int64_t offsets[MOST_WEIGHED_ROWS];
    for (int64_t i = 0; i < rows->count; i++) {
        offsets[i] = i * rows->stride * (int64_t)sizeof(double);
    }
    microkernel_for(WEIGHTS_FLOAT64)
        ->strided(&(GemmBlock){weights->count, rows->width, rows->count, weights->data,
                               weights->stride, 1, .b = rows->data, offsets, .c = out,
                               rows->width});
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

static SoftmaxSum exponentiate_doubles(void *data, int64_t count, double scale, const void *mask) {
    double *scores = data;
    const Doubles lowest = -DBL_MAX - (Doubles){0};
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
    return (SoftmaxSum){peak[0], total};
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
    static void accumulate_##Real(double *totals, const Rows *rows, double factor) {               \
        int64_t width = rows->width;                                                               \
        for (int64_t row = 0; row < rows->count; row++, totals += width) {                         \
            const Real *terms = (const Real *)rows->data + row * rows->stride;                     \
            for (int64_t i = 0; i < width; i++) {                                                  \
                totals[i] += terms[i] * factor;                                                    \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    static void select_##Real(void *data, int64_t count, double scale, const uint8_t *keep,        \
                              double fill) {                                                       \
        Real *scores = data;                                                                       \
        if (!keep) {                                                                               \
            for (int64_t i = 0; i < count; i++) {                                                  \
                scores[i] = (Real)fill;                                                            \
            }                                                                                      \
            return;                                                                                \
        }                                                                                          \
        _Pragma("omp simd simdlen(16)") for (int64_t i = 0; i < count; i++) {                      \
            Real scaled = scores[i] * (Real)scale;                                                 \
            scores[i] = keep[i] ? scaled : (Real)fill;                                             \
        }                                                                                          \
    }                                                                                              \
    static void shift_##Real(void *data, int64_t count, double scale, const void *term) {          \
        Real *scores = data;                                                                       \
        Real bias = *(const Real *)term;                                                           \
        _Pragma("omp simd") for (int64_t i = 0; i < count; i++) {                                  \
            scores[i] = scores[i] * (Real)scale + bias;                                            \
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
    {dot_rows, weigh_rows, exponentiate, scale_rows, accumulate_float, squash, select_float,
     shift_float},
    {dot_doubles, weigh_doubles, exponentiate_doubles, scale_doubles, accumulate_double,
     squash_doubles, select_double, shift_double},
    exponentiate_short,
    rotate_halves,
};
