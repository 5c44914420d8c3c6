#include "ops/qnn/bytes.h"

#include <math.h>

#include "ops/elementwise/operation.h"

static float scale_of(const Quantization *quantization) {
    return *(const float *)quantization->scale.data;
}

static bool read_zero(const Quantization *quantization, DType dtype, int16_t *out_zero) {
    if (!dtype_in(dtype, BYTES) || quantization->scale.count != 1 ||
        quantization->zero_point.count != 1) {
        return false;
    }
    int32_t zero = *(const int32_t *)quantization->zero_point.data;
    int32_t lowest = dtype == DTYPE_INT8 ? INT8_MIN : 0;
    *out_zero = (int16_t)zero;
    return zero >= lowest && zero <= lowest + UINT8_MAX;
}

static bool set_factor(const OpCall *call, double factor, int side, ByteScaling *how) {
    int32_t shift = 0;
    bool fits = fabs(factor) < 1 << HIGHEST_BYTE_SHIFT &&
                fixed_point_from_real(call, factor, &how->multipliers[side], &shift) &&
                shift >= LOWEST_BYTE_SHIFT && shift <= HIGHEST_BYTE_SHIFT;
    how->shifts[side] = (int8_t)shift;
    return fits;
}

static bool rounds_upward_in_integers(const OpCall *call) {
    return !attr_is(call, "rounding", "TONEAREST") && !attr_is(call, "compute_dtype", "float32") &&
           !attr_is(call, "compute_dtype", "float64");
}

static ElementKernel byte_kernel(ByteFormula formula, const ByteScaling *how, const Tensor *in,
                                 const Tensor *out) {
    ElementKernel kernel = {quantized_loops()->bytes[formula], 1,
                            .dtypes = {in->dtype, out->dtype}};
    _Static_assert(sizeof *how <= sizeof kernel.ints, "a kernel holds its scaling");
    memcpy(kernel.ints, how, sizeof *how);
    return kernel;
}

bool choose_byte_kernel(const OpCall *call, ByteFormula formula, const Tensor *in,
                        const Quantization *from, const Quantization *to, const Tensor *out,
                        ElementKernel *out_kernel) {
    ByteScaling how = {0};
    bool fits = call->tuned && read_zero(to, out->dtype, &how.result_zero) &&
                rounds_upward_in_integers(call);
    for (int side = 0; fits && side < (formula == BYTES_REQUANTIZE ? 1 : 2); side++) {
        fits = read_zero(&from[side], in[side].dtype, &how.zeros[side]) &&
               (formula == BYTES_MULTIPLY ||
                set_factor(call, (double)scale_of(&from[side]) / scale_of(to), side, &how));
    }
    if (fits && formula == BYTES_MULTIPLY) {
        fits = set_factor(call, (double)(scale_of(&from[0]) * scale_of(&from[1])) / scale_of(to), 0,
                          &how);
    }
    *out_kernel = byte_kernel(formula, &how, in, out);
    return fits;
}

bool quantize_into(const OpCall *call, const Tensor *reals, const Quantization *to,
                   const Tensor *out) {
    ByteScaling how = {0};
    if (call->tuned && read_zero(to, out->dtype, &how.result_zero)) {
        how.scale = scale_of(to);
        ElementKernel kernel = byte_kernel(BYTES_QUANTIZE, &how, reals, out);
        return run_kernel_on(call, &kernel, reals, 1, out);
    }
    Formula formula = {call};
    return formula_run(&formula, quantize(&formula, formula_input(&formula, reals), to), out);
}

bool dequantize_into(const OpCall *call, const Tensor *data, const Quantization *from,
                     const Tensor *out) {
    static const double FLOAT16_MAX = 65504;
    ByteScaling how = {0};
    if (call->tuned && out->dtype == DTYPE_FLOAT32 && read_zero(from, data->dtype, &how.zeros[0])) {
        how.scale = scale_of(from);
        ElementKernel kernel = byte_kernel(BYTES_DEQUANTIZE, &how, data, out);
        return run_kernel_on(call, &kernel, data, 1, out);
    }
    Formula formula = {call};
    Term real = dequantize(&formula, formula_input(&formula, data), from);
    if (out->dtype == DTYPE_FLOAT16) {
        real = formula_clip(&formula, real, -FLOAT16_MAX, FLOAT16_MAX);
    }
    return formula_run(&formula, real, out);
}

static bool suit_sums(const Tensor *shifts) {
    bool suit = true;
    for (int64_t i = 0; i < shifts->count; i++) {
        int32_t shift = ((const int32_t *)shifts->data)[i];
        suit &= shift >= LOWEST_SUM_SHIFT && shift <= HIGHEST_SUM_SHIFT;
    }
    return suit;
}

static bool is_sum(const Tensor *data, const Quantization *from) {
    return data->dtype == DTYPE_INT32 && from->zero_point.count == 1 &&
           *(const int32_t *)from->zero_point.data == 0;
}

bool requantize_into(const OpCall *call, const Tensor *data, const Quantization *from,
                     const Quantization *to, const Tensor *out) {
    ElementKernel kernel;
    if (choose_byte_kernel(call, BYTES_REQUANTIZE, data, from, to, out, &kernel)) {
        return run_kernel_on(call, &kernel, data, 1, out);
    }
    ByteScaling how = {0};
    if (call->tuned && is_sum(data, from) && read_zero(to, out->dtype, &how.result_zero) &&
        rounds_upward_in_integers(call)) {
        Tensor in[3] = {*data};
        if (!fixed_point_ratios(call, &from->scale, to, &in[1], &in[2])) {
            return false;
        }
        if (suit_sums(&in[2])) {
            kernel = byte_kernel(BYTES_FROM_SUMS, &how, data, out);
            return run_kernel_on(call, &kernel, in, COUNT_OF(in), out);
        }
    }
    Formula formula = {call};
    return formula_run(&formula, requantize(&formula, formula_input(&formula, data), from, to),
                       out);
}
