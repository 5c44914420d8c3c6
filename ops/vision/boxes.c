#include "ops/vision/boxes.h"

#include "kernels/boxes/suppress.h"
#include "kernels/copy/strided.h"
#include "kernels/sort/order.h"

enum { MAX_DETECTION_TENSORS = 5 };

Box box_between(const double corners[4]) {
    return box_ordered((Box){corners[0], corners[1], corners[2], corners[3]});
}

bool candidates_reserve(const OpCall *call, int64_t capacity, Candidates *out_candidates) {
    *out_candidates = (Candidates){op_scratch(call, capacity, sizeof(Candidate)), 0};
    return out_candidates->items;
}

bool candidates_rank(const OpCall *call, int64_t wanted, Candidates *candidates) {
    Sequence scores = {(const char *)candidates->items + offsetof(Candidate, score), DTYPE_FLOAT64,
                       candidates->count, sizeof(Candidate) / sizeof(double), .descends = true};
    int64_t count = candidates->count = min_int(wanted, candidates->count);
    if (count == 0) {
        return true;
    }
    Candidate *ranked = op_scratch(call, count, sizeof *ranked);
    Ranked *order = op_scratch(call, rank_workspace(scores.length, count), sizeof *order);
    if (!ranked || !order) {
        return false;
    }
    if (!sequence_rank(call->context, scores, count, order)) {
        return context_poll(call->context);
    }
    for (int64_t i = 0; i < count; i++) {
        ranked[i] = candidates->items[order[i].index];
    }
    candidates->items = ranked;
    return true;
}

bool candidates_suppress(const OpCall *call, const Suppression *rule, Candidates *candidates) {
    void *workspace = op_scratch(call, 1, suppression_workspace(candidates->count));
    return workspace && (suppress_overlaps(call->context, rule, candidates, workspace) ||
                         context_poll(call->context));
}

bool for_each_batch(const OpCall *call, double filler, BatchWork *work) {
    Tensor in[MAX_DETECTION_TENSORS];
    Tensor out[MAX_DETECTION_TENSORS];
    bool ok = true;
    for (int i = 0; ok && i < call->in_count; i++) {
        ok = op_convert(call, &call->in[i], DTYPE_FLOAT64, &in[i]);
    }
    for (int i = 0; ok && i < call->out_count; i++) {
        ok = op_stage(call, &call->out[i], DTYPE_FLOAT64, &out[i]);
        if (ok) {
            View whole = view_of(&out[i]);
            ok = view_fill(call->context, &whole, &filler);
        }
    }
    Arena mark = call->context->scratch;
    for (int64_t batch = 0; ok && batch < call->in[0].dims[0]; batch++) {
        ok = work(call, batch, in, out) && context_poll(call->context);
        arena_rewind(&call->context->scratch, mark);
    }
    for (int i = 0; ok && i < call->out_count; i++) {
        ok = op_convert_into(call, &out[i], &call->out[i]);
    }
    return ok;
}
