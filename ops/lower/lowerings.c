#include "ops/lower/lowerings.h"

#include "kernels/conv/sliding.h"
#include "ops/elementwise/channel.h"
#include "ops/elementwise/operation.h"
#include "ops/lower/channels_last.h"
#include "ops/lower/routes.h"
#include "ops/lower/tuned.h"
#include "vm/value/broadcast.h"

// A vector, shaped so that it broadcasts along the axis that the node's attribute names.
static Wire *along_axis(Graph *graph, const Node *node, Wire *vector) {
    OpCall call = node_call(graph, node);
    int axis = 0;
    if (graph->failed || !channel_axis(&call, &axis)) {
        return NULL;
    }
    int trailing = call.in[0].rank - 1 - axis;
    return trailing
               ? graph_call(graph, "expand_dims", &vector, 1,
                            NAMED({"axis", INT_VALUE(1)}, {"num_newaxis", INT_VALUE(trailing)}))
               : vector;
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

static Wire *binary(Graph *graph, const char *name, Wire *a, Wire *b) {
    return graph_call(graph, name, (Wire *[]){a, b}, 2, NULL);
}

static void lower_per_channel(Graph *graph, const Node *node, Wire **results) {
    const char *name = strcmp(node->op->name, "nn.bias_add") == 0 ? "add" : "prelu";
    if (channels_are_known(graph, node)) {
        results[0] = binary(graph, name, node->in[0], along_axis(graph, node, node->in[1]));
    }
}

static void scale_shift_loop(void *out, const void *const *in, size_t count,
                             const ElementKernel *self) {
    (void)self;
    sliding_kernels()->scale_shift(out, in[0], in[1], in[2], (int64_t)count);
}

static bool choose_scale_shift(const OpCall *call, ElementKernel *out_kernel) {
    (void)call;
    *out_kernel = (ElementKernel){scale_shift_loop};
    return true;
}

const Op SCALE_SHIFT = {
    "scale_shift",
    .operands = OPERANDS({"data", 1 << DTYPE_FLOAT32}, {"scale", 1 << DTYPE_FLOAT32},
                         {"shift", 1 << DTYPE_FLOAT32}),
    .shape = shape_elementwise,
    .kernel = kernel_elementwise,
    .fusion = FUSION_ELEMENTWISE,
    .choose = choose_scale_shift,
};

static Wire *scalar(Graph *graph, double value) {
    TensorObject *tensor = tensor_create(graph->context, DTYPE_FLOAT32, 0, NULL);
    if (tensor) {
        element_set_real(tensor->tensor.data, DTYPE_FLOAT32, 0, value);
    }
    return graph_constant(graph, tensor);
}

static void lower_batch_norm(Graph *graph, const Node *node, Wire **results) {
    enum { DATA, GAMMA, BETA, MEAN, VARIANCE };
    Wire *const *in = node->in;
    if (in[DATA]->tensor.dtype != DTYPE_FLOAT32 || !channels_are_known(graph, node)) {
        return;
    }
    OpCall call = node_call(graph, node);
    Wire *spread = binary(graph, "add", in[VARIANCE], scalar(graph, attr_real(&call, "epsilon")));
    Wire *scale = binary(graph, "divide", attr_bool(&call, "scale") ? in[GAMMA] : scalar(graph, 1),
                         graph_call(graph, "sqrt", &spread, 1, NULL));
    Wire *shift =
        binary(graph, "subtract", attr_bool(&call, "center") ? in[BETA] : scalar(graph, 0),
               binary(graph, "multiply", in[MEAN], scale));
    Wire *operands[] = {in[DATA], along_axis(graph, node, scale), along_axis(graph, node, shift)};
    results[0] = graph_apply(graph, &SCALE_SHIFT, operands, 3, NULL);
    results[1] = in[MEAN];
    results[2] = in[VARIANCE];
}

static void lower_dropout(Graph *graph, const Node *node, Wire **results) {
    results[0] = node->in[0];
    results[1] = graph_call(graph, "ones_like", node->in, 1, NULL);
}

static void lower_cast_like(Graph *graph, const Node *node, Wire **results) {
    results[0] = graph_call(graph, "cast", node->in, 1,
                            NAMED({"dtype", DTYPE_VALUE(node->in[1]->tensor.dtype)}));
}

const Lowering LOWERINGS[] = {
    {"*", lower_elementwise},
    {"transpose", lower_transpose},
    {"nn.bias_add", lower_per_channel},
    {"nn.prelu", lower_per_channel},
    {"nn.batch_norm", lower_batch_norm},
    {"nn.dropout", lower_dropout},
    {"cast_like", lower_cast_like},

    {"nn.dense", route_product},
    {"nn.matmul", route_product},
    {"nn.batch_matmul", route_product},
    {"matmul", route_product},
    {"qnn.dense", lower_integer_product},
    {"nn.attention", route_attention},
    {"nn.rnn", route_recurrence},
    {"nn.gru", route_recurrence},
    {"nn.lstm", route_recurrence},

    {"nn.conv1d", route_conv},
    {"nn.conv2d", route_conv},
    {"nn.conv3d", route_conv},
    {"nn.conv1d_transpose", route_conv},
    {"nn.conv2d_transpose", route_conv},
    {"qnn.conv2d", lower_integer_conv},

    {"nn.max_pool1d", lower_pool},
    {"nn.max_pool2d", lower_pool},
    {"nn.avg_pool1d", lower_pool},
    {"nn.avg_pool2d", lower_pool},
    {"nn.global_max_pool2d", lower_pool},
    {"nn.global_avg_pool2d", lower_pool},
    {"nn.adaptive_max_pool2d", lower_pool},
    {"nn.adaptive_avg_pool2d", lower_pool},

    {"concatenate", lower_by_axes},
    {"split", lower_by_axes},
    {"mean", lower_by_axes},
    {"max", lower_by_axes},
    {"nn.pad", lower_by_axes},
    {"nn.upsampling", lower_by_axes},
    {"image.resize2d", lower_by_axes},
    {"image.resample", lower_by_axes},
    {0},
};
