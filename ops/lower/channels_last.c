#include "ops/lower/channels_last.h"

#include "vm/op/authoring.h"

enum { LOWEST_IMAGE_RANK = 3, HIGHEST_IMAGE_RANK = 5 };

static const int64_t AXES[HIGHEST_IMAGE_RANK] = {0, 1, 2, 3, 4};

// Where a channels-first axis goes. This is also the permutation that puts the channels first.
static int64_t moved_axis(int64_t axis, int rank) {
    axis += axis < 0 ? rank : 0;
    return axis == 1 ? rank - 1 : max_int(axis - 1, 0);
}

Shape shape_with_channels_last(const Tensor *channels_first) {
    Shape shape = {channels_first->rank};
    for (int i = 0; i < shape.rank; i++) {
        shape.dims[moved_axis(i, shape.rank)] = channels_first->dims[i];
    }
    return shape;
}

Shape shape_with_channels_first(const Tensor *channels_last) {
    Shape shape = {channels_last->rank};
    for (int i = 0; i < shape.rank; i++) {
        shape.dims[i] = channels_last->dims[moved_axis(i, shape.rank)];
    }
    return shape;
}

static Wire *transpose(Graph *graph, Wire *wire, const Shape *axes) {
    return graph_call(graph, "transpose", &wire, 1,
                      NAMED({"axes", LIST_VALUE(axes->dims, axes->rank)}));
}

static Wire *move_channels(Graph *graph, Wire *wire, Shape (*rearrange)(const Tensor *)) {

    if (!wire) {
        return NULL;
    }
    Shape axes = rearrange(&(Tensor){.rank = wire->tensor.rank, .dims = AXES});
    return transpose(graph, wire, &axes);
}

Wire *to_channels_last(Graph *graph, Wire *wire) {
    return move_channels(graph, wire, shape_with_channels_last);
}

Wire *to_channels_first(Graph *graph, Wire *wire) {
    return move_channels(graph, wire, shape_with_channels_first);
}

static Shape permutation_of(const Node *transposition) {
    const Attr *axes = &transposition->attrs[0];
    Shape permutation = {transposition->in[0]->tensor.rank};
    for (int i = 0; i < permutation.rank; i++) {
        int64_t axis = axes->kind == ATTR_INTS && axes->count ? axes->ints[i] : -1 - i;
        permutation.dims[i] = axis < 0 ? axis + permutation.rank : axis;
    }
    return permutation;
}

bool is_transposed_by(const Wire *wire, const int64_t *axes) {
    const Node *transposition = wire_made_by(wire, "transpose");
    return transposition && memcmp(permutation_of(transposition).dims, axes,
                                   (size_t)wire->tensor.rank * sizeof *axes) == 0;
}

bool has_channels_last_form(const Wire *wire) {
    int rank = wire->tensor.rank;
    return rank >= LOWEST_IMAGE_RANK && rank <= HIGHEST_IMAGE_RANK &&
           is_transposed_by(wire,
                            shape_with_channels_first(&(Tensor){.rank = rank, .dims = AXES}).dims);
}

// A view of the same elements, if the result has at most one unknown dimension and is never empty.
static Wire *reshape(Graph *graph, Wire *wire, Shape shape) {
    int unknown = 0;
    for (int i = 0; i < shape.rank; i++) {
        unknown += shape.dims[i] == 0 ? 2 : !dim_is_known(shape.dims[i]);
        shape.dims[i] = dim_is_known(shape.dims[i]) ? shape.dims[i] : -1;
    }
    return unknown > 1 ? NULL
                       : graph_call(graph, "reshape", &wire, 1,
                                    NAMED({"newshape", LIST_VALUE(shape.dims, shape.rank)}));
}

void lower_transpose(Graph *graph, const Node *node, Wire **results) {
    Shape permutation = permutation_of(node);
    const Node *earlier = wire_made_by(node->in[0], "transpose");
    if (earlier) {
        Shape first = permutation_of(earlier);
        for (int i = 0; i < permutation.rank; i++) {
            permutation.dims[i] = first.dims[permutation.dims[i]];
        }
        results[0] = transpose(graph, earlier->in[0], &permutation);
        return;
    }
    const Tensor *result = &node->out[0]->tensor;
    bool is_identity = true;
    bool keeps_order = true;
    for (int64_t i = 0, previous = -1; i < permutation.rank; i++) {
        is_identity &= permutation.dims[i] == i;
        if (result->dims[i] != 1) {
            keeps_order &= permutation.dims[i] > previous;
            previous = permutation.dims[i];
        }
    }
    if (keeps_order) {
        results[0] = is_identity ? node->in[0] : reshape(graph, node->in[0], tensor_shape(result));
    }
}

static bool restore_channels_first(OpCall *call, int rank) {
    int count = call->in_count;
    Tensor *in = arena_copy(&call->context->scratch, call->in, (size_t)call->in_count, sizeof *in);
    Shape *shapes = op_scratch(call, count, sizeof *shapes);
    for (int i = 0; in && shapes && i < count; i++) {
        if (in[i].rank == rank) {
            shapes[i] = shape_with_channels_first(&in[i]);
            in[i].dims = shapes[i].dims;
        }
    }
    call->in = in ? in : call->in;
    return in && shapes;
}

// An operator that was moved to channels-last, and whose rule may yet fail.
typedef struct Moved {
    Op op;
    const Op *original;
    const Attr *attrs;
    int rank;
} Moved;

// A failure is reported as the program wrote the call.
static bool moved_shape(OpCall *call) {
    const Moved *moved = (const Moved *)call->op;
    if (moved->original->shape(call)) {
        return true;
    }
    call->attrs = moved->attrs;
    if (restore_channels_first(call, moved->rank)) {
        moved->original->shape(call);
    }
    return false;
}

static Wire *add_moved(Graph *graph, const Node *node, const Attr *attrs, Wire *const *in) {
    Moved *moved = node->is_static ? NULL : graph_keep(graph, 1, sizeof *moved);
    if (moved) {
        *moved = (Moved){*node->op, node->op, node->attrs, node->out[0]->tensor.rank};
        moved->op.shape = moved_shape;
    }
    return graph_add(graph, moved ? &moved->op : node->op, attrs, NULL, in, node->in_count);
}

static Wire *raise_rank(Graph *graph, Wire *wire, int rank) {
    int missing = rank - wire->tensor.rank;
    return missing ? graph_call(graph, "expand_dims", &wire, 1,
                                NAMED({"axis", INT_VALUE(0)}, {"num_newaxis", INT_VALUE(missing)}))
                   : wire;
}

void lower_elementwise(Graph *graph, const Node *node, Wire **results) {
    const Tensor *result = &node->out[0]->tensor;
    bool pays = false;
    for (int i = 0; i < node->in_count; i++) {
        pays |= has_channels_last_form(node->in[i]) &&
                tensors_agree(&node->in[i]->tensor,
                              &(Tensor){node->in[i]->tensor.dtype, result->rank, result->dims});
    }
    if (!pays) {
        return;
    }
    Wire *in[MAX_ELEMENT_OPERANDS];
    for (int i = 0; i < node->in_count; i++) {
        Wire *operand = node->in[i];
        in[i] = operand->tensor.count == 1
                    ? operand
                    : to_channels_last(graph, raise_rank(graph, operand, result->rank));
    }
    results[0] = to_channels_first(graph, add_moved(graph, node, node->attrs, in));
}

static bool move_list(Graph *graph, Attr *list, int rank) {
    int64_t *moved = graph_keep(graph, (size_t)list->count, sizeof *moved);
    for (int i = 0; moved && i < list->count; i++) {
        if (list->kind == ATTR_PAIRS) {
            moved[2 * moved_axis(i / 2, rank) + i % 2] = list->ints[i];
        } else {
            moved[i] = moved_axis(list->ints[i], rank);
        }
    }
    list->ints = moved;
    return moved;
}

static bool move_attribute(Graph *graph, const char *name, Attr *value, int rank) {
    static const char *const FIRST[] = {"NCW", "NCHW", "NCDHW"};
    static const char *const LAST[] = {"NWC", "NHWC", "NDHWC"};
    if (strcmp(name, "layout") == 0) {
        bool is_usual = strcmp(value->string, FIRST[rank - LOWEST_IMAGE_RANK]) == 0;
        value->string = LAST[rank - LOWEST_IMAGE_RANK];
        return is_usual;
    }
    if (strcmp(name, "axis") == 0 && value->kind == ATTR_INT) {
        value->integer = moved_axis(value->integer, rank);
    } else if (strcmp(name, "axis") == 0 || strcmp(name, "pad_width") == 0) {
        bool is_whole =
            value->kind == ATTR_INTS || (value->kind == ATTR_PAIRS && value->count == 2 * rank);
        return is_whole && move_list(graph, value, rank);
    }
    return true;
}

void lower_by_axes(Graph *graph, const Node *node, Wire **results) {
    int rank = node->in[0]->tensor.rank;
    bool pays = false;
    for (int i = 0; i < node->in_count; i++) {
        pays |= has_channels_last_form(node->in[i]);
    }
    if (!pays || node->out[0]->tensor.rank != rank) {
        return;
    }
    int count = schema_size(node->op->attrs);
    Attr *attrs = graph_copy_attrs(graph, node);
    Wire **in = graph_keep(graph, (size_t)node->in_count, sizeof(Wire *));
    for (int i = 0; attrs && i < count; i++) {

        attrs = move_attribute(graph, node->op->attrs[i].name, &attrs[i], rank) ? attrs : NULL;
    }
    if (!attrs || !in) {
        return;
    }
    for (int i = 0; i < node->in_count; i++) {
        in[i] =
            node->in[i]->tensor.rank == rank ? to_channels_last(graph, node->in[i]) : node->in[i];
    }
    Wire *first = add_moved(graph, node, attrs, in);
    for (int i = 0; first && i < node->out_count; i++) {
        results[i] = to_channels_first(graph, first->producer ? first->producer->out[i] : NULL);
    }
}
