#include "assembler/passes/patterns/match.h"

#include <math.h>

// These keep the work on one value constant.
enum { MAX_ROUNDS = 4, MAX_NESTING = 4 };

// A result of another rank means that a "scalar" had more axes than the rest.
static bool can_replace(const IrValue *value, const IrValue *replacement) {
    return replacement && replacement != value && types_agree(value->type, replacement->type);
}

static IrValue *apply_patterns(Matcher *matcher, IrValue *value) {
    for (const PatternRow *const *table = matcher->tables; *table; table++) {
        for (const PatternRow *row = *table; row->pattern && !matcher->sizes.failed; row++) {
            IrValue *replacement =
                row->id == ANY_VALUE || is_op(value, row->id) ? row->pattern(matcher, value) : NULL;
            if (can_replace(value, replacement)) {
                return replacement;
            }
        }
    }
    return NULL;
}

IrValue *simplify(Matcher *matcher, IrValue *value) {
    sizes_of(&matcher->sizes, value);
    matcher->depth++;
    for (int i = 0;
         i < MAX_ROUNDS && matcher->depth <= MAX_NESTING && value->block == matcher->builder->block;
         i++) {
        IrValue *replacement = apply_patterns(matcher, value);
        if (!replacement) {
            break;
        }
        value = replacement;
    }
    matcher->depth--;
    return matcher->sizes.failed ? NULL : value;
}

bool is_product(const IrValue *value) {
    return is_op(value, OP_PRODUCT) &&
           value->type->tensor.dtype == value->operands[0]->type->tensor.dtype &&
           value->type->tensor.dtype == value->operands[1]->type->tensor.dtype;
}

bool is_product_of_kind(const IrValue *value, ProductKind kind) {
    return is_op(value, OP_PRODUCT) && value->operation->op->variant == (int)kind;
}

IrValue *operand_of(const Matcher *matcher, const IrValue *value, OpId id, int index) {
    bool matches = is_op(value, id) && value->block == matcher->builder->block;
    return matches && (uint32_t)index < value->count ? value->operands[index] : NULL;
}

IrValue *partner_of(const Matcher *matcher, const IrValue *value, OpId id, const IrValue *known) {
    for (int i = 0; known && i < 2; i++) {
        if (operand_of(matcher, value, id, i) == known) {
            return value->operands[1 - i];
        }
    }
    return NULL;
}

IrValue *if_used(IrValue *value, uint32_t times) {
    return value && value->number <= times ? value : NULL;
}

IrValue *if_used_once(IrValue *value) { return if_used(value, 1); }

bool is_scalar(const IrValue *value, double *out_number) {
    if (!value || value->kind != IR_CONSTANT || value->tensor->tensor.count != 1) {
        return false;
    }
    *out_number = element_as_real(value->tensor->tensor.data, value->tensor->tensor.dtype, 0);
    return true;
}

bool is_exactly(const IrValue *value, double number) {
    double found;
    return is_scalar(value, &found) && found == number && !signbit(found) == !signbit(number);
}

bool is_near(double a, double b, DType dtype) {
    double tolerance = dtype == DTYPE_FLOAT64 ? 1e-14 : dtype == DTYPE_FLOAT32 ? 1e-5 : 1e-3;
    return fabs(a - b) <= tolerance * fabs(b);
}

IrValue *beside_scalar(const Matcher *matcher, const IrValue *value, OpId id, double *out_number) {
    for (int i = 0; i < 2; i++) {
        if (is_scalar(operand_of(matcher, value, id, 1 - i), out_number) &&
            rank_of_value(value->operands[i]) == rank_of_value(value)) {
            return value->operands[i];
        }
    }
    return NULL;
}

int rank_of_value(const IrValue *value) { return value ? value->type->tensor.rank : -1; }

int64_t size_along(Matcher *matcher, const IrValue *value, int axis) {
    Tensor tensor = value ? sizes_of(&matcher->sizes, value) : (Tensor){0};
    axis += axis < 0 ? tensor.rank : 0;
    return axis >= 0 && axis < tensor.rank ? tensor.dims[axis] : DIM_ANY;
}

bool same_leading_sizes(Matcher *matcher, const IrValue *a, const IrValue *b, int trailing) {
    int rank = rank_of_value(a);
    return rank >= trailing && rank == rank_of_value(b) &&
           same_sizes(sizes_of(&matcher->sizes, a).dims, sizes_of(&matcher->sizes, b).dims,
                      rank - trailing);
}

bool is_float(const IrValue *value) { return value && dtype_in(value->type->tensor.dtype, FLOATS); }

static int from_front(int64_t axis, const IrValue *value) {
    return (int)(axis < 0 ? axis + rank_of_value(value) : axis);
}

int axis_attribute(const IrValue *value) {
    return from_front(attr_int(CALL_OF(value), "axis"), value->operands[0]);
}

IrValue *reduced_by(const Matcher *matcher, const IrValue *value, OpId id, int *axis) {
    IrValue *operand = operand_of(matcher, value, id, 0);
    if (!operand) {
        return NULL;
    }
    const OpCall *call = CALL_OF(value);
    Ints axes = attr_ints(call, "axis");
    if (axes.count != 1 || !attr_bool(call, "keepdims") || attr_bool(call, "exclude")) {
        return NULL;
    }
    *axis = *axis < 0 ? from_front(axes.items[0], operand) : *axis;
    return *axis == from_front(axes.items[0], operand) ? operand : NULL;
}

IrValue *transposed_by(const Matcher *matcher, const IrValue *value, Shape *out_order) {
    IrValue *operand = operand_of(matcher, value, OP_TRANSPOSE, 0);
    Ints axes = operand ? attr_ints(CALL_OF(value), "axes") : (Ints){0};
    out_order->rank = rank_of_value(operand);
    for (int i = 0; i < out_order->rank; i++) {
        out_order->dims[i] = from_front(axes.count ? axes.items[i] : -1 - i, operand);
    }
    return operand;
}

static IrValue *make_operation(Matcher *matcher, const IrOperation *operation,
                               IrValue *const *tensors, size_t count) {
    IrValue *value =
        operation ? ir_flat_operator(matcher->builder, operation, tensors, count) : NULL;
    Status *status = &matcher->sizes.program->context->status;
    if (value) {
        value->number = 1;
        return simplify(matcher, value);
    }
    if (status->code == STATUS_PROGRAM) {
        status_clear(status);
    } else {
        matcher->sizes.failed = true;
    }
    return NULL;
}

static IrValue *make_op(Matcher *matcher, const Op *op, const NamedAttr *attrs,
                        IrValue *const *tensors, size_t count) {
    IrProgram *program = matcher->sizes.program;
    bool is_possible = !matcher->sizes.failed;
    for (size_t i = 0; i < count; i++) {
        is_possible &= tensors[i] != NULL;
    }
    if (!is_possible) {
        return NULL;
    }
    const Attr *all = op_attrs(&program->context->scratch, op, attrs);
    return make_operation(matcher, all ? ir_operation(program, op, all) : NULL, tensors, count);
}

IrValue *make(Matcher *matcher, OpId id, const NamedAttr *attrs, IrValue *const *tensors,
              size_t count) {
    return make_op(matcher, op_with_id(matcher->sizes.program->ops, id), attrs, tensors, count);
}

IrValue *make_product(Matcher *matcher, ProductKind kind, const NamedAttr *attrs, IrValue *a,
                      IrValue *b) {
    const Op *op = op_with_variant(matcher->sizes.program->ops, OP_PRODUCT, kind);
    return make_op(matcher, op, attrs, IR_VALUES(a, b));
}

IrValue *make_with(Matcher *matcher, const IrValue *value, int index, IrValue *operand) {
    if (!value || !operand || matcher->sizes.failed) {
        return NULL;
    }
    Arena *scratch = &matcher->sizes.program->context->scratch;
    IrValue **operands = arena_copy(scratch, value->operands, value->count, sizeof(IrValue *));
    if (operands) {
        operands[index] = operand;
    }
    return make_operation(matcher, operands ? value->operation : NULL, operands, value->count);
}

IrValue *remake_dyn_reshape(Matcher *matcher, const IrValue *view, IrValue *data, IrValue *shape) {
    const OpCall *call = CALL_OF(view);
    return MAKE(matcher, OP_DYN_RESHAPE,
                NAMED({"allowzero", *attr_get(call, "allowzero")},
                      {"allowmerge", *attr_get(call, "allowmerge")}),
                data, shape);
}

IrValue *make_constant(Matcher *matcher, Tensor view) {
    IrValue *constant = ir_constant(matcher->sizes.program, &view);
    matcher->sizes.failed |= !constant;
    return constant;
}

IrValue *make_numbers(Matcher *matcher, const IrValue *like, const Shape *numbers) {
    Tensor view = like->type->tensor;
    int64_t elements[MAX_RANK];
    dtype_convert(elements, view.dtype, numbers->dims, DTYPE_INT64, (size_t)numbers->rank);
    view.data = elements;
    return tensor_is_static(&view) ? make_constant(matcher, view) : NULL;
}

IrValue *make_scalar(Matcher *matcher, DType dtype, double number) {
    uint64_t element = 0;
    element_set_real(&element, dtype, 0, number);
    return make_constant(matcher, tensor_view(dtype, 0, NULL, &element));
}

IrValue *make_reshape(Matcher *matcher, IrValue *value, const int64_t *dims, int rank) {
    return MAKE(matcher, OP_RESHAPE,
                NAMED({"newshape", LIST_VALUE(dims, rank)}, {"allowzero", BOOL_VALUE(true)}),
                value);
}

IrValue *make_transpose(Matcher *matcher, IrValue *value, const int64_t *order) {
    return MAKE(matcher, OP_TRANSPOSE, NAMED({"axes", LIST_VALUE(order, rank_of_value(value))}),
                value);
}

IrValue *make_last_axes_swapped(Matcher *matcher, IrValue *value) {
    int64_t order[MAX_RANK];
    int rank = rank_of_value(value);
    for (int i = 0; i < rank; i++) {
        order[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    }
    return rank >= 2 ? make_transpose(matcher, value, order) : NULL;
}

IrValue *make_rank(Matcher *matcher, IrValue *value, int rank) {
    int added = rank - rank_of_value(value);
    return added ? MAKE(matcher, OP_EXPAND_DIMS,
                        NAMED({"axis", INT_VALUE(0)}, {"num_newaxis", INT_VALUE(added)}), value)
                 : value;
}
