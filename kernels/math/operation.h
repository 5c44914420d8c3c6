// An elementwise operation: an expression, made into a loop for each kind of dtype.
#pragma once

#include "kernels/math/elementwise_loops.h"
#include "vm/value/tensor.h"

// A dtype without a loop is computed in a wider one that has one, and converted back.
typedef struct Operation {
    VectorOperation vector;
    ElementLoop *loops[DTYPE_COUNT];
    float cost;        // cycles for one element in these loops
    bool is_predicate; // the result is bool
} Operation;

// Each `..._LOOPS` defines loops for a kind of dtype, and its `FOR_...` lists them in an Operation.
#define FLOAT_LOOPS(FORM, name, expression)                                                        \
    FORM(name##_float32, float, expression)                                                        \
    FORM(name##_float64, double, expression)
#define FOR_FLOATS(name) [DTYPE_FLOAT32] = name##_float32, [DTYPE_FLOAT64] = name##_float64
#define FOR_HALVES(name) [DTYPE_FLOAT16] = name##_half, [DTYPE_BFLOAT16] = name##_half

#define UNSIGNED_LOOPS(FORM, name, expression)                                                     \
    FORM(name##_uint8, uint8_t, expression)                                                        \
    FORM(name##_uint16, uint16_t, expression)                                                      \
    FORM(name##_uint32, uint32_t, expression)                                                      \
    FORM(name##_uint64, uint64_t, expression)
#define FOR_UNSIGNED(name)                                                                         \
    [DTYPE_UINT8] = name##_uint8, [DTYPE_UINT16] = name##_uint16, [DTYPE_UINT32] = name##_uint32,  \
    [DTYPE_UINT64] = name##_uint64
// Where the sign makes no difference to the bits, signed integers use the unsigned loops.
#define FOR_BITS(name)                                                                             \
    FOR_UNSIGNED(name), [DTYPE_INT8] = name##_uint8, [DTYPE_INT16] = name##_uint16,                \
                        [DTYPE_INT32] = name##_uint32, [DTYPE_INT64] = name##_uint64

#define SIGNED_LOOPS(FORM, name, expression)                                                       \
    FORM(name##_int8, int8_t, expression)                                                          \
    FORM(name##_int16, int16_t, expression)                                                        \
    FORM(name##_int32, int32_t, expression)                                                        \
    FORM(name##_int64, int64_t, expression)
#define FOR_SIGNED(name)                                                                           \
    [DTYPE_INT8] = name##_int8, [DTYPE_INT16] = name##_int16, [DTYPE_INT32] = name##_int32,        \
    [DTYPE_INT64] = name##_int64

#define ALL_LOOPS(FORM, name, expression)                                                          \
    SIGNED_LOOPS(FORM, name, expression)                                                           \
    UNSIGNED_LOOPS(FORM, name, expression)                                                         \
    FLOAT_LOOPS(FORM, name, expression)
#define FOR_ALL(name)                                                                              \
    FOR_SIGNED(name), FOR_UNSIGNED(name), FOR_FLOATS(name), [DTYPE_BOOL] = name##_uint8
