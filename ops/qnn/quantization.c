#include "ops/qnn/quantization.h"

#include <math.h>

#include "kernels/math/fixed_point.h"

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

// Applies a zero point, unless that is a plain 0.
static Slot offset(Recipe *recipe, const char *operation, Slot value, const Tensor *zero_point) {
    if (zero_point->count == 1 && *(const int32_t *)zero_point->data == 0) {
        return value;
    }
    Slot amount = recipe_convert(recipe, recipe_input(recipe, zero_point), value.dtype);
    return recipe_binary(recipe, operation, value, amount);
}

Slot centre(Recipe *recipe, Slot value, const Tensor *zero_point) {
    DType dtype = dtype_in(value.dtype, FLOATS) ? value.dtype : DTYPE_INT32;
    return offset(recipe, "subtract", recipe_convert(recipe, value, dtype), zero_point);
}

Slot quantize(Recipe *recipe, Slot real, const Quantization *to) {
    Slot steps = recipe_binary(recipe, "divide", real, recipe_input(recipe, &to->scale));
    return offset(recipe, "add", recipe_unary(recipe, "round", steps), &to->zero_point);
}

Slot dequantize(Recipe *recipe, Slot value, const Quantization *from) {
    Slot steps = recipe_convert(recipe, centre(recipe, value, &from->zero_point), DTYPE_FLOAT32);
    return recipe_binary(recipe, "multiply", steps, recipe_input(recipe, &from->scale));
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

Slot rescale(Recipe *recipe, Slot centred, const Tensor *scale, const Quantization *to) {
    const OpCall *call = recipe->call;
    Tensor multipliers;
    Tensor shifts;
    if (recipe->has_failed || !fixed_point_ratios(call, scale, to, &multipliers, &shifts)) {
        recipe->has_failed = true;
        return centred;
    }
    Slot multiplier = recipe_input(recipe, &multipliers);
    Slot scaled = recipe_scale(recipe, centred, multiplier, recipe_input(recipe, &shifts),
                               attr_is(call, "rounding", "TONEAREST"));
    return offset(recipe, "add", scaled, &to->zero_point);
}

static Slot requantize_in_floats(Recipe *recipe, Slot value, const Quantization *from,
                                 const Quantization *to, DType dtype) {
    value = centre(recipe, recipe_convert(recipe, value, dtype), &from->zero_point);
    Tensor ratios;
    if (!scale_ratios(recipe->call, &from->scale, to, &ratios) ||
        !op_convert(recipe->call, &ratios, dtype, &ratios)) {
        recipe->has_failed = true;
        return value;
    }
    value = recipe_binary(recipe, "multiply", value, recipe_input(recipe, &ratios));
    value = offset(recipe, "add", value, &to->zero_point);
    if (attr_is(recipe->call, "rounding", "TONEAREST")) {
        return recipe_unary(recipe, "round", value);
    }
    value = recipe_binary(recipe, "add", value, recipe_constant(recipe, dtype, 0.5));
    return recipe_unary(recipe, "floor", value);
}

Slot requantize(Recipe *recipe, Slot value, const Quantization *from, const Quantization *to) {
    const char *name = attr_string(recipe->call, "compute_dtype");
    DType dtype;
    if (dtype_from_name(name, strlen(name), &dtype) && dtype_in(dtype, FLOATS)) {
        return requantize_in_floats(recipe, value, from, to, dtype);
    }
    return rescale(recipe, centre(recipe, value, &from->zero_point), &from->scale, to);
}
