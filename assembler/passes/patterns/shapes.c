// Reshapes, and the arithmetic on shapes that feeds them, which would run on every call.
#include "assembler/passes/patterns/patterns.h"
#include "assembler/passes/rewriter.h"

enum { MAX_VIEW_CHAIN = 4 };

// An axis of the value that has this size, or -1.
static int find_size(Matcher *matcher, const IrValue *value, int64_t size) {
    int axis = rank_of_value(value) - 1;
    while (axis >= 0 && !same_size(size_along(matcher, value, axis), size)) {
        axis--;
    }
    return axis;
}

// Reading a product's shape from its factors leaves attention free to absorb the product.
static IrValue *shape_of_product(Matcher *matcher, IrValue *value) {
    double scale;
    IrValue *product = value->operands[0];
    if (is_scalar(operand_of(matcher, product, OP_DIVIDE, 1), &scale) ||
        is_scalar(operand_of(matcher, product, OP_MULTIPLY, 1), &scale)) {
        product = same_shape(&matcher->sizes, product, product->operands[0]) ? product->operands[0]
                                                                             : NULL;
    }
    if (!product || !is_product(product)) {
        return NULL;
    }
    IrValue *a = product->operands[0];
    IrValue *b = product->operands[1];
    int64_t places[MAX_RANK] = {0};
    int64_t rank = rank_of_value(product);
    for (int i = 0; i < rank; i++) {
        int64_t size = size_along(matcher, product, i);
        int in_a = find_size(matcher, a, size);
        int in_b = find_size(matcher, b, size);
        if (in_a < 0 && in_b < 0) {
            return NULL;
        }
        places[i] = in_a >= 0 ? in_a : rank_of_value(a) + in_b;
    }
    IrValue *both = MAKE(matcher, OP_CONCATENATE, NULL, make_with(matcher, value, 0, a),
                         make_with(matcher, value, 0, b));
    return MAKE(matcher, OP_TAKE, NULL, both,
                make_constant(matcher, tensor_view(DTYPE_INT64, 1, &rank, places)));
}

// Sizes are computed once, however many tensors they are read from.
static IrValue *known_sizes(Matcher *matcher, IrValue *value) {
    Shape held;
    if (!sizes_held_by(&matcher->sizes, value, &held) || held.rank == 0) {
        return NULL;
    }
    bool are_numbers = true;
    for (int i = 0; i < held.rank; i++) {
        are_numbers &= dim_is_known(held.dims[i]);
    }
    if (are_numbers) {
        return make_numbers(matcher, value, &held);
    }
    IrValue **holder = sizes_holder(&matcher->sizes, value);
    if (holder && !(*holder && is_in_reach(*holder, matcher->builder->block))) {
        *holder = value;
    }
    return holder ? *holder : NULL;
}

// A view that restores an earlier shape, or that has no need of the views before it.
static IrValue *shorter_view(Matcher *matcher, IrValue *value) {
    IrValue *source = value;
    for (int i = 0; i < MAX_VIEW_CHAIN && is_view(source) &&
                    (i == 0 || view_always_fits(&matcher->sizes, source));
         i++) {
        source = source->operands[0];
        if (same_shape(&matcher->sizes, source, value)) {
            return source;
        }
    }
    const Tensor *result = &value->type->tensor;
    if (source == value || source == value->operands[0] || !tensor_is_static(result) ||
        !tensor_is_static(&source->type->tensor)) {
        return NULL;
    }
    return make_reshape(matcher, source, result->dims, result->rank);
}

static IrValue *static_reshape(Matcher *matcher, IrValue *value) {
    Shape shape;
    return reshape_static_target(&matcher->sizes, reshape_of(value), &shape)
               ? MAKE(matcher, OP_RESHAPE, NAMED({"newshape", LIST_VALUE(shape.dims, shape.rank)}),
                      value->operands[0])
               : NULL;
}

// The shape that a broadcast asks for, which its result's type may have merged with its data's.
static bool broadcast_target(Matcher *matcher, const IrValue *value, Shape *out_shape) {
    if (is_op(value, OP_EXPAND) || is_op(value, OP_DYN_BROADCAST_TO)) {
        return sizes_held_by(&matcher->sizes, value->operands[1], out_shape);
    }
    bool is_like = is_op(value, OP_BROADCAST_TO_LIKE);
    if (is_like || is_op(value, OP_BROADCAST_TO)) {
        Tensor like = sizes_of(&matcher->sizes, is_like ? value->operands[1] : value);
        *out_shape = tensor_shape(&like);
        return is_like || tensor_is_static(&value->operands[0]->type->tensor);
    }
    return false;
}

// Whether a broadcast cannot fail, and adds only sizes that `other` has.
static bool broadcasts_within(Matcher *matcher, const IrValue *value, const IrValue *other) {
    Shape target;
    if (!broadcast_target(matcher, value, &target)) {
        return false;
    }
    const IrValue *source = value->operands[0];
    bool is_within = source->type->tensor.dtype == value->type->tensor.dtype;
    for (int back = 1; back <= target.rank; back++) {
        int64_t asked = target.dims[target.rank - back];
        int64_t own = back <= rank_of_value(source) ? size_along(matcher, source, -back) : 1;
        is_within &= same_size(own, asked) || (asked == 1 && is_op(value, OP_EXPAND)) ||
                     (own == 1 && same_size(asked, size_along(matcher, other, -back)));
    }
    return is_within;
}

// An elementwise operator broadcasts without a copy. Errors in integers name an operand's element.
static IrValue *implicit_broadcast(Matcher *matcher, IrValue *value) {
    bool is_elementwise =
        value->kind == IR_OPERATOR && value->operation->op->fusion == FUSION_ELEMENTWISE;
    for (uint32_t i = 0; is_elementwise && i < value->count; i++) {
        const IrValue *operand = value->operands[i];
        for (uint32_t k = 0; k < value->count; k++) {
            if (k != i && !dtype_in(operand->type->tensor.dtype, INTEGERS) &&
                broadcasts_within(matcher, operand, value->operands[k])) {
                return make_with(matcher, value, (int)i, operand->operands[0]);
            }
        }
    }
    return NULL;
}

const PatternRow SHAPE_PATTERNS[] = {
    {ANY_VALUE, implicit_broadcast}, {OP_SHAPE_OF, shape_of_product},  {ANY_VALUE, known_sizes},
    {ANY_VALUE, shorter_view},       {OP_DYN_RESHAPE, static_reshape}, {0},
};
