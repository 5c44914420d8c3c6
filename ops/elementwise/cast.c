// Conversion between dtypes.
#include "ops/elementwise/operation.h"

static DType cast_dtype(const OpCall *call) {
    return attr_dtype(call, "dtype", call->in[call->in_count - 1].dtype);
}

static bool shape_cast(OpCall *call) { return op_yield_like(call, cast_dtype(call), &call->in[0]); }

static bool choose_cast(const OpCall *call, ElementKernel *out_kernel) {
    *out_kernel = cast_kernel(call->in[0].dtype, cast_dtype(call));
    return true;
}

// The second operand only lends its dtype, and need not broadcast.
static bool kernel_cast_like(OpCall *call) { return run_cast(call, &call->in[0], &call->out[0]); }

const Op cast_ops[] = {
    {"cast", "Converts to a dtype; floats become integers by truncating and saturating.",
     ONE_OPERAND(ANY_DTYPE), ATTRS(REQUIRED_ATTR("dtype", ATTR_DTYPE, 0)),
     ELEMENTWISE_WITH(shape_cast, choose_cast), .id = OP_CAST},
    {"cast_like", "Converts to the dtype of another tensor.",
     OPERANDS({"data", ANY_DTYPE}, {"dtype_like", ANY_DTYPE, OPERAND_SHAPE_ONLY}),
     .shape = shape_cast, .kernel = kernel_cast_like, .id = OP_CAST_LIKE},
    {0},
};
