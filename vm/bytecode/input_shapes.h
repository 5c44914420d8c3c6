// Shapes that the host gives @main's inputs, in place of the looser ones that a program states.
#pragma once

#include "vm/bytecode/module.h"

typedef struct InputShape {
    const char *name;
    Shape shape; // a `?` leaves a dimension as the program has it
    // Without a name: the input's place among a model's. The shape is passed over unless it fits.
    uint32_t position;
} InputShape;

typedef ARRAY(InputShape) InputShapes;

// NULL if there is none.
const InputShape *input_shape_find(const InputShapes *shapes, const char *name);
const InputShape *input_shape_at(const InputShapes *shapes, size_t position);

bool fail_to_find_input(Context *context, const char *name);

// Puts the given sizes into the stated shape. Fails if the two differ in what both know.
bool input_shape_apply(Context *context, const InputShape *given, Shape *stated);

// Whether a function is @main. There are two if the model has default inputs.
bool module_is_main(const Module *module, size_t index);

// Narrows the parameters of a module that has just been loaded, and verifies it again.
bool module_fix_shapes(Context *context, Module *module, const InputShapes *shapes);
