// Operators that choose elements by indices or by conditions.
#include "assembler/onnx/operators/quantized/weights.h"

static int data_axis(OnnxNode *node) {
    return node_axis(node, node_int(node, "axis", 0), rank_of(node->in[0]));
}

static IrValue *translate_gather(OnnxNode *node) {
    const Deferred *table = deferred_reals(node, 0);
    if (table) {
        return build_table_rows(node, table, node->in[1], node_int(node, "axis", 0));
    }
    IrValue *data = node_settle(node, 0);
    return build_take(node, data, node->in[1], data_axis(node));
}

static IrValue *gather_elements(OnnxNode *node, IrValue *data) {
    return APPLY_WITH(node, "gather", NAMED({"axis", INT_VALUE(data_axis(node))}), data,
                      node->in[1]);
}

static IrValue *translate_gather_elements(OnnxNode *node) {
    return gather_elements(node, node->in[0]);
}

// Coordinates run along the last axis in ONNX, and along the first in Relay.
static IrValue *coordinates(OnnxNode *node) { return build_move_axis(node, node->in[1], -1, 0); }

static IrValue *translate_gather_nd(OnnxNode *node) {
    return APPLY_WITH(node, "gather_nd",
                      NAMED({"batch_dims", INT_VALUE(node_int(node, "batch_dims", 0))}),
                      node->in[0], coordinates(node));
}

// ScatterElements and ScatterND differ only in how their indices name places.
enum { BY_ELEMENTS, BY_COORDINATES };

static IrValue *scatter(OnnxNode *node, const char *mode, IrValue *data, IrValue *updates) {
    if (node->translation->variant == BY_COORDINATES) {
        return APPLY_WITH(node, "scatter_nd", NAMED({"mode", STRING_VALUE(mode)}), data,
                          coordinates(node), updates);
    }
    return APPLY_WITH(
        node, "scatter_elements",
        NAMED({"axis", INT_VALUE(data_axis(node))}, {"reduction", STRING_VALUE(mode)}), data,
        node->in[1], updates);
}

// The element at each update's place.
static IrValue *at_places(OnnxNode *node, IrValue *data) {
    return node->translation->variant == BY_COORDINATES
               ? APPLY(node, "gather_nd", data, coordinates(node))
               : gather_elements(node, data);
}

// A sum may not fit where the mean does, so integers are divided first, and their remainders
// summed.
static IrValue *scatter_mean(OnnxNode *node) {
    DType dtype = dtype_of(node->in[0]);
    DType working = dtype_in(dtype, FLOATS) ? DTYPE_FLOAT64
                    : dtype == DTYPE_UINT64 ? dtype
                                            : DTYPE_INT64;
    IrValue *data = build_cast(node, node->in[0], working);
    IrValue *updates = build_cast(node, node->in[2], working);
    IrValue *counts =
        scatter(node, "add", APPLY(node, "ones_like", data), APPLY(node, "ones_like", updates));
    IrValue *shares = at_places(node, counts);
    const char *divide = working == DTYPE_FLOAT64 ? "divide" : "floor_divide";
    IrValue *mean = scatter(node, "add", APPLY(node, divide, data, counts),
                            APPLY(node, divide, updates, shares));
    if (working != DTYPE_FLOAT64) {
        IrValue *rests = scatter(node, "add", APPLY(node, "floor_mod", data, counts),
                                 APPLY(node, "floor_mod", updates, shares));
        mean = APPLY(node, "add", mean, APPLY(node, "divide", rests, counts));
    }
    return build_cast(node, mean, dtype);
}

static IrValue *translate_scatter(OnnxNode *node) {
    enum { NONE, MEAN };
    const char *const *choices = CHOICES("none", "mean", "add", "mul", "min", "max");
    int reduction = node_choice(node, "reduction", choices);
    if (reduction == NONE) {
        return scatter(node, "update", node->in[0], node->in[2]);
    }
    return reduction == MEAN ? scatter_mean(node)
                             : scatter(node, choices[reduction], build_widened(node, node->in[0]),
                                       build_widened(node, node->in[2]));
}

// Exporters compare shapes with -1, which no symbol is, and with one another.
static IrValue *translate_equal(OnnxNode *node) {
    Shape a;
    Shape b;
    IrValue *equal = translate_directly(node);
    bool is_decided = equal && known_elements(node->in[0], &a) && known_elements(node->in[1], &b) &&
                      a.rank && b.rank;
    bool truths[MAX_RANK];
    for (int i = 0; is_decided && i < equal->type->tensor.count; i++) {
        int64_t low = min_int(a.dims[i % a.rank], b.dims[i % b.rank]);
        int64_t high = max_int(a.dims[i % a.rank], b.dims[i % b.rank]);
        truths[i] = low == high;
        is_decided =
            low != DIM_ANY && (truths[i] || dim_is_known(low) || (dim_is_known(high) && high < 0));
    }
    if (!is_decided || equal->kind == IR_CONSTANT) {
        return equal;
    }
    Tensor decided = equal->type->tensor;
    decided.data = truths;
    return build_constant(node, decided);
}

// A choice between two shapes is made by indexing, which keeps what is known of their elements.
static IrValue *translate_where(OnnxNode *node) {
    const IrValue *condition = node->in[0];
    int64_t count = dim_of(condition, 0);
    bool joins_shapes = condition->kind == IR_CONSTANT && count <= MAX_RANK;
    for (int i = 0; i < 3; i++) {
        joins_shapes &= rank_of(node->in[i]) == 1 && dim_of(node->in[i], 0) == count &&
                        dtype_of(node->in[i]) == (i ? DTYPE_INT64 : DTYPE_BOOL);
    }
    if (!joins_shapes) {
        return translate_directly(node);
    }
    int64_t places[MAX_RANK];
    for (int64_t i = 0; i < count; i++) {
        places[i] = ((const bool *)condition->tensor->tensor.data)[i] ? i : count + i;
    }
    return build_take(node, build_concat(node, 0, node->in + 1, 2),
                      build_ints(node, places, (size_t)count), 0);
}

static IrValue *translate_non_zero(OnnxNode *node) {
    IrValue *data = build_unsqueeze(node, node->in[0], 0, !rank_of(node->in[0]));
    IrValue *rows = build_cast(node, APPLY(node, "argwhere", data), DTYPE_INT64);
    return build_transpose(node, rows, INT_LIST(1, 0));
}

// As in ONNX Runtime, a condition may be longer than the axis.
static IrValue *translate_compress(OnnxNode *node) {
    bool has_axis = node_has(node, "axis");
    IrValue *data = has_axis ? node->in[0] : build_reshape(node, node->in[0], INT_LIST(-1));
    int axis = has_axis ? data_axis(node) : 0;
    IrValue *length = build_unsqueeze(node, build_dim(node, data, axis), 0, 1);
    IrValue *condition =
        APPLY(node, "dyn.strided_slice", node->in[1], build_ints(node, INT_LIST(0)), length,
              build_ints(node, INT_LIST(1)));
    return build_take(node, data, build_squeeze(node, APPLY(node, "argwhere", condition), 1), axis);
}

static IrValue *translate_one_hot(OnnxNode *node) {
    IrValue *indices = build_cast(node, node->in[0], DTYPE_INT64);
    IrValue *depth = build_scalar(node, build_cast(node, node->in[1], DTYPE_INT64));
    IrValue *values = node->in[2];
    indices = APPLY(node, "where", build_with_real(node, "less", indices, 0),
                    APPLY(node, "add", indices, depth), indices);
    int axis = node_axis(node, node_int(node, "axis", -1), rank_of(indices) + 1);
    return APPLY_WITH(node, "dyn.one_hot",
                      NAMED({"axis", INT_VALUE(axis)}, {"dtype", DTYPE_VALUE(dtype_of(values))}),
                      indices, build_take(node, values, build_int(node, 1), 0),
                      build_take(node, values, build_int(node, 0), 0), depth);
}

const Translation indexing_translations[] = {
    {"Compress", 9, 2, translate_compress, .precision = MOVES_DATA},
    {"Equal", 7, 2, translate_equal, "equal", .precision = AS_STORED},
    {"Gather", 1, 2, translate_gather, .precision = MOVES_DATA, .defers = 1},
    {"GatherElements", 11, 2, translate_gather_elements, .precision = MOVES_DATA},
    {"GatherND", 11, 2, translate_gather_nd, .precision = MOVES_DATA},
    {"NonZero", 9, 1, translate_non_zero, .precision = AS_STORED},
    {"OneHot", 9, 3, translate_one_hot, .precision = AS_STORED},
    {"Scatter", 9, 3, translate_scatter, .precision = MOVES_DATA},
    {"ScatterElements", 11, 3, translate_scatter, .precision = MOVES_DATA},
    {"ScatterND", 11, 3, translate_scatter, .variant = BY_COORDINATES, .precision = MOVES_DATA},
    {"Where", 9, 3, translate_where, "where"},
    {0},
};
