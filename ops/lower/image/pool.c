// Pooling of images that are channels-last.
#include "ops/nn/pooling/pool.h"

#include "ops/lower/channels_last.h"
#include "ops/lower/image/padding.h"
#include "ops/lower/lowerings.h"
#include "ops/lower/quantized.h"
#include "ops/transform/views.h"
#include "vm/op/arguments.h"

static bool sliding_pool_kernel(OpCall *call) {
    OpCall original;
    Pool pool;
    return stand_in_original(call, &original) && pool_geometry(&original, 0, &pool) &&
           pool_sliding(call->context, &pool, &call->in[0], call->epilogue, &call->out[0]);
}

static Label describe_pool(const OpCall *call) {
    (void)call;
    return (Label){"sliding, channels last"};
}

typedef struct ByteMeans {
    Op op;
    ByteScale scale;
    Shape result; // but for its batch
} ByteMeans;

static bool byte_means_shape(OpCall *call) {
    Shape shape = ((const ByteMeans *)call->state)->result;
    shape.dims[0] = call->in[0].dims[0];
    return op_yield(call, DTYPE_FLOAT32, &shape);
}

static bool byte_means_kernel(OpCall *call) {
    ByteScale scale = ((const ByteMeans *)call->state)->scale;
    return pool_means_of_bytes(call->context, &call->in[0], scale.scale, scale.zero,
                               call->out[0].data);
}

// For a node that averages each channel of channels-first images, if those are dequantised bytes.
static Wire *add_byte_means(Graph *graph, const Node *node) {
    const Tensor *images = &node->in[0]->tensor;
    int64_t pixels = dims_product(images->dims + AXIS_SPATIAL, images->rank - AXIS_SPATIAL);
    ByteScale scale;
    Wire *bytes =
        pixels > 0 && pixels <= MOST_BYTE_PIXELS && dim_is_known(images->dims[AXIS_CHANNEL])
            ? find_bytes(graph, node->in[0], &scale)
            : NULL;
    ByteMeans *means = bytes ? graph_keep(graph, 1, sizeof *means) : NULL;
    if (!means) {
        return NULL;
    }
    *means = (ByteMeans){{"byte_means", .shape = byte_means_shape, .kernel = byte_means_kernel},
                         scale,
                         tensor_shape(&node->out[0]->tensor)};
    bytes = to_channels_last(graph, bytes);
    return graph_add(graph, &means->op, NULL, means, &bytes, 1);
}

void lower_mean(Graph *graph, const Node *node, Wire **results) {
    OpCall call = node_call(graph, node);
    int rank = node->in[0]->tensor.rank;
    Axes axes;
    if (!graph->failed && has_channels_last_form(node->in[0]) && !attr_bool(&call, "exclude") &&
        attr_axes(&call, rank, &axes) && axes == axes_from(AXIS_SPATIAL, rank)) {
        results[0] = add_byte_means(graph, node);
    }
    if (!results[0]) {
        lower_reduction(graph, node, results);
    }
}

static bool is_global(const Window *window) {
    bool is = true;
    for (const WindowAxis *axis = window->axes; axis < window->axes + window->rank; axis++) {
        is &= axis->kernel == axis->in && axis->out == 1 && !axis->pad_before && !axis->pad_after;
    }
    return is;
}

static Wire *add_sliding(Graph *graph, const Node *node, const Pool *pool) {
    static const Tuning TUNING = {.takes_epilogue = true};
    StandIn *stand_in = stand_in_create(graph, node, sizeof *stand_in);
    if (!stand_in) {
        return NULL;
    }
    stand_in->op.kernel = sliding_pool_kernel;
    stand_in->op.describe = describe_pool;
    stand_in->op.takes_stride = takes_any_stride;
    return add_channels_last(graph, node, stand_in, &pool->layout, &TUNING);
}

void lower_pool(Graph *graph, const Node *node, Wire **results) {
    results[0] = fold_padding_into_pool(graph, node);
    OpCall call = node_call(graph, node);
    Pool pool;
    if (results[0] || graph->failed || !pool_geometry(&call, 0, &pool)) {
        return;
    }
    bool is_moved = is_channels_first(&pool.layout) && has_channels_last_form(node->in[0]);
    bool may_vary = node->op->variant & POOL_ADAPTIVE && !node->is_static;
    bool slides =
        (is_moved || is_channels_last(&pool.layout)) && !may_vary && pool_suits_sliding(&pool);
    ByteScale scale;
    Wire *bytes = slides && !pool.is_average ? find_bytes(graph, node->in[0], &scale) : NULL;
    if (bytes) {
        results[0] = add_dequantize(graph, graph_repeat(graph, node, bytes), scale);
    } else if (is_moved && pool.is_average && !pool.is_adaptive && is_global(&pool.window)) {
        results[0] = add_byte_means(graph, node);
    }
    if (!results[0] && slides && is_all_float32(node)) {
        results[0] = add_sliding(graph, node, &pool);
    }
    if (!results[0]) {
        lower_by_axes(graph, node, results);
    }
}
