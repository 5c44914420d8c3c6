#include "assembler/onnx/operators/domains/fused_attention.h"

#include <float.h>

#include "assembler/onnx/operators/quantized/integer.h"

bool option_is_on(OnnxNode *node, const char *option) { return node_int(node, option, 0) == 1; }

void refuse_option(OnnxNode *node, const char *name) {
    if (node_int(node, name, 0) > 0) {
        node_refuse(node, "is not supported with %s", name);
    }
}

AttentionParts unmasked_parts(OnnxNode *node, IrValue *const heads[PARTS]) {
    double scale = node_real(node, "scale", 0);
    return (AttentionParts){heads[QUERY],
                            heads[KEY],
                            heads[VALUE],
                            .left_window = NO_WINDOW,
                            .right_window = NO_WINDOW,
                            .has_scale = scale != 0,
                            .scale = scale};
}

// A list begins with the end of each sequence's keys. If it is twice as long, their starts follow.
static IrValue *listed_keys(OnnxNode *node, IrValue *list, IrValue *key) {
    IrValue *batch = build_dim(node, key, 0);
    IrValue *sequences = build_unsqueeze(node, build_iota(node, batch), 1, 1);
    IrValue *keys = build_iota(node, build_dim(node, key, LENGTH_AXIS));
    IrValue *has_starts =
        APPLY(node, "equal", build_dim(node, list, 0), APPLY(node, "add", batch, batch));
    IrValue *starts =
        APPLY(node, "where", has_starts,
              APPLY(node, "take", list, APPLY(node, "add", sequences, batch)), build_int(node, 0));
    return APPLY(node, "logical_and", APPLY(node, "less_equal", starts, keys),
                 APPLY(node, "less", keys, build_take(node, list, sequences, 0)));
}

// `padding` is such a list, or is positive for each key that is real.
static IrValue *padding_mask(OnnxNode *node, IrValue *padding, IrValue *key, double filter) {
    if (rank_of(padding) < 1 || rank_of(padding) > 3) {
        return node_refuse(node, "expected a mask of rank 1, 2 or 3");
    }
    padding = build_cast(node, padding, DTYPE_INT64);
    IrValue *is_real = rank_of(padding) == 1 ? listed_keys(node, padding, key)
                                             : build_with_real(node, "greater", padding, 0);
    return build_additive_mask(node, build_unsqueeze(node, is_real, 1, 4 - rank_of(is_real)),
                               filter);
}

// ONNX Runtime's causal rule in full, as a mask: later keys get the lowest float in place of their
// padding, and the last query sees every key.
static IrValue *causal_mask(OnnxNode *node, const AttentionParts *parts) {
    IrValue *count = build_dim(node, parts->query, LENGTH_AXIS);
    IrValue *queries = build_unsqueeze(node, build_iota(node, count), 1, 1);
    IrValue *keys = build_iota(node, build_dim(node, parts->key, LENGTH_AXIS));
    IrValue *allowed =
        APPLY(node, "logical_or",
              APPLY(node, "less_equal", keys, APPLY(node, "add", queries, parts->offsets)),
              APPLY(node, "equal", queries, build_with_real(node, "subtract", count, 1)));
    DType dtype = dtype_of(parts->query);
    return APPLY(node, "where", allowed, parts->mask ? parts->mask : build_real(node, dtype, 0),
                 build_real(node, dtype, -FLT_MAX));
}

// What MultiHeadAttention and Attention share. It sets `heads` to those that include the past,
// whose entries may be NULL, as may the padding and the bias.
static IrValue *attend(OnnxNode *node, IrValue *heads[PARTS], IrValue *const past[PARTS],
                       IrValue *padding, IrValue *bias) {
    bool has_key_for_each_query =
        dim_of(heads[KEY], LENGTH_AXIS) == dim_of(heads[QUERY], LENGTH_AXIS);
    for (int i = KEY; i <= VALUE; i++) {
        heads[i] = build_extended_cache(node, past[i], heads[i]);
    }
    AttentionParts parts = unmasked_parts(node, heads);
    double filter = node_real(node, "mask_filter_value", -10000);
    parts.mask = padding ? padding_mask(node, padding, parts.key, filter) : NULL;
    if (option_is_on(node, "unidirectional")) {
        parts.offsets = past[KEY] ? build_dim(node, past[KEY], LENGTH_AXIS) : build_int(node, 0);
        if (has_key_for_each_query && (!padding || filter > -FLT_MAX)) {
            parts.right_window = 0;
        } else {
            parts.mask = causal_mask(node, &parts);
        }
    }
    if (bias) {
        parts.mask = parts.mask ? APPLY(node, "add", parts.mask, bias) : bias;
    }
    return build_merged_heads(node, build_attention(node, &parts));
}

static IrValue *translate_multi_head_attention(OnnxNode *node) {
    enum { BIAS = PARTS, PADDING, SCORE_BIAS, PAST_KEY, PAST_VALUE };
    IrValue *const *in = node->in;
    IrValue *heads[PARTS];
    int64_t width = dim_of(in[QUERY], 2);
    if (in[BIAS] && width < 1) {
        return node_refuse(node, "takes a bias only for queries of a fixed width");
    }
    for (int i = 0; i < PARTS; i++) {
        heads[i] = in[i];
        // Keys and values that are split into heads have had their bias.
        if (in[BIAS] && rank_of(in[i]) == 3) {
            int64_t end = i == VALUE ? INT64_MAX : dim_multiply(width, i + 1);
            heads[i] = APPLY(node, "add", in[i],
                             build_slice(node, in[BIAS], 0, dim_multiply(width, i), end));
        }
        heads[i] = build_split_heads(node, heads[i], "num_heads");
    }
    IrValue *past[PARTS] = {NULL, stored_cache(node, PAST_KEY), stored_cache(node, PAST_VALUE)};
    IrValue *result = attend(node, heads, past, in[PADDING], in[SCORE_BIAS]);
    node->out[KEY] = heads[KEY];
    node->out[VALUE] = heads[VALUE];
    return result;
}

// `projected` has the queries, keys and values side by side. One input has both pasts.
static IrValue *attend_projected(OnnxNode *node, IrValue *projected, IrValue *padding,
                                 size_t past_input, IrValue *score_bias) {
    refuse_option(node, "do_rotary");
    node_ignore(node, "rotary_embedding_dim");
    refuse_option(node, "past_present_share_buffer");
    Ints widths = node_ints(node, "qkv_hidden_sizes");
    if (widths.count && widths.count != PARTS) {
        return node_refuse(node, "expected 3 qkv_hidden_sizes, but found %d", widths.count);
    }
    const NamedAttr *evenly =
        NAMED({"indices_or_sections", INT_VALUE(PARTS)}, {"axis", INT_VALUE(2)});
    IrValue *split = widths.count ? build_split(node, projected, 2, widths)
                                  : APPLY_WITH(node, "split", evenly, projected);
    IrValue *heads[PARTS];
    IrValue *past[PARTS] = {0};
    for (int i = 0; i < PARTS; i++) {
        heads[i] = build_split_heads(node, build_field(node, split, (size_t)i), "num_heads");
        if (node->in[past_input] && i != QUERY) {
            past[i] = build_take(node, stored_cache(node, past_input), build_int(node, i - KEY), 0);
        }
    }
    IrValue *result = attend(node, heads, past, padding, score_bias);
    if (node_wants(node, 1)) {
        node->out[1] = APPLY(node, "stack", build_tuple(node, heads + KEY, 2));
    }
    return result;
}

static IrValue *translate_microsoft_attention(OnnxNode *node) {
    enum { DATA, WEIGHTS, BIAS, PADDING, PAST, SCORE_BIAS };
    IrValue *const *in = node->in;
    IrValue *projected = APPLY(node, "matmul", in[DATA], in[WEIGHTS]);
    projected = in[BIAS] ? APPLY(node, "add", projected, in[BIAS]) : projected;
    return attend_projected(node, projected, in[PADDING], PAST, in[SCORE_BIAS]);
}

static IrValue *translate_qattention(OnnxNode *node) {
    enum { DATA, WEIGHTS, BIAS, SCALE, WEIGHT_SCALE, PADDING, ZERO, WEIGHT_ZERO, PAST };
    IrValue *const *in = node->in;
    IrValue *projected =
        build_scaled_product(node, (Quantized){in[DATA], in[SCALE], in[ZERO]},
                             (Quantized){in[WEIGHTS], in[WEIGHT_SCALE], in[WEIGHT_ZERO]}, in[BIAS]);
    return attend_projected(node, projected, in[PADDING], PAST, NULL);
}

IrValue *build_rotated_heads(OnnxNode *node, IrValue *value, IrValue *const tables[2],
                             IrValue *places, int64_t width, bool is_interleaved) {
    int64_t pairs = dim_of(tables[0], 1);
    if (pairs < 1) {
        return node_refuse(node, "expected a cos_cache of a fixed width");
    }
    IrValue *rows[2];
    for (int i = 0; i < 2; i++) {
        rows[i] = build_unsqueeze(node, build_take(node, tables[i], places, 0), 1, 1);
        if (width > 0 && width / 2 < pairs) {
            rows[i] = build_slice(node, rows[i], -1, 0, width / 2);
        }
    }
    return build_rotation(node, value, rows[0], rows[1], width ? width : dim_multiply(pairs, 2),
                          is_interleaved);
}

IrValue *build_places_from(OnnxNode *node, IrValue *starts, IrValue *query) {
    return APPLY(node, "add", build_reshape(node, starts, INT_LIST(-1, 1)),
                 build_iota(node, build_dim(node, query, LENGTH_AXIS)));
}

static IrValue *translate_microsoft_rotary_embedding(OnnxNode *node) {
    enum { DATA, PLACES, COSINES };
    IrValue *const *in = node->in;
    refuse_option(node, "is_packed_batching");
    node_ignore(node, "scale"); // as ONNX Runtime does
    IrValue *heads = in[DATA];
    if (rank_of(heads) == 3 && !node_int(node, "num_heads", 0)) {
        int64_t depth = max_int(dim_multiply(dim_of(in[COSINES], 1), 2), 1);
        heads = build_transpose(node, build_reshape(node, heads, INT_LIST(0, 0, -1, depth)),
                                INT_LIST(0, 2, 1, 3));
    }
    heads = build_split_heads(node, heads, "num_heads");
    IrValue *places =
        rank_of(in[PLACES]) == 2 ? in[PLACES] : build_places_from(node, in[PLACES], heads);
    heads = build_rotated_heads(node, heads, in + COSINES, places,
                                node_int(node, "rotary_embedding_dim", 0),
                                option_is_on(node, "interleaved"));
    return rank_of(in[DATA]) == 3 ? build_merged_heads(node, heads) : heads;
}

const Translation fused_attention_translations[] = {
    {"com.microsoft.Attention", 0, 2, translate_microsoft_attention},
    {"com.microsoft.MultiHeadAttention", 0, 3, translate_multi_head_attention},
    {"com.microsoft.QAttention", 0, 5, translate_qattention},
    {"com.microsoft.RotaryEmbedding", 0, 4, translate_microsoft_rotary_embedding},
    {0},
};
