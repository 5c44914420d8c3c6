#include "assembler/onnx/build.h"

IrValue *build_constant(OnnxNode *node, Tensor view) {
    return node->failed ? NULL : node_check(node, ir_constant(node->builder.program, &view));
}

IrValue *build_real(OnnxNode *node, DType dtype, double value) {
    uint64_t element = 0;
    element_set_real(&element, dtype, 0, value);
    return build_constant(node, tensor_view(dtype, 0, NULL, &element));
}

IrValue *build_int(OnnxNode *node, int64_t value) {
    return build_constant(node, tensor_view(DTYPE_INT64, 0, NULL, &value));
}

IrValue *build_ints(OnnxNode *node, const int64_t *items, size_t count) {
    int64_t length = (int64_t)count;
    return build_constant(node,
                          tensor_view(DTYPE_INT64, 1, &length, count ? (void *)items : &length));
}

IrValue *build_attribute(OnnxNode *node, const char *name, DType dtype) {
    bool is_real = dtype_in(dtype, FLOATS);
    const AttributeProto *list =
        node_attribute(node, name, is_real ? ATTRIBUTE_FLOATS : ATTRIBUTE_INTS);
    int64_t length = list ? (int64_t)(is_real ? list->reals.count : list->ints.count) : 0;
    if (length == 0) {
        return NULL;
    }
    Tensor given = is_real ? tensor_view(DTYPE_FLOAT64, 1, &length, list->reals.items)
                           : tensor_view(DTYPE_INT64, 1, &length, list->ints.items);
    return build_cast(node, build_constant(node, given), dtype);
}

IrValue *build_with_real(OnnxNode *node, const char *op, IrValue *value, double number) {
    return APPLY(node, op, value, build_real(node, dtype_of(value), number));
}

IrValue *build_tuple(OnnxNode *node, IrValue *const *fields, size_t count) {
    for (size_t i = 0; fields && i < count; i++) {
        note_read(fields[i]);
    }
    return node->failed ? NULL : node_check(node, ir_tuple(&node->builder, fields, count));
}

IrValue *build_field(OnnxNode *node, IrValue *tuple, size_t index) {
    note_read(tuple);
    return node->failed ? NULL : node_check(node, ir_project(&node->builder, tuple, index));
}

IrValue *build_cast(OnnxNode *node, IrValue *value, DType dtype) {
    return dtype_of(value) == dtype
               ? value
               : APPLY_WITH(node, "cast", NAMED({"dtype", DTYPE_VALUE(dtype)}), value);
}

IrValue *build_widened(OnnxNode *node, IrValue *value) {
    return dtype_in(dtype_of(value), HALVES) ? build_cast(node, value, DTYPE_FLOAT32) : value;
}

// The 16-bit floats that the value was cast from, or else the value.
static IrValue *before_widening(IrValue *value) {
    bool is_widened = is_op(value, OP_CAST) && dtype_of(value) == DTYPE_FLOAT32 &&
                      dtype_in(dtype_of(value->operands[0]), HALVES);
    note_read(value);
    return is_widened ? value->operands[0] : value;
}

IrValue *build_shape(OnnxNode *node, IrValue *value) {
    return APPLY_WITH(node, "shape_of", NAMED({"dtype", DTYPE_VALUE(DTYPE_INT64)}),
                      before_widening(value));
}

IrValue *build_dim(OnnxNode *node, IrValue *value, int axis) {
    return build_take(node, build_shape(node, value), build_int(node, axis), 0);
}

// The check of the result's size is what keeps it from being dead code.
void build_require_verbatim(OnnxNode *node, IrValue *condition, const char *message) {
    IrValue *passed =
        APPLY_WITH(node, "require", NAMED({"message", STRING_VALUE(message)}), condition);
    if (passed) {
        node_check(node, ir_keep_requirement(&node->builder, passed));
    }
}

void build_require(OnnxNode *node, IrValue *condition, const char *message) {
    Label whole = {""};
    label_append(&whole, "%s %s", node->proto->op_type, message);
    build_require_verbatim(node, condition, whole.text);
}

void build_require_same_shape(OnnxNode *node, IrValue *a, IrValue *b, const char *message) {
    if (rank_of(a) != rank_of(b)) {
        node_refuse(node, "%s", message);
    }
    bool is_certain = true;
    for (int i = 0; i < rank_of(a); i++) {
        is_certain &= dim_of(a, i) == dim_of(b, i) && dim_of(a, i) != DIM_ANY;
    }
    if (!is_certain) {
        build_require(node, APPLY(node, "equal", build_shape(node, a), build_shape(node, b)),
                      message);
    }
}

IrValue *build_reshape(OnnxNode *node, IrValue *value, const int64_t *dims, int rank) {
    return APPLY_WITH(node, "reshape", NAMED({"newshape", LIST_VALUE(dims, rank)}), value);
}

IrValue *build_scalar(OnnxNode *node, IrValue *value) {
    return rank_of(value) ? build_reshape(node, value, &(int64_t){0}, 0) : value;
}

IrValue *build_unsqueeze(OnnxNode *node, IrValue *value, int axis, int count) {
    const NamedAttr *attrs = NAMED({"axis", INT_VALUE(axis)}, {"num_newaxis", INT_VALUE(count)});
    return count ? APPLY_WITH(node, "expand_dims", attrs, value) : value;
}

IrValue *build_squeeze(OnnxNode *node, IrValue *value, int axis) {
    return APPLY_WITH(node, "squeeze", NAMED({"axis", INTS_VALUE(axis)}), value);
}

IrValue *build_transpose(OnnxNode *node, IrValue *value, const int64_t *axes, int rank) {
    bool moves = rank != rank_of(value);
    for (int i = 0; i < rank; i++) {
        moves |= axes[i] != i;
    }
    return moves ? APPLY_WITH(node, "transpose", NAMED({"axes", LIST_VALUE(axes, rank)}), value)
                 : value;
}

IrValue *build_move_axis(OnnxNode *node, IrValue *value, int from, int to) {
    int rank = rank_of(value);
    from = node_axis(node, from, rank);
    to = node_axis(node, to, rank);
    int64_t axes[MAX_RANK];
    for (int i = 0; i < rank; i++) {
        int others_before = i - (i > to);
        axes[i] = i == to ? from : others_before + (others_before >= from);
    }
    return build_transpose(node, value, axes, rank);
}

IrValue *build_concat(OnnxNode *node, int axis, IrValue *const *parts, size_t count) {
    return APPLY_WITH(node, "concatenate", NAMED({"axis", INT_VALUE(axis)}),
                      build_tuple(node, parts, count));
}

IrValue *build_slice(OnnxNode *node, IrValue *value, int axis, int64_t begin, int64_t end) {
    return APPLY_WITH(
        node, "strided_slice",
        NAMED({"begin", INTS_VALUE(begin)}, {"end", INTS_VALUE(end)}, {"axes", INTS_VALUE(axis)}),
        value);
}

IrValue *build_filled(OnnxNode *node, IrValue *value, IrValue *const *dims, size_t rank) {
    return APPLY(node, "dyn.full", value, APPLY(node, "stack", build_tuple(node, dims, rank)));
}

IrValue *build_padded(OnnxNode *node, IrValue *value, IrValue *before, IrValue *after,
                      double fill) {
    IrValue *widths = APPLY_WITH(node, "stack", NAMED({"axis", INT_VALUE(1)}),
                                 build_tuple(node, IR_VALUES(before, after)));
    return APPLY(node, "dyn.nn.pad", value, widths, build_real(node, dtype_of(value), fill));
}

IrValue *build_lengthened(OnnxNode *node, IrValue *value, int axis, IrValue *length, double fill) {
    IrValue *missing = APPLY(node, "subtract", length, build_dim(node, value, axis));
    IrValue *dims[MAX_RANK];
    for (int i = 0; i < rank_of(value); i++) {
        dims[i] =
            i == axis ? build_with_real(node, "maximum", missing, 0) : build_dim(node, value, i);
    }
    IrValue *filler = build_real(node, dtype_of(value), fill);
    return build_concat(node, axis,
                        IR_VALUES(value, build_filled(node, filler, dims, (size_t)rank_of(value))));
}

// Only the chosen rows of a table are widened.
IrValue *build_take(OnnxNode *node, IrValue *value, IrValue *indices, int axis) {
    const NamedAttr *attrs = NAMED({"axis", INT_VALUE(axis)}, {"mode", STRING_VALUE("fast")});
    return build_cast(node, APPLY_WITH(node, "take", attrs, before_widening(value), indices),
                      dtype_of(value));
}

IrValue *build_iota(OnnxNode *node, IrValue *count) {
    return APPLY_WITH(node, "arange", NAMED({"dtype", DTYPE_VALUE(DTYPE_INT64)}),
                      build_int(node, 0), count, build_int(node, 1));
}

IrValue *build_per_axis(OnnxNode *node, int rank, int64_t fallback, IrValue *axes,
                        IrValue *values) {
    IrValue *all =
        APPLY_WITH(node, "full", NAMED({"shape", INTS_VALUE(rank)}), build_int(node, fallback));
    return APPLY(node, "scatter_elements", all, axes, build_cast(node, values, DTYPE_INT64));
}

IrValue *build_matrix(OnnxNode *node, IrValue *value, int axis) {
    if (axis == 1) {
        return APPLY(node, "nn.batch_flatten", value);
    }
    // Relay's reshape merges two axes for a -3, and copies the rest for a -2.
    value = build_unsqueeze(node, value, 0, axis == 0);
    for (int i = 1; i < axis; i++) {
        value = build_reshape(node, value, INT_LIST(-3, -2));
    }
    return APPLY(node, "nn.batch_flatten", value);
}

Ints parts_of_size(OnnxNode *node, int64_t length, int64_t size, size_t count) {
    int64_t *sizes = node_allocate(node, count, sizeof *sizes);
    for (size_t i = 0; sizes && i < count; i++) {
        sizes[i] = min_int(size, length);
        length -= sizes[i];
    }
    return (Ints){sizes, sizes ? (int)count : 0};
}

IrValue *build_split(OnnxNode *node, IrValue *value, int axis, Ints sizes) {
    int64_t *ends = node_allocate(node, (size_t)sizes.count, sizeof *ends);
    int64_t total = 0;
    for (int i = 0; ends && i < sizes.count; i++) {
        ends[i] = total = dim_add(total, dim_from_int(sizes.items[i]));
    }
    if (!sizes.count || dims_differ(total, dim_of(value, axis))) {
        return node_refuse(node, "expected sizes that add up to the axis, but found %s",
                           dims_label(sizes.items, sizes.count).text);
    }
    if (value && !dim_is_known(dim_of(value, axis))) {
        build_require(node,
                      APPLY(node, "equal", build_dim(node, value, axis), build_int(node, total)),
                      "expected sizes that add up to the axis");
        int64_t dims[MAX_RANK] = {0};
        dims[axis] = total;
        value = build_reshape(node, value, dims, rank_of(value));
    }
    return APPLY_WITH(node, "split",
                      NAMED({"indices_or_sections", LIST_VALUE(ends, sizes.count - 1)},
                            {"axis", INT_VALUE(axis)}),
                      value);
}

IrValue *build_dynamic_reduce(OnnxNode *node, const char *op, IrValue *value, IrValue *axes,
                              bool keeps_dims) {
    Label name = {"dyn."};
    label_append(&name, "%s", op);
    return APPLY_WITH(node, name.text, NAMED({"keepdims", BOOL_VALUE(keeps_dims)}), value, axes);
}

static bool may_reduce_nothing(OnnxNode *node, const IrValue *value, Ints axes) {
    bool may = false;
    for (int i = 0; i < (axes.count ? axes.count : rank_of(value)); i++) {
        may |= dim_of(value, axes.count ? node_axis(node, axes.items[i], rank_of(value)) : i) <= 0;
    }
    return may;
}

IrValue *build_reduce(OnnxNode *node, const char *op, IrValue *value, Ints axes, bool keeps_dims) {
    bool is_extreme = strcmp(op, "max") == 0 || strcmp(op, "min") == 0;
    if (is_extreme && may_reduce_nothing(node, value, axes)) {
        return build_dynamic_reduce(node, op, value,
                                    build_ints(node, axes.items, (size_t)axes.count), keeps_dims);
    }
    return APPLY_WITH(
        node, op,
        NAMED({"axis", LIST_VALUE(axes.items, axes.count)}, {"keepdims", BOOL_VALUE(keeps_dims)}),
        value);
}
