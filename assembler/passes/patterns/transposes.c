// Transposes that cancel, merge, or become a flag of a product.
#include "assembler/passes/patterns/patterns.h"

// Whether the order keeps every axis in place, or swaps only the last two.
static bool is_order(const Shape *order, bool swaps_last) {
    int rank = order->rank;
    bool matches = !swaps_last || rank >= 2;
    for (int i = 0; i < rank; i++) {
        matches &= order->dims[i] == (swaps_last && i >= rank - 2 ? 2 * rank - 3 - i : i);
    }
    return matches;
}

static IrValue *last_axes_swapped(const Matcher *matcher, const IrValue *value) {
    Shape order;
    IrValue *source = transposed_by(matcher, value, &order);
    return source && is_order(&order, true) ? source : NULL;
}

static IrValue *merged(Matcher *matcher, IrValue *value) {
    Shape order;
    Shape inner;
    IrValue *operand = transposed_by(matcher, value, &order);
    if (is_order(&order, false)) {
        return operand;
    }
    IrValue *source = transposed_by(matcher, operand, &inner);
    for (int i = 0; source && i < order.rank; i++) {
        order.dims[i] = inner.dims[order.dims[i]];
    }
    return make_transpose(matcher, source, order.dims);
}

// For two tensors with as many elements, whose last two sizes are swapped. The first size follows
// from the others, if those are known and not 0.
static bool same_batches(Matcher *matcher, const IrValue *source, const IrValue *value) {
    int rank = rank_of_value(value);
    bool follows = rank > 2 && rank_of_value(source) == rank;
    for (int axis = 1; follows && axis < rank; axis++) {
        int64_t size = size_along(matcher, source, axis);
        follows = size > 0 && (axis >= rank - 2 || size == size_along(matcher, value, axis));
    }
    return follows || same_leading_sizes(matcher, source, value, 2);
}

// Exporters flatten the batch axes, swap the last two, and restore the batch axes.
static IrValue *flattened_swap(Matcher *matcher, IrValue *value) {
    IrValue *flat = is_view(value) ? last_axes_swapped(matcher, value->operands[0]) : NULL;
    IrValue *source = flat && is_view(flat) ? flat->operands[0] : NULL;
    if (!source || !same_batches(matcher, source, value)) {
        return NULL;
    }
    for (int axis = -2; axis < 0; axis++) {
        int64_t size = size_along(matcher, source, axis);
        if (!same_size(size, size_along(matcher, flat, axis)) ||
            !same_size(size, size_along(matcher, value, -3 - axis))) {
            return NULL;
        }
    }
    return make_last_axes_swapped(matcher, source);
}

// The kernels read either form of the right operand, but want the left one as it is.
static IrValue *absorbed(Matcher *matcher, IrValue *value) {
    const OpCall *call = CALL_OF(value);
    bool is_dense = is_product_of_kind(value, PRODUCT_DENSE);
    IrValue *left =
        attr_bool(call, "transpose_a") ? last_axes_swapped(matcher, value->operands[0]) : NULL;
    IrValue *right = last_axes_swapped(matcher, value->operands[1]);
    if (!left && !right) {
        return NULL;
    }
    const NamedAttr *attrs =
        NAMED({"transpose_a", BOOL_VALUE(attr_bool(call, "transpose_a") && !left)},
              {"transpose_b", BOOL_VALUE((is_dense || attr_bool(call, "transpose_b")) == !right)},
              {"out_dtype", *attr_get(call, "out_dtype")},
              {attr_is_set(call, "units") ? "units" : NULL, *attr_get(call, "units")});
    return make_product(matcher, is_dense ? PRODUCT_MATRIX : (ProductKind)call->op->variant, attrs,
                        left ? left : value->operands[0], right ? right : value->operands[1]);
}

const PatternRow TRANSPOSE_PATTERNS[] = {
    {OP_TRANSPOSE, merged},
    {ANY_VALUE, flattened_swap},
    {OP_PRODUCT, absorbed},
    {0},
};
