#include "kernels/attention/rows.h"

// NULL if there is no such mask.
static const void *mask_from(const AttentionInputs *inputs, int operand, AttentionRow row,
                             int64_t key) {
    const View *view = &inputs->in[operand];
    return view->data ? (const char *)attention_row_at(view, row.batch, row.head, row.query) +
                            key * view->element_size
                      : NULL;
}

SoftmaxSum exponentiate_scores(const TunedAttention *call, AttentionRow row, KeySpan keys,
                               void *scores) {
    const AttentionInputs *inputs = &call->inputs;
    const Attention *a = &inputs->attention;
    const ScoreKernels *kernels = call->kernels;
    const uint8_t *keep = mask_from(inputs, ATTENTION_KEEP, row, keys.begin);
    int64_t count = keys.end - keys.begin;
    double scale = a->scale;
    if (a->softcap != 0) {
        kernels->squash(scores, count, a->scale / a->softcap);
        scale = a->softcap;
    }
    if (keep) {
        kernels->select(scores, count, scale, keep, a->fill);
        scale = 1;
    }
    return kernels->exponentiate(scores, count, scale,
                                 mask_from(inputs, ATTENTION_MASK, row, keys.begin));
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
