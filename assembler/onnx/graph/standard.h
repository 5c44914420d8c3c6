// Lets a translation apply a standard operator, for fused operators and for old forms.
#pragma once

#include "assembler/onnx/node.h"

typedef struct Standard {
    const char *op_type;
    int opset;                    // 0 for the newest
    const Attributes *attributes; // NULL for the node's own
    IrValue **outputs;            // at least MIN_NODE_SLOTS. NULL for the node's own
} Standard;

// Gives its first output. Inputs that are left out are NULL.
IrValue *build_standard(OnnxNode *node, Standard standard, IrValue *const *inputs, size_t count);

static inline AttributeProto real_attribute(const char *name, double real) {
    return (AttributeProto){name, "", ATTRIBUTE_FLOAT, .real = real};
}

static inline AttributeProto int_attribute(const char *name, int64_t integer) {
    return (AttributeProto){name, "", ATTRIBUTE_INT, .integer = integer};
}

static inline AttributeProto ints_attribute(const char *name, Ints list) {
    return (AttributeProto){name, "", ATTRIBUTE_INTS,
                            .ints = {(int64_t *)list.items, (size_t)list.count}};
}

static inline AttributeProto string_attribute(const char *name, const char *string) {
    return (AttributeProto){name, "", ATTRIBUTE_STRING, .string = string};
}

#define ATTRIBUTES(...)                                                                            \
    &(Attributes) { (AttributeProto[]){__VA_ARGS__}, LIST_LENGTH(AttributeProto, __VA_ARGS__) }

// The translator of a row that is another name for the standard operator `op`.
IrValue *translate_as_standard(OnnxNode *node);
