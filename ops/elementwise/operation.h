// How an elementwise operator is written: an expression, made into a loop for each kind of dtype,
// and a table of those loops in its descriptor.
#pragma once

#include "kernels/math/loops.h"
#include "vm/op/authoring.h"
#include "vm/value/broadcast.h"

// The `detail` of an elementwise operator. A dtype without a loop is computed in a wider one that
// has one, and converted back.
typedef struct Operation {
    VectorOperation vector;
    ElementLoop *loops[DTYPE_COUNT];
    float cost;        // cycles for one element in these loops
    bool is_predicate; // the result is bool
} Operation;

// Broadcasts all the operands. The result has the last one's dtype, or is bool if the `detail`,
// which may be NULL, says so.
bool shape_elementwise(OpCall *call);

// Sets the kernel's loop, and leaves its parameters alone.
void operation_choose(const Operation *operation, DType dtype, int operand_count, bool tuned,
                      ElementKernel *kernel);

// The chooser of operators whose `detail` says everything.
bool choose_operation(const OpCall *call, ElementKernel *out_kernel);

// Casts `value` to `dtype`, and stores it as a parameter: in `reals` for floats, or in `ints`.
void kernel_set_parameter(ElementKernel *kernel, int index, DType dtype, double value);

ElementKernel cast_kernel(DType from, DType to);

// These run a loop on other tensors than the call's own, which broadcast to `out`.
bool run_kernel_on(const OpCall *call, const ElementKernel *kernel, const Tensor *in, int in_count,
                   const Tensor *out);
bool run_cast(const OpCall *call, const Tensor *from, const Tensor *to);
bool fill_with_bool(const OpCall *call, const Tensor *tensor, bool value);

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

// The loop of operations that change nothing on some dtypes. It needs the kernel's `dtypes`.
ElementLoop convert_loop;
#define UNCHANGED_IF_UNSIGNED                                                                      \
    [DTYPE_UINT8] = convert_loop, [DTYPE_UINT16] = convert_loop, [DTYPE_UINT32] = convert_loop,    \
    [DTYPE_UINT64] = convert_loop
#define UNCHANGED_IF_INTEGER                                                                       \
    UNCHANGED_IF_UNSIGNED, [DTYPE_INT8] = convert_loop, [DTYPE_INT16] = convert_loop,              \
                           [DTYPE_INT32] = convert_loop, [DTYPE_INT64] = convert_loop

// Parts of descriptors.
#define ONE_OPERAND(dtypes) OPERANDS({"data", dtypes})
#define TWO_OPERANDS(dtypes) OPERANDS({"lhs", dtypes}, {"rhs", dtypes, OPERAND_LIKE_FIRST})
#define OPERATION(...)                                                                             \
    .detail = &(const Operation) { __VA_ARGS__ }
#define ELEMENTWISE_WITH(rule, chooser)                                                            \
    .shape = rule, .kernel = kernel_elementwise, .fusion = FUSION_ELEMENTWISE, .choose = chooser
#define ELEMENTWISE(...)                                                                           \
    ELEMENTWISE_WITH(shape_elementwise, choose_operation), OPERATION(__VA_ARGS__)
