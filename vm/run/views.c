// Results in registers that lie within another tensor: an operand, or a concatenation to come.
#include "vm/op/authoring.h"
#include "vm/run/interpreter.h"

static TensorObject *put_view(const Activation *at, const Slot *slot, Tensor view,
                              TensorObject *base, size_t offset) {
    view.data = (char *)base->tensor.data + offset;
    TensorObject *shared = tensor_share(&at->vm->context, &view, &base->object);
    if (shared) {
        shared->hidden = base->hidden + tensor_bytes(&base->tensor) - tensor_bytes(&view);
        at->registers[slot->index] = (Value){.kind = VALUE_TENSOR, .boxed = shared};
    }
    return shared;
}

static TensorObject *first_operand(const Activation *at) {
    return slot_value(at->step->slots, at->registers)->boxed;
}

// A view of a state's tensor keeps its row stride if it can, and is otherwise a copy.
static bool share_rows(const Activation *at, const OpCall *call) {
    const Slot *slot = &at->step->slots[call->in_count];
    Tensor view = call->out[0];
    if (!tensor_is_static(&at->step->views[call->in_count]) &&
        tensor_lay_over_reshaped(&view, &call->in[0])) {
        return put_view(at, slot, view, first_operand(at), 0);
    }
    view.data = open_result(at, slot, &view);
    if (view.data) {
        tensor_copy_rows(&view, &call->in[0]);
    }
    return view.data;
}

bool share_operand(const Activation *at, const OpCall *call, int index, size_t offset) {
    TensorObject *base = first_operand(at);
    if (call->in[0].row_stride && !at->step->views[0].row_stride) {
        return share_rows(at, call);
    }
    const Tensor *result = &call->out[index];
    TensorObject *view =
        put_view(at, &at->step->slots[call->in_count + index], *result, base, offset);
    // Only a view that reaches the end has nothing but spare room after it.
    if (view && base->capacity && offset + tensor_bytes(result) == tensor_bytes(&base->tensor)) {
        view->capacity = base->capacity - offset;
    }
    return view;
}

static bool copy_part(const Activation *at, OpCall *call, int index, size_t offset) {
    Tensor *to = &call->out[index];
    Tensor from = *to;
    from.data = (char *)call->in[0].data + offset;
    to->data = open_result(at, &at->step->slots[call->in_count + index], to);
    return to->data && op_convert_into(call, &from, to);
}

// A part that may outlast the call must not change when the host refills its buffer.
static bool may_share(Sharing sharing, TensorObject *operand, size_t bytes) {
    return sharing == SHARE_IF_LARGE
               ? bytes >= operand->hidden + tensor_bytes(&operand->tensor) - bytes &&
                     !tensor_storage(operand)->is_host_writable
               : sharing == SHARE_ALWAYS;
}

bool deliver_parts(const Activation *at, OpCall *call, int64_t start) {
    size_t offset = (size_t)start * dtype_size(call->in[0].dtype);
    bool done = true;
    for (int i = 0; done && i < call->out_count; i++) {
        size_t bytes = tensor_bytes(&call->out[i]);
        done = may_share(at->step->slots[call->in_count + i].sharing, first_operand(at), bytes)
                   ? share_operand(at, call, i, offset)
                   : copy_part(at, call, i, offset);
        offset += bytes;
    }
    return done;
}

// Parts that do not match each get a whole of their own, and the concatenation then refuses them.
static TensorObject *open_whole(const Activation *at, const Whole *whole, const Tensor *part) {
    Shape shape = tensor_shape(whole->is_static ? &whole->type : part);
    shape.dims[shape.rank - 1] = tensor_width(&whole->type);
    Tensor type = tensor_view(part->dtype, shape.rank, shape.dims, NULL);
    Value *value = &at->registers[whole->slot.index];
    if (value->kind == VALUE_TENSOR && tensor_same_dims(&value->boxed->tensor, &type)) {
        return value->boxed;
    }
    value_clear(value);
    return open_boxed_result(at, &whole->slot, &type) ? value->boxed : NULL;
}

void *open_in_whole(const Activation *at, const Slot *slot, const Tensor *view) {
    TensorObject *tensor = open_whole(at, slot->whole, view);
    if (tensor && slot->index != slot->whole->slot.index) {
        tensor = put_view(at, slot, *view, tensor, view->count ? slot->offset : 0);
    }
    return tensor ? tensor->tensor.data : NULL;
}
