// Arithmetic that cannot fail. Integers wrap, and NaN propagates.
#include <tgmath.h>

#include "kernels/math/combiners.h"
#include "ops/elementwise/channel.h"
#include "ops/elementwise/operation.h"

UNSIGNED_LOOPS(BINARY, subtract, a - b)
FLOAT_LOOPS(BINARY, subtract, a - b)
BINARY(subtract_bool, uint8_t, a ^ b)

UNSIGNED_LOOPS(UNARY, negative, 0U - a)
FLOAT_LOOPS(UNARY, negative, -a)
SIGNED_LOOPS(UNARY, abs, a < 0 ? (Element)(0 - (uint64_t)a) : a)
FLOAT_LOOPS(UNARY, abs, fabs(a))
UNARY(negative_half, uint16_t, a ^ 0x8000)
UNARY(abs_half, uint16_t, a & 0x7fff)
SIGNED_LOOPS(UNARY, sign, a > 0 ? 1 : a < 0 ? -1 : 0)
UNARY(sign_float16, uint16_t, (a & 0x7fff) && (a & 0x7fff) <= 0x7c00 ? (a & 0x8000) | 0x3c00 : 0)
PLAIN_UNARY(sign_uint64, uint64_t, a > 0)
FLOAT_LOOPS(UNARY, sign, a > 0 ? (Element)1 : a < 0 ? -1 : 0)

SIGNED_LOOPS(UNARY, clip, CLIPPED(kernel.ints))
UNSIGNED_LOOPS(UNARY, clip, CLIPPED(kernel.ints))
FLOAT_LOOPS(UNARY, clip, CLIPPED(kernel.reals))

static bool shape_clip(OpCall *call) {
    if (isnan(attr_real(call, "a_min")) || isnan(attr_real(call, "a_max"))) {
        return op_fail(call, "expected a_min and a_max to be numbers, but found NaN");
    }
    return shape_like_first(call);
}

// Where the bounds cross, the lower one wins, as in TVM.
static bool choose_clip(const OpCall *call, ElementKernel *out_kernel) {
    double low = attr_real(call, "a_min");
    choose_operation(call, out_kernel);
    kernel_set_parameter(out_kernel, 0, call->in[0].dtype, low);
    kernel_set_parameter(out_kernel, 1, call->in[0].dtype, fmax(low, attr_real(call, "a_max")));
    return true;
}

const Op arithmetic_ops[] = {
    {"add", "Adds two tensors.", TWO_OPERANDS(ANY_DTYPE),
     ELEMENTWISE_WITH(shape_elementwise, choose_operation), .detail = &ADD_OPERATION, .id = OP_ADD},
    {"nn.bias_add", "Adds a vector along one axis.",
     OPERANDS({"data", NUMBERS}, {"bias", NUMBERS, OPERAND_LIKE_FIRST}),
     ATTRS(INT_ATTR("axis", 0, 1)), shape_per_channel_or_shared, kernel_per_channel,
     .guess = guess_per_channel, .detail = &ADD_OPERATION, .id = OP_BIAS_ADD},
    {"subtract", "Subtracts the second tensor from the first.", TWO_OPERANDS(ANY_DTYPE),
     ELEMENTWISE(VECTOR_SUBTRACT,
                 {FOR_BITS(subtract), FOR_FLOATS(subtract), [DTYPE_BOOL] = subtract_bool}),
     .id = OP_SUBTRACT},
    {"multiply", "Multiplies two tensors, element by element.", TWO_OPERANDS(ANY_DTYPE),
     ELEMENTWISE_WITH(shape_elementwise, choose_operation), .detail = &MULTIPLY_OPERATION,
     .id = OP_MULTIPLY},
    {"negative", "Negates each element.", ONE_OPERAND(NUMBERS),
     ELEMENTWISE(VECTOR_NEGATIVE, {FOR_BITS(negative), FOR_FLOATS(negative), FOR_HALVES(negative)}),
     .id = OP_NEGATIVE},
    {"abs", "The magnitude of each element.", ONE_OPERAND(NUMBERS),
     ELEMENTWISE(VECTOR_ABS,
                 {FOR_SIGNED(abs), UNCHANGED_IF_UNSIGNED, FOR_FLOATS(abs), FOR_HALVES(abs)})},
    {"sign", "1 for a positive element, -1 for a negative one, and 0 for zero and NaN.",
     ONE_OPERAND(NUMBERS),
     ELEMENTWISE(VECTOR_NONE,
                 {FOR_FLOATS(sign),
                  FOR_SIGNED(sign), [DTYPE_FLOAT16] = sign_float16, [DTYPE_UINT64] = sign_uint64})},
    {"maximum", "The larger of each pair of elements, or NaN if either is.",
     TWO_OPERANDS(ANY_DTYPE), ELEMENTWISE_WITH(shape_elementwise, choose_operation),
     .detail = &MAXIMUM_OPERATION, .id = OP_MAXIMUM},
    {"minimum", "The smaller of each pair of elements, or NaN if either is.",
     TWO_OPERANDS(ANY_DTYPE), ELEMENTWISE_WITH(shape_elementwise, choose_operation),
     .detail = &MINIMUM_OPERATION, .id = OP_MINIMUM},
    {"clip", "Confines each element to the range from a_min to a_max, and keeps NaN.",
     ONE_OPERAND(NUMBERS),
     ATTRS(REQUIRED_ATTR("a_min", ATTR_REAL, 0), REQUIRED_ATTR("a_max", ATTR_REAL, 0)),
     ELEMENTWISE_WITH(shape_clip, choose_clip), OPERATION(VECTOR_CLIP, {FOR_ALL(clip)}),
     .id = OP_CLIP},
    {0},
};
