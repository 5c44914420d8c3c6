#include "ops/elementwise/formula.h"

#include "kernels/math/quantized_loops.h"
#include "ops/elementwise/operation.h"
#include "ops/table.h"

Term formula_input(Formula *formula, const Tensor *tensor) {
    formula->inputs[formula->input_count] = *tensor;
    return (Term){formula->input_count++, tensor->dtype};
}

Term formula_constant(Formula *formula, DType dtype, double value) {
    Tensor scalar = tensor_view(dtype, 0, NULL, &formula->constants[formula->input_count]);
    element_set_real(scalar.data, dtype, 0, value);
    return formula_input(formula, &scalar);
}

Term formula_step(Formula *formula, ElementKernel kernel, DType dtype, int count,
                  const Term *operands) {
    ElementStep *step = &formula->steps[formula->step_count];
    *step = (ElementStep){kernel, dtype, (uint8_t)count};
    for (int i = 0; i < count; i++) {
        step->operands[i] = (uint8_t)operands[i].index;
    }
    return (Term){MAX_PROGRAM_INPUTS + formula->step_count++, dtype};
}

static ElementKernel operator_kernel(const OpCall *call, OpId id, DType dtype, int count) {
    ElementKernel kernel = {0};
    operation_choose(op_with_id(&OP_TABLE, id)->detail, dtype, count, call->tuned, &kernel);
    return kernel;
}

Term formula_apply(Formula *formula, OpId id, int count, const Term *operands) {
    ElementKernel kernel = operator_kernel(formula->call, id, operands[count - 1].dtype, count);
    return formula_step(formula, kernel, kernel.dtypes[1], count, operands);
}

Term formula_unary(Formula *formula, OpId id, Term operand) {
    return formula_apply(formula, id, 1, &operand);
}

Term formula_binary(Formula *formula, OpId id, Term a, Term b) {
    return formula_apply(formula, id, 2, (Term[]){a, b});
}

Term formula_with(Formula *formula, OpId id, Term a, const Tensor *b) {
    return formula_binary(formula, id, a, formula_input(formula, b));
}

Term formula_with_number(Formula *formula, OpId id, Term a, double b) {
    return formula_binary(formula, id, a, formula_constant(formula, a.dtype, b));
}

Term formula_clip(Formula *formula, Term value, double lowest, double highest) {
    ElementKernel kernel = operator_kernel(formula->call, OP_CLIP, value.dtype, 1);
    kernel_set_parameter(&kernel, 0, value.dtype, lowest);
    kernel_set_parameter(&kernel, 1, value.dtype, highest);
    return formula_step(formula, kernel, value.dtype, 1, &value);
}

static Term add_conversion(Formula *formula, Term value, DType dtype) {
    const QuantizedLoops *loops =
        formula->call->tuned ? quantized_loops() : &quantized_loops_baseline;
    ElementKernel kernel = {0};
    if (value.dtype == DTYPE_INT32) {
        kernel.loop = loops->narrow[dtype];
    } else if (dtype == DTYPE_INT32) {
        kernel.loop = loops->widen[value.dtype];
    }
    if (!kernel.loop) {
        kernel = cast_kernel(value.dtype, dtype);
    }
    return formula_step(formula, kernel, dtype, 1, &value);
}

Term formula_convert(Formula *formula, Term value, DType dtype) {
    return value.dtype == dtype ? value : add_conversion(formula, value, dtype);
}

bool formula_run(Formula *formula, Term value, const Tensor *out) {
    // A program needs a step, if only to copy.
    if (value.dtype != out->dtype || value.index < MAX_PROGRAM_INPUTS) {
        add_conversion(formula, value, out->dtype);
    }
    // The engine numbers steps on from the last input, which was not known until now.
    for (int i = 0; i < formula->step_count; i++) {
        uint8_t *operands = formula->steps[i].operands;
        for (int k = 0; k < MAX_ELEMENT_OPERANDS; k++) {
            operands[k] -=
                operands[k] < MAX_PROGRAM_INPUTS ? 0 : MAX_PROGRAM_INPUTS - formula->input_count;
        }
    }
    ElementProgram program = {formula->input_count, formula->step_count, formula->steps};
    formula->input_count = formula->step_count = 0;
    return !formula->has_failed &&
           element_program_run(formula->call->context, &program, formula->inputs, out);
}

bool formula_evaluate(Formula *formula, Term value, Tensor *out_tensor) {
    Shape shape = {0};
    bool ready = !formula->has_failed;
    for (int i = 0; ready && i < formula->input_count; i++) {
        ready =
            op_broadcast(formula->call, &shape, formula->inputs[i].dims, formula->inputs[i].rank);
    }
    return ready && op_temporary(formula->call, value.dtype, &shape, out_tensor) &&
           formula_run(formula, value, out_tensor);
}

bool run_binary(const OpCall *call, const Tensor *out, OpId id, const Tensor *a, const Tensor *b) {
    ElementKernel kernel = operator_kernel(call, id, a->dtype, 2);
    return run_kernel_on(call, &kernel, (const Tensor[]){*a, *b}, 2, out);
}

bool run_with_number(const OpCall *call, const Tensor *out, OpId id, const Tensor *a, double b) {
    double element;
    element_set_real(&element, a->dtype, 0, b);
    Tensor scalar = tensor_view(a->dtype, 0, NULL, &element);
    return run_binary(call, out, id, a, &scalar);
}
