// The activation functions of neural networks.
#include <math.h>

#include "ops/elementwise/channel.h"
#include "ops/elementwise/operation.h"

// The exponential never overflows, so the far tail keeps its subnormal values.
static double logistic(double x) {
    double decay = exp(-fabs(x));
    return (x < 0 ? decay : 1) / (1 + decay);
}

// (1 + tanh(y)) / 2 is logistic(2 y), which does not cancel.
static double gelu_tanh(double x) {
    return x * logistic(M_2_SQRTPI * M_SQRT2 * (x + 0.044715 * x * x * x));
}

FLOAT_LOOPS(PLAIN_UNARY, sigmoid, logistic(a))
FLOAT_LOOPS(PLAIN_UNARY, silu, logistic(a) * a)
FLOAT_LOOPS(PLAIN_UNARY, gelu, 0.5 * a * erfc(-M_SQRT1_2 * a))
FLOAT_LOOPS(PLAIN_UNARY, gelu_tanh, gelu_tanh(a))
SIGNED_LOOPS(UNARY, relu, a < 0 ? 0 : a)
FLOAT_LOOPS(UNARY, relu, a < 0 ? 0 : a)
PLAIN_UNARY(leaky_relu_int64, int64_t, (uint64_t)(a > 0 ? 1 : kernel.ints[0]) * (uint64_t)a)
FLOAT_LOOPS(UNARY, leaky_relu, a > 0 ? a : a * (Element)kernel.reals[0])
PLAIN_BINARY(prelu_int64, int64_t, (uint64_t)(a > 0 ? 1 : b) * (uint64_t)a)
FLOAT_LOOPS(BINARY, prelu, a > 0 ? a : a * b)

static bool choose_leaky_relu(const OpCall *call, ElementKernel *out_kernel) {
    choose_operation(call, out_kernel);
    kernel_set_parameter(out_kernel, 0, call->in[0].dtype, attr_real(call, "alpha"));
    return true;
}

static bool choose_gelu(const OpCall *call, ElementKernel *out_kernel) {
    static const Operation FORMS[] = {{VECTOR_GELU, {FOR_FLOATS(gelu)}, 40},
                                      {VECTOR_GELU_TANH, {FOR_FLOATS(gelu_tanh)}, 30}};
    *out_kernel = (ElementKernel){0};
    operation_choose(&FORMS[attr_choice(call, "approximate")], call->in[0].dtype, 1, call->tuned,
                     out_kernel);
    return true;
}

static const Operation PRELU = {
    VECTOR_NONE, {FOR_FLOATS(prelu), UNCHANGED_IF_UNSIGNED, [DTYPE_INT64] = prelu_int64}};

const Op activation_ops[] = {
    {"nn.relu", "Replaces negative elements with 0, and keeps NaN.", ONE_OPERAND(NUMBERS),
     ELEMENTWISE(VECTOR_RELU, {FOR_SIGNED(relu), UNCHANGED_IF_UNSIGNED, FOR_FLOATS(relu)}),
     .id = OP_RELU},
    {"nn.leaky_relu", "Multiplies negative elements by alpha.", ONE_OPERAND(NUMBERS),
     ATTRS(REAL_ATTR("alpha", 0.25)), ELEMENTWISE_WITH(shape_like_first, choose_leaky_relu),
     OPERATION(VECTOR_NONE,
               {FOR_FLOATS(leaky_relu), UNCHANGED_IF_UNSIGNED, [DTYPE_INT64] = leaky_relu_int64}),
     .id = OP_LEAKY_RELU},
    {"nn.prelu", "Multiplies negative elements by their channel's alpha.",
     OPERANDS({"data", NUMBERS}, {"alpha", NUMBERS, OPERAND_LIKE_FIRST}),
     ATTRS(INT_ATTR("axis", 0, 1)), shape_per_channel_or_shared, kernel_per_channel,
     .guess = guess_per_channel, .detail = &PRELU, .id = OP_CHANNEL_PRELU},
    {"prelu", "Multiplies negative elements by a slope that broadcasts.",
     OPERANDS({"data", NUMBERS}, {"slope", NUMBERS, OPERAND_LIKE_FIRST}),
     ELEMENTWISE_WITH(shape_elementwise, choose_operation), .traits = OP_IS_INTERNAL,
     .detail = &PRELU, .id = OP_PRELU},
    {"sigmoid", "The logistic function, 1 / (1 + exp(-x)).", ONE_OPERAND(FLOATS),
     ELEMENTWISE(VECTOR_SIGMOID, {FOR_FLOATS(sigmoid)}, 25), .id = OP_SIGMOID},
    {"nn.silu", "Multiplies each element by its sigmoid.", ONE_OPERAND(FLOATS),
     ELEMENTWISE(VECTOR_SILU, {FOR_FLOATS(silu)}, 25), .traits = OP_IS_INTERNAL, .id = OP_SILU},
    {"nn.gelu", "Multiplies each element by the normal distribution's probability below it.",
     ONE_OPERAND(FLOATS), ATTRS(CHOICE_ATTR("approximate", "none", "tanh")),
     ELEMENTWISE_WITH(shape_like_first, choose_gelu), .traits = OP_IS_INTERNAL, .id = OP_GELU},
    {0},
};
