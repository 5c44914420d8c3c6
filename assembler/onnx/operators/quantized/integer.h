// Products of integers, whose sums are exact.
#pragma once

#include "assembler/onnx/build.h"

// Integers that stand for (data - zero) * scale. A zero point of NULL is 0.
typedef struct Quantized {
    IrValue *data;
    IrValue *scale;
    IrValue *zero;
} Quantized;

static inline Quantized quantized_at(IrValue *const *parts) {
    return (Quantized){parts[0], parts[1], parts[2]};
}

// A zero point as qnn operators take it: int32, and a scalar if it has one element. NULL gives 0.
IrValue *build_zero_point(OnnxNode *node, IrValue *zero);

// Integers less their zero point. Bytes become int16, which multiplies faster than int32.
IrValue *build_centred(OnnxNode *node, IrValue *value, IrValue *zero);

// Sums of this scale, as the result's integers. The scales make one factor, so that halves fall
// where ONNX Runtime has them.
IrValue *build_requantized(OnnxNode *node, IrValue *sums, IrValue *scale, IrValue *result_scale,
                           IrValue *result_zero);

// The real product, plus a bias that may be NULL.
IrValue *build_scaled_product(OnnxNode *node, Quantized a, Quantized b, IrValue *bias);

// The same for reals on the left, which are quantised as DynamicQuantizeLinear does.
IrValue *build_dynamic_product(OnnxNode *node, IrValue *reals, Quantized b, IrValue *bias);
