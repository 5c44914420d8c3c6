#include "vm/plan/fused.h"

#include "vm/op/authoring.h"

OpCall fused_member_call(const OpCall *call, const FusedMember *member, const Tensor *in,
                         int count) {
    return (OpCall){.context = call->context,
                    .op = member->op,
                    .attrs = member->attrs,
                    .in = in,
                    .in_count = count,
                    .tuned = true,
                    .blame = call->blame,
                    .site = member->site};
}

static OpCall head_call(const OpCall *call) {
    const Fused *fused = call->state;
    OpCall head = fused_member_call(call, &fused->head, call->in, fused->head_operand_count);
    head.state = fused->head_state;
    return head;
}

bool fused_infer_member(OpCall *call, OpCall *member, Tensor *out_result) {
    if (!op_infer(member)) {
        *call = *member;
        return false;
    }
    call->lacks_values |= member->lacks_values;
    *out_result = member->out[0];
    return true;
}

static void gather_inputs(const OpCall *call, Tensor *inputs) {
    const Fused *fused = call->state;
    int first = fused->head_operand_count;
    memcpy(inputs + (fused->head.op != NULL), call->in + first,
           (size_t)(call->in_count - first) * sizeof *inputs);
}

// The common case needs no rule: every operand has the result's shape, or is a single element.
static const Tensor *obvious_result(const Tensor *operands, int count) {
    const Tensor *largest = &operands[0];
    for (int i = 1; i < count; i++) {
        largest = operands[i].rank > largest->rank || largest->count == 1 ? &operands[i] : largest;
    }
    for (int i = 0; i < count; i++) {
        bool is_single = operands[i].count == 1 && operands[i].rank <= largest->rank;
        if (!is_single && !tensor_same_dims(&operands[i], largest)) {
            return NULL;
        }
    }
    return largest;
}

bool fused_shape(OpCall *call) {
    const Fused *fused = call->state;
    const ElementProgram *program = &fused->program;
    Tensor slots[MAX_PROGRAM_INPUTS + MAX_PROGRAM_STEPS];
    gather_inputs(call, slots);
    OpCall head = head_call(call);
    if (head.op && !fused_infer_member(call, &head, &slots[0])) {
        return false;
    }
    DType dtype = program->steps[program->step_count - 1].dtype;
    const Tensor *result = obvious_result(slots, program->input_count);
    for (int i = 0; !result; i++) {
        const ElementStep *step = &program->steps[i];
        Tensor *operands = op_scratch(call, step->operand_count, sizeof *operands);
        for (int k = 0; operands && k < step->operand_count; k++) {
            operands[k] = slots[step->operands[k]];
        }
        OpCall member = fused_member_call(call, &fused->members[i], operands, step->operand_count);
        if (!operands || !fused_infer_member(call, &member, &slots[program->input_count + i])) {
            return false;
        }
        result = i + 1 == program->step_count ? &slots[program->input_count + i] : NULL;
    }
    return op_yield_like(call, dtype, result);
}

bool fused_kernel(OpCall *call) {
    const Fused *fused = call->state;
    Tensor inputs[MAX_PROGRAM_INPUTS];
    gather_inputs(call, inputs);
    if (!fused->head.op) {
        return element_program_run(call->context, &fused->program, inputs, &call->out[0]);
    }
    OpCall head = head_call(call);
    head.out = call->out;
    head.out_count = 1;
    if (!fused->is_static && !op_infer(&head)) {
        return false;
    }
    if (head.out[0].count == call->out[0].count) {
        ElementRun epilogue;
        head.out[0].data = call->out[0].data;
        head.out[0].row_stride = call->out[0].row_stride;
        head.epilogue = &epilogue;
        inputs[0] = head.out[0];
        return element_run_prepare(call->context, &fused->program, inputs, call->out, &epilogue) &&
               head.op->kernel(&head);
    }
    // A dimension that was unknown is broadcast after all, so the program cannot run in place.
    head.out[0].data = op_scratch(call, head.out[0].count, dtype_size(head.out[0].dtype));
    inputs[0] = head.out[0];
    return inputs[0].data && head.op->kernel(&head) &&
           element_program_run(call->context, &fused->program, inputs, &call->out[0]);
}

double fused_flops(const OpCall *call) {
    const Fused *fused = call->state;
    OpCall head = head_call(call);
    double flops = (double)call->out[0].count * fused->program.step_count;
    return head.op && op_infer(&head) ? flops + op_flops(&head) : flops;
}

bool fused_takes_stride(const OpCall *call, int index) {
    OpCall head = head_call(call);
    bool is_result = index == call->in_count;
    if (!head.op || (index >= head.in_count && !is_result)) {
        return true;
    }
    head.out = call->out;
    head.out_count = 1;
    return head.op->takes_stride && head.op->takes_stride(&head, is_result ? head.in_count : index);
}

Label fused_describe(const OpCall *call) {
    OpCall head = head_call(call);
    return head.op && head.op->describe ? head.op->describe(&head) : (Label){""};
}
