#include "ops/lower/lowerings.h"

#include "kernels/gemm/epilogue.h"
#include "ops/elementwise/channel.h"
#include "ops/elementwise/operation.h"
#include "ops/lower/channels_last.h"
#include "ops/lower/image/padding.h"
#include "ops/lower/quantized.h"

// A vector, shaped so that it broadcasts along the axis that the node's attribute names.
static Wire *along_axis(Graph *graph, const Node *node, Wire *vector) {
    OpCall call = node_call(graph, node);
    int axis = 0;
    if (graph->failed || !channel_axis(&call, &axis)) {
        return NULL;
    }
    return add_new_axes(graph, vector, 1, call.in[0].rank - 1 - axis);
}

// Broadcasting would let through mismatched lengths that these operators refuse.
static bool channels_are_known(Graph *graph, const Node *node) {
    OpCall call = node_call(graph, node);
    int axis = 0;
    bool known =
        !graph->failed && channel_axis(&call, &axis) && dim_is_known(call.in[0].dims[axis]);
    for (int i = 1; i < node->in_count; i++) {
        known &= tensor_is_static(&node->in[i]->tensor);
    }
    return known;
}

static void lower_per_channel(Graph *graph, const Node *node, Wire **results) {
    OpId id = node->op->id == OP_BIAS_ADD ? OP_ADD : OP_PRELU;
    if (channels_are_known(graph, node)) {
        results[0] = add_binary(graph, id, node->in[0], along_axis(graph, node, node->in[1]));
    }
}

static void scale_shift_loop(void *out, const void *const *in, size_t count,
                             const ElementKernel *self) {
    (void)self;
    epilogue_kernels()->scale_shift(out, in[0], in[1], in[2], (int64_t)count);
}

static bool choose_scale_shift(const OpCall *call, ElementKernel *out_kernel) {
    (void)call;
    *out_kernel = (ElementKernel){scale_shift_loop};
    return true;
}

// data * scale + shift, which broadcast: what remains of a batch normalisation.
static const Op SCALE_SHIFT = {
    "scale_shift",
    .operands = OPERANDS({"data", 1 << DTYPE_FLOAT32}, {"scale", 1 << DTYPE_FLOAT32},
                         {"shift", 1 << DTYPE_FLOAT32}),
    ELEMENTWISE_WITH(shape_elementwise, choose_scale_shift),
    .id = OP_SCALE_SHIFT,
};

static void lower_batch_norm(Graph *graph, const Node *node, Wire **results) {
    enum { DATA, GAMMA, BETA, MEAN, VARIANCE };
    Wire *const *in = node->in;
    if (in[DATA]->tensor.dtype != DTYPE_FLOAT32 || !channels_are_known(graph, node)) {
        return;
    }
    OpCall call = node_call(graph, node);
    Wire *spread = add_binary(graph, OP_ADD, in[VARIANCE],
                              add_scalar(graph, DTYPE_FLOAT32, attr_real(&call, "epsilon")));
    Wire *scale =
        add_binary(graph, OP_DIVIDE,
                   attr_bool(&call, "scale") ? in[GAMMA] : add_scalar(graph, DTYPE_FLOAT32, 1),
                   graph_call(graph, OP_SQRT, &spread, 1, NULL));
    Wire *shift =
        add_binary(graph, OP_SUBTRACT,
                   attr_bool(&call, "center") ? in[BETA] : add_scalar(graph, DTYPE_FLOAT32, 0),
                   add_binary(graph, OP_MULTIPLY, in[MEAN], scale));
    Wire *operands[] = {in[DATA], along_axis(graph, node, scale), along_axis(graph, node, shift)};
    results[0] = graph_apply(graph, &SCALE_SHIFT, operands, 3, NULL);
    results[1] = in[MEAN];
    results[2] = in[VARIANCE];
}

static void lower_dropout(Graph *graph, const Node *node, Wire **results) {
    results[0] = node->in[0];
    results[1] = graph_call(graph, OP_ONES_LIKE, node->in, 1, NULL);
}

static void lower_cast_like(Graph *graph, const Node *node, Wire **results) {
    results[0] = add_cast(graph, node->in[0], node->in[1]->tensor.dtype);
}

// The order of the elements makes no difference to their range.
static void lower_dynamic_quantize(Graph *graph, const Node *node, Wire **results) {
    Wire *bytes = has_channels_last_form(node->in[0])
                      ? graph_repeat(graph, node, to_channels_last(graph, node->in[0]))
                      : NULL;
    if (bytes && bytes->producer) {
        memcpy(results, bytes->producer->out, (size_t)node->out_count * sizeof(Wire *));
        results[0] = to_channels_first(graph, bytes);
    }
}

static void lower_padded_conv(Graph *graph, const Node *node, Wire **results) {
    results[0] = fold_padding_into_conv(graph, node);
    if (!results[0]) {
        lower_conv(graph, node, results);
    }
}

static void fuse_groups(Graph *graph) {
    fuse_excitations(graph);
    fuse_prologues(graph);
    fuse_rearrangements(graph);
    fuse_reductions(graph);
}

const Lowerings LOWERINGS = {
    {
        [OP_TRANSPOSE] = lower_transpose_of_new_axes,
        [OP_BIAS_ADD] = lower_per_channel,
        [OP_CHANNEL_PRELU] = lower_per_channel,
        [OP_BATCH_NORM] = lower_batch_norm,
        [OP_DROPOUT] = lower_dropout,
        [OP_CAST_LIKE] = lower_cast_like,
        [OP_QUANTIZE] = lower_quantize,
        [OP_DYNAMIC_QUANTIZE] = lower_dynamic_quantize,

        [OP_PRODUCT] = lower_product,
        [OP_QNN_PRODUCT] = lower_product,
        [OP_BLOCK_PRODUCT] = lower_block_product,
        [OP_CONV] = lower_padded_conv,
        [OP_QNN_CONV] = lower_conv,
        [OP_POOL] = lower_pool,
        [OP_ATTENTION] = lower_attention,
        [OP_RECURRENCE] = lower_recurrence,
        [OP_SVM] = lower_svm,
        [OP_TREE_ENSEMBLE] = lower_tree_ensemble,

        [OP_CONCATENATE] = lower_concatenate,
        [OP_SPLIT] = lower_split,
        [OP_STRIDED_SLICE] = lower_slice,
        [OP_DYN_STRIDED_SLICE] = lower_slice,
        [OP_RESHAPE] = lower_reshape,
        [OP_DYN_RESHAPE] = lower_reshape,
        [OP_SQUEEZE] = lower_squeeze,
        [OP_REGROUP_PIXELS] = lower_by_axes,
        [OP_SHAPE_OF] = lower_shape_of,
        [OP_LAYER_NORM] = lower_along_channels,
        [OP_RMS_NORM] = lower_along_channels,
        [OP_SOFTMAX] = lower_along_channels,
        [OP_MEAN] = lower_mean,
        [OP_MAX] = lower_reduction,
        [OP_MIN] = lower_reduction,
        [OP_SUM] = lower_reduction,
        [OP_PAD] = lower_by_axes,
        [OP_DYN_PAD] = lower_dynamic_pad,
        [OP_RESIZE] = lower_resize,
        [OP_RESAMPLE] = lower_resize,
        [OP_INSTANCE_NORM] = lower_group_norm,
        [OP_GROUP_NORM] = lower_group_norm,
    },
    lower_elementwise,
    fuse_groups,
    .absorb_gate = absorb_gate,
};
