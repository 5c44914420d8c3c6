#include "assembler/onnx/string_forms.h"

#include "assembler/onnx/file/tensors.h"

Strings node_strings(OnnxNode *node, const char *name) {
    const AttributeProto *list = node_attribute(node, name, ATTRIBUTE_STRINGS);
    return list ? list->strings : (Strings){0};
}

IrValue *build_string_bytes(OnnxNode *node, const char *const *strings, size_t count) {
    int64_t dims[] = {(int64_t)count, 1};
    for (size_t i = 0; i < count; i++) {
        dims[1] = max_int(dims[1], (int64_t)strlen(strings[i]));
    }
    char *bytes = node_allocate(node, count, (size_t)dims[1]);
    for (size_t i = 0; bytes && i < count; i++) {
        strncpy(bytes + i * (size_t)dims[1], strings[i], (size_t)dims[1]);
    }
    return build_constant(node, tensor_view(DTYPE_UINT8, 2, dims, bytes));
}

IrValue *build_strings(OnnxNode *node, const char *const *strings, size_t count) {
    return APPLY(node, "strings.from_bytes", build_string_bytes(node, strings, count));
}

IrValue *build_entries(OnnxNode *node, IrValue *list, IrValue *indices) {
    return is_strings(list) ? APPLY(node, "strings.take", build_tuple(node, &list, 1),
                                    build_cast(node, indices, DTYPE_INT64))
                            : build_take(node, list, indices, 0);
}

IrValue *build_string_cast(OnnxNode *node, IrValue *data, DType dtype) {
    if (is_strings(data) == (dtype == DTYPE_UTF8)) {
        return build_cast(node, data, dtype);
    }
    return is_strings(data)
               ? APPLY_WITH(node, "strings.parse", NAMED({"dtype", DTYPE_VALUE(dtype)}), data)
               : APPLY(node, "strings.format", data);
}

// Replaces each input of strings with their positions, and gives the inputs that were replaced.
static IrValue *take_positions(OnnxNode *node) {
    IrValue **sources = node_allocate(node, node->in_count, sizeof(IrValue *));
    int64_t count = 0;
    for (size_t i = 0; i < node->in_count; i++) {
        count += is_strings(node->in[i]);
    }
    for (size_t i = 0, source = 0; sources && i < node->in_count; i++) {
        if (is_strings(node->in[i])) {
            sources[source] = node->in[i];
            node->in[i] =
                APPLY_WITH(node, "strings.positions",
                           NAMED({"first", INT_VALUE((int64_t)source)}, {"step", INT_VALUE(count)}),
                           node->in[i]);
            source++;
        }
    }
    return build_tuple(node, sources, (size_t)count);
}

static IrValue *measure_strings(OnnxNode *node) {
    return take_positions(node) ? node->translation->translate(node) : NULL;
}

// Whether the operator moves the elements of this input.
static bool is_moved(const char *op_type, size_t input) {
    return strcmp(op_type, "Concat") == 0 ||
           (strcmp(op_type, "Where") == 0 ? input > 0
            : strcmp(op_type, "OneHot") == 0
                ? input == 2
                : input == 0 ||
                      (input == 2 && strncmp(op_type, "Scatter", strlen("Scatter")) == 0));
}

static IrValue *move_strings(OnnxNode *node) {
    if (node_has(node, "reduction") && strcmp(node_string(node, "reduction", ""), "none") != 0) {
        return node_refuse(node, "cannot reduce strings");
    }
    for (size_t i = 0; i < node->in_count; i++) {
        bool is_data = is_moved(node->proto->op_type, i);
        if (node->in[i] && is_strings(node->in[i]) != is_data) {
            return node_refuse(node, "expected input %zu to have %s", i,
                               is_data ? "strings" : "numbers");
        }
    }
    IrValue *sources = take_positions(node);
    node->out[0] = sources ? node->translation->translate(node) : NULL;
    for (size_t i = 0; i < node->out_count; i++) {
        node->out[i] = node->out[i] ? APPLY(node, "strings.take", sources, node->out[i]) : NULL;
    }
    return node->out[0];
}

static IrValue *compare_strings(OnnxNode *node) {
    return is_strings(node->in[0]) && is_strings(node->in[1])
               ? APPLY(node, "strings.equal", node->in[0], node->in[1])
               : node_refuse(node, "cannot compare strings with numbers");
}

static IrValue *cast_strings(OnnxNode *node) {
    DType dtype = node->in[1] ? dtype_of(node->in[1]) : node_dtype(node, "to", DTYPE_FLOAT32);
    node_ignore(node, "saturate"); // these are for float8
    node_ignore(node, "round_mode");
    return build_string_cast(node, node->in[0], dtype);
}

static IrValue *refuse_strings(OnnxNode *node) {
    return node_refuse(node, "is not supported with strings");
}

Translator *choose_translator(OnnxNode *node) {
    static const struct {
        const char *op_type;
        Translator *translate;
    } FORMS[] = {
        {"Cast", cast_strings},
        {"CastLike", cast_strings},
        {"Equal", compare_strings},
        {"Shape", measure_strings},
        {"Size", measure_strings},
        {"Compress", move_strings},
        {"Concat", move_strings},
        {"Expand", move_strings},
        {"Flatten", move_strings},
        {"Gather", move_strings},
        {"GatherElements", move_strings},
        {"GatherND", move_strings},
        {"Reshape", move_strings},
        {"ReverseSequence", move_strings},
        {"Slice", move_strings},
        {"Split", move_strings},
        {"Squeeze", move_strings},
        {"Tile", move_strings},
        {"Transpose", move_strings},
        {"Unsqueeze", move_strings},
        {"OneHot", move_strings},
        {"Scatter", move_strings},
        {"ScatterElements", move_strings},
        {"ScatterND", move_strings},
        {"Where", move_strings},
        {"ai.onnx.ml.ArrayFeatureExtractor", move_strings},
    };
    const Translation *row = node->translation;
    bool has_strings = strcmp(row->op_type, "Cast") == 0 && node_int(node, "to", 0) == ONNX_STRING;
    for (size_t i = 0; i < node->in_count; i++) {
        has_strings |= is_strings(node->in[i]);
    }
    if (!has_strings || row->takes_strings || row->takes_sequences) {
        return row->translate;
    }
    for (size_t i = 0; i < COUNT_OF(FORMS); i++) {
        if (strcmp(FORMS[i].op_type, row->op_type) == 0) {
            return FORMS[i].translate;
        }
    }
    return refuse_strings;
}
