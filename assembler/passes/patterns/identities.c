// Operations that give back their operand. Adding a float 0 is not one: it changes -0.
#include "assembler/passes/patterns/patterns.h"

static IrValue *same_dtype(Matcher *matcher, IrValue *value) {
    (void)matcher;
    IrValue *operand = value->operands[0];
    return operand->type->tensor.dtype == value->type->tensor.dtype ? operand : NULL;
}

static IrValue *same_dims(Matcher *matcher, IrValue *value) {
    return same_shape(&matcher->sizes, value, value->operands[0]) ? value->operands[0] : NULL;
}

// The result's type is no guide here: it has the data's sizes even if other ones are asked for.
static IrValue *own_shape(Matcher *matcher, IrValue *value) {
    IrValue *data = value->operands[0];
    Shape asked;
    bool fits = sizes_held_by(&matcher->sizes, value->operands[1], &asked) &&
                asked.rank <= rank_of_value(data);
    for (int back = 1; fits && back <= asked.rank; back++) {
        int64_t size = asked.dims[asked.rank - back];
        fits = size == size_along(matcher, data, -back) || (size == 1 && is_op(value, OP_EXPAND));
    }
    return fits ? data : NULL;
}

static IrValue *like_itself(Matcher *matcher, IrValue *value) {
    IrValue *data = value->operands[0];
    return same_shape(&matcher->sizes, data, value->operands[1]) ? data : NULL;
}

static IrValue *whole_slice(Matcher *matcher, IrValue *value) {
    Ints strides = attr_ints(CALL_OF(value), "strides");
    bool is_forwards = true;
    for (int i = 0; i < strides.count; i++) {
        is_forwards &= strides.items[i] > 0;
    }
    return is_forwards ? same_dims(matcher, value) : NULL;
}

static IrValue *no_padding(Matcher *matcher, IrValue *value) {
    (void)matcher;
    Ints widths = attr_ints(CALL_OF(value), "pad_width");
    bool is_none = value->operands[1]->type->tensor.count == 1;
    for (int i = 0; i < widths.count; i++) {
        is_none &= widths.items[i] == 0;
    }
    return is_none ? value->operands[0] : NULL;
}

static IrValue *lone_part(Matcher *matcher, IrValue *value) {
    (void)matcher;
    return value->count == 1 ? value->operands[0] : NULL;
}

static IrValue *times_one(Matcher *matcher, IrValue *value) {
    double factor;
    IrValue *other = beside_scalar(matcher, value, OP_MULTIPLY, &factor);
    return other && factor == 1 ? other : NULL;
}

static IrValue *plus_zero(Matcher *matcher, IrValue *value) {
    double term;
    IrValue *other = beside_scalar(matcher, value, OP_ADD, &term);
    return other && term == 0 && !is_float(other) ? other : NULL;
}

static IrValue *divided_by_one(Matcher *matcher, IrValue *value) {
    (void)matcher;
    return is_exactly(value->operands[1], 1) ? value->operands[0] : NULL;
}

static IrValue *square(Matcher *matcher, IrValue *value) {
    IrValue *base = value->operands[0];
    return is_exactly(value->operands[1], 2) ? MAKE(matcher, OP_MULTIPLY, NULL, base, base) : NULL;
}

static IrValue *dropout(Matcher *matcher, IrValue *value) {
    bool is_data = value->kind == IR_PROJECT && value->index == 0;
    return is_data ? operand_of(matcher, value->operands[0], OP_DROPOUT, 0) : NULL;
}

const PatternRow IDENTITY_PATTERNS[] = {
    {OP_CAST, same_dtype},
    {OP_CAST_LIKE, same_dtype},
    {OP_BROADCAST_TO, same_dims},
    {OP_BROADCAST_TO_LIKE, like_itself},
    {OP_DYN_BROADCAST_TO, own_shape},
    {OP_EXPAND, own_shape},
    {OP_TILE, same_dims},
    {OP_STRIDED_SLICE, whole_slice},
    {OP_PAD, no_padding},
    {OP_CONCATENATE, lone_part},
    {OP_MULTIPLY, times_one},
    {OP_ADD, plus_zero},
    {OP_DIVIDE, divided_by_one},
    {OP_POWER, square},
    {ANY_VALUE, dropout},
    {0},
};
