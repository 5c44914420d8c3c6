// Rarer ways to rearrange and summarise a tensor.
#include "assembler/onnx/build.h"

static IrValue *translate_depth_to_or_from_space(OnnxNode *node) {
    node_required(node, "blocksize", ATTRIBUTE_INT);
    const NamedAttr *attrs = NAMED({"block_size", INT_VALUE(node_int(node, "blocksize", 1))},
                                   {"mode", STRING_VALUE(node_string(node, "mode", "DCR"))});
    return APPLY_WITH(node, node->translation->op, attrs, node->in[0]);
}

static IrValue *translate_tensor_scatter(OnnxNode *node) {
    enum { CACHE, UPDATE, STARTS };
    IrValue *const *in = node->in;
    int rank = rank_of(in[CACHE]);
    int axis = node_axis(node, node_int(node, "axis", -2), rank);
    if (axis == 0) {
        return node_refuse(node, "expected an axis other than the batch's");
    }
    IrValue *places = build_iota(node, build_dim(node, in[UPDATE], axis));
    if (in[STARTS]) {
        places = APPLY(node, "add", build_unsqueeze(node, in[STARTS], 1, axis), places);
    }
    if (node_choice(node, "mode", CHOICES("linear", "circular"))) {
        places = APPLY(node, "floor_mod", places, build_dim(node, in[CACHE], axis));
    }
    places = build_unsqueeze(node, places, -1, rank - 1 - axis);
    return APPLY_WITH(node, "scatter_elements", NAMED({"axis", INT_VALUE(axis)}), in[CACHE],
                      APPLY(node, "broadcast_to_like", places, in[UPDATE]), in[UPDATE]);
}

// Relay's `unique` takes a vector, so slices are replaced by their ranks. It pads its results.
static IrValue *translate_unique(OnnxNode *node) {
    enum { DISTINCT, FIRST_INDICES, INVERSE, DISTINCT_COUNT, OCCURRENCES };
    bool has_axis = node_has(node, "axis");
    IrValue *data = has_axis ? node->in[0] : build_reshape(node, node->in[0], INT_LIST(-1));
    int axis = node_axis(node, node_int(node, "axis", 0), rank_of(data));
    IrValue *ranks =
        APPLY(node, "rank_rows", build_matrix(node, build_move_axis(node, data, axis, 0), 1));
    IrValue *results = APPLY_WITH(node, "unique",
                                  NAMED({"sorted", BOOL_VALUE(node_int(node, "sorted", 1) != 0)},
                                        {"return_counts", BOOL_VALUE(true)}),
                                  ranks);
    IrValue *count = build_cast(node, build_field(node, results, DISTINCT_COUNT), DTYPE_INT64);
    IrValue *used = build_iota(node, build_scalar(node, count));
    IrValue *others[] = {build_take(node, build_field(node, results, FIRST_INDICES), used, 0),
                         build_field(node, results, INVERSE),
                         build_take(node, build_field(node, results, OCCURRENCES), used, 0)};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        node->out[1 + i] = build_cast(node, others[i], DTYPE_INT64);
    }
    return build_take(node, data, others[0], axis);
}

const Translation arrangement_translations[] = {
    {"DepthToSpace", 1, 1, translate_depth_to_or_from_space, "nn.depth_to_space",
     .precision = MOVES_DATA},
    {"Det", 11, 1, translate_directly, "determinant"},
    {"SpaceToDepth", 1, 1, translate_depth_to_or_from_space, "nn.space_to_depth",
     .precision = MOVES_DATA},
    {"TensorScatter", 24, 2, translate_tensor_scatter, .precision = MOVES_DATA},
    {"Unique", 11, 1, translate_unique, .precision = AS_STORED},
    {0},
};
