// Where the maxima of max pooling lie.
#include "ops/nn/pooling/pool.h"

static bool read_window(const OpCall *call, Window *out_window) {
    Shape shape = tensor_shape(&call->in[0]);
    int64_t kernel[MAX_SPATIAL_RANK];
    return op_expect_rank(call, 0, AXIS_SPATIAL + 1, AXIS_SPATIAL + MAX_SPATIAL_RANK) &&
           window_list(call, "pool_size", shape.rank - AXIS_SPATIAL, kernel) &&
           window_read(call, &shape, kernel, out_window) && window_slide(call, out_window, false);
}

static bool argmax_pool_shape(OpCall *call) {
    Window window;
    if (!read_window(call, &window)) {
        return false;
    }
    const int64_t *dims = call->in[0].dims;
    Shape shape = window_result(&window, dims[AXIS_BATCH], dims[AXIS_CHANNEL]);
    return op_yield(call, DTYPE_INT64, &shape);
}

static bool argmax_pool_kernel(OpCall *call) {
    Window window;
    Tensor data;
    return read_window(call, &window) && op_convert(call, &call->in[0], DTYPE_FLOAT64, &data) &&
           pool_argmax(call->context, &window, data.data, attr_bool(call, "column_major"),
                       &call->out[0]);
}

const Op argmax_pool_ops[] = {
    {"nn.argmax_pool",
     "For each window over the axes after the second, where its first maximum lies in the "
     "flattened data.",
     OPERANDS({"data", FLOATS | 1 << DTYPE_INT8 | 1 << DTYPE_UINT8}),
     ATTRS(INTS_ATTR("pool_size", ATTR_POSITIVE, 1), INTS_ATTR("strides", ATTR_POSITIVE, 1),
           INTS_ATTR("dilation", ATTR_POSITIVE, 1), INTS_ATTR("padding", ATTR_NON_NEGATIVE, 0),
           BOOL_ATTR("column_major", false), SHORT_DATA_ATTR),
     argmax_pool_shape, argmax_pool_kernel, .traits = OP_IS_INTERNAL},
    {0},
};
