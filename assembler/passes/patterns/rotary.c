// Rotary embedding: x * cos + concatenate(-second half of x, first half of x) * sin.
#include "assembler/passes/patterns/patterns.h"

// Where a forward slice starts on the last axis, or -1. Bounds are clamped, as in Python.
static int64_t slice_start(const IrValue *slice, int64_t width) {
    const OpCall *call = CALL_OF(slice);
    Ints begin = attr_ints(call, "begin");
    Ints strides = attr_ints(call, "strides");
    Ints axes = attr_ints(call, "axes");
    int last = rank_of_value(slice) - 1;
    int64_t start = 0;
    for (int i = 0; i < strides.count; i++) {
        if (strides.items[i] != 1) {
            return -1;
        }
    }
    for (int i = 0; i < begin.count; i++) {
        int64_t axis = i < axes.count ? axes.items[i] : i;
        start = axis == last || axis == -1 ? begin.items[i] : start;
    }
    return start < 0 ? max_int(start + width, 0) : start;
}

// The tensor of whose last axis the value is half number `which`.
static IrValue *half_of(Matcher *matcher, const IrValue *value, int which) {
    if (!value) {
        return NULL;
    }
    bool is_part = value->kind == IR_PROJECT;
    IrValue *whole = is_part ? operand_of(matcher, value->operands[0], OP_SPLIT, 0)
                             : operand_of(matcher, value, OP_STRIDED_SLICE, 0);
    int64_t half = size_along(matcher, value, -1);
    if (!same_leading_sizes(matcher, whole, value, 1) || half <= 0 ||
        size_along(matcher, whole, -1) != dim_add(half, half)) {
        return NULL;
    }
    bool is_placed = is_part
                         ? value->operands[0]->type->count == 2 && value->index == (uint32_t)which
                         : slice_start(value, 2 * half) == which * half;
    return is_placed ? whole : NULL;
}

static IrValue *negated(const Matcher *matcher, const IrValue *value) {
    double factor;
    IrValue *scaled = beside_scalar(matcher, value, OP_MULTIPLY, &factor);
    return scaled && factor == -1 ? scaled : operand_of(matcher, value, OP_NEGATIVE, 0);
}

static IrValue *rotated(Matcher *matcher, const IrValue *value) {
    IrValue *x = half_of(matcher, operand_of(matcher, value, OP_CONCATENATE, 1), 0);
    bool matches = x && value->count == 2 && axis_attribute(value) == rank_of_value(value) - 1 &&
                   half_of(matcher, negated(matcher, value->operands[0]), 1) == x;
    return matches ? x : NULL;
}

// A transpose of x moves to the result, where attention reads through it. The angles are
// transposed instead, which all layers share.
static IrValue *make_rotary(Matcher *matcher, IrValue *x, IrValue *cos, IrValue *sin) {
    Shape order;
    IrValue *source = transposed_by(matcher, if_used(x, 3), &order);
    int last = order.rank - 1;
    if (!source || order.dims[last] != last || rank_of_value(cos) > order.rank ||
        rank_of_value(sin) > order.rank) {
        return MAKE(matcher, OP_ROTARY, NULL, x, cos, sin);
    }
    int64_t inverse[MAX_RANK];
    for (int i = 0; i < order.rank; i++) {
        inverse[order.dims[i]] = i;
    }
    cos = make_transpose(matcher, make_rank(matcher, cos, order.rank), inverse);
    sin = make_transpose(matcher, make_rank(matcher, sin, order.rank), inverse);
    return make_with(matcher, x, 0, MAKE(matcher, OP_ROTARY, NULL, source, cos, sin));
}

static IrValue *rotary(Matcher *matcher, IrValue *value) {
    for (int i = 0; is_float(value) && i < 4; i++) {
        IrValue *turned = if_used_once(value->operands[i / 2]);
        IrValue *x = rotated(matcher, operand_of(matcher, turned, OP_MULTIPLY, i % 2));
        IrValue *cos =
            partner_of(matcher, if_used_once(value->operands[1 - i / 2]), OP_MULTIPLY, x);
        IrValue *sin = cos ? turned->operands[1 - i % 2] : NULL;
        int64_t width = size_along(matcher, x, -1);
        if (same_size(size_along(matcher, cos, -1), width) &&
            same_size(size_along(matcher, sin, -1), width)) {
            return make_rotary(matcher, x, cos, sin);
        }
    }
    return NULL;
}

const PatternRow ROTARY_PATTERNS[] = {
    {OP_ADD, rotary},
    {0},
};
