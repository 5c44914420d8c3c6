// Runs the usual quantised operators as one loop, where they are on bytes and their parameters are
// scalars of usual sizes. The results are those of the general formulas.
#pragma once

#include "kernels/math/quantized_loops.h"
#include "ops/qnn/quantization.h"

// For an operator from bytes to bytes. `in` and `from` have an entry for each operand. False, with
// no status, if a formula must do the work.
bool choose_byte_kernel(const OpCall *call, ByteFormula formula, const Tensor *in,
                        const Quantization *from, const Quantization *to, const Tensor *out,
                        ElementKernel *out_kernel);

// These use such a loop, or else a formula.
bool quantize_into(const OpCall *call, const Tensor *reals, const Quantization *to,
                   const Tensor *out);
bool dequantize_into(const OpCall *call, const Tensor *data, const Quantization *from,
                     const Tensor *out);
bool requantize_into(const OpCall *call, const Tensor *data, const Quantization *from,
                     const Quantization *to, const Tensor *out);
