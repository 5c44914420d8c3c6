// The mathematical functions of one operand, and rounding.
#include <tgmath.h>

#include "ops/elementwise/operation.h"

FLOAT_LOOPS(PLAIN_UNARY, exp, exp(a))
FLOAT_LOOPS(PLAIN_UNARY, log, log(a))
FLOAT_LOOPS(PLAIN_UNARY, expm1, expm1(a))
FLOAT_LOOPS(PLAIN_UNARY, log1p, log1p(a))
FLOAT_LOOPS(PLAIN_UNARY, log2, log2(a))
FLOAT_LOOPS(PLAIN_UNARY, log10, log10(a))
FLOAT_LOOPS(UNARY, sqrt, sqrt(a))
FLOAT_LOOPS(UNARY, rsqrt, 1 / sqrt(a))
FLOAT_LOOPS(PLAIN_UNARY, erf, erf(a))
FLOAT_LOOPS(PLAIN_UNARY, sin, sin(a))
FLOAT_LOOPS(PLAIN_UNARY, cos, cos(a))
FLOAT_LOOPS(PLAIN_UNARY, tan, tan(a))
FLOAT_LOOPS(PLAIN_UNARY, asin, asin(a))
FLOAT_LOOPS(PLAIN_UNARY, acos, acos(a))
FLOAT_LOOPS(PLAIN_UNARY, atan, atan(a))
FLOAT_LOOPS(PLAIN_UNARY, sinh, sinh(a))
FLOAT_LOOPS(PLAIN_UNARY, cosh, cosh(a))
FLOAT_LOOPS(PLAIN_UNARY, tanh, tanh(a))
FLOAT_LOOPS(PLAIN_UNARY, asinh, asinh(a))
FLOAT_LOOPS(PLAIN_UNARY, acosh, acosh(a))
FLOAT_LOOPS(PLAIN_UNARY, atanh, atanh(a))
FLOAT_LOOPS(UNARY, floor, floor(a))
FLOAT_LOOPS(UNARY, ceil, ceil(a))
FLOAT_LOOPS(UNARY, trunc, trunc(a))
// A whole half would carry the number just below one half up to 1.
UNARY(round_float32, float, trunc(a + copysign(0x1.fffffep-2F, a)))
UNARY(round_float64, double, trunc(a + copysign(0x1.fffffffffffffp-2, a)))
FLOAT_LOOPS(UNARY, round_even, nearbyint(a))

#define FUNCTION(name, vector, cost)                                                               \
    ONE_OPERAND(FLOATS), ELEMENTWISE(vector, {FOR_FLOATS(name)}, cost)
#define ROUNDING(name)                                                                             \
    ONE_OPERAND(NUMBERS), ELEMENTWISE(VECTOR_NONE, {FOR_FLOATS(name), UNCHANGED_IF_INTEGER})

const Op function_ops[] = {
    {"exp", "e to the power of each element.", FUNCTION(exp, VECTOR_EXP, 15), .id = OP_EXP},
    {"log", "The natural logarithm of each element.", FUNCTION(log, VECTOR_LOG, 15), .id = OP_LOG},
    {"expm1", "exp(x) - 1, which stays accurate near 0.", FUNCTION(expm1, VECTOR_NONE, 30),
     .traits = OP_IS_INTERNAL},
    {"log1p", "log(1 + x), which stays accurate near 0.", FUNCTION(log1p, VECTOR_NONE, 30),
     .traits = OP_IS_INTERNAL, .id = OP_LOG1P},
    {"log2", "The base-2 logarithm of each element.", FUNCTION(log2, VECTOR_LOG2, 30)},
    {"log10", "The base-10 logarithm of each element.", FUNCTION(log10, VECTOR_LOG10, 30)},
    {"sqrt", "The square root of each element.", FUNCTION(sqrt, VECTOR_NONE, 0.5F), .id = OP_SQRT},
    {"rsqrt", "One over the square root of each element.", FUNCTION(rsqrt, VECTOR_NONE, 1),
     .id = OP_RSQRT},
    {"erf", "The error function of each element.", FUNCTION(erf, VECTOR_ERF, 40), .id = OP_ERF},
    {"sin", "The sine of each element, in radians.", FUNCTION(sin, VECTOR_SIN, 40)},
    {"cos", "The cosine of each element, in radians.", FUNCTION(cos, VECTOR_COS, 40)},
    {"tan", "The tangent of each element, in radians.", FUNCTION(tan, VECTOR_TAN, 60)},
    {"asin", "The inverse sine of each element.", FUNCTION(asin, VECTOR_ASIN, 40)},
    {"acos", "The inverse cosine of each element.", FUNCTION(acos, VECTOR_ACOS, 40)},
    {"atan", "The inverse tangent of each element.", FUNCTION(atan, VECTOR_ATAN, 40)},
    {"sinh", "The hyperbolic sine of each element.", FUNCTION(sinh, VECTOR_SINH, 50)},
    {"cosh", "The hyperbolic cosine of each element.", FUNCTION(cosh, VECTOR_COSH, 30)},
    {"tanh", "The hyperbolic tangent of each element.", FUNCTION(tanh, VECTOR_TANH, 30),
     .id = OP_TANH},
    {"asinh", "The inverse hyperbolic sine of each element.", FUNCTION(asinh, VECTOR_ASINH, 50)},
    {"acosh", "The inverse hyperbolic cosine of each element.", FUNCTION(acosh, VECTOR_ACOSH, 50)},
    {"atanh", "The inverse hyperbolic tangent of each element.", FUNCTION(atanh, VECTOR_ATANH, 50)},
    {"fast_exp", "The same as exp.", FUNCTION(exp, VECTOR_EXP, 15)},
    {"fast_erf", "The same as erf.", FUNCTION(erf, VECTOR_ERF, 40)},
    {"fast_tanh", "The same as tanh.", FUNCTION(tanh, VECTOR_TANH, 30)},
    {"floor", "Rounds down to a whole number.", ROUNDING(floor), .id = OP_FLOOR},
    {"ceil", "Rounds up to a whole number.", ROUNDING(ceil)},
    {"trunc", "Rounds toward zero to a whole number.", ROUNDING(trunc)},
    {"round", "Rounds to the nearest whole number, and halves away from zero.", ROUNDING(round),
     .id = OP_ROUND},
    {"round_even", "Rounds to the nearest whole number, and halves to an even one.",
     ROUNDING(round_even), .traits = OP_IS_INTERNAL},
    {0},
};
