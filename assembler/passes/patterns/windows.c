#include "assembler/passes/patterns/windows.h"

enum { IMAGES, WINDOWS, HEADS, QUERIES, KEYS, WINDOWED_RANK };
enum { RANK = WINDOWED_RANK - 1 };
enum { QUERY, KEY, VALUE, MASK };

// Whether the view has this rank, and keeps the known heads, queries and keys of its operand.
static bool keeps_heads(Matcher *matcher, const IrValue *view, int rank, int operand_rank) {
    bool keeps = is_view(view) && view->block == matcher->builder->block &&
                 rank_of_value(view) == rank && rank_of_value(view->operands[0]) == operand_rank;
    for (int back = 1; keeps && back <= WINDOWED_RANK - HEADS; back++) {
        int64_t size = size_along(matcher, view, -back);
        keeps = size > 0 && size == size_along(matcher, view->operands[0], -back);
    }
    return keeps;
}

static bool fits_or_infers(Matcher *matcher, const IrValue *view) {
    return view_always_fits(&matcher->sizes, view) ||
           (is_op(view, OP_RESHAPE) && view_infers_size(&matcher->sizes, view));
}

// Whether it broadcasts to one image's scores.
static bool suits_each_image(Matcher *matcher, const IrValue *mask, const IrValue *windowed) {
    bool suits = rank_of_value(mask) <= WINDOWED_RANK;
    for (int back = 1; suits && back <= rank_of_value(mask); back++) {
        int64_t size = size_along(matcher, mask, -back);
        suits = size == 1 || (back < WINDOWED_RANK && size == size_along(matcher, windowed, -back));
    }
    return suits;
}

IrValue *flattened_windows(Matcher *matcher, const IrValue *value) {
    return keeps_heads(matcher, value, RANK, WINDOWED_RANK) && fits_or_infers(matcher, value)
               ? value->operands[0]
               : NULL;
}

const IrValue *masked_by_window(Matcher *matcher, IrValue *sum, IrValue **out_mask) {
    for (int i = 0; if_used_once(sum) && i < 2; i++) {
        const IrValue *view = if_used_once(operand_of(matcher, sum, OP_ADD, i));
        if (keeps_heads(matcher, view, WINDOWED_RANK, RANK) &&
            size_along(matcher, view, WINDOWS) > 0 &&
            suits_each_image(matcher, sum->operands[1 - i], view)) {
            *out_mask = MAKE(matcher, OP_SQUEEZE, NAMED({"axis", INTS_VALUE(IMAGES)}),
                             make_rank(matcher, sum->operands[1 - i], WINDOWED_RANK));
            return *out_mask ? view : NULL;
        }
    }
    return NULL;
}

bool has_several_images(Matcher *matcher, const IrValue *windowed) {
    return size_along(matcher, windowed->operands[0], 0) !=
               size_along(matcher, windowed, WINDOWS) ||
           !view_always_fits(&matcher->sizes, windowed);
}

// The query, viewed as the scores were, so that the view still fails if it would have.
static IrValue *view_like_scores(Matcher *matcher, const IrValue *windowed, IrValue *query) {
    if (fits_or_infers(matcher, windowed)) {
        return query;
    }
    IrValue *shape = is_op(windowed, OP_DYN_RESHAPE) ? windowed->operands[1] : NULL;
    Tensor held = shape ? sizes_of(&matcher->sizes, shape) : (Tensor){0};
    if (held.dtype != DTYPE_INT64 || held.rank != 1 || held.count != WINDOWED_RANK) {
        return NULL;
    }
    // A 0 for the queries copies the scores' last size, which is not the query's.
    Shape kept = {WINDOWED_RANK, {[IMAGES] = 1, [WINDOWS] = 1, [HEADS] = 1}};
    Shape matrix = {WINDOWED_RANK};
    matrix.dims[QUERIES] = size_along(matcher, query, -2);
    matrix.dims[KEYS] = size_along(matcher, query, -1);
    IrValue *leading = MAKE(matcher, OP_MULTIPLY, NULL, shape, make_numbers(matcher, shape, &kept));
    return remake_dyn_reshape(
        matcher, windowed, query,
        MAKE(matcher, OP_ADD, NULL, leading, make_numbers(matcher, shape, &matrix)));
}

bool make_windows_heads(Matcher *matcher, const IrValue *windowed, IrValue *operands[4]) {
    int64_t windows = size_along(matcher, windowed, WINDOWS);
    int64_t heads = size_along(matcher, windowed, HEADS);
    int64_t all_heads = dim_multiply(windows, heads);
    for (int i = QUERY; i <= VALUE; i++) {
        IrValue *operand = operands[i];
        if (!operand || !same_leading_sizes(matcher, operand, windowed->operands[0], 2)) {
            return false;
        }
        int64_t dims[] = {-1, all_heads, size_along(matcher, operand, -2),
                          size_along(matcher, operand, -1)};
        if (dims[1] <= 0 || dims[2] != size_along(matcher, windowed, i == QUERY ? QUERIES : KEYS) ||
            dims[3] <= 0) {
            return false;
        }
        operand = i == QUERY ? view_like_scores(matcher, windowed, operand) : operand;
        operands[i] = make_reshape(matcher, operand, dims, RANK);
    }
    IrValue *mask = operands[MASK];
    int64_t whole[] = {
        windows,
        heads,
        size_along(matcher, windowed, QUERIES),
        size_along(matcher, windowed, KEYS)
    };
    mask = MAKE(matcher, OP_BROADCAST_TO, NAMED({"shape", LIST_VALUE(whole, RANK)}), mask);
    operands[MASK] =
        make_reshape(matcher, mask, (int64_t[]){1, all_heads, whole[2], whole[3]}, RANK);
    return operands[QUERY] && operands[KEY] && operands[VALUE] && operands[MASK];
}

IrValue *make_windows_batch(Matcher *matcher, const IrValue *windowed, IrValue *result) {
    if (!result) {
        return NULL;
    }
    int64_t dims[] = {-1, size_along(matcher, windowed, HEADS), size_along(matcher, result, -2),
                      size_along(matcher, result, -1)};
    return make_reshape(matcher, result, dims, RANK);
}
