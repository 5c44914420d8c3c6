// ONNX's strings. A tensor of them has one more axis than the model states
// (vm/value/string_tensor.h).
#pragma once

#include "assembler/onnx/build.h"
#include "vm/value/string_tensor.h"

static inline bool is_strings(const IrValue *value) {
    return value && value->type->kind == TYPE_TENSOR && dtype_of(value) == DTYPE_UTF8;
}

// Empty if the attribute is absent.
Strings node_strings(OnnxNode *node, const char *name);

// A list of strings as a constant matrix of uint8, and as strings.
IrValue *build_string_bytes(OnnxNode *node, const char *const *strings, size_t count);
IrValue *build_strings(OnnxNode *node, const char *const *strings, size_t count);

// The entries of a list of numbers or strings at these indices.
IrValue *build_entries(OnnxNode *node, IrValue *list, IrValue *indices);

// A cast that may also be to or from strings.
IrValue *build_string_cast(OnnxNode *node, IrValue *data, DType dtype);

// The translator for a node, which is its row's unless strings call for another.
Translator *choose_translator(OnnxNode *node);
