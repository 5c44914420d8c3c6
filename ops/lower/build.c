#include "ops/lower/build.h"

Wire *add_binary(Graph *graph, OpId id, Wire *a, Wire *b) {
    return graph_call(graph, id, (Wire *[]){a, b}, 2, NULL);
}

Wire *add_cast(Graph *graph, Wire *wire, DType dtype) {
    return graph_call(graph, OP_CAST, &wire, 1, NAMED({"dtype", DTYPE_VALUE(dtype)}));
}

Wire *add_scalar(Graph *graph, DType dtype, double value) {
    TensorObject *scalar = tensor_create(graph->context, dtype, 0, NULL);
    if (scalar) {
        element_set_real(scalar->tensor.data, dtype, 0, value);
    }
    return graph_constant(graph, scalar);
}

Wire *add_new_axes(Graph *graph, Wire *wire, int axis, int count) {
    return count ? graph_call(graph, OP_EXPAND_DIMS, &wire, 1,
                              NAMED({"axis", INT_VALUE(axis)}, {"num_newaxis", INT_VALUE(count)}))
                 : wire;
}

Wire *add_transpose(Graph *graph, Wire *wire, const int64_t *axes) {
    return wire ? graph_call(graph, OP_TRANSPOSE, &wire, 1,
                             NAMED({"axes", LIST_VALUE(axes, wire->tensor.rank)}))
                : NULL;
}

Wire *add_like(Graph *graph, const Op *op, const Node *node, const char *without, Wire *const *in,
               int count) {
    int size = schema_size(node->op->attrs);
    NamedAttr *attrs = graph_keep(graph, (size_t)size + 1, sizeof *attrs);
    for (int i = 0, kept = 0; attrs && i < size; i++) {
        if (strcmp(node->op->attrs[i].name, without) != 0) {
            attrs[kept++] = (NamedAttr){node->op->attrs[i].name, node->attrs[i]};
        }
    }
    return attrs ? graph_apply(graph, op, in, count, attrs) : NULL;
}

bool lower_in_float32(Graph *graph, const Node *node, Wire **results) {
    DType data = node->in[0]->tensor.dtype;
    DType dtype = node->in[1]->tensor.dtype;
    DType result = node->out[0]->tensor.dtype;
    if (!dtype_in(dtype, HALVES) || (data != dtype && data != DTYPE_FLOAT32) ||
        (result != data && result != DTYPE_FLOAT32)) {
        return false;
    }
    Wire **in = graph_keep(graph, (size_t)node->in_count, sizeof(Wire *));
    for (int i = 0; in && i < node->in_count; i++) {
        in[i] = node->in[i]->tensor.dtype == dtype ? add_cast(graph, node->in[i], DTYPE_FLOAT32)
                                                   : node->in[i];
    }
    Wire *wide = in ? add_like(graph, node->op, node, "out_dtype", in, node->in_count) : NULL;
    results[0] = result == DTYPE_FLOAT32 ? wide : add_cast(graph, wide, result);
    return true;
}

bool is_all_float32(const Node *node) {
    bool all = node->out[0]->tensor.dtype == DTYPE_FLOAT32;
    for (int i = 0; i < node->in_count; i++) {
        all &= node->in[i]->tensor.dtype == DTYPE_FLOAT32;
    }
    return all;
}
