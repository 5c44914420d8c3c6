// The operators on text that need no regular expressions.
#include "assembler/onnx/string_forms.h"

static IrValue *strings_input(OnnxNode *node, size_t index) {
    return is_strings(node->in[index]) ? node->in[index]
                                       : node_refuse(node, "expected strings, but found numbers");
}

static IrValue *translate_string_concat(OnnxNode *node) {
    return APPLY(node, "strings.concatenate", strings_input(node, 0), strings_input(node, 1));
}

static IrValue *translate_string_split(OnnxNode *node) {
    IrValue *results =
        APPLY_WITH(node, "strings.split",
                   NAMED({"delimiter", STRING_VALUE(node_string(node, "delimiter", ""))},
                         {"maxsplit", INT_VALUE(node_int(node, "maxsplit", -1))}),
                   strings_input(node, 0));
    node->out[1] = build_field(node, results, 1);
    return build_field(node, results, 0);
}

// NULL leaves the case as it is.
static IrValue *in_case(OnnxNode *node, IrValue *strings, const char *name) {
    return name
               ? APPLY_WITH(node, "strings.change_case", NAMED({"to", STRING_VALUE(name)}), strings)
               : strings;
}

// The strings that are not dropped, along the last axis, or else one that is empty.
static IrValue *without(OnnxNode *node, IrValue *strings, IrValue *is_dropped) {
    IrValue *drops = build_reshape(node, is_dropped, INT_LIST(-1));
    IrValue *drops_all = build_reduce(node, "all", drops, (Ints){0}, true);
    IrValue *keeps = build_concat(node, 0, IR_VALUES(APPLY(node, "logical_not", drops), drops_all));
    IrValue *own = APPLY_WITH(node, "strings.positions", NAMED({"step", INT_VALUE(2)}), strings);
    IrValue *positions = build_concat(
        node, 0, IR_VALUES(build_reshape(node, own, INT_LIST(-1)), build_ints(node, INT_LIST(1))));
    positions =
        build_take(node, positions, build_squeeze(node, APPLY(node, "argwhere", keeps), 1), 0);
    return APPLY(node, "strings.take",
                 build_tuple(node, IR_VALUES(strings, build_strings(node, CHOICES(""), 1))),
                 build_unsqueeze(node, positions, 0, rank_of(is_dropped) == 2));
}

static IrValue *translate_string_normalizer(OnnxNode *node) {
    static const char *const CASES[] = {NULL, "lower", "upper"};
    const char *change =
        CASES[node_choice(node, "case_change_action", CHOICES("NONE", "LOWER", "UPPER"))];
    const char *compared = node_int(node, "is_case_sensitive", 0) ? NULL : "lower";
    const char *locale = node_string(node, "locale", "");
    Strings stop_words = node_strings(node, "stopwords");
    IrValue *data = strings_input(node, 0);
    // Only these languages pair letters in a way of their own.
    if (strncmp(locale, "tr", 2) == 0 || strncmp(locale, "az", 2) == 0) {
        return node_refuse(node, "is not supported with the locale \"%s\"", locale);
    }
    if (rank_of(data) != 2 && rank_of(data) != 3) {
        return node_refuse(node, "expected a vector or one row, but found rank %d",
                           rank_of(data) - 1);
    }
    if (stop_words.count) {
        IrValue *words = build_strings(node, stop_words.items, stop_words.count);
        IrValue *is_stop_word = APPLY(node, "strings.is_among", in_case(node, data, compared),
                                      in_case(node, words, compared));
        if (rank_of(is_stop_word) == 2) {
            build_require(node, build_with_real(node, "equal", build_dim(node, is_stop_word, 0), 1),
                          "expected a vector or one row");
        }
        data = without(node, data, is_stop_word);
    }
    return in_case(node, data, change);
}

const Translation words_translations[] = {
    {"StringConcat", 20, 2, translate_string_concat, .takes_strings = true},
    {"StringNormalizer", 10, 1, translate_string_normalizer, .takes_strings = true},
    {"StringSplit", 20, 1, translate_string_split, .takes_strings = true},
    {0},
};
