// Writes a formula as a program for the broadcast engine, so that it runs in one pass.
#pragma once

#include "vm/op/authoring.h"
#include "vm/value/broadcast.h"

// A value of the formula.
typedef struct Slot {
    int index; // an input's, or MAX_PROGRAM_INPUTS more than a step's
    DType dtype;
} Slot;

// `(Recipe){call}` is empty. Formulas are fixed, and fit the engine's limits. A failure while one
// is written is kept for `recipe_run` to return.
typedef struct Recipe {
    const OpCall *call;
    bool has_failed;
    int input_count;
    int step_count;
    Tensor inputs[MAX_PROGRAM_INPUTS];
    ElementStep steps[MAX_PROGRAM_STEPS];
} Recipe;

Slot recipe_input(Recipe *recipe, const Tensor *tensor);
Slot recipe_constant(Recipe *recipe, DType dtype, double value);

Slot recipe_step(Recipe *recipe, ElementKernel kernel, DType dtype, int count,
                 const Slot *operands);

// The elementwise operator of that name, which has no attributes and cannot fail on these dtypes.
Slot recipe_apply(Recipe *recipe, const char *name, int count, const Slot *operands);
Slot recipe_unary(Recipe *recipe, const char *name, Slot operand);
Slot recipe_binary(Recipe *recipe, const char *name, Slot a, Slot b);

Slot recipe_clip(Recipe *recipe, Slot value, double lowest, double highest);

// Like `cast`, except that int32 saturates to the narrower integers.
Slot recipe_convert(Recipe *recipe, Slot value, DType dtype);

// `fixed_point_multiply`, with halves rounded up or away from zero.
Slot recipe_scale(Recipe *recipe, Slot value, Slot multiplier, Slot shift, bool to_nearest);

// Writes the newest value, converted to `out`'s dtype. The inputs must broadcast to `out`.
bool recipe_run(Recipe *recipe, Slot value, const Tensor *out);

// The same into a scratch tensor, which has the value's dtype and the inputs' broadcast shape.
bool recipe_evaluate(Recipe *recipe, Slot value, Tensor *out_tensor);
