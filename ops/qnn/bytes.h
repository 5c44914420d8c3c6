// Runs the usual quantised formulas as one loop, where they are on bytes and their parameters are
// scalars of usual sizes. The results are those of the recipes.
#pragma once

#include "kernels/math/quantized.h"
#include "ops/qnn/quantization.h"

// For a formula from bytes to bytes. `in` and `from` have an entry for each operand. False, with no
// status, if a recipe must do the work.
bool choose_byte_kernel(const OpCall *call, ByteFormula formula, const Tensor *in,
                        const Quantization *from, const Quantization *to, const Tensor *out,
                        ElementKernel *out_kernel);

// These use such a loop, or else a recipe.
bool quantize_into(const OpCall *call, const Tensor *reals, const Quantization *to,
                   const Tensor *out);
bool dequantize_into(const OpCall *call, const Tensor *data, const Quantization *from,
                     const Tensor *out);
bool requantize_into(const OpCall *call, const Tensor *data, const Quantization *from,
                     const Quantization *to, const Tensor *out);
