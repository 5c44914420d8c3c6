#include "kernels/attention/rows.h"

// A row of a mask, from some key on.
typedef struct MaskRow {
    const void *data; // NULL if there is no such mask
    bool is_uniform;  // one element stands for every key
} MaskRow;

static MaskRow mask_from(const AttentionInputs *inputs, int operand, AttentionRow row,
                         int64_t key) {
    const View *view = &inputs->in[operand];
    if (!view->data) {
        return (MaskRow){0};
    }
    const char *first = attention_row_at(view, row.batch, row.head, row.query);
    return (MaskRow){first + key * view->axes[3].stride, view->axes[3].stride == 0};
}

// Takes the steps that come before a scale and a mask.
ALWAYS_INLINE ScoreRow prepare_scores(const TunedAttention *call, AttentionRow row, KeySpan keys,
                                      void *scores) {
    const AttentionInputs *inputs = &call->inputs;
    const Attention *a = &inputs->attention;
    const ScoreKernels *kernels = call->kernels;
    MaskRow keep = mask_from(inputs, ATTENTION_KEEP, row, keys.begin);
    MaskRow mask = mask_from(inputs, ATTENTION_MASK, row, keys.begin);
    int64_t count = keys.end - keys.begin;
    double scale = a->scale;
    if (a->softcap != 0) {
        kernels->squash(scores, count, a->scale / a->softcap);
        scale = a->softcap;
    }
    if (keep.data && !(keep.is_uniform && *(const uint8_t *)keep.data)) {
        kernels->select(scores, count, scale, keep.is_uniform ? NULL : keep.data, a->fill);
        scale = 1;
    }
    if (mask.is_uniform) {
        kernels->shift(scores, count, scale, mask.data);
        return (ScoreRow){scores, 1};
    }
    return (ScoreRow){scores, scale, mask.data};
}

SoftmaxSum exponentiate_scores(const TunedAttention *call, AttentionRow row, KeySpan keys,
                               void *scores) {
    ScoreRow prepared = prepare_scores(call, row, keys, scores);
    return call->kernels->exponentiate(scores, keys.end - keys.begin, prepared.scale,
                                       prepared.mask);
}

void exponentiate_short_rows(const TunedAttention *call, AttentionRow first, int64_t count,
                             KeySpan keys, float *scores, int64_t stride,
                             float totals[MOST_SIDE_BY_SIDE]) {
    ScoreRow rows[MOST_SIDE_BY_SIDE];
    for (int64_t i = 0; i < count; i++, first.query++) {
        rows[i] = prepare_scores(call, first, keys, scores + i * stride);
    }
    attention_kernels()->exponentiate_short(rows, count, keys.end - keys.begin, totals);
}

bool is_masked_out(const TunedAttention *call, AttentionRow row, double total) {
    const Attention *a = &call->inputs.attention;
    return !(total > 0) && (a->zeroes_nan || a->skips_masked) &&
           attention_is_all_masked(&call->inputs, row);
}

void mend_row(const TunedAttention *call, AttentionRow row, double *scratch) {
    if (!context_must_stop(call->context)) {
        attention_define_row(&call->inputs, row, scratch, result_row(call, row));
    }
}
