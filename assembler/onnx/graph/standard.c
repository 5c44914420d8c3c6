#include "assembler/onnx/graph/standard.h"

#include "assembler/onnx/graph/graph.h"

IrValue *build_standard(OnnxNode *node, Standard standard, IrValue *const *inputs, size_t count) {
    OnnxNode inner = *node;
    NodeProto proto = *node->proto;
    inner.opset = standard.opset ? standard.opset : NEWEST_OPSET;
    inner.translation =
        find_translation(node->scope->importer,
                         &(NodeProto){.op_type = standard.op_type, .domain = ""}, inner.opset);
    inner.in_count = count;
    inner.in = node_allocate(node, count + MIN_NODE_SLOTS, sizeof(IrValue *));
    inner.given = node_allocate(node, count + MIN_NODE_SLOTS, sizeof(OnnxValue));
    if (standard.outputs) {
        inner.out = standard.outputs;
        inner.out_dtypes = node_allocate(node, node->out_count + MIN_NODE_SLOTS, sizeof(DType));
    }
    if (standard.attributes) {
        proto.attributes = *standard.attributes;
        inner.proto = &proto;
        inner.has_read = node_allocate(node, proto.attributes.count, sizeof(bool));
    }
    for (size_t i = 0; !node->failed && (i < count || i < (size_t)inner.translation->inputs); i++) {
        inner.in[i] = i < count ? inputs[i] : NULL;
        inner.given[i] = i < node->in_count && inner.in[i] == node->in[i]
                             ? node->given[i]
                             : exact_value(inner.in[i]);
        if (i < (size_t)inner.translation->inputs) {
            node_check(node, inner.in[i]);
        }
    }
    if (node->failed) {
        return NULL;
    }
    IrValue *result = inner.translation->translate(&inner);
    node->failed = inner.failed;
    return result;
}

IrValue *translate_as_standard(OnnxNode *node) {
    return build_standard(node, (Standard){node->translation->op}, node->in, node->in_count);
}
