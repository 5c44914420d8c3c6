// Transposes that cancel, merge, or become a flag of a product.
#include "assembler/passes/patterns/patterns.h"
#include "assembler/passes/patterns/zero_sizes.h"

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

// Exporters flatten the batch axes, swap the last two, and restore the batch axes.
static IrValue *flattened_swap(Matcher *matcher, IrValue *value) {
    Sizes *sizes = &matcher->sizes;
    IrValue *flat = is_view(value) ? last_axes_swapped(matcher, value->operands[0]) : NULL;
    IrValue *source = flat && is_view(flat) ? flat->operands[0] : NULL;
    int rank = rank_of_value(value);
    if (!source || rank < 2 || rank_of_value(source) != rank) {
        return NULL;
    }
    Shape result = checked_shape(matcher, value);
    bool fits = view_always_fits(sizes, flat);
    bool matches = true;
    for (int back = 1; back <= 2; back++) {
        int64_t size = size_along(matcher, source, -back);
        int64_t flat_size = size_along(matcher, flat, -back);
        int axis = rank - 3 + back;
        bool is_nonzero = checked_size(matcher, value, axis) != 0;
        matches &= same_size(size, result.dims[axis]) &&
                   same_size(size, is_nonzero ? sizes_requested(sizes, flat_size) : flat_size);
        fits |= is_nonzero && view_fits_if_nonzero(sizes, flat, size);
    }
    // The first size may be inferred from the others, if those are known and not 0.
    bool is_inferred = rank > 2 && view_infers_size(sizes, value) && !dim_is_known(result.dims[0]);
    for (int axis = 1; axis < rank; axis++) {
        is_inferred &= result.dims[axis] > 0;
    }
    for (int axis = is_inferred; axis < rank - 2; axis++) {
        matches &= same_size(size_along(matcher, source, axis), result.dims[axis]);
    }
    return matches && fits
               ? with_zero_check(matcher, value, make_last_axes_swapped(matcher, source))
               : NULL;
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
