// Runs an operator's step for an observer, who sees its tensors, its time and its work.
#include "vm/run/interpreter.h"

// `held` keeps the tensor alive and unchanged, whatever the step does to its register.
static Tensor hold_tensor(const Activation *at, uint32_t index, Value *held) {
    const Slot *slot = &at->step->slots[index];
    Tensor tensor = at->step->views[index];
    if (slot->home == HOME_WORKSPACE) {
        tensor.data = at->vm->workspace + slot->index;
        return tensor;
    }
    *held = value_retain(*slot_value(slot, at->registers));
    if (!tensor_is_static(&tensor)) {
        return value_tensor(held);
    }
    bool is_own = index >= at->step->in_count || held->kind == VALUE_SCALAR;
    tensor.data = is_own ? value_tensor(held).data : slot_data(slot, at->registers, NULL);
    return tensor;
}

// An observer sees only dense tensors.
static bool pack_rows(Arena *scratch, Tensor *tensor) {
    if (!tensor->row_stride || !tensor->count) {
        return true;
    }
    void *data = arena_buffer(scratch, (size_t)tensor->count, dtype_size(tensor->dtype));
    Tensor dense = tensor_view(tensor->dtype, tensor->rank, tensor->dims, data);
    if (data) {
        tensor_copy_rows(&dense, tensor);
    }
    *tensor = dense;
    return data;
}

// Holding what an append adds to would force a copy, so it is found again in the result.
static bool is_append(const Step *step) {
    return step->op->traits & OP_APPENDS && !tensor_is_static(&step->views[0]);
}

// Gives the operand the elements with which the dense result starts, along the axis that grew.
static void find_in_result(Tensor *operand, const Tensor *result) {
    tensor_lay_over(operand, result);
    for (int axis = 1; operand->count && axis < result->rank; axis++) {
        if (operand->dims[axis] != result->dims[axis] && dims_product(result->dims, axis) > 1) {
            operand->row_stride = dims_product(result->dims + axis, result->rank - axis);
            operand->row_axes = result->rank - 1 - axis;
        }
    }
}

static bool observe(Activation *at, StepRunner *run, Tensor *tensors, Value *held) {
    const Step *step = at->step;
    for (uint32_t i = 0; i < step->in_count; i++) {
        tensors[i] = hold_tensor(at, i, &held[i]);
    }
    bool extends = is_append(step);
    Shape extended;
    if (extends) {
        extended = tensor_shape(&tensors[0]);
        tensors[0].dims = extended.dims;
        value_clear(&held[0]);
    }
    double start = monotonic_seconds();
    if (!run(at)) {
        return false;
    }
    double seconds = monotonic_seconds() - start;
    for (uint32_t i = step->in_count; i < step->in_count + step->out_count; i++) {
        tensors[i] = hold_tensor(at, i, &held[i]);
    }
    for (uint32_t i = step->in_count + step->out_count; i-- > 0;) {
        if (extends && i == 0) {
            find_in_result(&tensors[0], &tensors[step->in_count]);
        }
        if (!pack_rows(&at->vm->context.scratch, &tensors[i])) {
            return false;
        }
    }
    OpCall call = step_call(at, tensors);
    return at->vm->observer(at->vm,
                            &(Observation){at->routine->module, step->name, &call, seconds}) ||
           op_fail_within(&call);
}

bool run_observed_step(Activation *at, StepRunner *run) {
    Arena *scratch = &at->vm->context.scratch;
    Arena mark = *scratch;
    size_t count = (size_t)at->step->in_count + at->step->out_count;
    Tensor *tensors = arena_new(scratch, count, sizeof *tensors);
    Value *held = tensors ? arena_new(scratch, count, sizeof *held) : NULL;
    bool done = held && observe(at, run, tensors, held);
    for (size_t i = 0; held && i < count; i++) {
        value_clear(&held[i]);
    }
    arena_rewind(scratch, mark);
    return done;
}
