// Attention: softmax(query x key' * scale + masks) x value.
#include <math.h>

#include "assembler/passes/patterns/heads.h"
#include "assembler/passes/patterns/patterns.h"
#include "assembler/passes/patterns/windows.h"

enum { RANK = 4, MAX_MASKS = 3, MAX_STEPS = 6 };

typedef struct Scores {
    IrValue *product;
    double scale;
    IrValue *selection; // a `where` that is applied before the masks, or NULL
    double fill;
    IrValue *masks[MAX_MASKS]; // from the last that is added
    int mask_count;
    bool is_scaled; // a scale comes after the value that is being matched
} Scores;

// Takes a constant factor off the value, into `*scale`.
static IrValue *unscaled(const Matcher *matcher, const IrValue *value, double *scale) {
    double factor = 0;
    IrValue *rest = beside_scalar(matcher, value, OP_MULTIPLY, &factor);
    if (value && is_scalar(operand_of(matcher, value, OP_DIVIDE, 1), &factor) &&
        rank_of_value(value->operands[0]) == rank_of_value(value)) {
        rest = value->operands[0];
        factor = 1 / factor;
    }
    // Extreme factors may be there to keep the product from overflowing.
    if (!rest || !(fabs(*scale * factor) >= 1e-4 && fabs(*scale * factor) <= 1e4)) {
        return NULL;
    }
    *scale *= factor;
    return rest;
}

static IrValue *without_scale(const Matcher *matcher, IrValue *value, double *scale) {
    IrValue *rest = unscaled(matcher, if_used_once(value), scale);
    return rest ? rest : value;
}

static bool is_plain_product(const Matcher *matcher, const IrValue *value) {
    return value && is_product(value) && value->block == matcher->builder->block &&
           !attr_bool(CALL_OF(value), "transpose_a") && rank_of_value(value->operands[0]) >= 2 &&
           rank_of_value(value->operands[1]) >= 2 && rank_of_value(value) <= RANK + 1;
}

// The right operand with its last axes as (summed, kept), or the other way round.
static IrValue *right_operand(Matcher *matcher, const IrValue *product, IrValue *operand,
                              bool sums_last) {
    bool is_transposed =
        is_product_of_kind(product, PRODUCT_DENSE) || attr_bool(CALL_OF(product), "transpose_b");
    return is_transposed == sums_last ? operand : make_last_axes_swapped(matcher, operand);
}

// Works back from the softmax to the product. `after` has what lies between the value and softmax.
static bool match_scores(const Matcher *matcher, IrValue *value, Scores after, int steps,
                         Scores *out_scores) {
    if (!value || !if_used_once(value) || steps == 0) {
        return false;
    }
    if (is_plain_product(matcher, value)) {
        after.product = value;
        *out_scores = after;
        return true;
    }
    IrValue *rest = unscaled(matcher, value, &after.scale);
    if (rest || after.is_scaled || after.selection) {
        after.is_scaled = true;
        return match_scores(matcher, rest, after, steps - 1, out_scores);
    }
    for (int i = 0; i < 2; i++) {
        Scores next = after;
        if (operand_of(matcher, value, OP_ADD, i) && after.mask_count < MAX_MASKS) {
            next.masks[next.mask_count++] = value->operands[1 - i];
            rest = value->operands[i];
        } else if (is_scalar(operand_of(matcher, value, OP_WHERE, 2 - i), &next.fill)) {
            next.selection = value;
            rest = value->operands[1 + i];
        }
        if (match_scores(matcher, rest, next, steps - 1, out_scores)) {
            return true;
        }
        rest = NULL;
    }
    return false;
}

// The softmax, given it or where(isnan(softmax), 0, softmax).
static IrValue *softmax_of(const Matcher *matcher, IrValue *weights) {
    IrValue *tested = operand_of(matcher, operand_of(matcher, weights, OP_WHERE, 0), OP_ISNAN, 0);
    if (weights && tested && tested == weights->operands[2] &&
        is_exactly(weights->operands[1], 0)) {
        weights = if_used(tested, 2);
    }
    bool matches = operand_of(matcher, weights, OP_SOFTMAX, 0) &&
                   axis_attribute(weights) == rank_of_value(weights) - 1;
    return matches ? weights : NULL;
}

// Gives their number.
static size_t make_masks(Matcher *matcher, const Scores *scores, IrValue **out_masks) {
    const IrValue *selection = scores->selection;
    for (int i = scores->mask_count; i-- > 0;) {
        bool is_first = i == scores->mask_count - 1;
        out_masks[0] = is_first ? scores->masks[i]
                                : MAKE(matcher, OP_ADD, NULL, out_masks[0], scores->masks[i]);
    }
    if (!selection) {
        return scores->mask_count > 0;
    }
    if (scores->mask_count == 0) {
        out_masks[0] = make_scalar(matcher, selection->type->tensor.dtype, 0);
    }
    IrValue *condition = selection->operands[0];
    out_masks[1] = selection->operands[1]->kind == IR_CONSTANT
                       ? MAKE(matcher, OP_LOGICAL_NOT, NULL, condition)
                       : condition;
    return 2;
}

// Whether each mask is known to suit any number of images, but the first, which is by window.
static bool masks_suit_any_batch(const Scores *scores) {
    bool suit = !scores->selection;
    for (int i = 1; i < scores->mask_count; i++) {
        const Tensor *mask = &scores->masks[i]->type->tensor;
        suit &= tensor_is_static(mask) && (mask->rank < RANK || mask->dims[0] == 1);
    }
    return suit;
}

// Makes two batch axes one, in operands that have the query's or, if they are masks, neither.
static bool merge_batch_axes(Matcher *matcher, IrValue **in, size_t count) {
    const IrValue *query = in[0];
    for (size_t i = 0; i < count; i++) {
        IrValue *operand = make_rank(matcher, in[i], RANK + 1);
        bool is_shared =
            i > 2 && size_along(matcher, operand, 0) == 1 && size_along(matcher, operand, 1) == 1;
        if (!operand || !(is_shared || same_leading_sizes(matcher, operand, query, RANK - 1))) {
            return false;
        }
        in[i] = make_reshape(matcher, operand, (int64_t[]){TARGET_MERGE_TWO, TARGET_COPY_REST}, 2);
    }
    return true;
}

// The product's operand `side` may be the weights. On the right they are transposed, and the
// product is the transpose of what this gives.
static IrValue *match_attention(Matcher *matcher, IrValue *value, int side) {
    IrValue *weights = if_used_once(value->operands[side]);
    IrValue *by_window = if_used_once(flattened_windows(matcher, weights));
    weights = by_window ? by_window : weights;
    IrValue *softmax = softmax_of(matcher, weights);
    if (!softmax) {
        return NULL;
    }
    Scores scores = {.scale = 1, .fill = -INFINITY};
    IrValue *masked = softmax->operands[0];
    const IrValue *windowed = NULL;
    if (by_window) {
        windowed = masked_by_window(matcher, masked, &scores.masks[scores.mask_count++]);
        masked = windowed ? windowed->operands[0] : NULL;
    }
    if (!match_scores(matcher, masked, scores, MAX_STEPS, &scores)) {
        return NULL;
    }
    IrValue *const *factors = scores.product->operands;
    IrValue *in[5] = {
        without_scale(matcher, factors[0], &scores.scale),
        right_operand(matcher, scores.product, without_scale(matcher, factors[1], &scores.scale),
                      true),
        side ? make_last_axes_swapped(matcher, value->operands[0])
             : right_operand(matcher, value, value->operands[1], false),
    };
    int rank = rank_of_value(value);
    for (int i = 0; i < 3; i++) {
        in[i] = make_rank(matcher, in[i], (int)max_int(rank, RANK));
    }
    size_t count = 3 + make_masks(matcher, &scores, &in[3]);
    int64_t inner_batch = size_along(matcher, in[0], 1);
    if (rank > RANK && (windowed || inner_batch <= 0 || !merge_batch_axes(matcher, in, count))) {
        return NULL;
    }
    bool is_regrouped = windowed && has_several_images(matcher, windowed);
    if (is_regrouped &&
        !(masks_suit_any_batch(&scores) && make_windows_heads(matcher, windowed, in))) {
        return NULL;
    }
    int64_t repeats = share_heads(matcher, &in[1], &in[2]);
    IrValue *result = make(
        matcher, OP_ATTENTION,
        NAMED({"scale", REAL_VALUE(scores.scale)}, {"zero_nan", BOOL_VALUE(weights != softmax)},
              {"repeats", INT_VALUE(repeats)}, {"fill", REAL_VALUE(scores.fill)}),
        in, count);
    if (is_regrouped) {
        return make_windows_batch(matcher, windowed, result);
    }
    if (rank > RANK) {
        return make_reshape(
            matcher, result,
            (int64_t[]){TARGET_SPLIT_ONE, TARGET_INFER, inner_batch, TARGET_COPY_REST}, 4);
    }
    static const int64_t ADDED_AXES[] = {0, 1};
    int added = RANK - rank;
    return added ? MAKE(matcher, OP_SQUEEZE, NAMED({"axis", LIST_VALUE(ADDED_AXES, added)}), result)
                 : result;
}

static IrValue *attention(Matcher *matcher, IrValue *value) {
    if (!is_plain_product(matcher, value)) {
        return NULL;
    }
    IrValue *result = match_attention(matcher, value, 0);
    if (result || !attr_bool(CALL_OF(value), "transpose_b")) {
        return result;
    }
    result = match_attention(matcher, value, 1);
    return result ? make_last_axes_swapped(matcher, result) : NULL;
}

const PatternRow ATTENTION_PATTERNS[] = {
    {OP_PRODUCT, attention},
    {0},
};
