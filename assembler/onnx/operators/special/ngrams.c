// TfIdfVectorizer, on integers.
#include "assembler/onnx/build.h"

// Each length and skip is a pass over the data for each item of an n-gram.
enum { LONGEST_GRAM = 32, LONGEST_SKIP = 64 };

// How often each n-gram, a row of `pool`, occurs in each sequence with its items `step` apart.
static IrValue *count_grams(OnnxNode *node, IrValue *data, IrValue *pool, int64_t step) {
    int64_t length = dim_of(pool, 1);
    IrValue *matches = NULL;
    for (int64_t i = 0; i < length; i++) {
        int64_t later = (length - 1 - i) * step;
        IrValue *items = build_slice(node, data, -2, i * step, later ? -later : INT64_MAX);
        IrValue *equal = APPLY(node, "equal", items, build_take(node, pool, build_int(node, i), 1));
        matches = i ? APPLY(node, "logical_and", matches, equal) : equal;
    }
    return build_reduce(node, "sum", build_cast(node, matches, DTYPE_FLOAT32), (Ints){INT_LIST(-2)},
                        false);
}

// The n-grams of one length, which start at number `first` of all those in the pool.
typedef struct Grams {
    int64_t length;
    int64_t first;
    Ints items;
} Grams;

typedef struct Vectorizer {
    int64_t most_skipped;
    bool counts_once;
    Ints places;      // in the result, for each n-gram
    IrValue *weights; // for each n-gram, or NULL
} Vectorizer;

// Adds the n-grams' weighted counts to their places in `totals`.
static IrValue *add_grams(OnnxNode *node, const Vectorizer *vectorizer, IrValue *totals,
                          Grams grams) {
    int64_t count = grams.items.count / grams.length;
    IrValue *data = build_unsqueeze(node, build_cast(node, node->in[0], DTYPE_INT64), -1, 1);
    IrValue *pool =
        build_constant(node, tensor_view(DTYPE_INT64, 2, (int64_t[]){count, grams.length},
                                         (void *)grams.items.items));
    IrValue *counts = count_grams(node, data, pool, 1);
    for (int64_t skip = 1; grams.length > 1 && skip <= vectorizer->most_skipped; skip++) {
        counts = APPLY(node, "add", counts, count_grams(node, data, pool, skip + 1));
    }
    counts = vectorizer->counts_once ? build_with_real(node, "minimum", counts, 1) : counts;
    if (vectorizer->weights) {
        counts = APPLY(node, "multiply", counts,
                       build_slice(node, vectorizer->weights, 0, grams.first, grams.first + count));
    }
    IrValue *places = build_ints(node, vectorizer->places.items + grams.first, (size_t)count);
    IrValue *indices = APPLY(node, "broadcast_to_like", places, counts);
    return APPLY_WITH(node, "scatter_elements",
                      NAMED({"axis", INT_VALUE(-1)}, {"reduction", STRING_VALUE("add")}), totals,
                      indices, counts);
}

static IrValue *no_counts(OnnxNode *node, Ints places) {
    int64_t last = 0;
    for (int i = 0; i < places.count; i++) {
        if (places.items[i] < 0) {
            return node_refuse(node, "expected ngram_indexes of 0 or more, but found %" PRId64,
                               places.items[i]);
        }
        last = max_int(last, places.items[i]);
    }
    IrValue *batch = build_slice(node, build_shape(node, node->in[0]), 0, 0, -1);
    IrValue *width = build_ints(node, INT_LIST(dim_add(last, 1)));
    return APPLY(node, "dyn.full", build_real(node, DTYPE_FLOAT32, 0),
                 build_concat(node, 0, IR_VALUES(batch, width)));
}

static IrValue *count_all_grams(OnnxNode *node, const Vectorizer *vectorizer) {
    Ints pool = node_ints(node, "pool_int64s");
    Ints starts = node_ints(node, "ngram_counts");
    Ints places = vectorizer->places;
    int64_t shortest = node_int(node, "min_gram_length", 0);
    IrValue *totals = no_counts(node, places);
    int64_t longest = min_int(node_int(node, "max_gram_length", 0), starts.count);
    for (int64_t length = 1, earlier = 0; length <= longest; length++) {
        int64_t begin = starts.items[length - 1];
        int64_t end = length < starts.count ? starts.items[length] : pool.count;
        if (begin < 0 || begin > end || end > pool.count || (end - begin) % length ||
            earlier + (end - begin) / length > places.count) {
            return node_refuse(node,
                               "expected ngram_counts that fit pool_int64s and ngram_indexes");
        }
        if (begin < end && length >= shortest) {
            totals = add_grams(node, vectorizer, totals,
                               (Grams){length, earlier, {pool.items + begin, (int)(end - begin)}});
        }
        earlier += (end - begin) / length;
    }
    return totals;
}

static IrValue *translate_tf_idf_vectorizer(OnnxNode *node) {
    enum { TF, IDF, TFIDF };
    node_required(node, "pool_int64s", ATTRIBUTE_INTS);
    if (node_int(node, "max_gram_length", 0) > LONGEST_GRAM ||
        node_int(node, "max_skip_count", 0) > LONGEST_SKIP) {
        return node_refuse(node, "expected n-grams of at most %d items, and skips of at most %d",
                           LONGEST_GRAM, LONGEST_SKIP);
    }
    int mode = node_choice(node, "mode", CHOICES("TF", "IDF", "TFIDF"));
    IrValue *weights = build_attribute(node, "weights", DTYPE_FLOAT32);
    Vectorizer vectorizer = {node_int(node, "max_skip_count", 0), mode == IDF,
                             node_ints(node, "ngram_indexes"), mode == TF ? NULL : weights};
    if (weights && dim_of(weights, 0) != vectorizer.places.count) {
        return node_refuse(node, "expected as many weights as ngram_indexes, but found %" PRId64,
                           dim_of(weights, 0));
    }
    IrValue *totals = count_all_grams(node, &vectorizer);
    // Several n-grams may share a place.
    return mode == IDF && !weights ? build_with_real(node, "minimum", totals, 1) : totals;
}

const Translation ngrams_translations[] = {
    {"TfIdfVectorizer", 9, 1, translate_tf_idf_vectorizer},
    {0},
};
