#include "vm/plan/shape_memo.h"

struct ShapeMemo {
    // Odd while a thread writes, and for ever once the rule is found to read values.
    _Atomic uint64_t version;
    // Of the operands that the plan leaves unknown, and then of all results.
    _Atomic int64_t dims[];
};

static bool is_recorded(const Step *step, uint32_t index) {
    return index >= step->in_count || !tensor_is_static(&step->views[index]);
}

bool shape_memo_create(Arena *arena, Step *step) {
    size_t count = 0;
    bool has_key = false;
    for (uint32_t i = 0; i < step->in_count + step->out_count; i++) {
        count += is_recorded(step, i) ? (size_t)step->views[i].rank : 0;
        has_key |= i < step->in_count && is_recorded(step, i);
    }
    if (!has_key || count > MOST_MEMO_DIMS) {
        return true;
    }
    step->memo = arena_new(arena, 1, sizeof(ShapeMemo) + count * sizeof(int64_t));
    if (step->memo) {
        atomic_init(&step->memo->dims[0], DIM_ANY); // which no operand matches
    }
    return step->memo;
}

bool shape_memo_recall(const Step *step, OpCall *call, int64_t dims[MOST_MEMO_DIMS]) {
    const uint64_t version = step->memo->version;
    const _Atomic int64_t *next = step->memo->dims;
    if (version % 2) {
        return false;
    }
    for (uint32_t i = 0; i < step->in_count; i++) {
        const int rank = is_recorded(step, i) ? call->in[i].rank : 0;
        for (int axis = 0; axis < rank; axis++) {
            if (*next++ != call->in[i].dims[axis]) {
                return false;
            }
        }
    }
    for (Tensor *result = call->out; result < call->out + call->out_count; result++) {
        uint64_t count = 1; // a read that races with a write may overflow it
        for (int axis = 0; axis < result->rank; axis++) {
            dims[axis] = *next++;
            count *= (uint64_t)dims[axis];
        }
        *result = (Tensor){result->dtype, result->rank, dims, (int64_t)count};
        dims += result->rank;
    }
    return step->memo->version == version;
}

static void record(const Step *step, const OpCall *call) {
    _Atomic int64_t *next = step->memo->dims;
    for (uint32_t i = 0; i < step->in_count + step->out_count; i++) {
        const Tensor *tensor = i < step->in_count ? &call->in[i] : &call->out[i - step->in_count];
        for (int axis = 0; is_recorded(step, i) && axis < tensor->rank; axis++) {
            atomic_store_explicit(next++, tensor->dims[axis], memory_order_release);
        }
    }
}

// The call as the planner would see it if it knew the sizes: only constants have values.
static bool hide_values(const Step *step, const OpCall *call, OpCall *out_call) {
    Tensor *in = arena_copy(&call->context->scratch, call->in, step->in_count, sizeof *in);
    for (uint32_t i = 0; in && i < step->in_count; i++) {
        in[i].data = step->slots[i].home == HOME_CONSTANT ? in[i].data : NULL;
    }
    *out_call = *call;
    out_call->in = in;
    return in;
}

bool shape_memo_infer(const Step *step, OpCall *call, StepRule *infer) {
    ShapeMemo *memo = step->memo;
    uint64_t version = memo->version;
    if (version % 2 || !atomic_compare_exchange_strong(&memo->version, &version, version + 1)) {
        return infer(step, call);
    }
    OpCall blind;
    const bool has_memory = hide_values(step, call, &blind);
    const bool is_valid = has_memory && infer(step, &blind);
    if (is_valid && !op_is_static(&blind)) {
        return infer(step, call);
    }
    if (is_valid) {
        call->out = blind.out;
        record(step, call);
    }
    atomic_store_explicit(&memo->version, version + 2, memory_order_release);
    // The real operands make a better message.
    return is_valid || (has_memory && infer(step, call));
}
