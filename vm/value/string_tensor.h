// Tensors of strings. Their dtype is utf8, and their last axis, which is never empty, holds each
// string's bytes and then zeros. As in NumPy, a string cannot end with a null character.
#pragma once

#include "vm/value/tensor.h"

typedef struct String {
    const char *bytes;
    size_t size;
} String;

static inline int64_t strings_width(const Tensor *strings) {
    return strings->dims[strings->rank - 1];
}

// The dimensions without the last.
static inline Tensor strings_outline(const Tensor *strings) {
    return tensor_view(DTYPE_UINT8, strings->rank - 1, strings->dims, NULL);
}

static inline String string_at(const Tensor *strings, int64_t index) {
    String string = {(const char *)strings->data + index * strings_width(strings),
                     (size_t)strings_width(strings)};
    while (string.size && !string.bytes[string.size - 1]) {
        string.size--;
    }
    return string;
}

// By bytes, which is also by code points.
static inline int string_compare(String a, String b) {
    int order = memcmp(a.bytes, b.bytes, a.size < b.size ? a.size : b.size);
    return order ? order : (a.size > b.size) - (a.size < b.size);
}
