// Conversions between reals and integers, with given scales.
#pragma once

#include "assembler/onnx/graph/deferred.h"

// The scale and the zero point broadcast. A zero point of NULL is 0.
IrValue *build_quantize(OnnxNode *node, IrValue *reals, IrValue *scale, IrValue *zero, DType dtype);
IrValue *build_dequantize(OnnxNode *node, IrValue *integers, IrValue *scale, IrValue *zero);

// Gives the bytes, their scale and their zero point.
void build_dynamic_quantize(OnnxNode *node, IrValue *reals, IrValue *out_parts[3]);

// A scale or zero point, shaped to broadcast along one axis of a tensor of this rank.
IrValue *along_axis(OnnxNode *node, IrValue *parameter, int64_t axis, int rank);

// The same for one that, unless `block` is 0, has an element for each block along the axis.
IrValue *spread_parameter(OnnxNode *node, IrValue *parameter, IrValue *data, int64_t axis,
                          int64_t block);

static inline bool is_per_tensor(const Dequantization *how) {
    return !how->block && how->scale->type->tensor.count == 1;
}

// Whether the scale and the zero point have the types that such integers need.
bool dequantization_fits(const Dequantization *how, const Tensor *integers);
