// Pooling, and its partial inverse.
#include <math.h>

#include "assembler/onnx/operators/layers/window.h"

static bool rounds_up(OnnxNode *node, const OnnxWindow *window) {
    return node_int(node, "ceil_mode", 0) && window->auto_pad == PAD_AS_GIVEN;
}

// ONNX Runtime pools what there is of data that falls short of one window by less than a stride.
// From opset 19, its AveragePool does not count the rest as padding.
static const char *short_data(OnnxNode *node, const OnnxWindow *window, const IrValue *data) {
    bool may = false;
    for (int i = 0; i < window->rank; i++) {
        int64_t size = max_int(dim_of(data, FIRST_WINDOW_AXIS + i), 1);
        int64_t padding = window->pads[i] + window->pads[window->rank + i];
        may |= window->strides[i] > 1 && size < window_extent(window, i) - padding;
    }
    if (!may || rounds_up(node, window)) {
        return "refuse";
    }
    return node->opset >= 19 && strcmp(node->proto->op_type, "AveragePool") == 0 ? "overhang"
                                                                                 : "pad";
}

#define POOL_ATTRS(node, window, data)                                                             \
    WINDOW_ATTRS(window), {"short_data", STRING_VALUE(short_data(node, window, data))}, {          \
        "pool_size", LIST_VALUE((window)->kernel, (window)->rank)                                  \
    }

// ceil_mode adds a window only if that starts before the data ends, which Relay's does not ask.
// More padding at the end has the same effect, whatever the data's size.
static OnnxWindow with_overhang(OnnxNode *node, OnnxWindow window) {
    for (int i = 0; rounds_up(node, &window) && i < window.rank; i++) {
        int64_t *after = &window.pads[window.rank + i];
        *after = min_int(*after + window.strides[i] - 1, window_extent(&window, i) - 1);
    }
    return window;
}

static IrValue *translate_max_pool(OnnxNode *node) {
    IrValue *data = node->in[0];
    OnnxWindow window = with_overhang(node, read_window(node, data, NULL));
    if (!settle_padding(&window, data)) {
        if (node_wants(node, 1)) {
            return node_refuse(node, "gives indices with auto_pad only for data of a fixed size");
        }
        data = build_same_padding(node, &window, data, -INFINITY);
    }
    bool column_major = node_int(node, "storage_order", 0);
    if (node_wants(node, 1)) {
        node->out[1] = APPLY_WITH(
            node, "nn.argmax_pool",
            NAMED(POOL_ATTRS(node, &window, data), {"column_major", BOOL_VALUE(column_major)}),
            data);
    }
    return APPLY_WITH(node, window_op_name("nn.max_pool", &window, "").text,
                      NAMED(POOL_ATTRS(node, &window, data)), data);
}

static IrValue *average(OnnxNode *node, const OnnxWindow *window, IrValue *data,
                        bool counts_padding, bool ceil_mode) {
    return APPLY_WITH(node, window_op_name("nn.avg_pool", window, "").text,
                      NAMED(POOL_ATTRS(node, window, data),
                            {"count_include_pad", BOOL_VALUE(counts_padding)},
                            {"ceil_mode", BOOL_VALUE(ceil_mode)}),
                      data);
}

// Every window is divided by the kernel's size.
static IrValue *average_with_zeros(OnnxNode *node, OnnxWindow window, IrValue *data) {
    if (!settle_padding(&window, data)) {
        data = build_same_padding(node, &window, data, 0);
    }
    return average(node, &window, data, true, false);
}

// Padding counts, but not the overhang, so this needs Relay's ceil_mode, less its needless window.
static IrValue *average_with_overhang(OnnxNode *node, const OnnxWindow *window, IrValue *data) {
    OnnxWindow longer = with_overhang(node, *window);
    IrValue *averages = average(node, window, data, true, true);
    bool may_exceed = false;
    for (int i = 0; i < window->rank; i++) {
        int after = window->rank + i;
        may_exceed |= longer.pads[after] < window->pads[after] + window->strides[i] - 1;
    }
    return may_exceed ? APPLY(node, "slice_like", averages, average_with_zeros(node, longer, data))
                      : averages;
}

// ONNX's node tests count the overhang of a dilated window as padding. They have no other window
// that overhangs, and ONNX Runtime and PyTorch, which has no dilations, leave it out. But
// QLinearAveragePool counts it.
static bool counts_overhang(const OnnxNode *node, const OnnxWindow *window) {
    return dims_product(window->dilations, window->rank) > 1 ||
           strcmp(node->proto->op_type, "QLinearAveragePool") == 0;
}

static IrValue *translate_average_pool(OnnxNode *node) {
    IrValue *data = node->in[0];
    OnnxWindow window = read_window(node, data, NULL);
    if (node_int(node, "count_include_pad", 0)) {
        return rounds_up(node, &window) && !counts_overhang(node, &window)
                   ? average_with_overhang(node, &window, data)
                   : average_with_zeros(node, with_overhang(node, window), data);
    }
    window = with_overhang(node, window);
    if (settle_padding(&window, data)) {
        return average(node, &window, data, false, false);
    }
    return APPLY(node, "divide", average_with_zeros(node, window, data),
                 average_with_zeros(node, window, APPLY(node, "ones_like", data)));
}

static IrValue *reduce_images(OnnxNode *node, const char *op, IrValue *data) {
    Shape axes = {0};
    for (int i = FIRST_WINDOW_AXIS; i < rank_of(data); i++) {
        shape_push(&axes, i);
    }
    return axes.rank ? build_reduce(node, op, data, (Ints){axes.dims, axes.rank}, true) : data;
}

static IrValue *translate_global_pool(OnnxNode *node) {
    bool is_average = node->translation->variant;
    if (rank_of(node->in[0]) == FIRST_WINDOW_AXIS + 2) {
        return translate_directly(node);
    }
    return reduce_images(node, is_average ? "mean" : "max", node->in[0]);
}

static IrValue *translate_lp_pool(OnnxNode *node) {
    bool is_global = node->translation->variant;
    double p = (double)node_int(node, "p", 2);
    if (p < 1) {
        return node_refuse(node, "expected p to be positive, but found %g", p);
    }
    IrValue *sums = build_with_real(node, "power", APPLY(node, "abs", node->in[0]), p);
    if (is_global) {
        sums = reduce_images(node, "sum", sums);
    } else {
        OnnxWindow window = with_overhang(node, read_window(node, sums, NULL));
        sums = build_with_real(node, "multiply", average_with_zeros(node, window, sums),
                               (double)dims_product(window.kernel, window.rank));
    }
    return build_with_real(node, "power", sums, 1 / p);
}

// The smallest shape that pools to the data's.
static IrValue *unpooled_shape(OnnxNode *node, IrValue *data) {
    int rank = rank_of(data) - FIRST_WINDOW_AXIS;
    if (rank < 1) {
        return node_refuse(node, "expected data of rank 3 or more, but found rank %d",
                           rank_of(data));
    }
    int64_t strides[MAX_RANK] = {1, 1};
    int64_t growth[MAX_RANK] = {0};
    int64_t pads[2 * MAX_RANK];
    node_required(node, "kernel_shape", ATTRIBUTE_INTS);
    read_window_list(node, "kernel_shape", rank, 1, growth + FIRST_WINDOW_AXIS);
    read_window_list(node, "strides", rank, 1, strides + FIRST_WINDOW_AXIS);
    read_window_list(node, "pads", 2 * rank, 0, pads);
    for (int i = 0; i < rank; i++) {
        growth[FIRST_WINDOW_AXIS + i] -= strides[FIRST_WINDOW_AXIS + i] + pads[i] + pads[rank + i];
    }
    IrValue *spread = APPLY(node, "multiply", build_shape(node, data),
                            build_ints(node, strides, (size_t)rank_of(data)));
    return APPLY(node, "add", spread, build_ints(node, growth, (size_t)rank_of(data)));
}

// The indices count through the whole result.
static IrValue *translate_max_unpool(OnnxNode *node) {
    enum { DATA, INDICES, OUTPUT_SHAPE };
    IrValue *const *in = node->in;
    IrValue *smallest = unpooled_shape(node, in[DATA]);
    IrValue *blank = APPLY(node, "dyn.full", build_real(node, dtype_of(in[DATA]), 0),
                           in[OUTPUT_SHAPE] ? in[OUTPUT_SHAPE] : smallest);
    build_require_same_shape(node, in[DATA], in[INDICES], "expected an index for each element");
    IrValue *flat = APPLY(node, "scatter_elements", build_reshape(node, blank, INT_LIST(-1)),
                          build_reshape(node, in[INDICES], INT_LIST(-1)),
                          build_reshape(node, in[DATA], INT_LIST(-1)));
    return APPLY(node, "reshape_like", flat, blank);
}

const Translation pooling_translations[] = {
    {"AveragePool", 1, 1, translate_average_pool},
    {"GlobalAveragePool", 1, 1, translate_global_pool, "nn.global_avg_pool2d", true},
    {"GlobalLpPool", 2, 1, translate_lp_pool, .variant = true},
    {"GlobalMaxPool", 1, 1, translate_global_pool, "nn.global_max_pool2d"},
    {"LpPool", 2, 1, translate_lp_pool},
    {"MaxPool", 1, 1, translate_max_pool},
    {"MaxUnpool", 9, 2, translate_max_unpool, .precision = MOVES_DATA},
    {0},
};
