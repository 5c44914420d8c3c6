#include "assembler/passes/patterns/heads.h"

// The axes of the broadcast that repeats heads.
enum { BATCH, HEADS, REPEATS, LENGTH, DEPTH, WIDE_RANK };

// Whether a view of `wide` merges its heads with their repeats, and moves nothing else.
static bool merges_repeats(Matcher *matcher, const IrValue *merged, const IrValue *wide) {
    int64_t heads =
        dim_multiply(size_along(matcher, wide, HEADS), size_along(matcher, wide, REPEATS));
    int64_t batch = size_along(matcher, merged, 0);
    int64_t length = size_along(matcher, merged, 2);
    if (heads <= 0 || heads != size_along(matcher, merged, 1) ||
        !same_size(size_along(matcher, merged, 3), size_along(matcher, wide, DEPTH))) {
        return false;
    }
    // The number of elements settles the rest. It also shows that `expand` gave no more than asked.
    Shape asked;
    return same_size(batch, size_along(matcher, wide, BATCH)) ||
           same_size(length, size_along(matcher, wide, LENGTH)) ||
           (wide->count == 2 && sizes_held_by(&matcher->sizes, wide->operands[1], &asked) &&
            asked.rank == WIDE_RANK && batch == asked.dims[BATCH] && length == asked.dims[LENGTH]);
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
    int64_t limits[] = {INT64_MAX, INT64_MAX, 1, INT64_MAX, INT64_MAX};
    IrValue *limit =
        make_constant(matcher, tensor_view(DTYPE_INT64, 1, &(int64_t){WIDE_RANK}, limits));
    return make_with(matcher, wide, 1, MAKE(matcher, OP_MINIMUM, NULL, wide->operands[1], limit));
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
        !merges_repeats(matcher, value, wide)) {
        return NULL;
    }
    *out_repeats = size_along(matcher, wide, REPEATS);
    return MAKE(matcher, OP_SQUEEZE, NAMED({"axis", INTS_VALUE(REPEATS)}),
                without_repeats(matcher, wide));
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
