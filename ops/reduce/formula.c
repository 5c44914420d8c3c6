#include "ops/reduce/formula.h"

#include "ops/elementwise/operation.h"
#include "ops/table.h"

// Steps are numbered from here until the formula runs, and the number of its inputs is known.
enum { FIRST_STEP = MAX_FORMULA_INPUTS };

Term formula_tensor(Formula *formula, const Tensor *tensor) {
    formula->inputs[formula->input_count] = *tensor;
    return formula->input_count++;
}

Term formula_number(Formula *formula, DType dtype, double value) {
    Tensor scalar = tensor_view(dtype, 0, NULL, &formula->numbers[formula->input_count]);
    element_set_real(scalar.data, dtype, 0, value);
    return formula_tensor(formula, &scalar);
}

static ElementStep choose_step(const OpCall *call, const char *op_name, const DType *dtypes,
                               int count) {
    Tensor in[MAX_ELEMENT_OPERANDS];
    for (int i = 0; i < count; i++) {
        in[i] = (Tensor){.dtype = dtypes[i], .count = DIM_ANY};
    }
    const Op *op = op_find(&OP_TABLE, op_name);
    const Operation *operation = op->detail;
    ElementStep step = {.dtype = operation->is_predicate ? DTYPE_BOOL : dtypes[count - 1],
                        .operand_count = (uint8_t)count};
    op->choose(&(OpCall){.op = op, .in = in, .in_count = count, .tuned = call->tuned},
               &step.kernel);
    return step;
}

ElementKernel binary_kernel(const OpCall *call, const char *op_name, DType dtype) {
    return choose_step(call, op_name, (const DType[]){dtype, dtype}, 2).kernel;
}

Term formula_apply(Formula *formula, const char *op_name, const Term *operands, int count) {
    DType dtypes[MAX_ELEMENT_OPERANDS] = {0};
    for (int i = 0; i < count; i++) {
        dtypes[i] = operands[i] < FIRST_STEP ? formula->inputs[operands[i]].dtype
                                             : formula->steps[operands[i] - FIRST_STEP].dtype;
    }
    ElementStep *step = &formula->steps[formula->step_count];
    *step = choose_step(formula->call, op_name, dtypes, count);
    for (int i = 0; i < count; i++) {
        step->operands[i] = (uint8_t)operands[i];
    }
    return FIRST_STEP + formula->step_count++;
}

bool formula_run(Formula *formula, const Tensor *out) {
    for (int i = 0; i < formula->step_count; i++) {
        uint8_t *operands = formula->steps[i].operands;
        for (int k = 0; k < formula->steps[i].operand_count; k++) {
            operands[k] -= operands[k] < FIRST_STEP ? 0 : FIRST_STEP - formula->input_count;
        }
    }
    ElementProgram program = {formula->input_count, formula->step_count, formula->steps};
    formula->input_count = formula->step_count = 0;
    return element_program_run(formula->call->context, &program, formula->inputs, out);
}

bool compute(const OpCall *call, const Tensor *out, const char *op_name, const Tensor *a,
             const Tensor *b) {
    ElementKernel kernel = binary_kernel(call, op_name, a->dtype);
    return run_kernel_on(call, &kernel, (const Tensor[]){*a, *b}, 2, out);
}

bool compute_with_number(const OpCall *call, const Tensor *out, const char *op_name,
                         const Tensor *a, double b) {
    double element;
    element_set_real(&element, a->dtype, 0, b);
    Tensor scalar = tensor_view(a->dtype, 0, NULL, &element);
    return compute(call, out, op_name, a, &scalar);
}

static DType without_half(DType dtype) { return dtype_in(dtype, HALVES) ? DTYPE_FLOAT32 : dtype; }

static bool cast_unless_shared(const OpCall *call, const Tensor *from, const Tensor *to) {
    return from->dtype == to->dtype || run_cast(call, from, to);
}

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
             (op_stage(call, &call->in[i], without_half(in[i].dtype), &in[i]) &&
              cast_unless_shared(call, &call->in[i], &in[i]));
    }
    for (int i = 0; ok && i < call->out_count; i++) {
        ok = op_stage(call, &call->out[i], without_half(call->out[i].dtype), &wide.out[i]);
    }
    ok = ok && kernel(&wide);
    for (int i = 0; ok && i < call->out_count; i++) {
        ok = cast_unless_shared(call, &wide.out[i], &call->out[i]);
    }
    return ok;
}
