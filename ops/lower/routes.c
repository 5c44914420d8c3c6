#include "ops/lower/routes.h"

#include "ops/lower/channels_last.h"
#include "ops/lower/image/image.h"
#include "ops/lower/lowerings.h"
#include "ops/nn/product.h"
#include "ops/nn/recurrent/recurrence.h"

Wire *add_cast(Graph *graph, Wire *wire, DType dtype) {
    return graph_call(graph, "cast", &wire, 1, NAMED({"dtype", DTYPE_VALUE(dtype)}));
}

Wire *add_zero(Graph *graph, DType dtype) {
    TensorObject *zero = tensor_create(graph->context, dtype, 0, NULL);
    if (zero) {
        element_set_int(zero->tensor.data, dtype, 0, 0);
    }
    return graph_constant(graph, zero);
}

Wire *add_byte_product(Graph *graph, Wire *data, Wire *weights, Wire *const *zeros) {
    Wire *unread = add_zero(graph, DTYPE_FLOAT32);
    Wire *in[] = {data, weights, zeros[0], zeros[1], unread, unread};
    return graph_call(graph, "qnn.dense", in, COUNT_OF(in),
                      NAMED({"out_dtype", DTYPE_VALUE(DTYPE_INT32)}));
}

bool has_constant_bytes(const Node *node) {

    const Tensor *weights = &node->in[1]->tensor;
    return dtype_in(node->in[0]->tensor.dtype, BYTES) && dtype_in(weights->dtype, BYTES) &&
           node->out[0]->tensor.dtype == DTYPE_INT32 && weights->data && weights->count > 0;
}

Wire *add_like(Graph *graph, const char *name, const Node *node, Wire *const *in, int count) {
    int size = schema_size(node->op->attrs);
    NamedAttr *attrs = graph_keep(graph, (size_t)size + 1, sizeof *attrs);
    for (int i = 0, kept = 0; attrs && i < size; i++) {
        if (strcmp(node->op->attrs[i].name, "out_dtype") != 0) {
            attrs[kept++] = (NamedAttr){node->op->attrs[i].name, node->attrs[i]};
        }
    }
    return attrs ? graph_call(graph, name, in, count, attrs) : NULL;
}

// The 16-bit floats are summed in float32 on any path. This way their weights are converted once.
static bool widen_halves(Graph *graph, const Node *node, Wire **results) {
    DType dtype = node->in[0]->tensor.dtype;
    DType result = node->out[0]->tensor.dtype;
    if (!dtype_in(dtype, HALVES) || node->in[1]->tensor.dtype != dtype ||
        (result != dtype && result != DTYPE_FLOAT32)) {
        return false;
    }
    Wire **in = graph_keep(graph, (size_t)node->in_count, sizeof(Wire *));
    for (int i = 0; in && i < node->in_count; i++) {
        in[i] = node->in[i]->tensor.dtype == dtype ? add_cast(graph, node->in[i], DTYPE_FLOAT32)
                                                   : node->in[i];
    }
    Wire *wide = in ? add_like(graph, node->op->name, node, in, node->in_count) : NULL;
    results[0] = result == DTYPE_FLOAT32 ? wide : add_cast(graph, wide, result);
    return true;
}

// Packing is wasted on a lone column, and on a right-hand side that few rows use before it changes.
static bool is_better_unpacked(Graph *graph, const Node *node) {
    enum { FEW_ROWS = 48 };
    OpCall call = node_call(graph, node);
    Product product;
    if (graph->failed || !node->is_static || !product_geometry(&call, &product) ||
        !product.columns) {
        return false;
    }
    int64_t matrices = dims_product(product.b_batch.dims, product.b_batch.rank);
    int64_t rows = node->out[0]->tensor.count / product.columns / max_int(matrices, 1);
    return product.columns == 1 || (!node->in[1]->constant && rows < FEW_ROWS);
}

void route_product(Graph *graph, const Node *node, Wire **results) {
    const Tensor *data = &node->in[0]->tensor;
    if (node->op->variant == PRODUCT_DENSE && has_constant_bytes(node) &&
        dim_is_known(data->dims[data->rank - 1])) {
        Wire *zero = add_zero(graph, DTYPE_INT32);
        results[0] = add_byte_product(graph, node->in[0], node->in[1], (Wire *[]){zero, zero});
    } else if (!widen_halves(graph, node, results) && !is_better_unpacked(graph, node)) {
        lower_product(graph, node, results);
    }
}

// The tuned kernels fill their vectors with channels, and the others with pixels.
static bool is_better_by_pixels(const Node *node, const Conv *conv) {
    enum { FEW_OUTPUTS = 8, FEW_INPUTS = 24 };
    if (conv->is_transposed) {
        return conv->in_channels < FEW_INPUTS;
    }
    if (is_sliding(conv)) {
        return conv->out_channels < FEW_OUTPUTS;
    }
    if (conv->groups == 1 && axis_from_end(&conv->window, 1).stride > 2) {
        return false;
    }
    const Wire *weights = node->in[1];
    bool is_light = conv->in_channels < FEW_INPUTS &&
                    weights->tensor.count == dim_multiply(conv->in_channels, conv->out_channels);
    int64_t outputs = conv->out_channels / conv->groups;
    if (is_channels_first(&conv->data) && has_channels_last_form(node->in[0])) {
        // Leaving the layout of its neighbours must also repay two transposes.
        return outputs <= FEW_OUTPUTS / 2 && axis_from_end(&conv->window, 1).kernel > 1;
    }
    return outputs < FEW_OUTPUTS || (is_channels_first(&conv->data) &&
                                     (outputs < 2 * FEW_OUTPUTS || is_light || !weights->constant));
}

void route_conv(Graph *graph, const Node *node, Wire **results) {
    if (has_constant_bytes(node)) {
        lower_integer_conv(graph, node, results);
        return;
    }
    OpCall call = node_call(graph, node);
    Conv conv;
    if (graph->failed || widen_halves(graph, node, results) || !conv_geometry(&call, &conv) ||
        (tensor_is_static(&node->in[1]->tensor) && is_better_by_pixels(node, &conv))) {
        return;
    }
    (conv.is_transposed ? lower_transposed_conv : lower_conv)(graph, node, results);
}

void route_attention(Graph *graph, const Node *node, Wire **results) {
    if (!widen_halves(graph, node, results)) {
        lower_attention(graph, node, results);
    }
}

// The engine converts the other operands itself.
void route_recurrence(Graph *graph, const Node *node, Wire **results) {
    Wire *in[MAX_RECURRENCE_OPERANDS];
    memcpy(in, node->in, (size_t)node->in_count * sizeof(Wire *));
    Wire **weights = &in[RECURRENCE_WEIGHTS];
    if (dtype_in((*weights)->tensor.dtype, HALVES) && (*weights)->constant) {
        *weights = add_cast(graph, *weights, DTYPE_FLOAT32);
    }
    Node widened = *node;
    widened.in = in;
    if (*weights) {
        lower_recurrence(graph, &widened, results);
    }
}
