// Attention for one query, as it is defined. The plain path is made of these rows, and the tuned
// one falls back on them.
#include <math.h>

#include "kernels/attention/attention.h"

// Values are summed in blocks of so many keys, and products in so many interleaved sums.
enum { KEY_BLOCK = 256, PARTIAL_SUMS = 8 };

int64_t attention_scratch_count(const Attention *attention) {
    return attention->keys + 2 * attention->depth + 3 * attention->value_depth;
}

// An element of one of the masks.
static double mask_at(const AttentionInputs *inputs, int operand, AttentionRow row, int64_t key) {
    const View *view = &inputs->in[operand];
    const char *element = attention_row_at(view, row.batch, row.head, row.query);
    element += key * view->axes[3].stride;
    if (operand == ATTENTION_KEEP) {
        return *element != 0;
    }
    return inputs->dtype == DTYPE_FLOAT64 ? *(const double *)element : *(const float *)element;
}

static bool is_kept(const AttentionInputs *inputs, AttentionRow row, int64_t key) {
    return !inputs->in[ATTENTION_KEEP].data || mask_at(inputs, ATTENTION_KEEP, row, key) != 0;
}

static double bias_of(const AttentionInputs *inputs, AttentionRow row, int64_t key) {
    return inputs->in[ATTENTION_MASK].data ? mask_at(inputs, ATTENTION_MASK, row, key) : 0;
}

static bool is_masked(const AttentionInputs *inputs, AttentionRow row, int64_t key) {
    return bias_of(inputs, row, key) == -INFINITY ||
           (inputs->attention.fill == -INFINITY && !is_kept(inputs, row, key));
}

bool attention_is_all_masked(const AttentionInputs *inputs, AttentionRow row) {
    KeySpan span = attention_span(inputs, row.batch, row.query, row.query);
    while (span.begin < span.end && is_masked(inputs, row, span.begin)) {
        span.begin++;
    }
    return span.begin == span.end;
}

// A key or a value: where it lies if it is float64, and otherwise in the buffer.
static const double *widened(const AttentionInputs *inputs, int operand, AttentionRow row,
                             int64_t key, double *buffer) {
    const Attention *a = &inputs->attention;
    const View *view = &inputs->in[operand];
    const void *data = attention_row_at(view, row.batch, row.head / (a->heads / a->key_heads), key);
    if (inputs->dtype == DTYPE_FLOAT64) {
        return data;
    }
    dtype_convert(buffer, DTYPE_FLOAT64, data, inputs->cache_dtype, (size_t)view->axes[3].size);
    return buffer;
}

static double dot(const double *a, const double *b, int64_t count) {
    double sums[PARTIAL_SUMS] = {0};
    int64_t whole = count - count % PARTIAL_SUMS;
    for (int64_t i = 0; i < whole; i += PARTIAL_SUMS) {
        for (int k = 0; k < PARTIAL_SUMS; k++) {
            sums[k] += a[i + k] * b[i + k];
        }
    }
    double total = 0;
    for (int64_t i = whole; i < count; i++) {
        total += a[i] * b[i];
    }
    for (int k = 0; k < PARTIAL_SUMS; k++) {
        total += sums[k];
    }
    return total;
}

// From the scaled product of the query and a key.
static double finish_score(const AttentionInputs *inputs, AttentionRow row, int64_t key,
                           double score) {
    const Attention *a = &inputs->attention;
    score = a->softcap == 0 ? score : a->softcap * tanh(score / a->softcap);
    double bias = bias_of(inputs, row, key);
    score = (is_kept(inputs, row, key) ? score : a->fill) + bias;
    // In float32 a mask such as -1e9 absorbs the score, and models count on equal weights then.
    bool rounds = inputs->dtype == DTYPE_FLOAT32 && bias != 0 && isfinite((float)score);
    return rounds ? (float)score : score;
}

// Gives the highest, which passes over NaN.
static double find_scores(const AttentionInputs *inputs, AttentionRow row, KeySpan span,
                          double *scratch, double *scores) {
    const Attention *a = &inputs->attention;
    double *query = scratch;
    dtype_convert(query, DTYPE_FLOAT64,
                  attention_row_at(&inputs->in[ATTENTION_QUERY], row.batch, row.head, row.query),
                  inputs->dtype, (size_t)a->depth);
    // A scale that shrinks comes before the product and one that grows after it, so that nothing
    // on the way is larger than it need be.
    bool shrinks = fabs(a->scale) < 1;
    for (int64_t i = 0; shrinks && i < a->depth; i++) {
        query[i] *= a->scale;
    }
    double peak = -INFINITY;
    for (int64_t key = span.begin; key < span.end; key++) {
        scores[key] = -INFINITY;
        if (!a->skips_masked || !is_masked(inputs, row, key)) {
            double product =
                dot(query, widened(inputs, ATTENTION_KEY, row, key, query + a->depth), a->depth);
            scores[key] = finish_score(inputs, row, key, shrinks ? product : product * a->scale);
        }
        peak = scores[key] > peak ? scores[key] : peak;
    }
    return peak;
}

// Turns scores into their softmax. A key that is skipped keeps its -infinity.
static void normalise(const Attention *a, KeySpan span, double peak, double *scores) {
    double total = 0;
    for (int64_t first = span.begin; first < span.end; first += KEY_BLOCK) {
        double sum = 0;
        for (int64_t key = first; key < min_int(first + KEY_BLOCK, span.end); key++) {
            if (!a->skips_masked || scores[key] != -INFINITY) {
                scores[key] = exp(scores[key] - peak);
                sum += scores[key];
            }
        }
        total += sum;
    }
    for (int64_t key = span.begin; key < span.end; key++) {
        if (scores[key] != -INFINITY) {
            scores[key] = a->zeroes_nan && isnan(total) ? 0 : scores[key] / total;
        }
    }
}

static void add_scaled(double *restrict sums, double weight, const double *restrict terms,
                       int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        sums[i] += weight * terms[i];
    }
}

void attention_define_row(const AttentionInputs *inputs, AttentionRow row, double *scratch,
                          void *out) {
    const Attention *a = &inputs->attention;
    int64_t width = a->value_depth;
    double *weights = scratch;
    double *totals = weights + a->keys;
    double *sums = totals + width;
    double *buffer = sums + width;
    KeySpan span = attention_span(inputs, row.batch, row.query, row.query);
    normalise(a, span, find_scores(inputs, row, span, buffer + width, weights), weights);
    memset(totals, 0, (size_t)width * sizeof *totals);
    for (int64_t first = span.begin; first < span.end; first += KEY_BLOCK) {
        memset(sums, 0, (size_t)width * sizeof *sums);
        for (int64_t key = first; key < min_int(first + KEY_BLOCK, span.end); key++) {
            if (weights[key] != -INFINITY) {
                add_scaled(sums, weights[key], widened(inputs, ATTENTION_VALUE, row, key, buffer),
                           width);
            }
        }
        add_scaled(totals, 1, sums, width);
    }
    dtype_convert(out, inputs->dtype, totals, DTYPE_FLOAT64, (size_t)width);
}
