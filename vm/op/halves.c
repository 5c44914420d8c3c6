#include "vm/op/halves.h"

#include "vm/op/authoring.h"

static DType without_half(DType dtype) { return dtype_in(dtype, HALVES) ? DTYPE_FLOAT32 : dtype; }

bool kernel_without_halves(OpCall *call) {
    Kernel *kernel = *(Kernel *const *)call->op->detail;
    if (!dtype_in(call->in[0].dtype, HALVES)) {
        return kernel(call);
    }
    Tensor *in = op_scratch(call, call->in_count + call->out_count, sizeof *in);
    if (!in) {
        return false;
    }
    OpCall wide = *call;
    wide.in = in;
    wide.out = in + call->in_count;
    bool ok = true;
    for (int i = 0; ok && i < call->in_count; i++) {
        in[i] = call->in[i];
        ok = call->op->operands[i].flags & OPERAND_SHAPE_ONLY ||
             op_convert(call, &call->in[i], without_half(in[i].dtype), &in[i]);
    }
    for (int i = 0; ok && i < call->out_count; i++) {
        ok = op_stage(call, &call->out[i], without_half(call->out[i].dtype), &wide.out[i]);
    }
    ok = ok && kernel(&wide);
    for (int i = 0; ok && i < call->out_count; i++) {
        ok = op_convert_into(call, &wide.out[i], &call->out[i]);
    }
    return ok;
}
