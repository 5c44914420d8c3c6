// The operators that turn categories into numbers, or back.
#include "assembler/onnx/operators/domains/learning.h"
#include "assembler/onnx/operators/domains/lookup.h"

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

static IrValue *translate_murmur_hash(OnnxNode *node) {
    IrValue *hashes = APPLY_WITH(
        node, "ml.murmur3", NAMED({"seed", INT_VALUE(node_int(node, "seed", 0))}), node->in[0]);
    return build_cast(node, hashes,
                      node_int(node, "positive", 1) == 1 ? DTYPE_UINT32 : DTYPE_INT32);
}

const Translation encoders_translations[] = {
    {"ai.onnx.ml.CategoryMapper", 0, 1, translate_category_mapper, .takes_strings = true},
    {"ai.onnx.ml.LabelEncoder", 0, 1, translate_label_encoder, .takes_strings = true},
    {"ai.onnx.ml.OneHotEncoder", 0, 1, translate_one_hot_encoder, .takes_strings = true},
    {"com.microsoft.MurmurHash3", 0, 1, translate_murmur_hash, .takes_strings = true},
    {0},
};
