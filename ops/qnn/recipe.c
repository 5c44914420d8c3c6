#include "ops/qnn/recipe.h"

#include "kernels/math/quantized.h"
#include "ops/elementwise/operation.h"
#include "ops/table.h"

enum { SCALING_COST = 2 };

Slot recipe_input(Recipe *recipe, const Tensor *tensor) {
    recipe->inputs[recipe->input_count] = *tensor;
    return (Slot){recipe->input_count++, tensor->dtype};
}

Slot recipe_constant(Recipe *recipe, DType dtype, double value) {
    Tensor scalar = tensor_view(dtype, 0, NULL, op_scratch(recipe->call, 1, dtype_size(dtype)));
    if (scalar.data) {
        element_set_real(scalar.data, dtype, 0, value);
    }
    recipe->has_failed |= !scalar.data;
    return recipe_input(recipe, &scalar);
}

Slot recipe_step(Recipe *recipe, ElementKernel kernel, DType dtype, int count,
                 const Slot *operands) {
    ElementStep *step = &recipe->steps[recipe->step_count];
    *step = (ElementStep){kernel, dtype, (uint8_t)count};
    for (int i = 0; i < count; i++) {
        step->operands[i] = (uint8_t)operands[i].index;
    }
    return (Slot){MAX_PROGRAM_INPUTS + recipe->step_count++, dtype};
}

static ElementKernel named_kernel(const Recipe *recipe, const char *name, DType dtype, int count) {
    ElementKernel kernel = {0};
    operation_choose(op_find(&OP_TABLE, name)->detail, dtype, count, recipe->call->tuned, &kernel);
    return kernel;
}

Slot recipe_apply(Recipe *recipe, const char *name, int count, const Slot *operands) {
    ElementKernel kernel = named_kernel(recipe, name, operands[count - 1].dtype, count);
    return recipe_step(recipe, kernel, kernel.dtypes[1], count, operands);
}

Slot recipe_unary(Recipe *recipe, const char *name, Slot operand) {
    return recipe_apply(recipe, name, 1, &operand);
}

Slot recipe_binary(Recipe *recipe, const char *name, Slot a, Slot b) {
    return recipe_apply(recipe, name, 2, (Slot[]){a, b});
}

Slot recipe_clip(Recipe *recipe, Slot value, double lowest, double highest) {
    ElementKernel kernel = named_kernel(recipe, "clip", value.dtype, 1);
    kernel_set_parameter(&kernel, 0, value.dtype, lowest);
    kernel_set_parameter(&kernel, 1, value.dtype, highest);
    return recipe_step(recipe, kernel, value.dtype, 1, &value);
}

static const QuantizedLoops *loops_of(const Recipe *recipe) {
    return recipe->call->tuned ? quantized_loops() : &quantized_loops_baseline;
}

static Slot add_conversion(Recipe *recipe, Slot value, DType dtype) {
    ElementKernel kernel = {0};
    if (value.dtype == DTYPE_INT32) {
        kernel.loop = loops_of(recipe)->narrow[dtype];
    } else if (dtype == DTYPE_INT32) {
        kernel.loop = loops_of(recipe)->widen[value.dtype];
    }
    if (!kernel.loop) {
        kernel = cast_kernel(value.dtype, dtype);
    }
    return recipe_step(recipe, kernel, dtype, 1, &value);
}

Slot recipe_convert(Recipe *recipe, Slot value, DType dtype) {
    return value.dtype == dtype ? value : add_conversion(recipe, value, dtype);
}

Slot recipe_scale(Recipe *recipe, Slot value, Slot multiplier, Slot shift, bool to_nearest) {
    const QuantizedLoops *loops = loops_of(recipe);
    ElementKernel kernel = {to_nearest ? loops->scale_to_nearest : loops->scale_upward,
                            SCALING_COST};
    return recipe_step(recipe, kernel, DTYPE_INT32, 3, (Slot[]){value, multiplier, shift});
}

bool recipe_run(Recipe *recipe, Slot value, const Tensor *out) {
    // A program needs a step, if only to copy.
    if (value.dtype != out->dtype || value.index < MAX_PROGRAM_INPUTS) {
        add_conversion(recipe, value, out->dtype);
    }
    // The engine numbers steps on from the last input, which was not known until now.
    for (int i = 0; i < recipe->step_count; i++) {
        uint8_t *operands = recipe->steps[i].operands;
        for (int k = 0; k < MAX_ELEMENT_OPERANDS; k++) {
            operands[k] -=
                operands[k] < MAX_PROGRAM_INPUTS ? 0 : MAX_PROGRAM_INPUTS - recipe->input_count;
        }
    }
    ElementProgram program = {recipe->input_count, recipe->step_count, recipe->steps};
    return !recipe->has_failed &&
           element_program_run(recipe->call->context, &program, recipe->inputs, out);
}

bool recipe_evaluate(Recipe *recipe, Slot value, Tensor *out_tensor) {
    Shape shape = {0};
    bool ready = !recipe->has_failed;
    for (int i = 0; ready && i < recipe->input_count; i++) {
        ready = op_broadcast(recipe->call, &shape, recipe->inputs[i].dims, recipe->inputs[i].rank);
    }
    return ready && op_temporary(recipe->call, value.dtype, &shape, out_tensor) &&
           recipe_run(recipe, value, out_tensor);
}
