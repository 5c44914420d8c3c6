// What the attention operators of several domains are made of.
#pragma once

#include "assembler/onnx/build.h"

// (batch, length, heads * depth) as (batch, length, heads, depth), with the heads that an attribute
// gives, and back.
IrValue *build_head_axis(OnnxNode *node, IrValue *value, const char *attribute);
IrValue *build_without_head_axis(OnnxNode *node, IrValue *value);

// The same, to and from (batch, heads, length, depth). A value of rank 4 has that form already.
IrValue *build_split_heads(OnnxNode *node, IrValue *value, const char *attribute);
IrValue *build_merged_heads(OnnxNode *node, IrValue *value);

// An input that holds a cache, or NULL. One of 16-bit floats is not widened, since most of it is
// only passed on.
IrValue *stored_cache(OnnxNode *node, size_t input);

// Appends keys or values to a cache, which may be NULL.
IrValue *build_extended_cache(OnnxNode *node, IrValue *cache, IrValue *value);

// An additive mask that is 0 where `allowed` is true, and `fill` elsewhere.
IrValue *build_additive_mask(OnnxNode *node, IrValue *allowed, double fill);

enum { NO_WINDOW = -1 };

// The operands and attributes of nn.attention. It computes in the query's dtype.
typedef struct AttentionParts {
    IrValue *query;
    IrValue *key;
    IrValue *value;
    IrValue *mask;    // additive, or NULL
    IrValue *offsets; // the position of the first query, for all sequences or each; NULL for 0
    IrValue *lengths; // how many of each sequence's keys are in use; NULL for all
    int64_t left_window;
    int64_t right_window;
    bool has_scale; // otherwise it is 1 / sqrt(depth)
    double scale;
    double softcap;
    // Added too, as (batch, 1, 1, keys), without the sum of the two masks. Not with a softcap.
    IrValue *key_mask;
} AttentionParts;

IrValue *build_attention(OnnxNode *node, const AttentionParts *parts);

// The stages of the scores, numbered as by Attention's qk_matmul_output_mode.
typedef enum ScoreStage {
    SCORES_SCALED,
    SCORES_CAPPED,
    SCORES_MASKED,
    SCORES_NORMALISED,
    SCORE_STAGES
} ScoreStage;

// All the scores, as (batch, heads, queries, keys), for a model that has them as an output.
IrValue *build_attention_scores(OnnxNode *node, const AttentionParts *parts, ScoreStage stage);

// Turns pairs among the first `width` elements of the last axis, or among all of them if that is 0.
// There is a cosine and a sine for each pair, and they broadcast.
IrValue *build_rotation(OnnxNode *node, IrValue *value, IrValue *cosines, IrValue *sines,
                        int64_t width, bool is_interleaved);
