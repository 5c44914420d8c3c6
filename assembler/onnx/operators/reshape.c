// Operators that give a tensor's elements another shape or order.
//
// Exporters compute most shapes from other tensors' at run time. Where symbols show what such a
// shape holds, the translation needs no operand for it, and the arithmetic becomes dead code.
#include "assembler/ir/reshapes.h"
#include "assembler/onnx/build.h"
#include "assembler/onnx/graph/deferred.h"
#include "assembler/onnx/graph/graph.h"
#include "assembler/onnx/graph/questions.h"

enum { INFER = -1 };

// Whether a reshape to this `newshape` leaves every dimension as it is.
static bool keeps_shape(const IrValue *data, const Shape *target) {
    bool keeps = target->rank == rank_of(data);
    for (int i = 0; keeps && i < target->rank; i++) {
        keeps = target->dims[i] == 0 || target->dims[i] == dim_of(data, i);
    }
    return keeps;
}

static IrValue *reshape_dynamically(OnnxNode *node, IrValue *data, IrValue *shape,
                                    bool allows_zero) {
    return APPLY_WITH(
        node, "dyn.reshape",
        NAMED({"allowzero", BOOL_VALUE(allows_zero)}, {"allowmerge", BOOL_VALUE(false)}), data,
        shape);
}

// Writes a size that has been inferred into the shape, so that every later stage knows it.
static IrValue *with_inferred_size(OnnxNode *node, IrValue *shape, const Shape *given,
                                   int64_t size) {
    int64_t increase[MAX_RANK] = {0};
    for (int i = 0; size != INFER && i < given->rank; i++) {
        if (given->dims[i] == INFER) {
            increase[i] = size - INFER;
            return APPLY(node, "add", shape, build_ints(node, increase, (size_t)given->rank));
        }
    }
    return shape;
}

static IrValue *translate_reshape(OnnxNode *node) {
    IrValue *data = node->in[0];
    IrValue *shape = ask_length(node, node->in[1]);
    if (!shape) {
        return NULL;
    }
    bool allows_zero = node_int(node, "allowzero", 0);
    Shape given;
    if (!known_elements(shape, &given)) {
        return reshape_dynamically(node, data, shape, allows_zero);
    }
    int inferred = 0;
    for (int i = 0; i < given.rank; i++) {
        inferred += given.dims[i] == INFER;
        if (inferred > 1 || (given.dims[i] < INFER && dim_is_known(given.dims[i]))) {
            return node_refuse(node, "expected sizes and at most one -1, but found the shape %s",
                               dims_label(given.dims, given.rank).text);
        }
    }
    Sizes *sizes = &node->scope->importer->symbols.sizes;
    Reshape reshape = {data, shape, allows_zero};
    Shape target;
    if (reshape_static_target(sizes, reshape, &target)) {
        return keeps_shape(data, &target) ? data
                                          : build_reshape(node, data, target.dims, target.rank);
    }
    shape = with_inferred_size(node, shape, &given, reshape_inferred_size(sizes, reshape));
    return reshape_dynamically(node, data, shape, allows_zero);
}

static IrValue *translate_flatten(OnnxNode *node) {
    int rank = rank_of(node->in[0]);
    int64_t axis = node_int(node, "axis", 1);
    return build_matrix(node, node->in[0], axis == rank ? rank : node_axis(node, axis, rank));
}

static IrValue *squeeze_axes(OnnxNode *node, IrValue *data, Ints axes) {
    return axes.count ? APPLY_WITH(node, "squeeze",
                                   NAMED({"axis", LIST_VALUE(axes.items, axes.count)}), data)
                      : data;
}

// Asking which dimensions are 1 keeps what is known of the others, but doubles the cases with each
// question. So for more than a few, it asks only how many are.
static IrValue *squeeze_all(OnnxNode *node, IrValue *data) {
    enum { FEW_QUESTIONS = 2 };
    int kept = 0;
    int unknown = 0;
    for (int i = 0; i < rank_of(data); i++) {
        kept += dim_is_known(dim_of(data, i)) && dim_of(data, i) != 1;
        unknown += !dim_is_known(dim_of(data, i));
    }
    if (unknown <= FEW_QUESTIONS) {
        Shape ones = {0};
        for (int i = 0; i < rank_of(data); i++) {
            shape_extend(&ones, &(int64_t){i}, ask_dim_is(node, data, i, 1));
        }
        return squeeze_axes(node, data, (Ints){ones.dims, ones.rank});
    }
    IrValue *shape = build_shape(node, data);
    IrValue *axes = APPLY(node, "argwhere", build_with_real(node, "not_equal", shape, 1));
    int rank =
        ask_count(node, build_dim(node, axes, 0), kept, kept + unknown, node->given[0].value);
    if (rank == 0) {
        return build_scalar(node, data);
    }
    IrValue *sizes = build_reshape(node, build_take(node, shape, axes, 0), INT_LIST(rank));
    return reshape_dynamically(node, data, sizes, true);
}

static IrValue *translate_squeeze(OnnxNode *node) {
    IrValue *data = node->in[0];
    IrValue *axes = ask_length(node, node_input_or_ints(node, 1, "axes"));
    Ints list = {0};
    if (axes && !node_constant_ints(node, axes, &list) && dim_of(axes, 0) != 0) {
        return APPLY(node, "dyn.squeeze", data, axes);
    }
    note_read(axes);
    return list.count ? squeeze_axes(node, data, list) : squeeze_all(node, data);
}

// Each axis of the result takes the data's next dimension, or the 1 that is put in front of those.
static IrValue *unsqueeze_dynamically(OnnxNode *node, IrValue *data, IrValue *axes) {
    int64_t count = axes->type->tensor.count;
    if (!dim_is_known(count) || count > MAX_RANK) {
        return node_refuse(node, "expected a known number of axes, up to %d", MAX_RANK);
    }
    int rank = rank_of(data) + (int)count;
    axes = build_unsqueeze(node, axes, 0, !rank_of(axes));
    IrValue *zeros = APPLY(node, "zeros_like", axes);
    IrValue *is_old = build_per_axis(node, rank, 1, axes, zeros);
    IrValue *places = APPLY(node, "multiply", APPLY(node, "cumsum", is_old), is_old);
    IrValue *sizes =
        build_concat(node, 0, IR_VALUES(build_ints(node, INT_LIST(1)), build_shape(node, data)));
    return reshape_dynamically(node, data, build_take(node, sizes, places, 0), true);
}

static IrValue *translate_unsqueeze(OnnxNode *node) {
    IrValue *data = node->in[0];
    IrValue *axes = ask_length(node, node_input_or_ints(node, 1, "axes"));
    Ints list;
    if (!node_constant_ints(node, axes, &list)) {
        return axes ? unsqueeze_dynamically(node, data, axes) : node_refuse(node, "needs axes");
    }
    if (list.count > MAX_RANK - rank_of(data)) {
        return node_refuse(node, "would pass the rank limit of %d", MAX_RANK);
    }
    int rank = rank_of(data) + list.count;
    bool is_new[MAX_RANK] = {0};
    for (int i = 0; i < list.count; i++) {
        int axis = node_axis(node, list.items[i], rank);
        if (is_new[axis]) {
            return node_refuse(node, "expected distinct axes, but found axis %d twice", axis);
        }
        is_new[axis] = true;
    }
    for (int axis = 0; axis < rank; axis++) {
        data = build_unsqueeze(node, data, axis, is_new[axis]);
    }
    return data;
}

static IrValue *translate_transpose(OnnxNode *node) {
    const Deferred *matrix = deferred_reals(node, 0);
    Ints perm = node_ints(node, "perm");
    bool swaps =
        perm.count == 2 ? perm.items[0] == 1 && perm.items[1] == 0 : !node_has(node, "perm");
    if (matrix && matrix->type.rank == 2 && swaps) {
        Deferred transposed = *matrix;
        transposed.is_transposed ^= true;
        return node_defer(node, transposed);
    }
    IrValue *data = node_settle(node, 0);
    int64_t reversed[MAX_RANK];
    for (int i = 0; i < rank_of(data); i++) {
        reversed[i] = rank_of(data) - 1 - i;
    }
    Ints axes = node_has(node, "perm") ? perm : (Ints){reversed, rank_of(data)};
    return build_transpose(node, data, axes.items, axes.count);
}

static IrValue *translate_expand(OnnxNode *node) {
    IrValue *data = node->in[0];
    IrValue *shape = ask_length(node, node->in[1]);
    if (!shape) {
        return NULL;
    }
    Shape target;
    bool changes = !known_elements(shape, &target) || target.rank > rank_of(data);
    for (int i = 1; !changes && i <= target.rank; i++) {
        int64_t dim = target.dims[target.rank - i];
        changes = dim != 1 && dim != dim_of(data, -i);
    }
    IrValue *expanded = changes ? APPLY(node, "expand", data, shape) : data;
    // The builder may have folded it to a constant.
    if (!changes || !expanded || expanded->kind != IR_OPERATOR || shape->kind != IR_CONSTANT ||
        !tensor_is_static(&expanded->type->tensor)) {
        return expanded;
    }
    const Tensor *type = &expanded->type->tensor;
    return APPLY_WITH(node, "broadcast_to", NAMED({"shape", LIST_VALUE(type->dims, type->rank)}),
                      data);
}

static IrValue *translate_identity(OnnxNode *node) { return node->in[0]; }

static IrValue *translate_dropout(OnnxNode *node) {
    enum { RATIO = 1, IS_TRAINING };
    IrValue *const *in = node->in;
    if (in[IS_TRAINING]) {
        IrValue *keeps = APPLY(node, "logical_not", in[IS_TRAINING]);
        build_require(node,
                      in[RATIO] ? APPLY(node, "logical_or", keeps,
                                        build_with_real(node, "equal", in[RATIO], 0))
                                : keeps,
                      "drops elements only in training: export the model for inference, with a "
                      "training_mode of false");
    }
    node_ignore(node, "ratio"); // only training uses these
    node_ignore(node, "seed");
    node_ignore_input(node, RATIO);
    if (node_wants(node, 1)) {
        IrValue *ones = APPLY(node, "ones_like", node->in[0]);
        node->out[1] = node->opset < 10 ? ones : build_cast(node, ones, DTYPE_BOOL);
    }
    return node->in[0];
}

const Translation reshape_translations[] = {
    {"Dropout", 7, 1, translate_dropout, .precision = MOVES_DATA},
    {"Expand", 8, 2, translate_expand, .precision = MOVES_DATA},
    {"Flatten", 1, 1, translate_flatten, .precision = MOVES_DATA},
    {"Identity", 1, 1, translate_identity, .takes_sequences = true, .precision = MOVES_DATA,
     .takes_unions = true},
    {"Reshape", 5, 2, translate_reshape, .precision = MOVES_DATA},
    {"Squeeze", 1, 1, translate_squeeze, .precision = MOVES_DATA},
    {"Transpose", 1, 1, translate_transpose, .precision = MOVES_DATA, .defers = 1},
    {"Unsqueeze", 1, 1, translate_unsqueeze, .precision = MOVES_DATA},
    {0},
};
