// Runs updates and appends in the memory of their first operand, where nothing else can see it.
#include "vm/run/interpreter.h"

// Whether each of the operand's elements has the same offset in the result.
static bool is_prefix(const Tensor *operand, const Tensor *result) {
    int axis = 0;
    while (axis < result->rank - 1 && result->dims[axis] == 1) {
        axis++;
    }
    for (axis++; axis < result->rank; axis++) {
        if (operand->dims[axis] != result->dims[axis]) {
            return false;
        }
    }
    return operand->count <= result->count;
}

bool can_update_in_place(const Activation *at, const OpCall *call) {
    return call->out[0].count > 0 && !call->in[0].row_stride &&
           is_prefix(&call->in[0], &call->out[0]) &&
           tensor_is_private(at->registers[at->step->slots[0].index].boxed);
}

size_t affordable_room(const Heap *heap, size_t bytes, size_t wanted) {
    size_t needed = heap_live_bytes(heap) + bytes;
    size_t share = needed < heap_limit(heap) ? (heap_limit(heap) - needed) / 4 : 0;
    return wanted < share ? wanted : share;
}

bool update_in_place(const Activation *at, OpCall *call) {
    Value *operand = &at->registers[at->step->slots[0].index];
    Value *result = &at->registers[at->step->slots[call->in_count].index];
    TensorObject *tensor = operand->boxed;
    Tensor *out = &call->out[0];
    size_t bytes = tensor_bytes(out);
    if (out->count > tensor->tensor.count && bytes > tensor->capacity) {
        // Most concatenations happen once, so only a tensor that has grown before gets room.
        size_t room = affordable_room(call->context->heap, bytes, tensor->capacity ? bytes / 2 : 0);
        TensorObject *grown = tensor_create_with_room(call->context, out, room);
        if (!grown) {
            return false;
        }
        *result = (Value){.kind = VALUE_TENSOR, .boxed = grown};
        out->data = grown->tensor.data;
        return call->op->kernel(call);
    }
    out->data = tensor->tensor.data;
    if (!call->op->kernel(call)) {
        return false;
    }
    if (out->count > tensor->tensor.count) {
        tensor_grow(tensor, out);
    }
    *result = slot_take(at->step->slots, at->registers);
    return true;
}
