// ONNX Runtime's GroupQueryAttention, which rotates the new keys and keeps their cache.
#include <math.h>

#include "assembler/onnx/operators/domains/fused_attention.h"

enum { PAST_KEY = PARTS, PAST_VALUE, LAST_PLACES, TOTAL, COSINES, SINES, PLACES, SCORE_BIAS };

// Without a key, the query has the heads of all three.
static void split_grouped(OnnxNode *node, IrValue *out_parts[PARTS]) {
    int64_t heads = max_int(node_int(node, "num_heads", 0), 1);
    int64_t shared = max_int(node_int(node, "kv_num_heads", 0), 1);
    IrValue *packed = NULL;
    if (!node->in[KEY]) {
        int64_t all = dim_add(heads, dim_multiply(shared, 2));
        packed =
            build_transpose(node, build_reshape(node, node->in[QUERY], INT_LIST(0, 0, all, -1)),
                            INT_LIST(0, 2, 1, 3));
        packed = build_split(node, packed, HEAD_AXIS, (Ints){INT_LIST(heads, shared, shared)});
    }
    for (size_t i = 0; i < PARTS; i++) {
        out_parts[i] = packed
                           ? build_field(node, packed, i)
                           : build_split_heads(node, node->in[i], i ? "kv_num_heads" : "num_heads");
    }
}

// Where a step's tokens lie in each sequence.
typedef struct Step {
    IrValue *count;     // of the queries
    IrValue *is_prompt; // which starts at 0, and is padded at its end
    IrValue *starts;
    IrValue *ends;
    IrValue *total; // for the longest
} Step;

static Step read_step(OnnxNode *node, IrValue *query) {
    Step step = {build_dim(node, query, LENGTH_AXIS)};
    IrValue *lasts = build_reshape(node, node->in[LAST_PLACES], INT_LIST(-1));
    step.total = build_cast(node, build_scalar(node, node->in[TOTAL]), DTYPE_INT64);
    step.is_prompt = APPLY(node, "equal", step.total, step.count);
    step.ends = build_with_real(node, "add", build_cast(node, lasts, DTYPE_INT64), 1);
    step.starts = APPLY(node, "where", step.is_prompt, build_int(node, 0),
                        APPLY(node, "subtract", step.ends, step.count));
    return step;
}

// A prompt counts on from the very first of the position_ids.
static IrValue *rotary_places(OnnxNode *node, const Step *step, IrValue *heads) {
    IrValue *given = node->in[PLACES];
    if (!given) {
        return build_places_from(node, step->starts, heads);
    }
    IrValue *steps = build_iota(node, build_dim(node, heads, LENGTH_AXIS));
    IrValue *first = APPLY(node, "take", given, build_int(node, 0));
    IrValue *columns = APPLY(node, "where", step->is_prompt, build_int(node, 0), steps);
    return APPLY(node, "where", step->is_prompt, APPLY(node, "add", first, steps),
                 build_take(node, given, columns, 1));
}

static void rotate_grouped(OnnxNode *node, const Step *step, IrValue *heads[PARTS]) {
    bool is_interleaved = option_is_on(node, "rotary_interleaved");
    if (!option_is_on(node, "do_rotary")) {
        for (size_t i = COSINES; i <= PLACES; i++) {
            node_ignore_input(node, i);
        }
        return;
    }
    for (int i = QUERY; i <= KEY; i++) {
        heads[i] = build_rotated_heads(node, heads[i], node->in + COSINES,
                                       rotary_places(node, step, heads[i]), 0, is_interleaved);
    }
}

// The cache grows to `capacity` rows if it has fewer.
static IrValue *updated_cache(OnnxNode *node, size_t input, IrValue *rows, IrValue *starts,
                              IrValue *capacity) {
    IrValue *cache = stored_cache(node, input);
    cache = cache ? cache : build_slice(node, rows, LENGTH_AXIS, 0, 0);
    return APPLY(node, "nn.update_cache", cache, build_cast(node, rows, dtype_of(cache)), starts,
                 capacity);
}

static void use_whole_cache(OnnxNode *node, const Step *step, AttentionParts *parts) {
    // A layer that shares another's cache has no keys of its own, and finds the step's there.
    IrValue *shares = build_with_real(node, "equal", build_dim(node, parts->key, LENGTH_AXIS), 0);
    IrValue *cached = APPLY(node, "where", shares, step->ends, step->starts);
    node->out[KEY] = parts->key = updated_cache(node, PAST_KEY, parts->key, cached, step->total);
    node->out[VALUE] = parts->value =
        updated_cache(node, PAST_VALUE, parts->value, cached, step->total);
    parts->offsets = step->starts;
    parts->lengths = step->ends;
    // The bias covers the tokens, and the cache may have room for more.
    IrValue *bias = node->in[SCORE_BIAS];
    if (bias && rank_of(bias) != 4) {
        node_refuse(node, "expected an attention_bias of rank 4, but found rank %d", rank_of(bias));
    } else if (bias) {
        bias = build_take(node, bias, build_iota(node, step->total), 3);
        parts->mask = build_lengthened(node, bias, 3, build_dim(node, parts->key, LENGTH_AXIS), 0);
    }
}

// How many of so many tokens a sliding cache has dropped. When it is full, it drops at once all
// those that the window has left behind.
static IrValue *evicted_tokens(OnnxNode *node, IrValue *tokens, IrValue *capacity, int64_t window) {
    IrValue *group = build_with_real(
        node, "maximum", APPLY(node, "subtract", capacity, build_int(node, window - 1)), 0);
    IrValue *room = build_with_real(node, "minimum", APPLY(node, "subtract", capacity, tokens), 0);
    IrValue *groups = APPLY(node, "negative", APPLY(node, "floor_divide", room, group));
    return APPLY(node, "multiply", groups, group);
}

// The new rows are appended to a longer copy of the cache, of which the newest part is kept.
static void use_sliding_cache(OnnxNode *node, const Step *step, int64_t window,
                              AttentionParts *parts) {
    IrValue *past = stored_cache(node, PAST_KEY);
    int64_t rows = dim_of(past, LENGTH_AXIS);
    if (!past || window < 1 || (dim_is_known(rows) && rows < window)) {
        node_refuse(node, "expected a local_window_size that fits in its sliding_window_cache");
        return;
    }
    IrValue *capacity = build_dim(node, past, LENGTH_AXIS);
    IrValue *evicted = evicted_tokens(node, step->starts, capacity, window);
    IrValue *shifts =
        APPLY(node, "subtract", evicted_tokens(node, step->ends, capacity, window), evicted);
    IrValue *kept = build_places_from(node, shifts, past);
    parts->offsets = APPLY(node, "subtract", step->starts, evicted);
    parts->lengths = APPLY(node, "subtract", step->ends, evicted);
    // Its last row stays zero, for the places of `kept` that are clipped to it.
    IrValue *longer = build_with_real(node, "add", APPLY(node, "add", capacity, step->count), 1);
    IrValue **caches[] = {&parts->key, &parts->value};
    for (size_t i = 0; i < COUNT_OF(caches); i++) {
        *caches[i] = updated_cache(node, PAST_KEY + i, *caches[i], parts->offsets, longer);
        node->out[KEY + i] = APPLY_WITH(
            node, "take", NAMED({"axis", INT_VALUE(LENGTH_AXIS)}, {"batch_dims", INT_VALUE(1)}),
            *caches[i], kept);
    }
}

// Exporters write these with the values that turn them off. The epsilons are for inputs that are
// refused.
static void refuse_grouped_options(OnnxNode *node) {
    refuse_option(node, "smooth_softmax");
    refuse_option(node, "qk_output");
    refuse_option(node, "kv_cache_bit_width");
    node_choice(node, "k_quant_type", CHOICES("NONE"));
    node_choice(node, "v_quant_type", CHOICES("NONE"));
    node_ignore(node, "qk_norm_epsilon");
    node_ignore(node, "q_norm_epsilon");
    node_ignore(node, "k_norm_epsilon");
}

static IrValue *translate_group_query_attention(OnnxNode *node) {
    refuse_grouped_options(node);
    int64_t window = node_int(node, "local_window_size", -1);
    bool is_causal = node_int(node, "causal", 1);
    if (window == 0 || (window > 0 && !is_causal)) {
        return node_refuse(node,
                           "expected a local_window_size of -1, or a positive one if it is causal");
    }
    IrValue *heads[PARTS];
    split_grouped(node, heads);
    Step step = read_step(node, heads[QUERY]);
    rotate_grouped(node, &step, heads);
    AttentionParts parts = unmasked_parts(node, heads);
    parts.softcap = fmax(node_real(node, "softcap", 0), 0);
    parts.left_window = window > 0 ? window - 1 : NO_WINDOW;
    parts.right_window = is_causal ? 0 : NO_WINDOW;
    if (option_is_on(node, "sliding_window_cache")) {
        use_sliding_cache(node, &step, window, &parts);
    } else {
        use_whole_cache(node, &step, &parts);
    }
    return build_merged_heads(node, build_attention(node, &parts));
}

const Translation grouped_attention_translations[] = {
    {"com.microsoft.GroupQueryAttention", 0, 1, translate_group_query_attention},
    {0},
};
