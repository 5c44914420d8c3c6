// Matrix products, of floats and of bytes.
#pragma once

#include "assembler/onnx/build.h"

// MatMulInteger. Either zero point may be NULL.
IrValue *build_integer_product(OnnxNode *node, IrValue *a, IrValue *b, IrValue *a_zero,
                               IrValue *b_zero);

// A zero point as qnn operators take it: int32, and a scalar if it has one element. NULL gives 0.
IrValue *build_zero_point(OnnxNode *node, IrValue *zero);

// Integers less their zero point. Bytes become int16, which multiplies faster than int32.
IrValue *build_centred(OnnxNode *node, IrValue *value, IrValue *zero);
