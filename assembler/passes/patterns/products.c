// Moves reshapes out from between a matrix product and what the planner can fuse with it.
#include "assembler/passes/patterns/patterns.h"
#include "assembler/passes/patterns/zero_sizes.h"

// The operand of a view that leaves the last axis alone.
static IrValue *regrouped_rows(Matcher *matcher, IrValue *value) {
    IrValue *source = value && is_view(value) ? value->operands[0] : NULL;
    return same_size(size_along(matcher, source, -1), size_along(matcher, value, -1)) ? source
                                                                                      : NULL;
}

// What precedes the addition of a vector to each row, or else the value itself.
static IrValue *before_bias(Matcher *matcher, IrValue *value, int *out_index) {
    if (!value) {
        return NULL;
    }
    bool adds_to_rows =
        is_op(value, OP_BIAS_ADD) && axis_attribute(value) == rank_of_value(value) - 1;
    for (int i = 0; (adds_to_rows || is_op(value, OP_ADD)) && i < 2; i++) {
        if (rank_of_value(value->operands[1 - i]) == 1 &&
            same_shape(&matcher->sizes, value->operands[i], value)) {
            *out_index = i;
            return if_used_once(value->operands[i]);
        }
    }
    return value;
}

// The tensor of which `flat` is a view that cannot fail, if it has the leading sizes of `like` and
// the `trailing` last sizes of `flat`.
static IrValue *unflattened(Matcher *matcher, IrValue *flat, IrValue *like, int trailing) {
    IrValue *source = regrouped_rows(matcher, flat);
    Shape wanted = checked_shape(matcher, like);
    if (rank_of_value(source) != wanted.rank || wanted.rank < trailing ||
        !view_always_fits(&matcher->sizes, flat)) {
        return NULL;
    }
    for (int back = 1; back <= trailing; back++) {
        wanted.dims[wanted.rank - back] = size_along(matcher, flat, -back);
    }
    Tensor found = sizes_of(&matcher->sizes, source);
    return same_sizes(found.dims, wanted.dims, wanted.rank) ? source : NULL;
}

// `rows` with the leading axes of `like`, where that takes no arithmetic at run time.
static IrValue *grouped_like(Matcher *matcher, IrValue *rows, IrValue *like, int trailing) {
    IrValue *source = unflattened(matcher, rows, like, trailing);
    if (source) {
        return source;
    }
    if (!tensor_is_static(&rows->type->tensor) || !tensor_is_static(&like->type->tensor)) {
        return NULL;
    }
    Shape shape = tensor_shape(&like->type->tensor);
    for (int back = 1; back <= trailing; back++) {
        shape.dims[shape.rank - back] = size_along(matcher, rows, -back);
    }
    return make_reshape(matcher, rows, shape.dims, shape.rank);
}

// view(rows x matrix + bias) is view(rows) x matrix + bias.
static IrValue *product_of_rows(Matcher *matcher, IrValue *value) {
    IrValue *flat = if_used_once(regrouped_rows(matcher, value));
    int index = 0;
    IrValue *product = before_bias(matcher, flat, &index);
    if (!product || !is_product(product) || product->block != value->block ||
        rank_of_value(product->operands[1]) != 2 || attr_bool(CALL_OF(product), "transpose_a")) {
        return NULL;
    }
    IrValue *result =
        make_with(matcher, product, 0, grouped_like(matcher, product->operands[0], value, 1));
    return with_zero_check(
        matcher, value,
        product == flat ? result : MAKE(matcher, OP_ADD, NULL, result, flat->operands[1 - index]));
}

// nn.batch_matmul and torch.bmm have one batch axis, so front ends flatten the others around it.
static IrValue *product_of_batches(Matcher *matcher, IrValue *value) {
    IrValue *product = if_used_once(regrouped_rows(matcher, value));
    bool is_batched =
        is_product_of_kind(product, PRODUCT_BATCH) ||
        (is_product_of_kind(product, PRODUCT_NUMPY) && rank_of_value(value) > 3 &&
         rank_of_value(product->operands[0]) == 3 && rank_of_value(product->operands[1]) == 3);
    if (!is_batched || product->block != value->block ||
        !same_size(size_along(matcher, product, -2), size_along(matcher, value, -2))) {
        return NULL;
    }
    const OpCall *call = CALL_OF(product);
    IrValue *result = make_product(matcher, PRODUCT_NUMPY,
                                   NAMED({"transpose_a", *attr_get(call, "transpose_a")},
                                         {"transpose_b", *attr_get(call, "transpose_b")},
                                         {"out_dtype", *attr_get(call, "out_dtype")}),
                                   grouped_like(matcher, product->operands[0], value, 2),
                                   grouped_like(matcher, product->operands[1], value, 2));
    return with_zero_check(matcher, value, result);
}

// activation(view(product)) is view(activation(product)).
static IrValue *activation_first(Matcher *matcher, IrValue *value) {
    IrValue *view = value->operands[0];
    IrValue *source = is_view(view) ? if_used_once(view->operands[0]) : NULL;
    int index;
    bool follows_product =
        source && is_product(before_bias(matcher, source, &index)) && source->block == value->block;
    return follows_product ? make_with(matcher, view, 0, make_with(matcher, value, 0, source))
                           : NULL;
}

// Likewise where the heads of masked scores are flattened again for the softmax.
static IrValue *softmax_first(Matcher *matcher, IrValue *value) {
    IrValue *view = if_used_once(value->operands[0]);
    IrValue *source = regrouped_rows(matcher, view);
    if (rank_of_value(source) <= rank_of_value(value) ||
        axis_attribute(value) != rank_of_value(value) - 1) {
        return NULL;
    }
    return make_with(matcher, view, 0, MAKE(matcher, OP_SOFTMAX, NULL, source));
}

const PatternRow PRODUCT_PATTERNS[] = {
    {ANY_VALUE, product_of_rows},
    {ANY_VALUE, product_of_batches},
    {OP_GELU, activation_first},
    {OP_SILU, activation_first},
    {OP_RELU, activation_first},
    {OP_SOFTMAX, softmax_first},
    {0},
};
