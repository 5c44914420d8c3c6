// The operators that look numbers or strings up in a table.
#include <stdlib.h>

#include "assembler/onnx/operators/domains/learning.h"
#include "assembler/onnx/string_forms.h"
#include "vm/value/real_order.h"

// A constant list. Strings are a matrix of their bytes.
typedef struct List {
    IrValue *constant; // NULL if the node has none
    bool has_strings;
} List;

static int64_t length_of(List list) { return list.constant ? dim_of(list.constant, 0) : 0; }

static List list_attribute(OnnxNode *node, const char *name) {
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

// The one of these attributes that the node has.
static List one_list(OnnxNode *node, const char *const *names) {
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

// Where each element of the data is in the list, or the list's length if it is not there. If
// `out_places` is not NULL, it gets the same for the list's own entries.
static IrValue *build_lookup(OnnxNode *node, IrValue *data, List list, IrValue **out_places) {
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

static List read_default(OnnxNode *node, List values) {
    const char *string = node_string(node, "default_string", "_Unused");
    int64_t integer = node_int(node, "default_int64", -1);
    double real = node_real(node, "default_float", -0.0);
    List given = list_attribute(node, "default_tensor");
    DType dtype = dtype_of(values.constant);
    if (given.constant && (length_of(given) != 1 || given.has_strings != values.has_strings)) {
        node_refuse(node, "expected default_tensor to have one element, of the values' type");
    }
    if (given.constant) {
        return given;
    }
    return values.has_strings        ? (List){build_string_bytes(node, &string, 1), true}
           : dtype_in(dtype, FLOATS) ? (List){build_reals(node, (Reals){&real, 1}, dtype)}
                                     : (List){build_ints(node, &integer, 1)};
}

// The values, and then the default.
static IrValue *build_choices(OnnxNode *node, List values) {
    IrValue *parts[] = {values.constant, read_default(node, values).constant};
    int64_t width = max_int(dim_of(parts[0], 1), dim_of(parts[1], 1));
    for (int i = 0; i < 2; i++) {
        parts[i] = values.has_strings
                       ? build_lengthened(node, parts[i], 1, build_int(node, width), 0)
                       : build_cast(node, parts[i], dtype_of(values.constant));
    }
    IrValue *choices = build_concat(node, 0, parts, 2);
    return values.has_strings ? APPLY(node, "strings.from_bytes", choices) : choices;
}

static IrValue *build_mapping(OnnxNode *node, List keys, List values) {
    if (length_of(keys) != length_of(values)) {
        return node_refuse(node,
                           "expected a value for each of its %" PRId64 " keys, but found %" PRId64,
                           length_of(keys), length_of(values));
    }
    return build_entries(node, build_choices(node, values),
                         build_lookup(node, node->in[0], keys, NULL));
}

// Maps strings to the integers, or integers to the strings.
static IrValue *build_either_way(OnnxNode *node, List strings, List integers) {
    return is_strings(node->in[0]) ? build_mapping(node, strings, integers)
                                   : build_mapping(node, integers, strings);
}

static IrValue *translate_category_mapper(OnnxNode *node) {
    List strings = one_list(node, CHOICES("cats_strings"));
    return build_either_way(node, strings, one_list(node, CHOICES("cats_int64s")));
}

static IrValue *translate_label_encoder(OnnxNode *node) {
    if (!node_has(node, "classes_strings")) {
        List keys =
            one_list(node, CHOICES("keys_int64s", "keys_floats", "keys_strings", "keys_tensor"));
        return build_mapping(node, keys,
                             one_list(node, CHOICES("values_int64s", "values_floats",
                                                    "values_strings", "values_tensor")));
    }
    List classes = one_list(node, CHOICES("classes_strings"));
    return build_either_way(node, classes, (List){build_indices(node, length_of(classes))});
}

// Floats are truncated, as by a cast, but one that is not finite is in no category.
static IrValue *translate_one_hot_encoder(OnnxNode *node) {
    List categories = one_list(node, CHOICES("cats_int64s", "cats_strings"));
    IrValue *data = node->in[0];
    if (dtype_in(dtype_of(data), FLOATS)) {
        data = APPLY(node, "trunc", data);
    }
    IrValue *places = NULL;
    IrValue *found = build_lookup(node, data, categories, &places);
    if (!node_int(node, "zeros", 1)) {
        build_require(node, build_with_real(node, "less", found, (double)length_of(categories)),
                      "found a category that it does not know");
    }
    return build_cast(node, APPLY(node, "equal", build_unsqueeze(node, found, -1, 1), places),
                      DTYPE_FLOAT32);
}

static IrValue *translate_string_concat(OnnxNode *node) {
    return is_strings(node->in[0]) && is_strings(node->in[1])
               ? APPLY(node, "strings.concatenate", node->in[0], node->in[1])
               : node_refuse(node, "expected strings, but found numbers");
}

const Translation encoders_translations[] = {
    {"ai.onnx.ml.CategoryMapper", 0, 1, translate_category_mapper, .takes_strings = true},
    {"ai.onnx.ml.LabelEncoder", 0, 1, translate_label_encoder, .takes_strings = true},
    {"ai.onnx.ml.OneHotEncoder", 0, 1, translate_one_hot_encoder, .takes_strings = true},
    {"StringConcat", 20, 2, translate_string_concat, .takes_strings = true},
    {0},
};
