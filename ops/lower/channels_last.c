#include "ops/lower/channels_last.h"

#include "kernels/conv/window.h"
#include "ops/nn/window/layout.h"
#include "vm/op/arguments.h"
#include "vm/plan/planner.h"

// The transposes, by rank.
static const int64_t TO_LAST[][HIGHEST_IMAGE_RANK] = {
    [3] = {0, 2, 1}, [4] = {0, 2, 3, 1}, [5] = {0, 2, 3, 4, 1}};
static const int64_t TO_FIRST[][HIGHEST_IMAGE_RANK] = {
    [3] = {0, 2, 1}, [4] = {0, 3, 1, 2}, [5] = {0, 4, 1, 2, 3}};

// Where a channels-first axis goes.
static int64_t moved_axis(int64_t axis, int rank) {
    return TO_FIRST[rank][axis < 0 ? axis + rank : axis];
}

bool is_in_order(const Layout *layout, int first_spatial_axis) {
    bool in_order = !layout_is_blocked(layout);
    for (int i = AXIS_SPATIAL; i < layout->logical_rank; i++) {
        in_order &= layout->axes[i] == first_spatial_axis + i - AXIS_SPATIAL;
    }
    return in_order;
}

bool is_channels_first(const Layout *layout) {
    return layout->axes[AXIS_BATCH] == 0 && is_in_order(layout, 2);
}

bool is_channels_last(const Layout *layout) {
    return layout->axes[AXIS_BATCH] == 0 && is_in_order(layout, 1);
}

Wire *to_channels_last(Graph *graph, Wire *wire) {
    if (!wire) {
        return NULL;
    }
    const Node *earlier = wire->channels_last ? wire->channels_last->producer : NULL;
    if (!earlier || earlier->block != graph->origin.block) {
        wire->channels_last = add_transpose(graph, wire, TO_LAST[wire->tensor.rank]);
    }
    return wire->channels_last;
}

Wire *to_channels_first(Graph *graph, Wire *wire) {
    return wire ? add_transpose(graph, wire, TO_FIRST[wire->tensor.rank]) : NULL;
}

Wire *by_way_of_channels_last(Graph *graph, Wire *wire) {
    Wire *last = to_channels_last(graph, wire);
    if (!last) {
        return NULL;
    }
    const Op *transpose = op_with_id(graph->planner->module->ops, OP_TRANSPOSE);
    int rank = last->tensor.rank;
    const Attr *attrs =
        op_attrs(graph->kept, transpose, NAMED({"axes", LIST_VALUE(TO_FIRST[rank], rank)}));
    graph->failed |= !attrs;
    return graph_add(graph, transpose, attrs, NULL, &last, 1);
}

// The node's operands for a stand-in that has the first of them, and its result, channels-last.
static Wire **with_data_channels_last(Graph *graph, const Node *node, StandIn *stand_in) {
    Wire **in = graph_keep(graph, (size_t)node->in_count, sizeof(Wire *));
    if (in) {
        memcpy(in, node->in, (size_t)node->in_count * sizeof(Wire *));
        in[0] = to_channels_last(graph, in[0]);
        stand_in->operands[0].axes = TO_LAST[node->in[0]->tensor.rank];
        stand_in->result_axes = TO_LAST[node->out[0]->tensor.rank];
    }
    return in;
}

Wire *add_between_transposes(Graph *graph, const Node *node, StandIn *stand_in,
                             const Tuning *tuning) {
    Wire **in = with_data_channels_last(graph, node, stand_in);
    Wire *result = in ? stand_in_add(graph, stand_in, in, tuning) : NULL;
    return to_channels_first(
        graph, with_declared_sizes(graph, result, node->out[0], stand_in->result_axes));
}

Wire *add_channels_last(Graph *graph, const Node *node, StandIn *stand_in, const Layout *layout,
                        const Tuning *tuning) {
    return is_channels_first(layout) ? add_between_transposes(graph, node, stand_in, tuning)
                                     : stand_in_add(graph, stand_in, node->in, tuning);
}

Wire *add_moved_view(Graph *graph, const Node *view) {
    StandIn *stand_in = stand_in_create(graph, view, sizeof *stand_in);
    if (!stand_in) {
        return NULL;
    }
    stand_in->op.id = OP_OTHER; // its attributes no longer describe its result
    Wire **in = with_data_channels_last(graph, view, stand_in);
    Wire *moved =
        in ? graph_add(graph, &stand_in->op, view->attrs, NULL, in, view->in_count) : NULL;
    return to_channels_first(
        graph, with_declared_sizes(graph, moved, view->out[0], stand_in->result_axes));
}

Shape permutation_of(const Node *transposition) {
    const Attr *axes = &transposition->attrs[0];
    Shape permutation = {transposition->in[0]->tensor.rank};
    for (int i = 0; i < permutation.rank; i++) {
        int64_t axis = axes->kind == ATTR_INTS && axes->count ? axes->ints[i] : -1 - i;
        permutation.dims[i] = axis < 0 ? axis + permutation.rank : axis;
    }
    return permutation;
}

bool is_transposed_by(const Wire *wire, const int64_t *axes) {
    const Node *transposition = wire_made_by(wire, OP_TRANSPOSE);
    return transposition && memcmp(permutation_of(transposition).dims, axes,
                                   (size_t)wire->tensor.rank * sizeof *axes) == 0;
}

bool has_channels_last_form(const Wire *wire) {
    int rank = wire->tensor.rank;
    return rank >= LOWEST_IMAGE_RANK && rank <= HIGHEST_IMAGE_RANK &&
           is_transposed_by(wire, TO_FIRST[rank]);
}

// A transpose that moves only axes of size 1 costs nothing, but can still cancel another.
static Wire *add_as_view(Graph *graph, const Node *node) {
    Op *view = graph_keep(graph, 1, sizeof *view);
    if (!view) {
        return NULL;
    }
    *view = *node->op;
    view->name = "view";
    view->fusion = FUSION_VIEW;
    view->kernel = kernel_copy_first;
    return graph_add(graph, view, node->attrs, NULL, node->in, 1);
}

void lower_transpose(Graph *graph, const Node *node, Wire **results) {
    Shape permutation = permutation_of(node);
    const Node *earlier = wire_made_by(node->in[0], OP_TRANSPOSE);
    if (earlier) {
        Shape first = permutation_of(earlier);
        bool cancels = true;
        for (int i = 0; i < permutation.rank; i++) {
            permutation.dims[i] = first.dims[permutation.dims[i]];
            cancels &= permutation.dims[i] == i;
        }
        results[0] =
            cancels ? earlier->in[0] : add_transpose(graph, earlier->in[0], permutation.dims);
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
        results[0] = is_identity ? node->in[0] : add_as_view(graph, node);
    }
}

Wire *with_declared_sizes(Graph *graph, Wire *wire, const Wire *original, const int64_t *axes) {
    if (!wire || !wire->producer || wire->producer->is_static) {
        return wire;
    }
    Tensor *type = &wire->tensor;
    int64_t *dims = graph_keep(graph, (size_t)type->rank, sizeof *dims);
    if (!dims) {
        return NULL;
    }
    for (int i = 0; i < type->rank; i++) {
        dims[i] = dim_merge(type->dims[i], original->tensor.dims[axes ? axes[i] : i]);
    }
    *type = tensor_view(type->dtype, type->rank, dims, NULL);
    return wire;
}

// The node on operands of which those of this rank were moved. If its rule may yet fail, a stand-in
// reports that as the program wrote the call.
static Wire *add_moved(Graph *graph, const Node *node, const Attr *attrs, Wire *const *in, int rank,
                       const int64_t *result_axes) {
    StandIn *stand_in = node->is_static ? NULL : stand_in_create(graph, node, sizeof *stand_in);
    for (int i = 0; stand_in && i < node->in_count; i++) {
        stand_in->operands[i].axes = in[i] && in[i]->tensor.rank == rank ? TO_LAST[rank] : NULL;
        stand_in->result_axes = result_axes;
    }
    return graph_add(graph, stand_in ? &stand_in->op : node->op, attrs, NULL, in, node->in_count);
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
                    : to_channels_last(graph, add_new_axes(graph, operand, 0,
                                                           result->rank - operand->tensor.rank));
    }
    results[0] = to_channels_first(
        graph, add_moved(graph, node, node->attrs, in, result->rank, TO_LAST[result->rank]));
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
    if (strcmp(name, "out_layout") == 0) {
        return !value->string[0];
    }
    if (strcmp(name, "axis") == 0 && value->kind == ATTR_INT) {
        value->integer = moved_axis(value->integer, rank);
    } else if (strcmp(name, "axis") == 0 || strcmp(name, "axes") == 0 ||
               strcmp(name, "pad_width") == 0) {
        bool is_whole =
            value->kind == ATTR_INTS || (value->kind == ATTR_PAIRS && value->count == 2 * rank);
        return value->kind == ATTR_NONE || (is_whole && move_list(graph, value, rank));
    }
    return true;
}

Attr *attrs_for_channels_last(Graph *graph, const Node *node) {
    int count = schema_size(node->op->attrs);
    int rank = node->in[0]->tensor.rank;
    Attr *attrs = graph_copy_attrs(graph, node);
    for (int i = 0; attrs && i < count; i++) {
        attrs = move_attribute(graph, node->op->attrs[i].name, &attrs[i], rank) ? attrs : NULL;
    }
    return attrs;
}

// The results have the `kept` axes of the operands.
static void move_across_transposes(Graph *graph, const Node *node, Axes kept, Wire **results) {
    int rank = node->in[0]->tensor.rank;
    Attr *attrs = attrs_for_channels_last(graph, node);
    Wire **in = graph_keep(graph, (size_t)node->in_count, sizeof(Wire *));
    int64_t *result_axes = graph_keep(graph, (size_t)rank, sizeof *result_axes);
    if (!attrs || !in || !result_axes) {
        return;
    }
    for (int i = 0; i < node->in_count; i++) {
        in[i] =
            node->in[i]->tensor.rank == rank ? to_channels_last(graph, node->in[i]) : node->in[i];
    }
    int64_t back[HIGHEST_IMAGE_RANK] = {0};
    for (int i = 0, count = 0; i < rank; i++) {
        int axis = (int)TO_LAST[rank][i];
        if (has_axis(kept, axis)) {
            result_axes[count] = __builtin_popcount(kept & axes_from(0, axis));
            back[result_axes[count]] = count;
            count++;
        }
    }
    Wire *first = add_moved(graph, node, attrs, in, rank, result_axes);
    for (int i = 0; first && first->producer && i < node->out_count; i++) {
        Wire *moved =
            with_declared_sizes(graph, first->producer->out[i], node->out[i], result_axes);
        results[i] = add_transpose(graph, moved, back);
    }
}

void lower_by_axes(Graph *graph, const Node *node, Wire **results) {
    int rank = node->in[0]->tensor.rank;
    bool pays = false;
    for (int i = 0; i < node->in_count; i++) {
        pays |= has_channels_last_form(node->in[i]);
    }
    if (pays && node->out[0]->tensor.rank == rank) {
        move_across_transposes(graph, node, axes_from(0, rank), results);
    }
}

void lower_reduction(Graph *graph, const Node *node, Wire **results) {
    int rank = node->in[0]->tensor.rank;
    OpCall call = node_call(graph, node);
    Axes listed;
    if (graph->failed || !has_channels_last_form(node->in[0]) || !attr_axes(&call, rank, &listed)) {
        return;
    }
    bool excludes = attr_bool(&call, "exclude") && attr_ints(&call, "axis").count;
    Axes all = axes_from(0, rank);
    Axes kept = attr_bool(&call, "keepdims") ? all : excludes ? listed : all & ~listed;
    move_across_transposes(graph, node, kept, results);
}

bool acts_on_channels(Graph *graph, const Node *node) {
    OpCall call = node_call(graph, node);
    int64_t axis = attr_int(&call, "axis");
    return axis == AXIS_CHANNEL || axis == AXIS_CHANNEL - node->in[0]->tensor.rank;
}

void lower_along_channels(Graph *graph, const Node *node, Wire **results) {
    if (acts_on_channels(graph, node)) {
        lower_by_axes(graph, node, results);
    }
}

static bool original_kernel(OpCall *call) {
    OpCall original;
    return stand_in_original(call, &original) && original.op->kernel(&original);
}

void lower_shape_of(Graph *graph, const Node *node, Wire **results) {
    const Node *transposition = wire_made_by(node->in[0], OP_TRANSPOSE);
    StandIn *stand_in = transposition ? stand_in_create(graph, node, sizeof *stand_in) : NULL;
    int64_t *axes = stand_in ? graph_keep(graph, MAX_RANK, sizeof *axes) : NULL;
    if (!axes) {
        return;
    }
    Shape permutation = permutation_of(transposition);
    for (int i = 0; i < permutation.rank; i++) {
        axes[permutation.dims[i]] = i;
    }
    stand_in->operands[0].axes = axes;
    stand_in->op.id = OP_OTHER;
    stand_in->op.kernel = original_kernel;
    results[0] = stand_in_add(graph, stand_in, transposition->in, NULL);
}
