// Codes that are packed into words, and weights that are packed into blocks.
#include "assembler/onnx/build.h"

// The node's bits are a radix with groups of one.
static void read_coding(OnnxNode *node, NamedAttr out_attrs[2]) {
    int64_t bits = node_int(node, "bits", 0);
    bool has_groups = node_has(node, "radix") && node_has(node, "group_size");
    if (node_has(node, "bits") ? bits < 1 || bits > 8 : !has_groups) {
        node_refuse(node, "needs either bits from 1 to 8, or radix and group_size");
        bits = 1;
    }
    out_attrs[0] = (NamedAttr){"radix", INT_VALUE(bits ? 1 << bits : node_int(node, "radix", 0))};
    out_attrs[1] = (NamedAttr){"group_size", INT_VALUE(bits ? 1 : node_int(node, "group_size", 0))};
}

static int packed_axis(OnnxNode *node) {
    return node_axis(node, node_int(node, "axis", -1), rank_of(node->in[0]));
}

static IrValue *translate_pack(OnnxNode *node) {
    NamedAttr attrs[4] = {
        [2] = {"dtype", DTYPE_VALUE(node_dtype(node, "output_type", DTYPE_UINT8))}};
    read_coding(node, attrs);
    IrValue *rows = build_move_axis(node, node->in[0], packed_axis(node), -1);
    return build_move_axis(node, APPLY_WITH(node, "pack_codes", attrs, rows), -1,
                           packed_axis(node));
}

static IrValue *translate_unpack(OnnxNode *node) {
    NamedAttr attrs[3] = {0};
    read_coding(node, attrs);
    IrValue *rows = build_move_axis(node, node->in[0], packed_axis(node), -1);
    return build_move_axis(node, APPLY_WITH(node, "unpack_codes", attrs, rows, node->in[1]), -1,
                           packed_axis(node));
}

static IrValue *translate_dequantize_packed(OnnxNode *node) {
    static const char PREFIX[] = "gguf:";
    const char *format = node_string(node, "format", "");
    if (strncmp(format, PREFIX, strlen(PREFIX)) != 0) {
        return node_refuse(node, "expected a format that starts with %s, but found \"%s\"", PREFIX,
                           format);
    }
    Ints shape = node_ints(node, "shape");
    if (!shape.count) {
        return node_refuse(node, "needs the attribute shape");
    }
    const NamedAttr *attrs = NAMED({"format", STRING_VALUE(format + strlen(PREFIX))},
                                   {"row_length", INT_VALUE(shape.items[shape.count - 1])});
    IrValue *elements = APPLY_WITH(node, "dequantize_gguf", attrs, node->in[0]);
    IrValue *shaped = APPLY_WITH(
        node, "reshape",
        NAMED({"newshape", LIST_VALUE(shape.items, shape.count)}, {"allowzero", BOOL_VALUE(true)}),
        elements);
    return build_cast(node, shaped, node_dtype(node, "output_dtype", DTYPE_FLOAT32));
}

const Translation packing_translations[] = {
    {"DequantizePacked", 29, 1, translate_dequantize_packed},
    {"Pack", 29, 1, translate_pack},
    {"Unpack", 29, 2, translate_unpack},
    {0},
};
