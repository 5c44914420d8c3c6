#include "assembler/onnx/graph/sub_byte.h"

#include "assembler/onnx/build.h"
#include "assembler/onnx/file/tensors.h"

static const char *const *const MOVERS =
    CHOICES("Flatten", "Identity", "Pad", "Reshape", "Squeeze", "Transpose", "Unsqueeze");
static const char *const *const READERS =
    CHOICES("Cast", "CastLike", "DequantizeLinear", "GatherBlockQuantized", "QuantizeLinear",
            "Shape", "Size");

static bool is_among(const OnnxNode *node, const char *const *op_types) {
    while (*op_types && strcmp(*op_types, node->proto->op_type) != 0) {
        op_types++;
    }
    return *op_types;
}

void follow_sub_bytes(OnnxNode *node) {
    for (size_t i = 0; i < node->in_count; i++) {
        int bits = node->given[i].bits;
        if (bits && is_among(node, MOVERS)) {
            node->out_bits = node->given[0].bits;
        } else if (bits && !is_among(node, READERS)) {
            node_refuse(node, "is not supported with integers of %d bits", bits);
        }
    }
}

DType node_output_dtype(OnnxNode *node, const char *name, DType fallback) {
    int64_t data_type = node_int(node, name, 0);
    DType dtype;
    node->out_bits = data_type ? sub_byte_bits(data_type) : node->out_bits;
    return is_byte_type(data_type, &dtype) ? dtype : node_dtype(node, name, fallback);
}

IrValue *build_wrapped(OnnxNode *node, IrValue *bytes) {
    int spare = 8 - node->out_bits;
    return node->out_bits
               ? build_with_real(node, "right_shift",
                                 build_with_real(node, "left_shift", bytes, spare), spare)
               : bytes;
}

IrValue *build_saturated(OnnxNode *node, IrValue *bytes) {
    if (!node->out_bits) {
        return bytes;
    }
    int lowest = dtype_of(bytes) == DTYPE_INT8 ? -(1 << (node->out_bits - 1)) : 0;
    int highest = lowest + (1 << node->out_bits) - 1;
    return APPLY_WITH(node, "clip",
                      NAMED({"a_min", REAL_VALUE(lowest)}, {"a_max", REAL_VALUE(highest)}), bytes);
}
