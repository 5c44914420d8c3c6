// What the two tuned forms of attention do alike to a row of scores or of the result.
//
// A row that is not finite is computed again by its definition. That mends an overflow on the way,
// and a NaN in a key or value that shares a block with those that the row sees.
#pragma once

#include "kernels/attention/attention.h"
#include "kernels/attention/scores.h"

typedef struct TunedAttention {
    const Context *context;
    AttentionInputs inputs;
    char *out;
    int64_t element_size;
    const ScoreKernels *kernels;
    int64_t most_keys; // that a sequence uses: a cache may have room for many more
} TunedAttention;

// Rows of one head of the queries, keys or values.
static inline Rows head_rows(const View *view, int64_t batch, int64_t head, int64_t first,
                             int64_t count) {
    return (Rows){attention_row_at(view, batch, head, first),
                  view->axes[2].stride / view->element_size, count, view->axes[3].size};
}

static inline char *result_row(const TunedAttention *call, AttentionRow row) {
    const Attention *a = &call->inputs.attention;
    return call->out + ((row.batch * a->queries + row.query) * a->heads + row.head) *
                           a->value_depth * call->element_size;
}

// Turns a query's scores for some keys into the terms of their softmax.
SoftmaxSum exponentiate_scores(const TunedAttention *call, AttentionRow row, KeySpan keys,
                               void *scores);

// The same for `count` queries, as `exponentiate_short` has it.
void exponentiate_short_rows(const TunedAttention *call, AttentionRow first, int64_t count,
                             KeySpan keys, float *scores, int64_t stride,
                             float totals[MOST_SIDE_BY_SIDE]);

// Whether a row whose terms have this total gives zeros because all its keys are masked.
bool is_masked_out(const TunedAttention *call, AttentionRow row, double total);

// `scratch` is for the definition.
void mend_row(const TunedAttention *call, AttentionRow row, double *scratch);

bool attend_by_blocks(Context *context, const TunedAttention *call);
bool attend_by_query(Context *context, const TunedAttention *call);
