// Conversions to, from and between quantisations.
#include "ops/qnn/bytes.h"

// The quantisation at `operand`, which may vary along the data's `axis`.
static bool read_along_axis(const OpCall *call, int operand, Quantization *out_quantization) {
    return quantization_read(call, operand, &call->in[0], attr_int(call, "axis"), out_quantization);
}

static bool yield_converted(OpCall *call, unsigned allowed) {
    Quantization quantization;
    DType dtype;
    return read_along_axis(call, INPUT_SCALE, &quantization) &&
           out_dtype_read(call, call->in[0].dtype, allowed, &dtype) &&
           op_yield_like(call, dtype, &call->in[0]);
}

static bool quantize_shape(OpCall *call) { return yield_converted(call, QUANTIZED); }

static bool quantize_kernel(OpCall *call) {
    Quantization to;
    return read_along_axis(call, INPUT_SCALE, &to) &&
           quantize_into(call, &call->in[0], &to, &call->out[0]);
}

static bool dequantize_shape(OpCall *call) {
    return yield_converted(call, 1 << DTYPE_FLOAT16 | 1 << DTYPE_FLOAT32);
}

static bool dequantize_kernel(OpCall *call) {
    Quantization from;
    return read_along_axis(call, INPUT_SCALE, &from) &&
           dequantize_into(call, &call->in[0], &from, &call->out[0]);
}

static bool requantize_shape(OpCall *call) {
    Quantization to;
    return quantization_read(call, OUTPUT_SCALE, NULL, 0, &to) && quantize_shape(call);
}

static bool requantize_kernel(OpCall *call) {
    Quantization from;
    Quantization to;
    return read_along_axis(call, INPUT_SCALE, &from) &&
           quantization_read(call, OUTPUT_SCALE, NULL, 0, &to) &&
           requantize_into(call, &call->in[0], &from, &to, &call->out[0]);
}

enum { DTYPE_CODE = 1, SIMULATED_SCALE };
enum { SIMULATES_QUANTIZE, SIMULATES_DEQUANTIZE };

static bool simulated_shape(OpCall *call) {
    DType dtype = call->in[0].dtype;
    Tensor code;
    Quantization quantization;
    return parameter_read(call, DTYPE_CODE, NULL, 0, &code) &&
           read_along_axis(call, SIMULATED_SCALE, &quantization) &&
           out_dtype_read(call, dtype, 1U << dtype, &dtype) && shape_like_first(call);
}

static bool simulated_kernel(OpCall *call) {
    // By TVM's codes, from 1. Any other code leaves the data as it is.
    static const double RANGES[][2] = {
        {INT8_MIN, INT8_MAX}, {0, UINT8_MAX}, {INT32_MIN, INT32_MAX}};
    Formula formula = {call};
    Quantization quantization;
    if (!read_along_axis(call, SIMULATED_SCALE, &quantization)) {
        return false;
    }
    uint32_t range = *(const uint32_t *)call->in[DTYPE_CODE].data - 1;
    Term value = formula_input(&formula, &call->in[0]);
    if (range < COUNT_OF(RANGES) && call->op->variant == SIMULATES_QUANTIZE) {
        value = quantize(&formula, value, &quantization);
        value = formula_clip(&formula, value, RANGES[range][0], RANGES[range][1]);
    } else if (range < COUNT_OF(RANGES)) {
        value = dequantize(&formula, value, &quantization);
    }
    return formula_run(&formula, value, &call->out[0]);
}

#define AXIS_ATTR INT_ATTR("axis", 0, -1)
#define OUT_DTYPE_ATTR OPTIONAL_ATTR("out_dtype", ATTR_DTYPE, 0)
#define SIMULATED_OPERANDS(owner)                                                                  \
    OPERANDS({"data", 1 << DTYPE_FLOAT32}, {"dtype_code", 1 << DTYPE_INT32},                       \
             QUANTIZATION_OPERANDS(owner))

const Op qnn_conversion_ops[] = {
    {"qnn.quantize",
     "Gives round(data / scale) + zero_point, saturated; halves round away from zero.",
     OPERANDS({"data", 1 << DTYPE_FLOAT32}, QUANTIZATION_OPERANDS("output")),
     ATTRS(REQUIRED_ATTR("out_dtype", ATTR_DTYPE, 0), AXIS_ATTR), quantize_shape, quantize_kernel},
    {"qnn.dequantize", "Gives the real values, (data - zero_point) * scale.",
     OPERANDS({"data", QUANTIZED}, QUANTIZATION_OPERANDS("input")),
     ATTRS(DTYPE_ATTR("out_dtype", DTYPE_FLOAT32), AXIS_ATTR), dequantize_shape, dequantize_kernel},
    {"qnn.requantize",
     "Changes the scale and zero point, and saturates; by default in fixed point, with halves "
     "rounded up.",
     OPERANDS(REQUANTIZING_OPERANDS(QUANTIZED | 1 << DTYPE_INT64)),
     ATTRS(AXIS_ATTR, CHOICE_ATTR("rounding", "None", "UPWARD", "TONEAREST"),
           CHOICE_ATTR("compute_dtype", "None", "int64", "float32", "float64"), OUT_DTYPE_ATTR),
     requantize_shape, requantize_kernel},
    {"qnn.simulated_quantize",
     "Quantises to int8, uint8 or int32 (code 1, 2 or 3, otherwise not at all), but gives floats.",
     SIMULATED_OPERANDS("output"), ATTRS(AXIS_ATTR), simulated_shape, simulated_kernel,
     .variant = SIMULATES_QUANTIZE},
    {"qnn.simulated_dequantize", "Dequantises the floats that qnn.simulated_quantize gives.",
     SIMULATED_OPERANDS("input"), ATTRS(OUT_DTYPE_ATTR, AXIS_ATTR), simulated_shape,
     simulated_kernel, .variant = SIMULATES_DEQUANTIZE},
    {0},
};
