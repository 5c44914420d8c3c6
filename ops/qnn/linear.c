// ONNX's conversions between reals and integers. Unlike Relay's, they round halves to even, and
// broadcast their scales and zero points.
#include "kernels/math/linear_quantization.h"
#include "ops/elementwise/operation.h"
#include "ops/qnn/quantization.h"

enum { DATA, SCALE, ZERO_POINT };

static const float PLAIN_COST = 4;

#define CONVERSIONS(name, Integer, lowest, highest)                                                \
    static void quantize_##name(void *out, const void *const *in, size_t count,                    \
                                const ElementKernel *self) {                                       \
        (void)self;                                                                                \
        const float *reals = in[DATA];                                                             \
        const float *scales = in[SCALE];                                                           \
        const Integer *zeros = in[ZERO_POINT];                                                     \
        for (size_t i = 0; i < count; i++) {                                                       \
            ((Integer *)out)[i] =                                                                  \
                (Integer)quantize_real(reals[i], scales[i], zeros[i], lowest, highest);            \
        }                                                                                          \
    }                                                                                              \
    static void dequantize_##name(void *out, const void *const *in, size_t count,                  \
                                  const ElementKernel *self) {                                     \
        (void)self;                                                                                \
        const Integer *integers = in[DATA];                                                        \
        const float *scales = in[SCALE];                                                           \
        const Integer *zeros = in[ZERO_POINT];                                                     \
        _Pragma("omp simd") for (size_t i = 0; i < count; i++) {                                   \
            ((float *)out)[i] = (float)((double)integers[i] - zeros[i]) * scales[i];               \
        }                                                                                          \
    }

CONVERSIONS(int8, int8_t, INT8_MIN, INT8_MAX)
CONVERSIONS(uint8, uint8_t, 0, UINT8_MAX)
CONVERSIONS(int16, int16_t, INT16_MIN, INT16_MAX)
CONVERSIONS(uint16, uint16_t, 0, UINT16_MAX)
CONVERSIONS(int32, int32_t, INT32_MIN, INT32_MAX)

static const struct {
    ElementLoop *quantize;
    ElementLoop *dequantize;
} PLAIN_LOOPS[DTYPE_COUNT] = {
    [DTYPE_INT8] = {quantize_int8, dequantize_int8},
    [DTYPE_UINT8] = {quantize_uint8, dequantize_uint8},
    [DTYPE_INT16] = {quantize_int16, dequantize_int16},
    [DTYPE_UINT16] = {quantize_uint16, dequantize_uint16},
    [DTYPE_INT32] = {quantize_int32, dequantize_int32},
};

static ElementKernel conversion_kernel(const Tensor *in, bool quantizes, bool tuned) {
    DType dtype = in[ZERO_POINT].dtype;
    if (tuned && dtype_in(dtype, BYTES)) {
        const LinearQuantizationLoops *loops = linear_quantization_loops();
        bool is_uniform = in[SCALE].count == 1 && in[ZERO_POINT].count == 1;
        return (ElementKernel){(quantizes ? loops->quantize : loops->dequantize)[is_uniform],
                               .dtypes = {dtype}};
    }
    return (ElementKernel){quantizes ? PLAIN_LOOPS[dtype].quantize : PLAIN_LOOPS[dtype].dequantize,
                           PLAIN_COST};
}

static bool choose_conversion(const OpCall *call, ElementKernel *out_kernel) {
    *out_kernel = conversion_kernel(call->in, call->op->id == OP_QUANTIZE, call->tuned);
    return true;
}

static bool dequantize_shape(OpCall *call) {
    Shape shape = {0};
    bool fits = true;
    for (int i = 0; fits && i < call->in_count; i++) {
        fits = op_broadcast(call, &shape, call->in[i].dims, call->in[i].rank);
    }
    return fits && op_yield(call, DTYPE_FLOAT32, &shape);
}

static bool dynamic_quantize_shape(OpCall *call) {
    return op_yield_like(call, DTYPE_UINT8, &call->in[DATA]) &&
           op_yield(call, DTYPE_FLOAT32, &(Shape){0}) && op_yield(call, DTYPE_UINT8, &(Shape){0});
}

static bool dynamic_quantize_kernel(OpCall *call) {
    const Tensor in[] = {call->in[DATA], call->out[SCALE], call->out[ZERO_POINT]};
    ByteQuantization chosen;
    if (!choose_byte_quantization(call->context, call->tuned, in->data, in->count, &chosen)) {
        return false;
    }
    *(float *)in[SCALE].data = chosen.scale;
    *(uint8_t *)in[ZERO_POINT].data = chosen.zero;
    ElementKernel kernel = conversion_kernel(in, true, call->tuned);
    return run_kernel_on(call, &kernel, in, COUNT_OF(in), &call->out[DATA]);
}

const Op qnn_linear_ops[] = {
    {"qnn.quantize_linear",
     "Gives round(data / scale) + zero_point, saturated; halves round to even, and all three "
     "broadcast.",
     OPERANDS({"data", 1 << DTYPE_FLOAT32}, {"scale", SCALE_DTYPE}, {"zero_point", QUANTIZED}),
     ELEMENTWISE_WITH(shape_elementwise, choose_conversion), .traits = OP_IS_INTERNAL,
     .id = OP_QUANTIZE},
    {"qnn.dequantize_linear", "Gives (data - zero_point) * scale; all three broadcast.",
     OPERANDS({"data", QUANTIZED}, {"scale", SCALE_DTYPE},
              {"zero_point", QUANTIZED, OPERAND_LIKE_FIRST}),
     ELEMENTWISE_WITH(dequantize_shape, choose_conversion), .traits = OP_IS_INTERNAL,
     .id = OP_DEQUANTIZE},
    {"qnn.dynamic_quantize",
     "Spreads the range of the data and 0 over uint8, and gives the bytes, scale and zero point.",
     OPERANDS({"data", 1 << DTYPE_FLOAT32}), NULL, dynamic_quantize_shape, dynamic_quantize_kernel,
     .traits = OP_IS_INTERNAL, .id = OP_DYNAMIC_QUANTIZE},
    {0},
};
