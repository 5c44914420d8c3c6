// Attention, and the other layers of language models that carry state from call to call.
#include <math.h>

#include "assembler/onnx/operators/layers/heads.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { PRESENT_KEY = 1, PRESENT_VALUE, SCORES };
enum { LENGTH_AXIS = 2, FIRST_OPSET_TO_PAD_MASKS = 24 };

static IrValue *given_mask(OnnxNode *node, IrValue *key) {
    IrValue *mask = node->in[MASK];
    if (!mask) {
        return NULL;
    }
    mask = dtype_of(mask) == DTYPE_BOOL ? build_additive_mask(node, mask, -INFINITY)
                                        : build_cast(node, mask, dtype_of(node->in[QUERY]));
    int rank = rank_of(mask);
    if (node->opset < FIRST_OPSET_TO_PAD_MASKS || !rank ||
        dim_of(mask, -1) == dim_of(key, LENGTH_AXIS)) {
        return mask;
    }
    return build_lengthened(node, mask, rank - 1, build_dim(node, key, LENGTH_AXIS), -INFINITY);
}

static int64_t window_size(OnnxNode *node, const char *attribute) {
    int64_t size = node_int(node, attribute, NO_WINDOW);
    if (size < NO_WINDOW) {
        node_refuse(node, "expected a %s of -1 or more, but found %" PRId64, attribute, size);
    }
    return size;
}

// The queries follow the past keys, or are the last tokens of a cache that is kept outside.
static IrValue *query_offsets(OnnxNode *node, IrValue *query) {
    IrValue *const *in = node->in;
    if (in[PAST_KEY]) {
        return build_dim(node, stored_cache(node, PAST_KEY), LENGTH_AXIS);
    }
    return in[KEY_COUNTS]
               ? APPLY(node, "subtract", in[KEY_COUNTS], build_dim(node, query, LENGTH_AXIS))
               : NULL;
}

static IrValue *translate_attention(OnnxNode *node) {
    IrValue *const *in = node->in;
    if (!in[PAST_KEY] != !in[PAST_VALUE]) {
        return node_refuse(node, "expected both past_key and past_value, or neither");
    }
    AttentionParts parts = {
        build_split_heads(node, in[QUERY], "q_num_heads"),
        build_extended_cache(node, stored_cache(node, PAST_KEY),
                             build_split_heads(node, in[KEY], "kv_num_heads")),
        build_extended_cache(node, stored_cache(node, PAST_VALUE),
                             build_split_heads(node, in[VALUE], "kv_num_heads")),
        .lengths = in[KEY_COUNTS],
        .left_window = window_size(node, "left_window_size"),
        .right_window = window_size(node, "right_window_size"),
        .has_scale = node_has(node, "scale"),
        .scale = node_real(node, "scale", 0),
        .softcap = node_real(node, "softcap", 0),
    };
    parts.mask = given_mask(node, parts.key);
    parts.offsets = query_offsets(node, parts.query);
    parts.right_window = node_int(node, "is_causal", 0) ? 0 : parts.right_window;
    // Nothing is computed in less than float32, whatever the softmax's precision allows.
    DType dtype = dtype_of(parts.query);
    if (node_dtype(node, "softmax_precision", dtype) == DTYPE_FLOAT64 ||
        dtype_of(parts.value) == DTYPE_FLOAT64) {
        parts.query = build_cast(node, parts.query, DTYPE_FLOAT64);
    }
    int64_t stage = node_int(node, "qk_matmul_output_mode", 0);
    if (stage < 0 || stage >= SCORE_STAGES) {
        return node_refuse(node, "expected a qk_matmul_output_mode below %d, but found %" PRId64,
                           SCORE_STAGES, stage);
    }
    if (node_wants(node, SCORES)) {
        node->out[SCORES] =
            build_cast(node, build_attention_scores(node, &parts, (ScoreStage)stage), dtype);
    }
    node->out[PRESENT_KEY] = parts.key;
    node->out[PRESENT_VALUE] = parts.value;
    node->out_dtypes[PRESENT_VALUE] = node->given[VALUE].dtype;
    IrValue *result = build_cast(node, build_attention(node, &parts), dtype);
    return rank_of(in[QUERY]) == 3 ? build_merged_heads(node, result) : result;
}

static IrValue *translate_rotary_embedding(OnnxNode *node) {
    enum { DATA, COSINES, SINES, POSITIONS };
    IrValue *const *in = node->in;
    bool is_split = rank_of(in[DATA]) == 4;
    IrValue *tables[2];
    for (int i = 0; i < 2; i++) {
        IrValue *table = in[COSINES + i];
        table = in[POSITIONS] ? build_take(node, table, in[POSITIONS], 0) : table;
        tables[i] = build_unsqueeze(node, table, is_split ? 1 : 2, 1);
    }
    IrValue *turned =
        build_rotation(node,
                       is_split ? build_split_heads(node, in[DATA], "num_heads")
                                : build_head_axis(node, in[DATA], "num_heads"),
                       tables[0], tables[1], node_int(node, "rotary_embedding_dim", 0),
                       node_int(node, "interleaved", 0));
    return is_split ? turned : build_without_head_axis(node, turned);
}

static IrValue *linear_state(OnnxNode *node, IrValue *key, IrValue *value) {
    return build_filled(node, build_real(node, dtype_of(key), 0),
                        IR_VALUES(build_dim(node, key, 0), build_dim(node, key, 2),
                                  build_dim(node, key, 3), build_dim(node, value, 3)));
}

// With v_num_heads, each head of the queries and keys serves a run of the value's.
static IrValue *linear_heads(OnnxNode *node, IrValue *value, const char *attribute) {
    int64_t value_heads = node_int(node, "v_num_heads", 0);
    int64_t heads = node_int(node, attribute, 0);
    value = build_head_axis(node, value, attribute);
    if (value_heads == 0 || heads < 1) {
        return value;
    }
    if (value_heads < 0 || value_heads % heads || heads != node_int(node, "kv_num_heads", 0)) {
        return node_refuse(node, "expected v_num_heads to be a multiple of kv_num_heads, and "
                                 "q_num_heads to equal that");
    }
    const NamedAttr *attrs =
        NAMED({"repeats", INT_VALUE(value_heads / heads)}, {"axis", INT_VALUE(2)});
    return value_heads == heads ? value : APPLY_WITH(node, "repeat", attrs, value);
}

static IrValue *translate_linear_attention(OnnxNode *node) {
    enum { STATE = VALUE + 1, DECAY, RATE };
    enum { LAST_STATE = 1, ALL_STATES };
    enum { GATED_DELTA, GATED, DELTA, LINEAR };
    IrValue *const *in = node->in;
    int rule = node_choice(node, "update_rule", CHOICES("gated_delta", "gated", "delta", "linear"));
    bool decays = rule == GATED_DELTA || rule == GATED;
    bool corrects = rule == GATED_DELTA || rule == DELTA;
    if (decays != (in[DECAY] != NULL) || corrects != (in[RATE] != NULL)) {
        return node_refuse(node, "expected %s decay and %s beta for its update_rule",
                           decays ? "a" : "no", corrects ? "a" : "no");
    }
    node_ignore(node, "chunk_size");
    const char *state_heads = node_int(node, "v_num_heads", 0) ? "v_num_heads" : "kv_num_heads";
    IrValue *query = linear_heads(node, in[QUERY], "q_num_heads");
    IrValue *key = linear_heads(node, in[KEY], "kv_num_heads");
    IrValue *value = build_head_axis(node, in[VALUE], state_heads);
    IrValue *decay =
        decays ? build_head_axis(node, in[DECAY], state_heads) : build_real(node, dtype_of(key), 0);
    IrValue *operands[] = {
        query,
        key,
        value,
        in[STATE] ? in[STATE] : linear_state(node, key, value),
        APPLY(node, "broadcast_to_like", decay, key),
        corrects ? APPLY(node, "broadcast_to_like", build_unsqueeze(node, in[RATE], 3, 1), value)
                 : NULL,
    };
    double scale = node_real(node, "scale", 0);
    const NamedAttr *attrs = NAMED({"all_states", BOOL_VALUE(node_wants(node, ALL_STATES))},
                                   {"scale", scale == 0 ? (Attr){0} : (Attr)REAL_VALUE(scale)});
    IrValue *results = node_apply(node, "nn.linear_attention", attrs, operands, RATE + corrects);
    for (size_t i = LAST_STATE; i <= ALL_STATES; i++) {
        node->out[i] = node_wants(node, i) ? build_field(node, results, i) : NULL;
        node->out_dtypes[i] = node->given[in[STATE] ? STATE : QUERY].dtype;
    }
    return build_without_head_axis(node, build_field(node, results, 0));
}

static IrValue *translate_causal_conv_with_state(OnnxNode *node) {
    enum { DATA, WEIGHTS, BIAS, STATE };
    IrValue *const *in = node->in;
    int64_t channels = dim_of(in[WEIGHTS], 0);
    int64_t taps = dim_of(in[WEIGHTS], 2);
    int64_t dilation = node_int(node, "dilation", 1);
    if (channels < 1 || taps < 1) {
        return node_refuse(node, "expected weights of a fixed shape (channels, 1, taps)");
    }
    if (dilation < 1 || dilation > INT32_MAX / taps) {
        return node_refuse(node, "expected a dilation from 1 to %" PRId64 ", but found %" PRId64,
                           INT32_MAX / taps, dilation);
    }
    int64_t history = (taps - 1) * dilation;
    IrValue *state =
        in[STATE] ? build_reshape(node, in[STATE], INT_LIST(0, 0, history))
                  : build_filled(node, build_real(node, dtype_of(in[DATA]), 0),
                                 IR_VALUES(build_dim(node, in[DATA], 0), build_int(node, channels),
                                           build_int(node, history)));
    IrValue *padded = build_concat(node, 2, IR_VALUES(state, in[DATA]));
    node->out[1] = build_slice(node, padded, 2, -history, history ? INT64_MAX : 0);
    // A convolution has at least one output, so an input that may be empty gets one to spare.
    bool may_be_empty = dim_of(in[DATA], 2) < 1;
    IrValue *sums =
        APPLY_WITH(node, "nn.conv1d",
                   NAMED({"groups", INT_VALUE(channels)}, {"dilation", INTS_VALUE(dilation)},
                         {"padding", INTS_VALUE(0, may_be_empty)}),
                   padded, in[WEIGHTS]);
    sums = may_be_empty ? APPLY(node, "slice_like", sums, in[DATA]) : sums;
    sums = in[BIAS] ? APPLY(node, "nn.bias_add", sums, in[BIAS]) : sums;
    return node_choice(node, "activation", CHOICES("none", "silu", "swish"))
               ? APPLY(node, "nn.silu", sums)
               : sums;
}

const Translation attention_translations[] = {
    {"Attention", 23, 3, translate_attention},
    {"CausalConvWithState", 27, 2, translate_causal_conv_with_state},
    {"LinearAttention", 27, 3, translate_linear_attention},
    {"RotaryEmbedding", 23, 3, translate_rotary_embedding},
    {0},
};
