// Reshapes, and the arithmetic on shapes that feeds them, which would run on every call.
#include "assembler/passes/patterns/patterns.h"
#include "assembler/passes/rewriter.h"

enum { MAX_VIEW_CHAIN = 4 };

static IrValue *make_numbers(Matcher *matcher, const IrValue *like, const Shape *numbers) {
    Tensor view = like->type->tensor;
    int64_t elements[MAX_RANK];
    dtype_convert(elements, view.dtype, numbers->dims, DTYPE_INT64, (size_t)numbers->rank);
    view.data = elements;
    return tensor_is_static(&view) ? make_constant(matcher, view) : NULL;
}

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
    struct {
        const Type *type;
        int64_t elements[MAX_RANK];
    } key = {value->type};
    Shape held;
    if (!sizes_held_by(&matcher->sizes, value, &held) || held.rank == 0) {
        return NULL;
    }
    bool are_numbers = true;
    for (int i = 0; i < held.rank; i++) {
        are_numbers &= dim_is_known(held.dims[i]);
        key.elements[i] = held.dims[i];
    }
    if (are_numbers) {
        return make_numbers(matcher, value, &held);
    }
    MapEntry *entry = map_insert(&matcher->sizes.arena, &matcher->holders, &key, sizeof key);
    matcher->sizes.failed |= !entry;
    if (entry && !(entry->pointer && is_in_reach(entry->pointer, matcher->builder->block))) {
        entry->pointer = value;
    }
    return entry ? entry->pointer : NULL;
}

// Whether the view works out a size of its result, and is not told all of them.
static bool infers_size(Matcher *matcher, const IrValue *view) {
    Shape held = {0};
    Ints asked = attr_ints(CALL_OF(view), "newshape");
    if (is_op(view, OP_DYN_RESHAPE)) {
        sizes_held_by(&matcher->sizes, view->operands[1], &held);
        asked = (Ints){held.dims, held.rank};
    }
    bool infers = is_op(view, OP_BATCH_FLATTEN);
    for (int i = 0; i < asked.count; i++) {
        infers |= asked.items[i] == -1 || asked.items[i] == -3;
    }
    return infers;
}

// Whether the view has as many elements as its operand in every run, so that it has no error to
// give.
static bool always_fits(Matcher *matcher, const IrValue *view) {
    Tensor operand = sizes_of(&matcher->sizes, view->operands[0]);
    Tensor result = sizes_of(&matcher->sizes, view);
    Shape left = tensor_shape(&operand);
    int64_t asked = 1;
    int unmatched = 0;
    for (int i = 0; i < result.rank; i++) {
        int at = 0;
        while (at < left.rank && !same_size(left.dims[at], result.dims[i])) {
            at++;
        }
        if (at < left.rank) {
            left.dims[at] = 1;
        } else if (dim_is_known(result.dims[i])) {
            asked = dim_multiply(asked, result.dims[i]);
        } else {
            unmatched++;
        }
    }
    if (!unmatched) {
        return asked == dims_product(left.dims, left.rank);
    }
    int64_t factor = 1;
    for (int i = 0; i < left.rank; i++) {
        factor = dim_is_known(left.dims[i]) ? dim_multiply(factor, left.dims[i]) : factor;
    }
    return unmatched == 1 && asked > 0 && factor % asked == 0 && infers_size(matcher, view);
}

// A view that restores an earlier shape, or that has no need of the views before it.
static IrValue *shorter_view(Matcher *matcher, IrValue *value) {
    IrValue *source = value;
    for (int i = 0;
         i < MAX_VIEW_CHAIN && is_view(source) && (i == 0 || always_fits(matcher, source)); i++) {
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

// A size that stays where it is can be written as 0.
static IrValue *static_reshape(Matcher *matcher, IrValue *value) {
    IrValue *data = value->operands[0];
    bool allows_zero = attr_bool(CALL_OF(value), "allowzero");
    Shape shape;
    if (!sizes_held_by(&matcher->sizes, value->operands[1], &shape)) {
        return NULL;
    }
    for (int i = 0; i < shape.rank; i++) {
        int64_t *dim = &shape.dims[i];
        if (dim_is_named(*dim) ? *dim != size_along(matcher, data, i)
                               : *dim < -1 || (*dim == 0 && allows_zero)) {
            return NULL;
        }
        *dim = dim_is_named(*dim) ? 0 : *dim;
    }
    return MAKE(matcher, OP_RESHAPE, NAMED({"newshape", LIST_VALUE(shape.dims, shape.rank)}), data);
}

const PatternRow SHAPE_PATTERNS[] = {
    {OP_SHAPE_OF, shape_of_product},
    {ANY_VALUE, known_sizes},
    {ANY_VALUE, shorter_view},
    {OP_DYN_RESHAPE, static_reshape},
    {0},
};
