// Lets a kernel compose elementwise operators by name, and run them as one fused, threaded pass.
#pragma once

#include "vm/op/authoring.h"
#include "vm/value/broadcast.h"

enum { MAX_FORMULA_INPUTS = 8, MAX_FORMULA_STEPS = 8 };

// An input or a step of one formula.
typedef int Term;

// `(Formula){call}` is empty.
typedef struct Formula {
    const OpCall *call;
    int input_count;
    int step_count;
    Tensor inputs[MAX_FORMULA_INPUTS];
    double numbers[MAX_FORMULA_INPUTS]; // room for an element of any dtype
    ElementStep steps[MAX_FORMULA_STEPS];
} Formula;

Term formula_tensor(Formula *formula, const Tensor *tensor);
Term formula_number(Formula *formula, DType dtype, double value);

// The operator has no attributes, and must have a result for the values that it meets.
Term formula_apply(Formula *formula, const char *op_name, const Term *operands, int count);
#define APPLY(formula, op_name, ...)                                                               \
    formula_apply(formula, op_name, (const Term[]){__VA_ARGS__}, LIST_LENGTH(Term, __VA_ARGS__))

// Computes the last step into `out`, which may be one of the inputs, and empties the formula.
bool formula_run(Formula *formula, const Tensor *out);

// out = op(a, b), where `b` may be a number instead.
bool compute(const OpCall *call, const Tensor *out, const char *op_name, const Tensor *a,
             const Tensor *b);
bool compute_with_number(const OpCall *call, const Tensor *out, const char *op_name,
                         const Tensor *a, double b);

// The loop of a binary operator on this dtype.
ElementKernel binary_kernel(const OpCall *call, const char *op_name, DType dtype);

// Runs the kernel in `detail` with float32 in place of any 16-bit floats among the operands and
// results, so that those are rounded only once.
bool kernel_without_halves(OpCall *call);
#define WITHOUT_HALVES(kernel)                                                                     \
    kernel_without_halves, .detail = (Kernel *const[]) { kernel }
