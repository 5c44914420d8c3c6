// Running sums and products.
#include "kernels/reduce/scan.h"

#include "ops/elementwise/operation.h"
#include "vm/op/arguments.h"

static bool shape_scan(OpCall *call) {
    DType dtype = attr_dtype(call, "dtype", call->in[0].dtype);
    Tensor data;
    int axis;
    if (dtype == DTYPE_BOOL) {
        return op_fail(call, "expected an integer or float dtype for the result, but found bool");
    }
    return read_axis_or_flatten(call, &data, &axis) && op_yield_like(call, dtype, &data);
}

// The low bits of a wrapping sum or product do not depend on the width that it is found in.
static DType running_dtype(DType dtype) {
    bool is_wide = dtype_size(dtype) == sizeof(int64_t);
    if (dtype_in(dtype, FLOATS)) {
        return is_wide ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
    }
    return is_wide ? DTYPE_INT64 : DTYPE_INT32;
}

static bool kernel_scan(OpCall *call) {
    const Tensor *result = &call->out[0];
    DType running = running_dtype(result->dtype);
    Tensor in;
    Tensor out;
    int axis;
    return read_axis_or_flatten(call, &in, &axis) && op_convert(call, &in, result->dtype, &in) &&
           op_convert(call, &in, running, &in) && op_stage(call, result, running, &out) &&
           scan_into(call->context, call->op->variant, &in, axis, attr_bool(call, "exclusive"),
                     out.data) &&
           op_convert_into(call, &out, result);
}

#define SCAN(reduction)                                                                            \
    ONE_OPERAND(ANY_DTYPE),                                                                        \
        ATTRS(OPTIONAL_ATTR("axis", ATTR_INT, 0), OPTIONAL_ATTR("dtype", ATTR_DTYPE, 0),           \
              BOOL_ATTR("exclusive", false)),                                                      \
        shape_scan, kernel_scan, .variant = reduction

const Op scan_ops[] = {
    {"cumsum", "Running sums along an axis, or over the flattened tensor.", SCAN(REDUCE_SUM)},
    {"cumprod", "Running products along an axis, or over the flattened tensor.",
     SCAN(REDUCE_PRODUCT)},
    {0},
};
