// Scaled dot-product attention.
#pragma once

#include "kernels/copy/strided.h"

enum {
    ATTENTION_QUERY,
    ATTENTION_KEY,
    ATTENTION_VALUE,
    ATTENTION_MASK,
    ATTENTION_KEEP,
    ATTENTION_OFFSETS,
    ATTENTION_LENGTHS,
    ATTENTION_OPERANDS
};

// The query is (batch, heads, queries, depth), the key (batch, key_heads, keys, depth) and the
// value (batch, key_heads, keys, value_depth). Each key head serves a run of query heads, whose
// length the attribute `repeats` may fix. Scores are scaled, are capped, become `fill` where `keep`
// is false, and then have the mask added. Sizes of 1 broadcast as they would between the separate
// operators.
//
// Query i of a sequence is at position i + its offset. It sees only the keys that are within the
// window around that position and before the sequence's length, and gives 0 if there are none. The
// other keys and values do not affect it, whatever they hold. Causal attention has a right window
// of 0.
typedef struct Attention {
    int64_t batch;
    int64_t heads;
    int64_t key_heads;
    int64_t queries;
    int64_t keys;
    int64_t depth;
    int64_t value_depth;
    double scale;
    double softcap; // scores become softcap * tanh(score / softcap), unless this is 0
    double fill;
    int64_t left_window;
    int64_t right_window;
    bool zeroes_nan;   // a row of weights that is NaN, as when every key is masked, becomes 0
    bool skips_masked; // a key that is masked with -infinity counts as one outside the window
} Attention;

// Wider than any tensor, and small enough that sums of a few do not overflow.
static const int64_t WIDEST_WINDOW = (int64_t)1 << 60;

static inline bool attention_has_window(const Attention *attention) {
    return min_int(attention->left_window, attention->right_window) < WIDEST_WINDOW;
}

// A call's operands, which are float32 or float64.
typedef struct AttentionInputs {
    Attention attention;
    DType dtype;
    DType cache_dtype; // of the keys and values: the same, or a float of 16 bits beside float32
    // Broadcast to (batch, heads, length, depth), the masks to the scores' shape, and the last two
    // to (batch). One that is left out, or is a mask that changes nothing, has no data.
    View in[ATTENTION_OPERANDS];
} AttentionInputs;

// Sets the rest from `attention`. `is_swapped` marks those that are (batch, length, heads, depth).
void attention_view_inputs(AttentionInputs *inputs, const Tensor *in, int count,
                           const bool is_swapped[ATTENTION_OPERANDS]);

typedef struct AttentionRow {
    int64_t batch;
    int64_t head;
    int64_t query;
} AttentionRow;

static inline const void *attention_row_at(const View *view, int64_t batch, int64_t head,
                                           int64_t row) {
    return view->data + batch * view->axes[0].stride + head * view->axes[1].stride +
           row * view->axes[2].stride;
}

typedef struct KeySpan {
    int64_t begin;
    int64_t end;
} KeySpan;

// The keys that the queries from `first` to `last` see between them.
KeySpan attention_span(const AttentionInputs *inputs, int64_t batch, int64_t first, int64_t last);

// Whether every key that a query sees is masked with -infinity.
bool attention_is_all_masked(const AttentionInputs *inputs, AttentionRow row);

// The definition: one row of the result, computed in float64. It overflows only if the result does.
void attention_define_row(const AttentionInputs *inputs, AttentionRow row, double *scratch,
                          void *out);
int64_t attention_scratch_count(const Attention *attention);

// All of the result, as (batch, queries, heads, value_depth).
bool attention_compute(Context *context, const AttentionInputs *inputs, void *out);
