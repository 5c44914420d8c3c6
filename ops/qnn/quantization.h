// What the integers of a quantised tensor stand for, and the conversions that all qnn operators
// share. Each does TVM's arithmetic in TVM's order, so results agree to the bit.
#pragma once

#include "ops/elementwise/formula.h"

enum {
    QUANTIZED = BYTES | 1 << DTYPE_INT16 | 1 << DTYPE_UINT16 | 1 << DTYPE_INT32,
    SCALE_DTYPE = 1 << DTYPE_FLOAT32,
    ZERO_POINT_DTYPE = 1 << DTYPE_INT32,
};

// clang-format off
#define QUANTIZATION_OPERANDS(owner) \
    {owner "_scale", SCALE_DTYPE}, {owner "_zero_point", ZERO_POINT_DTYPE}
#define REQUANTIZING_OPERANDS(dtypes) \
    {"data", dtypes}, QUANTIZATION_OPERANDS("input"), QUANTIZATION_OPERANDS("output")
// clang-format on
enum { INPUT_SCALE = 1, OUTPUT_SCALE = 3 };

// An integer q stands for (q - zero_point) * scale. Both broadcast to the quantised tensor.
typedef struct Quantization {
    Tensor scale;
    Tensor zero_point;
} Quantization;

// Checks that an operand has one element, or one for each index of an axis of `data`, and shapes it
// to broadcast. With no `data`, it must have one.
bool parameter_read(const OpCall *call, int operand, const Tensor *data, int64_t axis,
                    Tensor *out_parameter);

// The same for the scale at `operand` and the zero point after it.
bool quantization_read(const OpCall *call, int operand, const Tensor *data, int64_t axis,
                       Quantization *out_quantization);

// The two scalar quantisations of REQUANTIZING_OPERANDS.
bool quantizations_read(const OpCall *call, Quantization *out_from, Quantization *out_to);

// The `out_dtype` attribute, which must be in the set.
bool out_dtype_read(const OpCall *call, DType if_none, unsigned allowed, DType *out_dtype);

// A value less its zero point. Integers become int32.
Term centre(Formula *formula, Term value, const Tensor *zero_point);

// These give floats. Converting the quantised ones to an integer dtype saturates.
Term quantize(Formula *formula, Term real, const Quantization *to);
Term dequantize(Formula *formula, Term value, const Quantization *from);

// `factor` as a multiplier and a shift. Fails if it is not finite, or too large for them.
bool fixed_point_from_real(const OpCall *call, double factor, int32_t *out_multiplier,
                           int32_t *out_shift);

// The same for the ratio of each of `scale`'s elements to the one of `to`, in scratch.
bool fixed_point_ratios(const OpCall *call, const Tensor *scale, const Quantization *to,
                        Tensor *out_multipliers, Tensor *out_shifts);

// `fixed_point_multiply`, with halves rounded up or away from zero.
Term scale_fixed_point(Formula *formula, Term value, Term multiplier, Term shift, bool to_nearest);

// Multiplies a centred int32 by the ratio of the scales, and adds `to`'s zero point. Halves are
// rounded up, unless the call has a `rounding` attribute that says otherwise.
Term rescale(Formula *formula, Term centred, const Tensor *scale, const Quantization *to);

// Gives int32, or floats if the call has a `compute_dtype` attribute that asks for them.
Term requantize(Formula *formula, Term value, const Quantization *from, const Quantization *to);
