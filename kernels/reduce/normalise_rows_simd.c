#include "kernels/reduce/normalise_rows.h"

#include "kernels/math/transcendental.h"
#include "kernels/simd/lanes.h"

// Independent accumulators hide the latency of an addition. For accuracy, a long sum is a tree of
// blocks, and groups of blocks.
enum { CHAINS = 4, STRIDE = CHAINS * LANES, BLOCK = 32 * STRIDE, GROUP = 32 * BLOCK };

// In elements: how far ahead to prefetch, and the longest row to keep on the stack.
enum { AHEAD = 1024, SHORT_ROW = 2048 };

// What is reduced in place of each element.
typedef Floats Term(Floats x, Floats offset);

ALWAYS_INLINE Floats itself(Floats x, Floats offset) {
    (void)offset;
    return x;
}

ALWAYS_INLINE Floats square(Floats x, Floats offset) {
    (void)offset;
    return x * x;
}

ALWAYS_INLINE Floats deviation(Floats x, Floats offset) { return x - offset; }
ALWAYS_INLINE Floats squared_deviation(Floats x, Floats offset) {
    return (x - offset) * (x - offset);
}

typedef struct RowReduction {
    Combine *combine;
    float identity;
    Term *term;
    float offset;
    bool keeps_terms;
    float *terms;
    const float *next_out; // prefetched while terms are kept, since those are slow to compute
    bool prefetches;
    const float *next_in;
} RowReduction;

ALWAYS_INLINE Floats reduce_vector(RowReduction how, Floats so_far, const float *row, int64_t at) {
    Floats terms = how.term(load(row + at), splat(how.offset));
    if (how.keeps_terms) {
        store(how.terms + at, terms);
        __builtin_prefetch(how.next_out + at);
    }
    if (how.prefetches) {
        __builtin_prefetch(how.next_in + at);
    }
    return how.combine(so_far, terms);
}

ALWAYS_INLINE float reduce_row(const float *row, int64_t length, RowReduction how) {
    const Floats identity = splat(how.identity);
    Floats groups = identity;
    Floats total = identity;
    int64_t at = 0;
    while (at + STRIDE <= length) {
        Floats chains[CHAINS] = {identity, identity, identity, identity};
        for (int64_t end = min_int(at + BLOCK, length); at + STRIDE <= end; at += STRIDE) {
#pragma GCC unroll 4
            for (int i = 0; i < CHAINS; i++) {
                chains[i] = reduce_vector(how, chains[i], row, at + i * LANES);
            }
        }
        total = how.combine(total, how.combine(how.combine(chains[0], chains[1]),
                                               how.combine(chains[2], chains[3])));
        if (__builtin_expect(at % GROUP == 0, 0)) {
            groups = how.combine(groups, total);
            total = identity;
        }
    }
    if (__builtin_expect(length >= GROUP, 0)) {
        total = how.combine(groups, total);
    }
    for (; at + LANES <= length; at += LANES) {
        total = reduce_vector(how, total, row, at);
    }
    int rest = (int)(length - at);
    if (rest) {
        Floats terms = how.term(load_some(row + at, rest), splat(how.offset));
        if (how.keeps_terms) {
            store_some(how.terms + at, terms, rest);
        }
        total = how.combine(total, choose(lane_numbers() < rest, terms, identity));
    }
    return fold_lanes(total, how.combine);
}

// out = ((x - mean) - residue) * scale * gamma + beta. A NULL gamma is 1, and a NULL beta is
// `uniform_beta`.
typedef struct Affine {
    Moments moments;
    const float *gamma;
    const float *beta;
    float uniform_beta;
} Affine;

ALWAYS_INLINE Floats load_up_to(const float *from, int count) {
    return count == LANES ? load(from) : load_some(from, count);
}

ALWAYS_INLINE Floats affine_vector(const Affine *affine, const float *row, int64_t at, int count) {
    Floats x = load_up_to(row + at, count) - affine->moments.mean - affine->moments.residue;
    Floats scale = splat(affine->moments.scale);
    scale = affine->gamma ? scale * load_up_to(affine->gamma + at, count) : scale;
    return multiply_add(x, scale,
                        affine->beta ? load_up_to(affine->beta + at, count)
                                     : splat(affine->uniform_beta));
}

ALWAYS_INLINE void affine_row(float *out, const float *row, int64_t length, Affine affine) {
    int64_t at = 0;
    for (; at + LANES <= length; at += LANES) {
        store(out + at, affine_vector(&affine, row, at, LANES));
        if (out != row) {
            __builtin_prefetch(out + at + (length < AHEAD ? length : AHEAD));
        }
    }
    int rest = (int)(length - at);
    if (rest) {
        store_some(out + at, affine_vector(&affine, row, at, rest), rest);
    }
}

// This may pass over a NaN, which then spoils the sum of exponentials anyway.
ALWAYS_INLINE float row_maximum(const float *row, int64_t length) {
    return reduce_row(row, length, (RowReduction){at_least, -INFINITY, itself});
}

static void softmax_row(float *out, const float *row, int64_t length) {
    // Short rows' terms wait in the first-level cache, so that the result is written only once.
    Floats aligned[SHORT_ROW / LANES];
    float *terms = length <= SHORT_ROW ? (float *)aligned : out;
    int64_t ahead = length < AHEAD ? length : AHEAD;
    float total =
        reduce_row(row, length,
                   (RowReduction){plus, 0, decay_from, row_maximum(row, length), true, terms,
                                  length <= SHORT_ROW ? out : out + ahead, true, row + ahead});
    affine_row(out, terms, length, (Affine){{.scale = 1 / total}});
}

ALWAYS_INLINE Floats lesser_term(Floats x, Floats maximum) {
    return choose(x == maximum, splat(0), decay_from(x, maximum));
}

// The largest term is exactly 1. Where it would round the others away, they are summed without it.
static void log_softmax_row(float *out, const float *row, int64_t length) {
    float maximum = row_maximum(row, length);
    float total = reduce_row(row, length, (RowReduction){plus, 0, decay_from, maximum});
    float logarithm =
        total < 1 + 0x1p-5F
            ? log1pf(reduce_row(row, length, (RowReduction){plus, 0, lesser_term, maximum}))
            : logf(total);
    affine_row(out, row, length, (Affine){{maximum, logarithm, 1}});
}

// Up to LANES short rows, side by side. Folding a vector for each, and dividing, then take a few
// steps for all of them.
enum { BATCHED_VECTORS = 16 };

typedef struct Batch {
    const float *in;
    int rows;
    int length;
    int last; // where a row's last vector starts
} Batch;

ALWAYS_INLINE Floats last_vector(Batch batch, const float *row) {
    const int count = batch.length - batch.last;
    return choose(lane_numbers() < count, load_some(row + batch.last, count), splat(row[0]));
}

ALWAYS_INLINE Floats batch_maxima(Batch batch) {
    Floats maxima[LANES];
    for (int i = 0; i < LANES; i++) {
        const float *row = batch.in + min_int(i, batch.rows - 1) * batch.length;
        Floats maximum = last_vector(batch, row);
        for (int at = 0; at < batch.last; at += LANES) {
            maximum = at_least(maximum, load(row + at));
        }
        maxima[i] = maximum;
    }
    return fold_each(maxima, at_least);
}

// A row's last vector may spill into the rows after it, up to `end`.
static void softmax_batch(float *out, const float *end, Batch batch) {
    const Floats maxima = batch_maxima(batch);
    const Int32s is_in_row = lane_numbers() < batch.length - batch.last;
    Floats terms[LANES * BATCHED_VECTORS];
    Floats totals[LANES];
    Floats *term = terms;
    for (int i = 0; i < batch.rows; i++) {
        const float *row = batch.in + i * batch.length;
        const Floats maximum = splat(maxima[i]);
        Floats total = splat(0);
        for (int at = 0; at < batch.last; at += LANES, term++) {
            *term = decay_from(load(row + at), maximum);
            total += *term;
        }
        *term = decay_from(last_vector(batch, row), maximum);
        totals[i] = total + choose(is_in_row, *term++, splat(0));
    }
    for (int i = batch.rows; i < LANES; i++) {
        totals[i] = splat(1);
    }
    const Floats scales = 1 / fold_each(totals, plus);
    term = terms;
    for (int i = 0; i < batch.rows; i++, out += batch.length) {
        const Floats scale = splat(scales[i]);
        for (int at = 0; at < batch.last; at += LANES) {
            store(out + at, tiny_product(*term++, scale));
        }
        store_lanes(out + batch.last, tiny_product(*term++, scale),
                    lanes_left(end - out - batch.last));
    }
}

static void softmax(float *out, const float *in, int64_t rows, int64_t length) {
    const bool is_short = length <= BATCHED_VECTORS * LANES;
    for (int64_t i = 0; i < rows; i += is_short ? LANES : 1) {
        if (is_short) {
            softmax_batch(out + i * length, out + rows * length,
                          (Batch){in + i * length, lanes_left(rows - i), (int)length,
                                  ((int)length - 1) & -LANES});
        } else {
            softmax_row(out + i * length, in + i * length, length);
        }
    }
}

ALWAYS_INLINE void softmax_strip(float *out, const float *in, int length, int lanes,
                                 int64_t pitch) {
    enum { STRIP_AHEAD = 64 };
    Floats terms[LONGEST_SOFTMAX_COLUMN];
    Floats maximum = splat(-INFINITY);
    for (int i = 0; i < length; i++) {
        __builtin_prefetch(in + i * pitch + STRIP_AHEAD);
        terms[i] = load_lanes(in + i * pitch, lanes);
        maximum = at_least(maximum, terms[i]);
    }
    Floats total = splat(0);
    for (int i = 0; i < length; i++) {
        __builtin_prefetch(out + i * pitch + STRIP_AHEAD);
        terms[i] = decay_from(terms[i], maximum);
        total += terms[i];
    }
    const Floats scale = 1 / total;
    for (int i = 0; i < length; i++) {
        store_lanes(out + i * pitch, tiny_product(terms[i], scale), lanes);
    }
}

static void softmax_columns(float *out, const float *in, int64_t length, int64_t width,
                            int64_t pitch) {
    for (int64_t at = 0; at < width; at += LANES) {
        softmax_strip(out + at, in + at, (int)length, lanes_left(width - at), pitch);
    }
}

static void log_softmax(float *out, const float *in, int64_t rows, int64_t length) {
    for (int64_t i = 0; i < rows; i++) {
        log_softmax_row(out + i * length, in + i * length, length);
    }
}

// For rows whose sums overflow float32.
__attribute__((cold)) static Moments moments_in_float64(const float *row, int64_t length,
                                                        float epsilon, bool centred) {
    double sum = 0;
    for (int64_t i = 0; centred && i < length; i++) {
        sum += row[i];
    }
    double mean = sum / (double)length;
    double squares = 0;
    for (int64_t i = 0; i < length; i++) {
        squares += (row[i] - mean) * (row[i] - mean);
    }
    return (Moments){(float)mean, (float)(mean - (float)mean),
                     (float)(1 / sqrt(squares / (double)length + epsilon))};
}

static Moments moments_of(const float *row, int64_t length, float epsilon, bool centred) {
    float share = 1 / (float)length;
    float mean = centred ? reduce_row(row, length, (RowReduction){plus, 0, itself}) * share : 0;
    RowReduction squares = {plus, 0, square, .prefetches = true,
                            row + (length < AHEAD ? length : AHEAD)};
    float variance = reduce_row(row, length, squares) * share - mean * mean;
    float residue = 0;
    // That difference loses too much if the mean is larger than the spread.
    if (!(mean * mean <= variance && variance < INFINITY)) {
        residue =
            centred ? reduce_row(row, length, (RowReduction){plus, 0, deviation, mean}) * share : 0;
        variance =
            reduce_row(row, length, (RowReduction){plus, 0, squared_deviation, mean}) * share -
            residue * residue;
        if (!isfinite(variance)) {
            return moments_in_float64(row, length, epsilon, centred);
        }
    }
    return (Moments){mean, residue, 1 / sqrtf((variance < 0 ? 0 : variance) + epsilon)};
}

static void normalise_each(float *out, const float *row, int64_t length, const Moments *moments,
                           const float *gamma, const float *beta) {
    affine_row(out, row, length, (Affine){*moments, gamma, beta});
}

static void normalise_all(float *out, const float *row, int64_t length, const Moments *moments,
                          float gamma, float beta) {
    Affine affine = {*moments, .uniform_beta = beta};
    affine.moments.scale *= gamma;
    affine_row(out, row, length, affine);
}

const RowNormalisers SIMD_SYMBOL(row_normalisers) = {
    softmax, log_softmax, softmax_columns, moments_of, normalise_each, normalise_all,
};
