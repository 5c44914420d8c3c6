// Builds an elementwise program (vm/value/broadcast.h) out of operators, so that a kernel can run
// several as one fused, threaded pass.
#pragma once

#include "vm/op/authoring.h"
#include "vm/value/broadcast.h"

// An input of a formula, or a step's result.
typedef struct Term {
    int index; // an input's, or MAX_PROGRAM_INPUTS more than a step's
    DType dtype;
} Term;

// `(Formula){call}` is empty. Formulas are fixed in the source, and fit the engine's limits. A
// failure while one is built is kept for `formula_run` to return.
typedef struct Formula {
    const OpCall *call;
    bool has_failed;
    int input_count;
    int step_count;
    Tensor inputs[MAX_PROGRAM_INPUTS];
    double constants[MAX_PROGRAM_INPUTS]; // each has room for an element of any dtype
    ElementStep steps[MAX_PROGRAM_STEPS];
} Formula;

Term formula_input(Formula *formula, const Tensor *tensor);
Term formula_constant(Formula *formula, DType dtype, double value);

Term formula_step(Formula *formula, ElementKernel kernel, DType dtype, int count,
                  const Term *operands);

// An elementwise operator that has no attributes, and cannot fail on the values that it meets.
Term formula_apply(Formula *formula, OpId id, int count, const Term *operands);
Term formula_unary(Formula *formula, OpId id, Term operand);
Term formula_binary(Formula *formula, OpId id, Term a, Term b);

// The same where the second operand is a tensor or a number.
Term formula_with(Formula *formula, OpId id, Term a, const Tensor *b);
Term formula_with_number(Formula *formula, OpId id, Term a, double b);

Term formula_clip(Formula *formula, Term value, double lowest, double highest);

// Like `cast`, except that int32 saturates to the narrower integers.
Term formula_convert(Formula *formula, Term value, DType dtype);

// Writes the newest term, converted to `out`'s dtype, and empties the formula. The inputs must
// broadcast to `out`, which may be one of them.
bool formula_run(Formula *formula, Term value, const Tensor *out);

// The same into a scratch tensor, which has the term's dtype and the inputs' broadcast shape.
bool formula_evaluate(Formula *formula, Term value, Tensor *out_tensor);

// Formulas of one step: out = op(a, b).
bool run_binary(const OpCall *call, const Tensor *out, OpId id, const Tensor *a, const Tensor *b);
bool run_with_number(const OpCall *call, const Tensor *out, OpId id, const Tensor *a, double b);
