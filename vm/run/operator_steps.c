// Runs the steps that call operators.
#include "vm/op/authoring.h"
#include "vm/plan/shape_memo.h"
#include "vm/run/interpreter.h"

enum { FEW_TENSORS = 12 };

// The host's buffer for this result, if it gave one that fits.
static TensorObject *destination_of(const Activation *at, const Slot *slot, const Tensor *view) {
    const Vm *vm = at->vm;
    if (!slot->destination || slot->destination > vm->destination_count || at->depth) {
        return NULL;
    }
    TensorObject *destination = vm->destinations[slot->destination - 1];
    bool fits = destination->tensor.dtype == view->dtype && view->count > 0 &&
                tensor_same_dims(&destination->tensor, view);
    return fits ? object_retain(&destination->object) : NULL;
}

static TensorObject *make_tensor(Vm *vm, const Tensor *view, Lifetime lifetime) {
    TensorObject *spare = vm->spare;
    vm->spare = NULL;
    if (spare && tensors_agree(&spare->tensor, view)) {
        return spare;
    }
    tensor_release(spare);
    return tensor_create_for(&vm->context, view->dtype, view->rank, view->dims, lifetime);
}

void *open_boxed_result(const Activation *at, const Slot *slot, const Tensor *view) {
    if (slot->whole) {
        return open_in_whole(at, slot, view);
    }
    TensorObject *tensor = destination_of(at, slot, view);
    tensor = tensor ? tensor : make_tensor(at->vm, view, slot->is_brief ? LIVES_BRIEFLY : LIVES_ON);
    if (!tensor) {
        return NULL;
    }
    at->registers[slot->index] = (Value){.kind = VALUE_TENSOR, .boxed = tensor};
    return tensor->tensor.data;
}

static void gather_operands(const Activation *at, Tensor *tensors) {
    const Step *step = at->step;
    for (uint32_t i = 0; i < step->in_count; i++) {
        if (tensor_is_static(&step->views[i])) {
            tensors[i] = step->views[i];
            tensors[i].data = slot_data(&step->slots[i], at->registers, at->vm->workspace);
        } else {
            tensors[i] = at->registers[step->slots[i].index].boxed->tensor;
        }
    }
}

// Later steps were planned for the sizes that the bytecode declares.
static bool check_results(const Step *step, const OpCall *call) {
    if ((uint32_t)call->out_count != step->out_count) {
        return op_fail(call, "was expected to give %u results, but gave %d", step->out_count,
                       call->out_count);
    }
    for (int i = 0; i < call->out_count; i++) {
        const Tensor *expected = &step->views[step->in_count + (uint32_t)i];
        if (!tensors_agree(expected, &call->out[i])) {
            return op_fail(call, "was expected to give %s, but gave %s",
                           tensor_label(expected).text, tensor_label(&call->out[i]).text);
        }
    }
    return true;
}

static bool run_kernel(const Activation *at, OpCall *call) {
    if (at->vm->has_loans && can_update_loan(at, call)) {
        return update_loan(at, call);
    }
    if (at->step->reuses_operand && can_update_in_place(at, call)) {
        return update_in_place(at, call);
    }
    const Slot *slots = at->step->slots + call->in_count;
    bool has_work = false;
    for (int i = 0; i < call->out_count; i++) {
        call->out[i].row_stride = at->step->views[call->in_count + i].row_stride;
        call->out[i].data = open_result(at, &slots[i], &call->out[i]);
        if (!call->out[i].data) {
            return false;
        }
        has_work |= call->out[i].count > 0;
    }
    return !has_work || call->op->kernel(call);
}

// For results whose sizes only the kernel can tell.
static bool run_allocating_kernel(const Activation *at, OpCall *call) {
    if (!op_run(call)) {
        return false;
    }
    if (!check_results(at->step, call)) {
        op_release_results(call);
        return false;
    }
    for (int i = 0; i < call->out_count; i++) {
        at->registers[at->step->slots[call->in_count + i].index] =
            value_adopt(&call->owned[i]->object);
    }
    return true;
}

// NOLINTBEGIN(clang-analyzer-core.*): a view or a broadcast always has an operand and a result
// Exporters broadcast to shapes that usually turn out to be the operand's own.
static bool repeats_nothing(const Step *step, const OpCall *call) {
    return call->op->traits & OP_BROADCASTS && call->tuned && !tensor_is_static(&step->views[0]) &&
           call->out[0].count == call->in[0].count;
}
// NOLINTEND(clang-analyzer-core.*)

static bool infer_results(const Step *step, OpCall *call) {
    return op_infer(call) && check_results(step, call);
}

static bool run_call(const Activation *at, OpCall *call, int64_t dims[MOST_MEMO_DIMS]) {
    const Step *step = at->step;
    const bool is_settled = step->is_static || (step->memo && shape_memo_recall(step, call, dims));
    if (!is_settled &&
        !(step->memo ? shape_memo_infer(step, call, infer_results) : infer_results(step, call))) {
        return false;
    }
    call->lacks_values = false; // a fused member may lack those of a result that is yet to come
    if (step->kind == STEP_VIEW || repeats_nothing(step, call)) {
        return share_operand(at, call, 0, 0);
    }
    int64_t start = step->kind == STEP_PARTS ? step->op->find_part(call) : NOT_CONTIGUOUS;
    if (start >= 0) {
        return deliver_parts(at, call, start);
    }
    return is_settled || op_is_static(call) ? run_kernel(at, call)
                                            : run_allocating_kernel(at, call);
}

static bool run_operator(Activation *at) {
    const Step *step = at->step;
    Context *context = &at->vm->context;
    Arena mark = context->scratch;
    size_t count = (size_t)step->in_count + step->out_count;
    Tensor few[FEW_TENSORS];
    Tensor *tensors =
        count <= FEW_TENSORS ? few : arena_new(&context->scratch, count, sizeof *tensors);
    if (!tensors) {
        return false;
    }
    gather_operands(at, tensors);
    for (size_t i = step->in_count; i < count; i++) {
        tensors[i] = step->views[i];
    }
    OpCall call = step_call(at, tensors);
    int64_t result_dims[MOST_MEMO_DIMS];
    bool done = context_poll(context) && run_call(at, &call, result_dims);
    if (done) {
        release_last_uses(at);
    } else {
        op_fail_within(&call);
        at->site = call.site;
    }
    arena_rewind(&context->scratch, mark);
    return done;
}

bool run_operator_step(Activation *at) {
    return at->vm->has_loans ? run_with_dense_operands(at, run_operator) : run_operator(at);
}
