#include "kernels/math/combiners.h"

UNSIGNED_LOOPS(BINARY, add, a + b)
FLOAT_LOOPS(BINARY, add, a + b)
// Narrow operands would otherwise be promoted to int, whose overflow is undefined.
UNSIGNED_LOOPS(BINARY, multiply, 1U * a * b)
FLOAT_LOOPS(BINARY, multiply, (a * b))
// To TVM, a bool is a one-bit integer, and gradients add them.
BINARY(add_bool, uint8_t, a ^ b)
ALL_LOOPS(BINARY, maximum, b > a || b != b ? b : a)
ALL_LOOPS(BINARY, minimum, b < a || b != b ? b : a)

const Operation ADD_OPERATION = {VECTOR_ADD,
                                 {FOR_BITS(add), FOR_FLOATS(add), [DTYPE_BOOL] = add_bool}};
const Operation MULTIPLY_OPERATION = {
    VECTOR_MULTIPLY, {FOR_BITS(multiply), FOR_FLOATS(multiply), [DTYPE_BOOL] = multiply_uint8}};
const Operation MAXIMUM_OPERATION = {VECTOR_MAXIMUM, {FOR_ALL(maximum)}};
const Operation MINIMUM_OPERATION = {VECTOR_MINIMUM, {FOR_ALL(minimum)}};
