#include "assembler/onnx/graph/deferred.h"

#include "assembler/onnx/file/tensors.h"
#include "assembler/onnx/graph/graph.h"

// Others are read at once, which also reports what is wrong with them.
static bool can_wait(const TensorProto *proto, DType *out_dtype) {
    const Integers *dims = &proto->dims;
    bool can = is_byte_type(proto->data_type, out_dtype) && dims->count && dims->count <= MAX_RANK;
    for (size_t i = 0; can && i < dims->count; i++) {
        can = dims->items[i] > 0;
    }
    return can && !dims_fault(*out_dtype, (int)dims->count, dims->items);
}

OnnxValue stored_value(OnnxScope *scope, const IrBuilder *builder, TensorProto *proto) {
    OnnxValue value = {0};
    if (can_wait(proto, &value.dtype)) {
        Deferred deferred = {
            proto, tensor_view(value.dtype, (int)proto->dims.count, proto->dims.items, NULL)};
        value.deferred = arena_copy(scope->importer->arena, &deferred, 1, sizeof deferred);
    } else {
        value = exact_value(import_tensor(scope->importer, builder, proto));
    }
    value.bits = sub_byte_bits(proto->data_type);
    return value;
}

bool settle_value(OnnxScope *scope, const IrBuilder *builder, OnnxValue *value) {
    const Deferred *deferred = value->deferred;
    if (!deferred) {
        return true;
    }
    value->deferred = NULL;
    value->value = import_tensor(scope->importer, builder, deferred->proto);
    if (value->value && deferred->dequantizer) {
        OnnxNode node = {*builder, .arena = scope->importer->arena, .proto = deferred->dequantizer,
                         .scope = scope};
        node.builder.span = node.proto->span;
        IrValue *reals = deferred->build(&node, value->value, &deferred->how);
        value->value = deferred->is_transposed ? build_move_axis(&node, reals, 1, 0) : reals;
    }
    return value->value;
}

IrValue *node_settle(OnnxNode *node, size_t input) {
    OnnxValue *given = &node->given[input];
    if (given->deferred && !node->failed) {
        settle_value(node->scope, &node->builder, given);
        IrValue *value = node_check(node, given->value);
        node->in[input] =
            node->translation->precision == COMPUTES ? build_widened(node, value) : value;
    }
    return node->in[input];
}

IrValue *node_defer(OnnxNode *node, Deferred deferred) {
    node->deferred = node_allocate(node, 1, sizeof deferred);
    if (node->deferred) {
        *node->deferred = deferred;
    }
    return NULL;
}

const Deferred *deferred_integers(const OnnxNode *node, size_t input) {
    const Deferred *deferred = node->given[input].deferred;
    return deferred && !deferred->dequantizer ? deferred : NULL;
}

const Deferred *deferred_reals(const OnnxNode *node, size_t input) {
    const Deferred *deferred = node->given[input].deferred;
    return deferred && deferred->dequantizer ? deferred : NULL;
}
