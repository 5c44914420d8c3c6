#include "assembler/onnx/operators/layers/heads.h"

#include <math.h>

enum { HEAD_AXIS = 1, LENGTH_AXIS, DEPTH_AXIS };

// Special values of Relay's reshape.
enum { KEEP = 0, INFER = -1, MERGE = -3, DIVIDE = -4 };

IrValue *build_head_axis(OnnxNode *node, IrValue *value, const char *attribute) {
    int64_t heads = node_int(node, attribute, 0);
    if (rank_of(value) != 3 || heads < 1) {
        return node_refuse(
            node, "expected an input of rank 3 and a positive %s, but found rank %d and %" PRId64,
            attribute, rank_of(value), heads);
    }
    return build_reshape(node, value, INT_LIST(KEEP, KEEP, DIVIDE, heads, INFER));
}

IrValue *build_without_head_axis(OnnxNode *node, IrValue *value) {
    return build_reshape(node, value, INT_LIST(KEEP, KEEP, MERGE));
}

IrValue *build_split_heads(OnnxNode *node, IrValue *value, const char *attribute) {
    if (rank_of(value) != 4) {
        return build_transpose(node, build_head_axis(node, value, attribute), INT_LIST(0, 2, 1, 3));
    }
    int64_t heads = node_int(node, attribute, 0);
    if (heads && dims_differ(dim_from_int(heads), dim_of(value, HEAD_AXIS))) {
        return node_refuse(node, "expected %s to be the input's %" PRId64 ", but found %" PRId64,
                           attribute, dim_of(value, HEAD_AXIS), heads);
    }
    return value;
}

IrValue *build_merged_heads(OnnxNode *node, IrValue *value) {
    return build_without_head_axis(node, build_transpose(node, value, INT_LIST(0, 2, 1, 3)));
}

IrValue *stored_cache(OnnxNode *node, size_t input) {
    node_ignore_input(node, input);
    return node->given[input].value;
}

IrValue *build_extended_cache(OnnxNode *node, IrValue *cache, IrValue *value) {
    return cache ? build_concat(node, LENGTH_AXIS,
                                IR_VALUES(cache, build_cast(node, value, dtype_of(cache))))
                 : value;
}

IrValue *build_additive_mask(OnnxNode *node, IrValue *allowed, double fill) {
    DType dtype = dtype_in(dtype_of(node->in[0]), FLOATS) ? dtype_of(node->in[0]) : DTYPE_FLOAT32;
    return APPLY(node, "where", allowed, build_real(node, dtype, 0), build_real(node, dtype, fill));
}

// The mask becomes one more element of each key, which meets a 1 in each query.
static AttentionParts with_masked_keys(OnnxNode *node, AttentionParts parts) {
    IrValue *query = build_with_real(node, "multiply", parts.query, parts.scale);
    IrValue *ones = APPLY(node, "ones_like", build_slice(node, query, DEPTH_AXIS, 0, 1));
    IrValue *mask = build_cast(node, parts.key_mask, dtype_of(parts.key));
    mask = APPLY(node, "broadcast_to_like", build_move_axis(node, mask, DEPTH_AXIS, LENGTH_AXIS),
                 build_slice(node, parts.key, DEPTH_AXIS, 0, 1));
    parts.query = build_concat(node, DEPTH_AXIS, IR_VALUES(query, ones));
    parts.key = build_concat(node, DEPTH_AXIS, IR_VALUES(parts.key, mask));
    parts.scale = 1;
    return parts;
}

// With one dtype, and a scale that is a number.
static AttentionParts settled_parts(OnnxNode *node, AttentionParts parts) {
    DType dtype = dtype_of(parts.query);
    int64_t depth = dim_of(parts.query, DEPTH_AXIS);
    parts.key = build_cast(node, parts.key, dtype);
    parts.value = build_cast(node, parts.value, dtype);
    parts.mask = parts.mask ? build_cast(node, parts.mask, dtype) : NULL;
    if (!parts.has_scale && dim_is_known(depth)) {
        parts.scale = 1 / sqrt((double)max_int(depth, 1));
    } else if (!parts.has_scale) {
        IrValue *size = build_cast(node, build_dim(node, parts.query, DEPTH_AXIS), dtype);
        parts.query = APPLY(node, "multiply", parts.query, APPLY(node, "rsqrt", size));
        parts.scale = 1;
    }
    return parts.key_mask ? with_masked_keys(node, parts) : parts;
}

static Attr window_attr(int64_t size) {
    return size == NO_WINDOW ? (Attr){0} : (Attr)INT_VALUE(size);
}

IrValue *build_attention(OnnxNode *node, const AttentionParts *parts) {
    enum { MASK = 3, KEEP_MASK, OFFSETS, LENGTHS, OPERAND_COUNT };
    static const DType DTYPES[OPERAND_COUNT] = {[KEEP_MASK] = DTYPE_BOOL, [OFFSETS] = DTYPE_INT64};
    AttentionParts p = settled_parts(node, *parts);
    IrValue *operands[OPERAND_COUNT] = {p.query, p.key,     p.value,  p.mask,
                                        NULL,    p.offsets, p.lengths};
    size_t count = OPERAND_COUNT;
    while (count > MASK && !operands[count - 1]) {
        count--;
    }
    // Scalars that change nothing stand in for those that are left out before the last.
    for (size_t i = MASK; i < count; i++) {
        if (!operands[i]) {
            operands[i] =
                build_real(node, i == MASK ? dtype_of(p.query) : DTYPES[i], i == KEEP_MASK);
        }
    }
    return node_apply(node, "nn.attention",
                      NAMED({"scale", REAL_VALUE(p.scale)}, {"softcap", REAL_VALUE(p.softcap)},
                            {"left_window", window_attr(p.left_window)},
                            {"right_window", window_attr(p.right_window)},
                            {"skip_masked", BOOL_VALUE(true)}),
                      operands, count);
}

static IrValue *for_each_query_head(OnnxNode *node, IrValue *value, IrValue *query) {
    if (dim_of(query, HEAD_AXIS) == dim_of(value, HEAD_AXIS)) {
        return value;
    }
    IrValue *heads = build_dim(node, query, HEAD_AXIS);
    IrValue *sharers = APPLY(node, "divide", heads, build_dim(node, value, HEAD_AXIS));
    return build_take(node, value, APPLY(node, "divide", build_iota(node, heads), sharers),
                      HEAD_AXIS);
}

// Whether each query sees each key, in a shape that broadcasts to the scores'.
static IrValue *visible_keys(OnnxNode *node, const AttentionParts *parts) {
    IrValue *keys = build_iota(node, build_dim(node, parts->key, LENGTH_AXIS));
    IrValue *places =
        build_unsqueeze(node, build_iota(node, build_dim(node, parts->query, LENGTH_AXIS)), 1, 1);
    if (parts->offsets) {
        places = APPLY(node, "add", places, build_unsqueeze(node, parts->offsets, -1, 3));
    }
    const struct {
        const char *test;
        IrValue *value;
        IrValue *bound;
    } rules[] = {
        {"less", keys, parts->lengths ? build_unsqueeze(node, parts->lengths, -1, 3) : NULL},
        {"less_equal", APPLY(node, "subtract", places, keys),
         parts->left_window == NO_WINDOW ? NULL : build_int(node, parts->left_window)},
        {"less_equal", APPLY(node, "subtract", keys, places),
         parts->right_window == NO_WINDOW ? NULL : build_int(node, parts->right_window)},
        {"not_equal", parts->mask,
         parts->mask ? build_real(node, dtype_of(parts->mask), -INFINITY) : NULL},
    };
    IrValue *visible = build_real(node, DTYPE_BOOL, true);
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (rules[i].bound) {
            visible = APPLY(node, "logical_and", visible,
                            APPLY(node, rules[i].test, rules[i].value, rules[i].bound));
        }
    }
    return visible;
}

IrValue *build_attention_scores(OnnxNode *node, const AttentionParts *parts, ScoreStage stage) {
    AttentionParts p = settled_parts(node, *parts);
    DType dtype = dtype_of(p.query);
    IrValue *scores = APPLY_WITH(node, "matmul", NAMED({"transpose_b", BOOL_VALUE(true)}),
                                 build_with_real(node, "multiply", p.query, p.scale),
                                 for_each_query_head(node, p.key, p.query));
    if (stage >= SCORES_CAPPED && p.softcap != 0) {
        IrValue *squashed = APPLY(node, "tanh", build_with_real(node, "divide", scores, p.softcap));
        scores = build_with_real(node, "multiply", squashed, p.softcap);
    }
    if (stage < SCORES_MASKED) {
        return scores;
    }
    IrValue *visible = visible_keys(node, &p);
    scores = APPLY(node, "where", visible, p.mask ? APPLY(node, "add", scores, p.mask) : scores,
                   build_real(node, dtype, -INFINITY));
    return stage == SCORES_MASKED ? scores
                                  : APPLY(node, "where", visible, APPLY(node, "nn.softmax", scores),
                                          build_real(node, dtype, 0));
}

static IrValue *turn_halves(OnnxNode *node, IrValue *value, IrValue *cosines, IrValue *sines) {
    return APPLY(node, "nn.rotary", value, build_concat(node, -1, IR_VALUES(cosines, cosines)),
                 build_concat(node, -1, IR_VALUES(sines, sines)));
}

// Each pair of neighbours is a row with two halves.
static IrValue *turn_neighbours(OnnxNode *node, IrValue *value, IrValue *cosines, IrValue *sines) {
    IrValue *pairs = build_reshape(node, value, INT_LIST(KEEP, KEEP, KEEP, DIVIDE, INFER, 2));
    IrValue *turned = turn_halves(node, pairs, build_unsqueeze(node, cosines, -1, 1),
                                  build_unsqueeze(node, sines, -1, 1));
    return build_reshape(node, turned, INT_LIST(KEEP, KEEP, KEEP, MERGE));
}

IrValue *build_rotation(OnnxNode *node, IrValue *value, IrValue *cosines, IrValue *sines,
                        int64_t width, bool is_interleaved) {
    if (width < 0) {
        return node_refuse(node, "expected a rotary width of 0 or more, but found %" PRId64, width);
    }
    bool is_whole = width == 0 || width == dim_of(value, DEPTH_AXIS);
    IrValue *part = is_whole ? value : build_slice(node, value, DEPTH_AXIS, 0, width);
    IrValue *turned = (is_interleaved ? turn_neighbours : turn_halves)(node, part, cosines, sines);
    if (is_whole) {
        return turned;
    }
    IrValue *rest = build_slice(node, value, DEPTH_AXIS, width, INT64_MAX);
    return build_concat(node, DEPTH_AXIS, IR_VALUES(turned, rest));
}
