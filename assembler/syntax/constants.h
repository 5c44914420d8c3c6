// Writes constants as literals.
#pragma once

#include "vm/core/text.h"
#include "vm/value/tensor.h"

// What follows the digits of a literal of this dtype: "f", "i64", or nothing for int32.
const char *literal_suffix(DType dtype);

// An expression that gives exactly this tensor, apart from the bits of a NaN.
void print_constant(Text *text, const Tensor *tensor);
