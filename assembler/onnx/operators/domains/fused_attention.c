#include "assembler/onnx/operators/domains/fused_attention.h"

#include <float.h>
#include <math.h>

#include "assembler/onnx/graph/standard.h"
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

// `padding` is such a list, or is positive for each key that is real. The result has four axes.
static IrValue *real_keys(OnnxNode *node, IrValue *padding, IrValue *key) {
    if (rank_of(padding) < 1 || rank_of(padding) > 3) {
        return node_refuse(node, "expected a mask of rank 1, 2 or 3");
    }
    IrValue *is_real = rank_of(padding) == 1
                           ? listed_keys(node, build_cast(node, padding, DTYPE_INT64), key)
                           : build_with_real(node, "greater", padding, 0);
    // A matrix of one column only stands in for a mask.
    if (rank_of(padding) == 2 && dim_of(padding, 1) <= 1) {
        is_real = APPLY(node, "logical_or", is_real,
                        build_with_real(node, "equal", build_dim(node, padding, 1), 1));
    }
    return build_unsqueeze(node, is_real, 1, 4 - rank_of(is_real));
}

// What ONNX Runtime's attentions have in common. All but the heads may be NULL.
typedef struct Fused {
    IrValue *heads[PARTS]; // with the past
    IrValue *past_length;
    IrValue *padding;
    IrValue *bias;
    bool has_key_for_each_query; // apart from the past
    bool wants_scores;
} Fused;

// ONNX Runtime gives later keys the lowest float. If padding has it too, a query that sees only
// padding weighs all keys alike.
static IrValue *with_blind_queries(OnnxNode *node, const AttentionParts *parts, IrValue *is_real,
                                   IrValue *result) {
    IrValue *keys = build_iota(node, build_dim(node, parts->key, LENGTH_AXIS));
    IrValue *first_real =
        build_reduce(node, "min", APPLY(node, "where", is_real, keys, build_int(node, INT64_MAX)),
                     (Ints){INT_LIST(3)}, true);
    IrValue *places = build_unsqueeze(node, build_places_from(node, parts->offsets, parts->query),
                                      LENGTH_AXIS, 1);
    IrValue *mean = build_reduce(node, "mean", build_cast(node, parts->value, dtype_of(result)),
                                 (Ints){INT_LIST(LENGTH_AXIS)}, true);
    return APPLY(node, "where", APPLY(node, "greater", first_real, places), mean, result);
}

static IrValue *result_or_scores(OnnxNode *node, const AttentionParts *parts, bool wants_scores) {
    return wants_scores
               ? build_with_real(node, "maximum",
                                 build_attention_scores(node, parts, SCORES_MASKED), -FLT_MAX)
               : build_attention(node, parts);
}

// ONNX Runtime's last query sees every key, even if there are more new keys than queries.
static IrValue *with_last_query(OnnxNode *node, AttentionParts parts, bool wants_scores,
                                IrValue *result) {
    parts.right_window = NO_WINDOW;
    parts.query = build_slice(node, parts.query, LENGTH_AXIS, -1, INT64_MAX);
    parts.mask = parts.mask ? build_slice(node, parts.mask, -2, -1, INT64_MAX) : NULL;
    return build_concat(node, LENGTH_AXIS,
                        IR_VALUES(build_slice(node, result, LENGTH_AXIS, 0, -1),
                                  result_or_scores(node, &parts, wants_scores)));
}

// The result, or the scores, with an axis for the heads.
static IrValue *attend(OnnxNode *node, const Fused *fused) {
    AttentionParts parts = unmasked_parts(node, fused->heads);
    double filter = node_real(node, "mask_filter_value", -10000);
    IrValue *is_real = fused->padding ? real_keys(node, fused->padding, parts.key) : NULL;
    parts.mask = is_real ? build_additive_mask(node, is_real, filter) : NULL;
    // Their sum would hold a bias that the batch shares once for each sequence.
    if (fused->bias && parts.mask && rank_of(fused->padding) < 3 && isfinite(filter) &&
        dim_of(parts.query, 0) != 1 && dim_of(parts.query, LENGTH_AXIS) != 1) {
        parts.key_mask = parts.mask;
        parts.mask = fused->bias;
    } else if (fused->bias) {
        parts.mask = parts.mask ? APPLY(node, "add", parts.mask, fused->bias) : fused->bias;
    }
    if (!option_is_on(node, "unidirectional")) {
        return result_or_scores(node, &parts, fused->wants_scores);
    }
    parts.offsets = fused->past_length ? fused->past_length : build_int(node, 0);
    parts.right_window = 0;
    IrValue *result = result_or_scores(node, &parts, fused->wants_scores);
    if (is_real && filter <= -FLT_MAX && !fused->wants_scores) {
        result = with_blind_queries(node, &parts, is_real, result);
    }
    return fused->has_key_for_each_query
               ? result
               : with_last_query(node, parts, fused->wants_scores, result);
}

// Appends the new keys and values to pasts that may be NULL.
static void add_past(OnnxNode *node, Fused *fused, IrValue *const past[PARTS]) {
    fused->past_length = past[KEY] ? build_dim(node, past[KEY], LENGTH_AXIS) : NULL;
    for (int i = KEY; i <= VALUE; i++) {
        fused->heads[i] = build_extended_cache(node, past[i], fused->heads[i]);
    }
}

// The places of a cache that are in use. In a beam search, `sources` has the beam that holds each
// past token, as (batch, beams, capacity).
static IrValue *tokens_in_use(OnnxNode *node, IrValue *cache, IrValue *past_length, IrValue *total,
                              IrValue *sources) {
    IrValue *tokens = build_iota(node, total);
    if (!sources) {
        return build_take(node, cache, tokens, LENGTH_AXIS);
    }
    IrValue *own = build_unsqueeze(node, build_iota(node, build_dim(node, cache, 0)), 1, 1);
    IrValue *first =
        APPLY(node, "subtract", own, APPLY(node, "mod", own, build_dim(node, sources, 1)));
    IrValue *beams = build_take(node, build_reshape(node, sources, INT_LIST(-3, 0)), tokens, 1);
    IrValue *rows = APPLY(node, "where", APPLY(node, "less", tokens, past_length),
                          APPLY(node, "add", first, build_cast(node, beams, DTYPE_INT64)), own);
    IrValue *places =
        APPLY(node, "stack",
              build_tuple(node, IR_VALUES(rows, APPLY(node, "broadcast_to_like", tokens, rows))));
    IrValue *chosen =
        APPLY(node, "gather_nd", build_move_axis(node, cache, LENGTH_AXIS, 1), places);
    return build_move_axis(node, chosen, 1, LENGTH_AXIS);
}

// Where MultiHeadAttention and its form for decoders have their optional inputs. The past values
// follow the past keys.
typedef struct HeadInputs {
    size_t bias, padding, score_bias, past_key, past_length, beam_sources;
} HeadInputs;

// With a past length, the caches have room for more, and the new tokens are written into them.
static void update_caches(OnnxNode *node, const HeadInputs *inputs, Fused *fused) {
    IrValue *past[PARTS] = {NULL, stored_cache(node, inputs->past_key),
                            stored_cache(node, inputs->past_key + 1)};
    if (!past[KEY] || !node->in[inputs->past_length]) {
        node_ignore_input(node, inputs->past_length);
        node_ignore_input(node, inputs->beam_sources);
        add_past(node, fused, past);
        node->out[KEY] = fused->heads[KEY];
        node->out[VALUE] = fused->heads[VALUE];
        return;
    }
    IrValue *length = fused->past_length =
        build_cast(node, build_scalar(node, node->in[inputs->past_length]), DTYPE_INT64);
    IrValue *total = APPLY(node, "add", length, build_dim(node, fused->heads[KEY], LENGTH_AXIS));
    build_require(node, build_with_real(node, "greater_equal", length, 0),
                  "expected a past_sequence_length of 0 or more");
    for (int i = KEY; i <= VALUE; i++) {
        IrValue *rows = build_cast(node, fused->heads[i], dtype_of(past[i]));
        node->out[i] =
            build_standard(node, (Standard){"TensorScatter", 0, &(Attributes){0}},
                           IR_VALUES(past[i], rows, build_unsqueeze(node, length, 0, 1)));
        fused->heads[i] =
            tokens_in_use(node, node->out[i], length, total, node->in[inputs->beam_sources]);
    }
}

static IrValue *attend_heads(OnnxNode *node, const HeadInputs *inputs) {
    enum { SCORES = 3 };
    IrValue *const *in = node->in;
    IrValue *bias = in[inputs->bias];
    Fused fused = {.padding = in[inputs->padding], .bias = in[inputs->score_bias]};
    IrValue *width = bias ? build_unsqueeze(node, build_dim(node, in[QUERY], -1), 0, 1) : NULL;
    for (int i = 0; i < PARTS; i++) {
        IrValue *part = in[i];
        // Keys and values that are split into heads have had their bias.
        if (bias && rank_of(part) == 3) {
            IrValue *begin = build_with_real(node, "multiply", width, i);
            IrValue *end = i == VALUE ? build_ints(node, INT_LIST(INT64_MAX))
                                      : APPLY(node, "add", begin, width);
            part = APPLY(node, "add", part,
                         build_standard(node, (Standard){"Slice", 0, &(Attributes){0}},
                                        IR_VALUES(bias, begin, end)));
        }
        fused.heads[i] = build_split_heads(node, part, "num_heads");
    }
    fused.has_key_for_each_query =
        dim_of(fused.heads[KEY], LENGTH_AXIS) == dim_of(fused.heads[QUERY], LENGTH_AXIS);
    update_caches(node, inputs, &fused);
    IrValue *result = build_merged_heads(node, attend(node, &fused));
    fused.wants_scores = node_wants(node, SCORES);
    node->out[SCORES] = fused.wants_scores ? attend(node, &fused) : NULL;
    return result;
}

static IrValue *translate_multi_head_attention(OnnxNode *node) {
    return attend_heads(node, &(HeadInputs){.bias = 3,
                                            .padding = 4,
                                            .score_bias = 5,
                                            .past_key = 6,
                                            .past_length = 8,
                                            .beam_sources = 9});
}

// Its inputs and outputs show what its options say.
static IrValue *translate_decoder_attention(OnnxNode *node) {
    enum { BEAM_WIDTH = 8 };
    node_ignore(node, "past_present_share_buffer");
    node_ignore(node, "output_qk");
    node_ignore_input(node, BEAM_WIDTH);
    return attend_heads(node, &(HeadInputs){.bias = 10,
                                            .padding = 3,
                                            .score_bias = 4,
                                            .past_key = 5,
                                            .past_length = 7,
                                            .beam_sources = 9});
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
    Fused fused = {.padding = padding, .bias = score_bias, .has_key_for_each_query = true};
    IrValue *past[PARTS] = {0};
    for (int i = 0; i < PARTS; i++) {
        fused.heads[i] = build_split_heads(node, build_field(node, split, (size_t)i), "num_heads");
        if (node->in[past_input] && i != QUERY) {
            past[i] = build_take(node, stored_cache(node, past_input), build_int(node, i - KEY), 0);
        }
    }
    add_past(node, &fused, past);
    if (node_wants(node, 1)) {
        node->out[1] = APPLY(node, "stack", build_tuple(node, fused.heads + KEY, 2));
    }
    return build_merged_heads(node, attend(node, &fused));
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
    if (!dim_is_known(pairs) && !width) {
        IrValue *turned = build_with_real(node, "multiply", build_dim(node, tables[0], 1), 2);
        build_require(node, APPLY(node, "equal", turned, build_dim(node, value, -1)),
                      "rotates part of a head only with a cos_cache of a fixed width");
    } else if (!pairs) {
        return node_refuse(node, "expected a cos_cache that is not empty");
    }
    IrValue *rows[2];
    for (int i = 0; i < 2; i++) {
        rows[i] = build_unsqueeze(node, build_take(node, tables[i], places, 0), 1, 1);
        if (width > 0 && width / 2 != pairs) {
            rows[i] = build_slice(node, rows[i], -1, 0, width / 2);
        }
    }
    return build_rotation(node, value, rows[0], rows[1],
                          width ? width : dim_multiply(max_int(pairs, 0), 2), is_interleaved);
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
    {"com.microsoft.DecoderMaskedMultiHeadAttention", 0, 3, translate_decoder_attention},
    {"com.microsoft.MultiHeadAttention", 0, 3, translate_multi_head_attention},
    {"com.microsoft.QAttention", 0, 5, translate_qattention},
    {"com.microsoft.RotaryEmbedding", 0, 4, translate_microsoft_rotary_embedding},
    {0},
};
