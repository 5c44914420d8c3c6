#include "assembler/passes/patterns/heads.h"

#include "assembler/passes/patterns/zero_sizes.h"

// The axes of the broadcast that repeats heads.
enum { BATCH, HEADS, REPEATS, LENGTH, DEPTH, WIDE_RANK };

// Whether a view of `wide` merges its heads with their repeats and moves nothing else, if it fits.
static bool merges_repeats(Matcher *matcher, const Shape *merged, const IrValue *wide) {
    int64_t heads =
        dim_multiply(size_along(matcher, wide, HEADS), size_along(matcher, wide, REPEATS));
    int64_t batch = merged->dims[0];
    int64_t length = merged->dims[2];
    if (heads <= 0 || heads != merged->dims[1] ||
        !same_size(merged->dims[3], size_along(matcher, wide, DEPTH))) {
        return false;
    }
    // The number of elements settles the rest. It also shows that `expand` gave no more than asked.
    Shape asked;
    return same_size(batch, size_along(matcher, wide, BATCH)) ||
           same_size(length, size_along(matcher, wide, LENGTH)) ||
           (wide->count == 2 && sizes_held_by(&matcher->sizes, wide->operands[1], &asked) &&
            asked.rank == WIDE_RANK && batch == asked.dims[BATCH] && length == asked.dims[LENGTH]);
}

// The shape with at most `limit` on one axis.
static IrValue *limited(Matcher *matcher, IrValue *shape, int axis, int64_t limit) {
    if (shape->type->tensor.dtype != DTYPE_INT64 || shape->type->tensor.count <= axis) {
        return NULL;
    }
    Shape limits = {(int)shape->type->tensor.count};
    for (int i = 0; i < limits.rank; i++) {
        limits.dims[i] = i == axis ? limit : INT64_MAX;
    }
    return MAKE(matcher, OP_MINIMUM, NULL, shape, make_numbers(matcher, shape, &limits));
}

// The broadcast along all axes but that of the repeats.
static IrValue *without_repeats(Matcher *matcher, const IrValue *wide) {
    IrValue *narrow = wide->operands[0];
    bool only_repeats = true;
    for (int axis = 0; axis < WIDE_RANK; axis++) {
        only_repeats &= axis == REPEATS || same_size(size_along(matcher, narrow, axis),
                                                     size_along(matcher, wide, axis));
    }
    if (only_repeats || wide->count != 2) {
        return only_repeats ? narrow : NULL;
    }
    return make_with(matcher, wide, 1, limited(matcher, wide->operands[1], REPEATS, 1));
}

// What the view gives if no head is repeated. Unless it is sure to fit, it stays, for its error.
static IrValue *merged_without_repeats(Matcher *matcher, IrValue *view, const Shape *merged) {
    IrValue *wide = view->operands[0];
    IrValue *narrow = without_repeats(matcher, wide);
    bool is_batch_kept = same_size(merged->dims[0], size_along(matcher, wide, BATCH));
    bool is_length_kept = same_size(merged->dims[2], size_along(matcher, wide, LENGTH));
    if ((is_batch_kept && is_length_kept) || view_always_fits(&matcher->sizes, view)) {
        return MAKE(matcher, OP_SQUEEZE, NAMED({"axis", INTS_VALUE(REPEATS)}), narrow);
    }
    // A length of 0 that is read as a copy would copy the repeats, which are gone.
    Shape asked;
    if (!is_op(view, OP_DYN_RESHAPE) ||
        !(reshape_of(view).allows_zero || checked_size(matcher, view, 2) ||
          (sizes_held_by(&matcher->sizes, view->operands[1], &asked) &&
           (asked.dims[2] > 0 || asked.dims[2] == -1)))) {
        return NULL;
    }
    return remake_dyn_reshape(
        matcher, view, narrow,
        limited(matcher, view->operands[1], HEADS, size_along(matcher, wide, HEADS)));
}

static IrValue *unrepeated(Matcher *matcher, IrValue *value, int64_t *out_repeats) {
    if (!value) {
        return NULL;
    }
    if (is_op(value, OP_REPEAT) && attr_is_set(CALL_OF(value), "axis") &&
        axis_attribute(value) == HEADS) {
        *out_repeats = attr_int(CALL_OF(value), "repeats");
        return value->operands[0];
    }
    IrValue *wide = is_view(value) ? value->operands[0] : NULL;
    bool broadcasts =
        is_op(wide, OP_BROADCAST_TO) || is_op(wide, OP_DYN_BROADCAST_TO) || is_op(wide, OP_EXPAND);
    if (!wide || !broadcasts || rank_of_value(wide) != WIDE_RANK ||
        rank_of_value(wide->operands[0]) != WIDE_RANK ||
        size_along(matcher, wide->operands[0], REPEATS) != 1 ||
        rank_of_value(value) != WIDE_RANK - 1) {
        return NULL;
    }
    Shape merged = checked_shape(matcher, value);
    if (!merges_repeats(matcher, &merged, wide)) {
        return NULL;
    }
    *out_repeats = size_along(matcher, wide, REPEATS);
    return with_zero_check(matcher, value, merged_without_repeats(matcher, value, &merged));
}

int64_t share_heads(Matcher *matcher, IrValue **key, IrValue **value) {
    int64_t repeats[2];
    IrValue *shared_key = unrepeated(matcher, *key, &repeats[0]);
    IrValue *shared_value = unrepeated(matcher, *value, &repeats[1]);
    if (!shared_key || !shared_value || repeats[0] != repeats[1] || repeats[0] <= 0 ||
        !same_size(size_along(matcher, shared_key, HEADS),
                   size_along(matcher, shared_value, HEADS))) {
        return 1;
    }
    *key = shared_key;
    *value = shared_value;
    return repeats[0];
}
