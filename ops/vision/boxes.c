#include "ops/vision/boxes.h"

#include "kernels/copy/strided.h"
#include "kernels/sort/order.h"

enum { MAX_DETECTION_TENSORS = 5, COMPARISONS_PER_POLL = 1 << 18 };

static float smaller(float a, float b) { return a < b ? a : b; }
static float larger(float a, float b) { return a > b ? a : b; }

Box box_between(const double corners[4]) {
    Box box = {corners[0], corners[1], corners[2], corners[3]};
    return (Box){smaller(box.left, box.right), smaller(box.top, box.bottom),
                 larger(box.left, box.right), larger(box.top, box.bottom)};
}

static float area(Box box, float margin) {
    return (box.right - box.left + margin) * (box.bottom - box.top + margin);
}

static float overlap(Box a, Box b, float margin) {
    float width = smaller(a.right, b.right) - larger(a.left, b.left) + margin;
    float height = smaller(a.bottom, b.bottom) - larger(a.top, b.top) + margin;
    float shared = larger(0, width) * larger(0, height);
    float total = area(a, margin) + area(b, margin) - shared;
    return total <= 0 ? 0 : shared / total;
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

static bool suppresses(const Suppression *rule, const Candidate *winner, const Candidate *rival) {
    if (winner->group != rival->group || winner->is_harmless) {
        return false;
    }
    float ratio = overlap(winner->box, rival->box, rule->margin);
    return rule->spares_equal ? ratio > rule->threshold : ratio >= rule->threshold;
}

bool candidates_suppress(const OpCall *call, const Suppression *rule, Candidates *candidates) {
    Candidate *items = candidates->items;
    int64_t kept = 0;
    int64_t comparisons = 0;
    for (int64_t i = 0; i < candidates->count && kept < rule->limit; i++) {
        int64_t k = 0;
        while (k < kept && !suppresses(rule, &items[k], &items[i])) {
            k++;
        }
        if (k == kept) {
            items[kept++] = items[i];
        }
        comparisons += k + 1;
        if (comparisons >= COMPARISONS_PER_POLL) {
            comparisons = 0;
            if (!context_poll(call->context)) {
                return false;
            }
        }
    }
    candidates->count = kept;
    return true;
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
