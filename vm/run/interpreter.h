// What the parts of the VM share while a call runs.
#pragma once

#include "vm/run/vm.h"

// The running frame. Its registers follow its caller's.
typedef struct Activation {
    Vm *vm;
    const Routine *routine;
    const Step *step;
    Value *registers;
    size_t depth;  // frames that are waiting
    uint32_t site; // of a failure, if it is not the step's
} Activation;

static inline Value *slot_value(const Slot *slot, Value *registers) {
    return slot->home == HOME_CONSTANT ? slot->constant : &registers[slot->index];
}

// Field by field: a wider load of what narrow stores have just written stalls the processor.
static inline Value value_copy(const volatile Value *source) {
    return (Value){source->kind, source->dtype, .object = source->object};
}

// A new reference to the slot's value, which is moved if nothing else will read it.
static inline Value slot_take(const Slot *slot, Value *registers) {
    if (slot->home == HOME_NOWHERE) {
        return (Value){0};
    }
    Value *source = slot_value(slot, registers);
    Value value = value_copy(source);
    if (!slot->is_last_use) {
        return value_retain(value);
    }
    source->kind = VALUE_EMPTY;
    return value;
}

static inline void *slot_data(const Slot *slot, Value *registers, char *workspace) {
    if (slot->home == HOME_OBJECT) {
        return (char *)registers[slot->index].boxed->tensor.data + slot->offset;
    }
    if (slot->home == HOME_SCALAR) {
        return registers[slot->index].scalar;
    }
    return slot->home == HOME_WORKSPACE ? workspace + slot->index : slot->data;
}

// Releases a register's value. A small tensor that nothing else holds is kept for the next result
// of its type, which in a loop is the next turn's.
static inline void clear_register(Vm *vm, Value *value) {
    enum { LARGEST_SPARE = 1024 };
    if (value->kind == VALUE_TENSOR && !vm->spare && !value->object->owner &&
        value->boxed->tensor.count <= LARGEST_SPARE && object_is_unique(value->object)) {
        vm->spare = value->boxed;
        value->kind = VALUE_EMPTY;
    }
    value_clear(value);
}

static inline void release_last_uses(const Activation *at) {
    const Slot *slots = at->step->slots;
    for (const Slot *slot = slots; slot < slots + at->step->in_count; slot++) {
        if (slot->is_last_use) {
            clear_register(at->vm, &at->registers[slot->index]);
        }
    }
}

// Runs a routine whose arguments are in the first registers, and leaves all registers empty.
bool interpret(Vm *vm, const Routine *routine, Value *out_result);

static inline void *open_scalar(Value *value, DType dtype) {
    value->kind = VALUE_SCALAR;
    value->dtype = dtype;
    return value->scalar;
}

void *open_boxed_result(const Activation *at, const Slot *slot, const Tensor *view);

// Makes room for a result of this type in its slot, and gives its data. NULL on failure.
static inline void *open_result(const Activation *at, const Slot *slot, const Tensor *view) {
    if (slot->home == HOME_SCALAR) {
        return open_scalar(&at->registers[slot->index], view->dtype);
    }
    return slot->home == HOME_WORKSPACE ? at->vm->workspace + slot->index
                                        : open_boxed_result(at, slot, view);
}

// The running operator step as a call on these tensors: its operands, and then its results.
static inline OpCall step_call(const Activation *at, Tensor *tensors) {
    const Step *step = at->step;
    return (OpCall){&at->vm->context,
                    step->op,
                    step->attrs,
                    tensors,
                    (int)step->in_count,
                    .out = tensors + step->in_count,
                    .out_count = (int)step->out_count,
                    .tuned = at->routine->is_tuned,
                    .blame = STATUS_RUNTIME,
                    .state = step->state,
                    .site = step->site};
}

typedef bool StepRunner(Activation *at);

// Runs any step that has an operator with `run`, and shows it to the VM's observer.
bool run_observed_step(Activation *at, StepRunner *run);

// STEP_STATIC_KERNEL, STEP_DYNAMIC_KERNEL, STEP_VIEW and STEP_PARTS.
bool run_operator_step(Activation *at);

// For a step that `reuses_operand`, once its result's shape is known.
bool can_update_in_place(const Activation *at, const OpCall *call);
bool update_in_place(const Activation *at, OpCall *call);

// As much of `wanted` as the memory limit can spare, besides a new tensor of `bytes`.
size_t affordable_room(const Heap *heap, size_t bytes, size_t wanted);

// Like those two, for any operator's step of a call that has loans.
bool can_update_loan(const Activation *at, const OpCall *call);
bool update_loan(const Activation *at, OpCall *call);

// Runs such a step, with dense copies of the operands whose row strides it would not honour.
bool run_with_dense_operands(Activation *at, StepRunner *run);

// Makes a result a view of the first operand, from `offset` bytes on.
bool share_operand(const Activation *at, const OpCall *call, int index, size_t offset);

// Shares or copies each result, given where `Op.find_part` found them.
bool deliver_parts(const Activation *at, OpCall *call, int64_t start);

// `open_result` for a slot that has a whole.
void *open_in_whole(const Activation *at, const Slot *slot, const Tensor *view);

bool run_foreign_step(const Activation *at);

// The register that holds the size of one of the routine's named dimensions.
Value *name_cell(const Activation *at, int64_t name);

// The steps that check, build and take apart values.
bool run_value_step(const Activation *at);

// Enlarges one of the VM's arrays to at least `count` items, the new ones zeroed.
bool vm_grow(Vm *vm, void *array_pointer, size_t *capacity, size_t count, size_t item_size);

// Retains a module until the call ends.
bool vm_keep_module(Vm *vm, Module *module);
