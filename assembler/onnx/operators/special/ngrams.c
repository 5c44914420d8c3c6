// TfIdfVectorizer.
#include <stdlib.h>

#include "assembler/onnx/operators/domains/lookup.h"

typedef struct Gram {
    const int64_t *items;
    int64_t length;
    int64_t place; // in the result
} Gram;

static int compare_grams(const void *first, const void *second) {
    const Gram *a = first;
    const Gram *b = second;
    for (int64_t i = 0; i < a->length; i++) {
        if (a->items[i] != b->items[i]) {
            return a->items[i] < b->items[i] ? -1 : 1;
        }
    }
    return (a->place > b->place) - (a->place < b->place);
}

// `first` is the first of `count` n-grams of one length, whose places are listed.
static IrValue *count_grams(OnnxNode *node, Gram first, Ints places, int64_t width) {
    size_t count = (size_t)places.count;
    size_t length = (size_t)first.length;
    Gram *grams = node_allocate(node, count, sizeof *grams);
    int64_t *items = node_allocate(node, count, length * sizeof *items);
    int64_t *sorted_places = node_allocate(node, count, sizeof *sorted_places);
    if (!grams || !items || !sorted_places) {
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        grams[i] = (Gram){first.items + i * length, first.length, places.items[i]};
    }
    qsort(grams, count, sizeof *grams, compare_grams);
    for (size_t i = 0; i < count; i++) {
        memcpy(items + i * length, grams[i].items, length * sizeof *items);
        sorted_places[i] = grams[i].place;
    }
    Tensor table = tensor_view(DTYPE_INT64, 2, (int64_t[]){places.count, first.length}, items);
    return APPLY_WITH(node, "count_ngrams",
                      NAMED({"width", INT_VALUE(width)},
                            {"skips", INT_VALUE(node_int(node, "max_skip_count", 0))}),
                      build_cast(node, node->in[0], DTYPE_INT64), build_constant(node, table),
                      build_ints(node, sorted_places, count));
}

static int64_t result_width(OnnxNode *node, Ints places) {
    int64_t last = 0;
    for (int i = 0; i < places.count; i++) {
        if (places.items[i] < 0) {
            node_refuse(node, "expected ngram_indexes of 0 or more, but found %" PRId64,
                        places.items[i]);
        }
        last = max_int(last, places.items[i]);
    }
    return dim_add(last, 1);
}

// Strings, in the pool and in the input, are replaced with numbers.
static Ints read_pool(OnnxNode *node) {
    if (!is_strings(node->in[0])) {
        node_required(node, "pool_int64s", ATTRIBUTE_INTS);
        return node_ints(node, "pool_int64s");
    }
    IrValue *numbers = NULL;
    node->in[0] =
        build_lookup(node, node->in[0], one_list(node, CHOICES("pool_strings")), &numbers);
    Ints pool;
    node_constant_ints(node, numbers, &pool);
    return pool;
}

static IrValue *count_all_grams(OnnxNode *node, Ints places, int64_t width) {
    Ints pool = read_pool(node);
    Ints starts = node_ints(node, "ngram_counts");
    int64_t shortest = node_int(node, "min_gram_length", 0);
    int64_t longest = min_int(node_int(node, "max_gram_length", 0), starts.count);
    IrValue *totals = NULL;
    for (int64_t length = 1, earlier = 0; length <= longest; length++) {
        int64_t begin = starts.items[length - 1];
        int64_t end = length < starts.count ? starts.items[length] : pool.count;
        if (begin < 0 || begin > end || end > pool.count || (end - begin) % length ||
            earlier + (end - begin) / length > places.count) {
            return node_refuse(node, "expected ngram_counts that fit the pool and ngram_indexes");
        }
        int count = (int)((end - begin) / length);
        if (count && length >= shortest) {
            IrValue *counts = count_grams(node, (Gram){pool.items + begin, length},
                                          (Ints){places.items + earlier, count}, width);
            totals = totals ? APPLY(node, "add", totals, counts) : counts;
        }
        earlier += count;
    }
    return totals ? totals : count_grams(node, (Gram){.length = 1}, (Ints){0}, width);
}

static IrValue *translate_tf_idf_vectorizer(OnnxNode *node) {
    enum { TF, IDF, TFIDF };
    int mode = node_choice(node, "mode", CHOICES("TF", "IDF", "TFIDF"));
    Ints places = node_ints(node, "ngram_indexes");
    IrValue *weights = build_attribute(node, "weights", DTYPE_FLOAT32);
    if (weights && dim_of(weights, 0) != places.count) {
        return node_refuse(node, "expected as many weights as ngram_indexes, but found %" PRId64,
                           dim_of(weights, 0));
    }
    int64_t width = result_width(node, places);
    IrValue *totals = count_all_grams(node, places, width);
    totals = mode == IDF ? build_with_real(node, "minimum", totals, 1) : totals;
    if (mode == TF || !weights) {
        return totals;
    }
    IrValue *none = APPLY_WITH(node, "full", NAMED({"shape", INTS_VALUE(width)}),
                               build_real(node, DTYPE_FLOAT32, 0));
    IrValue *indices = build_ints(node, places.items, (size_t)places.count);
    return APPLY(node, "multiply", totals, APPLY(node, "scatter_elements", none, indices, weights));
}

const Translation ngrams_translations[] = {
    {"TfIdfVectorizer", 9, 1, translate_tf_idf_vectorizer, .takes_strings = true},
    {0},
};
