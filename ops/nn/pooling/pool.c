#include "ops/nn/pooling/pool.h"

static int spatial_rank(const OpCall *call) { return call->op->variant & MAX_SPATIAL_RANK; }

static bool read_layout(const OpCall *call, int rank, Layout *out_layout) {
    if (!layout_parse(call, "layout", data_letters(rank), out_layout)) {
        return false;
    }
    for (int i = 0; i < rank; i++) {
        if (out_layout->blocks[AXIS_SPATIAL + i]) {
            return op_fail(call, "expected a layout whose spatial axes are whole, but found \"%s\"",
                           out_layout->text);
        }
    }
    return attr_is(call, "out_layout", "") || attr_is(call, "out_layout", out_layout->text) ||
           op_fail(call, "expected out_layout to be the layout, \"%s\", but found \"%s\"",
                   out_layout->text, attr_string(call, "out_layout"));
}

static bool read_adaptive_window(const OpCall *call, const Shape *data, Pool *pool) {
    int rank = spatial_rank(call);
    int64_t sizes[MAX_SPATIAL_RANK] = {1, 1, 1};
    bool has_sizes = attr_ints(call, "output_size").count > 0;
    bool keeps_sizes = !has_sizes && !(call->op->variant & POOL_GLOBAL);
    if (has_sizes && !window_list(call, "output_size", rank, sizes)) {
        return false;
    }
    pool->window.rank = rank;
    for (int i = 0; i < rank; i++) {
        int64_t in = data->dims[AXIS_SPATIAL + i];
        int64_t out = keeps_sizes ? in : sizes[i];
        if (in == 0 && out != 0) {
            return op_fail(call, "expected elements to pool, but axis %c is empty",
                           data_letters(rank)[AXIS_SPATIAL + i]);
        }
        int64_t kernel = keeps_sizes || out == 0 ? 1 : dim_divide(in, out);
        pool->window.axes[i] = (WindowAxis){in, out, kernel, .stride = kernel, .dilation = 1};
        pool->is_adaptive |= dim_multiply(kernel, out) != in || (in == DIM_ANY && out != 1);
    }
    return true;
}

bool pool_geometry(const OpCall *call, int data, Pool *out_pool) {
    int variant = call->op->variant;
    int rank = spatial_rank(call);
    Pool *pool = out_pool;
    *pool = (Pool){.is_average = variant & POOL_AVERAGE,
                   .counts_padding = attr_bool(call, "count_include_pad")};
    Shape shape;
    if (!read_layout(call, rank, &pool->layout) ||
        !layout_logical_shape(call, &pool->layout, data, &shape)) {
        return false;
    }
    pool->batch = shape.dims[AXIS_BATCH];
    pool->channels = shape.dims[AXIS_CHANNEL];
    if (variant & (POOL_ADAPTIVE | POOL_GLOBAL)) {
        return read_adaptive_window(call, &shape, pool);
    }
    int64_t kernel[MAX_SPATIAL_RANK];
    return window_list(call, "pool_size", rank, kernel) &&
           window_read(call, &shape, kernel, &pool->window) &&
           window_slide(call, &pool->window, attr_bool(call, "ceil_mode"));
}

bool pool_shape(OpCall *call) {
    Pool pool;
    if (!pool_geometry(call, 0, &pool)) {
        return false;
    }
    Shape shape = tensor_shape(&call->in[0]);
    for (int i = 0; i < pool.window.rank; i++) {
        shape.dims[pool.layout.axes[AXIS_SPATIAL + i]] = pool.window.axes[i].out;
    }
    return op_yield(call, call->in[0].dtype, &shape);
}

static bool pool_kernel(OpCall *call) {
    Pool pool;
    return pool_geometry(call, 0, &pool) &&
           pool_compute(call->context, call->tuned, &pool, &call->in[0], &call->out[0]);
}

#define LAYOUT_ATTRS(layout) STRING_ATTR("layout", layout), STRING_ATTR("out_layout", "")
#define SLIDING_ATTRS(layout, ones, zeros)                                                         \
    REQUIRED_ATTR("pool_size", ATTR_INTS, ATTR_POSITIVE),                                          \
        INTS_ATTR("strides", ATTR_POSITIVE, ones), INTS_ATTR("dilation", ATTR_POSITIVE, ones),     \
        INTS_ATTR("padding", ATTR_NON_NEGATIVE, zeros), LAYOUT_ATTRS(layout),                      \
        BOOL_ATTR("ceil_mode", false), SHORT_DATA_ATTR
#define POOL1D_ATTRS SLIDING_ATTRS("NCW", 1, 0)
#define POOL2D_ATTRS SLIDING_ATTRS("NCHW", TWICE(1), TWICE(0))
#define POOL3D_ATTRS SLIDING_ATTRS("NCDHW", THRICE(1), THRICE(0))
#define COUNT_PADDING_ATTR BOOL_ATTR("count_include_pad", false)
#define ADAPTIVE_ATTRS(layout)                                                                     \
    ATTRS({"output_size", ATTR_INTS, ATTR_NON_NEGATIVE, LIST_VALUE(NULL, 0)}, LAYOUT_ATTRS(layout))

const AttrSpec MAX_POOL2D_ATTRS[] = {POOL2D_ATTRS, {0}};
const AttrSpec AVG_POOL2D_ATTRS[] = {POOL2D_ATTRS, COUNT_PADDING_ATTR, {0}};
static const OperandSpec DATA[] = {{"data", NUMBERS}, {0}};

#define POOL(name, summary, attrs, kind)                                                           \
    { name, summary, DATA, attrs, pool_shape, pool_kernel, .variant = (kind), .id = OP_POOL }

const Op pool_ops[] = {
    POOL("nn.max_pool1d", "Takes the maximum of each window along one axis.", ATTRS(POOL1D_ATTRS),
         1),
    POOL("nn.max_pool2d", "Takes the maximum of each window over two axes.", MAX_POOL2D_ATTRS, 2),
    POOL("nn.max_pool3d", "Takes the maximum of each window over three axes.", ATTRS(POOL3D_ATTRS),
         3),
    POOL("nn.avg_pool1d", "Averages each window along one axis.",
         ATTRS(POOL1D_ATTRS, COUNT_PADDING_ATTR), 1 | POOL_AVERAGE),
    POOL("nn.avg_pool2d", "Averages each window over two axes.", AVG_POOL2D_ATTRS,
         2 | POOL_AVERAGE),
    POOL("nn.avg_pool3d", "Averages each window over three axes.",
         ATTRS(POOL3D_ATTRS, COUNT_PADDING_ATTR), 3 | POOL_AVERAGE),
    POOL("nn.adaptive_max_pool1d", "Cuts one axis into so many windows, and takes their maxima.",
         ADAPTIVE_ATTRS("NCW"), 1 | POOL_ADAPTIVE),
    POOL("nn.adaptive_max_pool2d", "Cuts two axes into so many windows, and takes their maxima.",
         ADAPTIVE_ATTRS("NCHW"), 2 | POOL_ADAPTIVE),
    POOL("nn.adaptive_max_pool3d", "Cuts three axes into so many windows, and takes their maxima.",
         ADAPTIVE_ATTRS("NCDHW"), 3 | POOL_ADAPTIVE),
    POOL("nn.adaptive_avg_pool1d", "Cuts one axis into so many windows, and averages each.",
         ADAPTIVE_ATTRS("NCW"), 1 | POOL_ADAPTIVE | POOL_AVERAGE),
    POOL("nn.adaptive_avg_pool2d", "Cuts two axes into so many windows, and averages each.",
         ADAPTIVE_ATTRS("NCHW"), 2 | POOL_ADAPTIVE | POOL_AVERAGE),
    POOL("nn.adaptive_avg_pool3d", "Cuts three axes into so many windows, and averages each.",
         ADAPTIVE_ATTRS("NCDHW"), 3 | POOL_ADAPTIVE | POOL_AVERAGE),
    POOL("nn.global_max_pool2d", "Takes the maximum of each channel of each image.",
         ATTRS(LAYOUT_ATTRS("NCHW")), 2 | POOL_GLOBAL),
    POOL("nn.global_avg_pool2d", "Averages each channel of each image.",
         ATTRS(LAYOUT_ATTRS("NCHW")), 2 | POOL_GLOBAL | POOL_AVERAGE),
    {0},
};
