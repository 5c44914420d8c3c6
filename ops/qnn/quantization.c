#include "ops/qnn/quantization.h"

#include <math.h>

#include "kernels/math/fixed_point.h"
#include "kernels/math/quantized_loops.h"

enum { SCALING_COST = 2 };

bool parameter_read(const OpCall *call, int operand, const Tensor *data, int64_t axis,
                    Tensor *out_parameter) {
    const Tensor *parameter = &call->in[operand];
    *out_parameter = tensor_view(parameter->dtype, 0, NULL, parameter->data);
    // One of unknown size is checked when the rule runs again.
    if (!dims_differ(parameter->count, 1)) {
        return true;
    }
    const char *name = op_operand_spec(call->op, call->in_count, operand)->name;
    if (!data) {
        return op_fail(call, "expected %s to be a scalar, but found shape %s", name,
                       dims_label(parameter->dims, parameter->rank).text);
    }
    int along;
    if (!op_axis(call, axis, data->rank, &along) || !op_expect_rank(call, operand, 0, 1)) {
        return false;
    }
    if (dims_differ(parameter->count, data->dims[along])) {
        return op_fail(call,
                       "expected %s to be a scalar or have %" PRId64
                       " elements, one for each channel, but found %" PRId64,
                       name, data->dims[along], parameter->count);
    }
    int rank = data->rank - along;
    int64_t *dims = op_scratch(call, rank, sizeof *dims);
    if (!dims) {
        return false;
    }
    for (int i = 0; i < rank; i++) {
        dims[i] = i ? 1 : parameter->count;
    }
    *out_parameter = tensor_view(parameter->dtype, rank, dims, parameter->data);
    return true;
}

bool quantization_read(const OpCall *call, int operand, const Tensor *data, int64_t axis,
                       Quantization *out_quantization) {
    return parameter_read(call, operand, data, axis, &out_quantization->scale) &&
           parameter_read(call, operand + 1, data, axis, &out_quantization->zero_point);
}

bool quantizations_read(const OpCall *call, Quantization *out_from, Quantization *out_to) {
    return quantization_read(call, INPUT_SCALE, NULL, 0, out_from) &&
           quantization_read(call, OUTPUT_SCALE, NULL, 0, out_to);
}

bool out_dtype_read(const OpCall *call, DType if_none, unsigned allowed, DType *out_dtype) {
    *out_dtype = attr_dtype(call, "out_dtype", if_none);
    return dtype_in(*out_dtype, allowed) ||
           op_fail(call, "expected out_dtype to be %s, but found %s", dtypes_label(allowed).text,
                   dtype_name(*out_dtype));
}

Term scale_fixed_point(Formula *formula, Term value, Term multiplier, Term shift, bool to_nearest) {
    const QuantizedLoops *loops =
        formula->call->tuned ? quantized_loops() : &quantized_loops_baseline;
    ElementKernel kernel = {to_nearest ? loops->scale_to_nearest : loops->scale_upward,
                            SCALING_COST};
    return formula_step(formula, kernel, DTYPE_INT32, 3, (Term[]){value, multiplier, shift});
}

// Applies a zero point, unless that is a plain 0.
static Term offset(Formula *formula, OpId operation, Term value, const Tensor *zero_point) {
    if (zero_point->count == 1 && *(const int32_t *)zero_point->data == 0) {
        return value;
    }
    Term amount = formula_convert(formula, formula_input(formula, zero_point), value.dtype);
    return formula_binary(formula, operation, value, amount);
}

Term centre(Formula *formula, Term value, const Tensor *zero_point) {
    DType dtype = dtype_in(value.dtype, FLOATS) ? value.dtype : DTYPE_INT32;
    return offset(formula, OP_SUBTRACT, formula_convert(formula, value, dtype), zero_point);
}

Term quantize(Formula *formula, Term real, const Quantization *to) {
    Term steps = formula_with(formula, OP_DIVIDE, real, &to->scale);
    return offset(formula, OP_ADD, formula_unary(formula, OP_ROUND, steps), &to->zero_point);
}

Term dequantize(Formula *formula, Term value, const Quantization *from) {
    Term steps = formula_convert(formula, centre(formula, value, &from->zero_point), DTYPE_FLOAT32);
    return formula_with(formula, OP_MULTIPLY, steps, &from->scale);
}

bool fixed_point_from_real(const OpCall *call, double factor, int32_t *out_multiplier,
                           int32_t *out_shift) {
    if (!isfinite(factor) || fabs(factor) > INT32_MAX) {
        return op_fail(call, "expected to scale by a finite factor below 2^31, but found %g",
                       factor);
    }
    int exponent;
    double multiplier = round(ldexp(frexp(factor, &exponent), FIXED_POINT_BITS));
    bool has_carried = fabs(multiplier) > INT32_MAX;
    *out_multiplier = (int32_t)(has_carried ? multiplier / 2 : multiplier);
    *out_shift = exponent + has_carried;
    return true;
}

// The ratio of each of `scale`'s elements to the one of `to`.
static bool scale_ratios(const OpCall *call, const Tensor *scale, const Quantization *to,
                         Tensor *out_ratios) {
    float divisor = *(const float *)to->scale.data;
    if (divisor == 0) {
        return op_fail(call, "expected an output scale to divide by, but found 0");
    }
    if (!op_convert(call, scale, DTYPE_FLOAT64, out_ratios)) {
        return false;
    }
    for (int64_t i = 0; i < scale->count; i++) {
        ((double *)out_ratios->data)[i] /= divisor;
    }
    return true;
}

bool fixed_point_ratios(const OpCall *call, const Tensor *scale, const Quantization *to,
                        Tensor *out_multipliers, Tensor *out_shifts) {
    Tensor ratios;
    bool ready = scale_ratios(call, scale, to, &ratios) &&
                 op_stage(call, &ratios, DTYPE_INT32, out_multipliers) &&
                 op_stage(call, &ratios, DTYPE_INT32, out_shifts);
    for (int64_t i = 0; ready && i < scale->count; i++) {
        ready = fixed_point_from_real(call, ((const double *)ratios.data)[i],
                                      (int32_t *)out_multipliers->data + i,
                                      (int32_t *)out_shifts->data + i);
    }
    return ready;
}

Term rescale(Formula *formula, Term centred, const Tensor *scale, const Quantization *to) {
    const OpCall *call = formula->call;
    Tensor multipliers;
    Tensor shifts;
    if (formula->has_failed || !fixed_point_ratios(call, scale, to, &multipliers, &shifts)) {
        formula->has_failed = true;
        return centred;
    }
    Term multiplier = formula_input(formula, &multipliers);
    Term scaled = scale_fixed_point(formula, centred, multiplier, formula_input(formula, &shifts),
                                    attr_is(call, "rounding", "TONEAREST"));
    return offset(formula, OP_ADD, scaled, &to->zero_point);
}

static Term requantize_in_floats(Formula *formula, Term value, const Quantization *from,
                                 const Quantization *to, DType dtype) {
    value = centre(formula, formula_convert(formula, value, dtype), &from->zero_point);
    Tensor ratios;
    if (!scale_ratios(formula->call, &from->scale, to, &ratios) ||
        !op_convert(formula->call, &ratios, dtype, &ratios)) {
        formula->has_failed = true;
        return value;
    }
    value = formula_with(formula, OP_MULTIPLY, value, &ratios);
    value = offset(formula, OP_ADD, value, &to->zero_point);
    if (attr_is(formula->call, "rounding", "TONEAREST")) {
        return formula_unary(formula, OP_ROUND, value);
    }
    value = formula_with_number(formula, OP_ADD, value, 0.5);
    return formula_unary(formula, OP_FLOOR, value);
}

Term requantize(Formula *formula, Term value, const Quantization *from, const Quantization *to) {
    const char *name = attr_string(formula->call, "compute_dtype");
    DType dtype;
    if (dtype_from_name(name, strlen(name), &dtype) && dtype_in(dtype, FLOATS)) {
        return requantize_in_floats(formula, value, from, to, dtype);
    }
    return rescale(formula, centre(formula, value, &from->zero_point), &from->scale, to);
}
