#include "assembler/onnx/operators/domains/lookup.h"

#include <stdlib.h>

#include "assembler/onnx/operators/domains/learning.h"
#include "vm/value/real_order.h"

List list_attribute(OnnxNode *node, const char *name) {
    int64_t type = node_attribute_type(node, name);
    if (type == ATTRIBUTE_STRINGS) {
        Strings strings = node_strings(node, name);
        return (List){strings.count ? build_string_bytes(node, strings.items, strings.count) : NULL,
                      true};
    }
    if (type == ATTRIBUTE_FLOATS) {
        Reals reals = node_reals(node, name);
        return (List){reals.count ? build_reals(node, reals, DTYPE_FLOAT32) : NULL};
    }
    if (type != ATTRIBUTE_TENSOR) {
        return (List){build_attribute(node, name, DTYPE_INT64)};
    }
    IrValue *tensor = node_tensor(node, name);
    List list = {is_strings(tensor) ? tensor->operands[0] : tensor, is_strings(tensor)};
    if (tensor && (list.constant->kind != IR_CONSTANT || rank_of(tensor) != 1 + list.has_strings)) {
        node_refuse(node, "expected its attribute %s to be a vector", name);
    }
    return node->failed ? (List){0} : list;
}

List one_list(OnnxNode *node, const char *const *names) {
    List found = {0};
    for (const char *const *name = names; *name; name++) {
        List list = list_attribute(node, *name);
        if (list.constant && found.constant) {
            node_refuse(node, "cannot have both %s and another such list", *name);
        }
        found = list.constant ? list : found;
    }
    if (!found.constant) {
        node_refuse(node, "needs the attribute %s, or another such list", *names);
    }
    return found;
}

typedef struct Key {
    union {
        int64_t integer;
        double real;
        String string;
    };
    DType dtype;
    int64_t index; // in the model's list
} Key;

static int compare_key_values(const Key *a, const Key *b) {
    return a->dtype == DTYPE_UTF8    ? string_compare(a->string, b->string)
           : a->dtype == DTYPE_INT64 ? (a->integer > b->integer) - (a->integer < b->integer)
                                     : compare_reals(&a->real, &b->real);
}

// Of equal keys, the last counts, so it comes first.
static int compare_keys(const void *a, const void *b) {
    int order = compare_key_values(a, b);
    return order ? order : ((const Key *)a)->index < ((const Key *)b)->index ? 1 : -1;
}

static Key *sorted_keys(OnnxNode *node, const Tensor *list, DType dtype) {
    Key *keys = node_allocate(node, (size_t)list->dims[0], sizeof *keys);
    for (int64_t i = 0; keys && i < list->dims[0]; i++) {
        keys[i] = (Key){.dtype = dtype, i};
        if (dtype == DTYPE_UTF8) {
            keys[i].string = string_at(list, i);
        } else {
            dtype_convert(&keys[i], dtype,
                          (const char *)list->data + i * (int64_t)dtype_size(list->dtype),
                          list->dtype, 1);
        }
    }
    if (keys) {
        qsort(keys, (size_t)list->dims[0], sizeof *keys, compare_keys);
    }
    return keys;
}

IrValue *build_lookup(OnnxNode *node, IrValue *data, List list, IrValue **out_places) {
    if (node->failed || list.has_strings != is_strings(data)) {
        return node_refuse(node, "expected %s, but found %s",
                           list.has_strings ? "strings" : "numbers",
                           list.has_strings ? "numbers" : "strings");
    }
    const Tensor *given = &list.constant->tensor->tensor;
    bool has_reals = dtype_in(given->dtype, FLOATS) || dtype_in(dtype_of(data), FLOATS);
    DType dtype = list.has_strings ? DTYPE_UTF8 : has_reals ? DTYPE_FLOAT64 : DTYPE_INT64;
    size_t length = (size_t)given->dims[0];
    size_t size = list.has_strings ? (size_t)strings_width(given) : dtype_size(dtype);
    const Key *keys = sorted_keys(node, given, dtype);
    char *table = node_allocate(node, length, size);
    int64_t *indices = node_allocate(node, length + 1, sizeof *indices);
    int64_t *places = node_allocate(node, length, sizeof *places);
    if (!keys || !table || !indices || !places) {
        return NULL;
    }
    int64_t count = 0;
    for (size_t i = 0; i < length; i++) {
        if (i == 0 || compare_key_values(&keys[i - 1], &keys[i])) {
            memcpy(table + (size_t)count * size,
                   list.has_strings ? keys[i].string.bytes : (const void *)&keys[i], size);
            indices[count++] = keys[i].index;
        }
        places[keys[i].index] = indices[count - 1];
    }
    indices[count] = (int64_t)length;
    if (out_places) {
        *out_places = build_ints(node, places, length);
    }
    IrValue *sorted = build_constant(node, tensor_view(list.has_strings ? DTYPE_UINT8 : dtype,
                                                       1 + list.has_strings,
                                                       (int64_t[]){count, (int64_t)size}, table));
    IrValue *found = APPLY(node, "ml.lookup", build_cast(node, data, dtype),
                           list.has_strings ? APPLY(node, "strings.from_bytes", sorted) : sorted);
    return build_take(node, build_ints(node, indices, (size_t)count + 1), found, 0);
}
