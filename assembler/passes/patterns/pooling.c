// An average pooling moves before a pointwise convolution, which then has fewer pixels to compute.
#include "assembler/passes/patterns/patterns.h"

static bool are_all(Ints list, int64_t number) {
    bool all = true;
    for (int i = 0; i < list.count; i++) {
        all &= list.items[i] == number;
    }
    return all;
}

static bool is_pointwise(const IrValue *conv) {
    const OpCall *call = CALL_OF(conv);
    const Tensor *filters = &conv->operands[1]->type->tensor;
    return attr_string(call, "kernel_layout")[0] == 'O' &&
           attr_string(call, "kernel_layout")[1] == 'I' &&
           are_all((Ints){filters->dims + 2, filters->rank - 2}, 1) &&
           are_all(attr_ints(call, "strides"), 1) && are_all(attr_ints(call, "padding"), 0) &&
           !attr_is_set(call, "output_padding") && attr_is(call, "out_layout", "") &&
           conv->operands[0]->type->tensor.dtype == DTYPE_FLOAT32 &&
           conv->type->tensor.dtype == DTYPE_FLOAT32;
}

static IrValue *pool_first(Matcher *matcher, IrValue *value) {
    const OpCall *pool = CALL_OF(value);
    bool is_average = attr_is_set(pool, "count_include_pad");
    if (!is_average || are_all(attr_ints(pool, "strides"), 1) ||
        !are_all(attr_ints(pool, "padding"), 0)) {
        return NULL;
    }
    IrValue *pooled = if_used_once(value->operands[0]);
    IrValue *unbiased = operand_of(matcher, pooled, OP_BIAS_ADD, 0);
    IrValue *conv = unbiased ? if_used_once(unbiased) : pooled;
    IrValue *data = operand_of(matcher, conv, OP_CONV, 0);
    if (!data || !is_pointwise(conv) ||
        !attr_is(pool, "layout", attr_string(CALL_OF(conv), "data_layout"))) {
        return NULL;
    }
    // Zeros that count in an average would dilute the bias.
    if (unbiased &&
        (attr_string(pool, "layout")[axis_attribute(pooled)] != 'C' ||
         attr_bool(pool, "ceil_mode") ||
         (attr_bool(pool, "count_include_pad") && attr_is(pool, "short_data", "pad")))) {
        return NULL;
    }
    IrValue *result = make_with(matcher, conv, 0, make_with(matcher, value, 0, data));
    return unbiased ? make_with(matcher, pooled, 0, result) : result;
}

const PatternRow POOLING_PATTERNS[] = {
    {OP_POOL, pool_first},
    {0},
};
