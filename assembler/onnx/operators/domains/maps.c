// The operators on maps. One that is an input is a tuple of its keys and its values, and a
// sequence of them that is an output is the matrix of their values.
#include "assembler/onnx/operators/domains/learning.h"
#include "assembler/onnx/operators/domains/lookup.h"

// The keys become a property of the module (properties.c).
static IrValue *translate_zip_map(OnnxNode *node) {
    int64_t count = max_int(node_ints(node, "classlabels_int64s").count,
                            (int64_t)node_strings(node, "classlabels_strings").count);
    IrValue *scores = build_samples(node, dtype_of(node->in[0]));
    if (dims_differ(dim_of(scores, 1), count)) {
        return node_refuse(node,
                           "expected a column for each of its %" PRId64 " keys, but found %" PRId64,
                           count, dim_of(scores, 1));
    }
    if (!dim_is_known(dim_of(scores, 1))) {
        build_require(node,
                      build_with_real(node, "equal", build_dim(node, scores, 1), (double)count),
                      "expected a column for each of its keys");
    }
    return scores;
}

typedef struct Entries {
    IrValue *keys;
    IrValue *values;
} Entries;

static IrValue *positions_of(OnnxNode *node, IrValue *strings, int step) {
    return APPLY_WITH(node, "strings.positions", NAMED({"step", INT_VALUE(step)}), strings);
}

static IrValue *length_of_vector(OnnxNode *node, IrValue *vector) {
    return build_dim(node, is_strings(vector) ? positions_of(node, vector, 1) : vector, 0);
}

static Entries read_entries(OnnxNode *node) {
    const Type *type = node->in[0]->type;
    bool is_map = type->kind == TYPE_TUPLE && type->count == 2;
    for (int i = 0; is_map && i < 2; i++) {
        const Type *part = type->items[i];
        is_map = part->kind == TYPE_TENSOR &&
                 part->tensor.rank == 1 + (part->tensor.dtype == DTYPE_UTF8);
    }
    if (!is_map) {
        node_refuse(node, "expected a map that is an input of the model");
    }
    Entries entries = {build_field(node, node->in[0], 0), build_field(node, node->in[0], 1)};
    build_require(node,
                  APPLY(node, "equal", length_of_vector(node, entries.keys),
                        length_of_vector(node, entries.values)),
                  "expected a value for each key of its map");
    return entries;
}

// Puts the values in their slots, of which there are `count` and a last for those that are not
// wanted. Gives a row of the slots at `places`. An empty one has zero, or the empty string.
static IrValue *build_row(OnnxNode *node, IrValue *values, IrValue *slots, int64_t count,
                          IrValue *places) {
    bool has_strings = is_strings(values);
    IrValue *blank = has_strings ? build_int(node, 1) : build_real(node, dtype_of(values), 0);
    IrValue *row = APPLY(node, "scatter_elements",
                         build_filled(node, blank, IR_VALUES(build_int(node, count + 1))), slots,
                         has_strings ? positions_of(node, values, 2) : values);
    row = build_unsqueeze(
        node, places ? build_take(node, row, places, 0) : build_slice(node, row, 0, 0, count), 0,
        1);
    return has_strings
               ? APPLY(node, "strings.take",
                       build_tuple(node, IR_VALUES(values, build_strings(node, CHOICES(""), 1))),
                       row)
               : row;
}

// As in ONNX Runtime, keys that are not in the vocabulary are passed over.
static IrValue *translate_dict_vectorizer(OnnxNode *node) {
    Entries entries = read_entries(node);
    List vocabulary = one_list(node, CHOICES("string_vocabulary", "int64_vocabulary"));
    IrValue *places = NULL;
    IrValue *slots = build_lookup(node, entries.keys, vocabulary, &places);
    return build_row(node, entries.values, slots, length_of(vocabulary), places);
}

static IrValue *translate_cast_map(OnnxNode *node) {
    static const DType DTYPES[] = {DTYPE_FLOAT32, DTYPE_UTF8, DTYPE_INT64};
    Entries entries = read_entries(node);
    DType dtype =
        DTYPES[node_choice(node, "cast_to", CHOICES("TO_FLOAT", "TO_STRING", "TO_INT64"))];
    bool is_sparse = node_choice(node, "map_form", CHOICES("DENSE", "SPARSE"));
    int64_t count = node_int(node, "max_map", 1);
    if (dtype_of(entries.keys) != DTYPE_INT64 || (is_sparse && (count < 1 || count > INT32_MAX))) {
        return node_refuse(node, "expected keys of int64, and a positive max_map within 32 bits");
    }
    IrValue *values = build_string_cast(node, entries.values, dtype);
    if (!is_sparse) {
        return build_entries(node, values,
                             build_unsqueeze(node, APPLY(node, "argsort", entries.keys), 0, 1));
    }
    build_require(node, build_with_real(node, "greater_equal", entries.keys, 0),
                  "expected keys that are not negative");
    return build_row(node, values, APPLY(node, "minimum", entries.keys, build_int(node, count)),
                     count, NULL);
}

const Translation maps_translations[] = {
    {"ai.onnx.ml.CastMap", 0, 1, translate_cast_map, .takes_sequences = true},
    {"ai.onnx.ml.DictVectorizer", 0, 1, translate_dict_vectorizer, .takes_sequences = true},
    {"ai.onnx.ml.ZipMap", 0, 1, translate_zip_map},
    {0},
};
