// How an elementwise operator is written: its `detail` is an Operation, which has its loops.
#pragma once

#include "kernels/math/operation.h"
#include "vm/op/authoring.h"
#include "vm/value/broadcast.h"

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
