#include "vm/plan/weights.h"

#include "vm/plan/plan.h"

// A mutex would stay locked for ever in a child that was forked while another thread held it.
bool module_take_turn(Context *context, Module *module) {
    int self = system_process_id();
    while (atomic_exchange(&module->planner, self) == self) {
        if (!context_poll(context)) {
            return false;
        }
        system_sleep(200);
    }
    return true;
}

void module_end_turn(Module *module) { atomic_store(&module->planner, 0); }

static size_t placed_size(const PackedWeights *weights) {
    return (size_t)round_up((int64_t)weights->size, CACHE_LINE);
}

// Gives one block to the weights from `first` on, in the order of their use, so that fetching ahead
// runs on from one layer into the next. It holds only a share of a large model, whose sources are
// given up before the next block is taken.
static bool place_weights(Context *context, Plan *plan, size_t first) {
    enum { SHARES = 8, SMALLEST_SHARE = 4 << 20 };
    PackedWeights *const *weights = plan->weights.items;
    size_t total = 0;
    for (size_t i = 0; i < plan->weights.count; i++) {
        total += placed_size(weights[i]);
    }
    size_t end = first;
    size_t size = 0;
    while (end < plan->weights.count && (size < SMALLEST_SHARE || size < total / SHARES)) {
        size += placed_size(weights[end++]);
    }
    plan->arena.context = context;
    char *next = arena_buffer(&plan->arena, size, 1);
    for (size_t i = first; next && i < end; i++) {
        weights[i]->data = next;
        next += placed_size(weights[i]);
    }
    return next;
}

bool plan_pack_weights(Context *context, Module *module, Plan *plan) {
    for (size_t i = 0; i < plan->weights.count; i++) {
        PackedWeights *weights = plan->weights.items[i];
        if (!weights->source) {
            continue;
        }
        if (!weights->data && !place_weights(context, plan, i)) {
            return false;
        }
        Arena mark = context->scratch;
        bool is_packed = weights->packer->pack(context, weights->recipe, weights->data);
        arena_rewind(&context->scratch, mark);
        if (!is_packed) {
            return false;
        }
        tensor_release(weights->source);
        weights->source = NULL;
        weights->replaces_source =
            weights->packer->unpack && weights->constant != NO_INDEX &&
            tensor_give_up_elements(module->constants.items[weights->constant]);
    }
    return true;
}

static TensorObject *unpack(Context *context, const Plan *plan, uint32_t index,
                            const Tensor *type) {
    PackedWeights *const *weights = plan->weights.items;
    while (!(*weights)->replaces_source || (*weights)->constant != index) {
        weights++;
    }
    TensorObject *tensor = tensor_create(context, type->dtype, type->rank, type->dims);
    if (tensor) {
        (*weights)->packer->unpack((*weights)->recipe, (*weights)->data, tensor->tensor.data);
    }
    return tensor;
}

TensorObject *module_read_constant(Context *context, Module *module, uint32_t index) {
    if (!module_take_turn(context, module)) {
        return NULL;
    }
    TensorObject *constant = module->constants.items[index];
    TensorObject *whole = constant->tensor.data || !constant->tensor.count
                              ? object_retain(&constant->object)
                              : unpack(context, module->draft_plan, index, &constant->tensor);
    module_end_turn(module);
    return whole;
}
