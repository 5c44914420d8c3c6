// Spatial axes of size 1 come and go on a channels-last image. TensorFlow's models add one before
// each 1-D convolution, and remove it again.
#include "kernels/conv/window.h"
#include "ops/lower/build.h"
#include "ops/lower/channels_last.h"
#include "ops/lower/lowerings.h"
#include "vm/op/arguments.h"

static bool stays_image(const Node *node) {
    int rank = node->out[0]->tensor.rank;
    return has_channels_last_form(node->in[0]) && rank >= LOWEST_IMAGE_RANK &&
           rank <= HIGHEST_IMAGE_RANK;
}

// A squeeze of an unknown size may fail, and its error would name the wrong axis.
static bool removes_spatial_ones(Graph *graph, const Node *node) {
    const Tensor *image = &node->in[0]->tensor;
    OpCall call = node_call(graph, node);
    Axes axes = 0;
    bool removes = !graph->failed && attr_axes(&call, image->rank, &axes);
    for (int axis = 0; axis < image->rank; axis++) {
        removes &= !has_axis(axes, axis) || (axis >= AXIS_SPATIAL && image->dims[axis] == 1);
    }
    return removes;
}

void lower_squeeze(Graph *graph, const Node *node, Wire **results) {
    lower_reshape(graph, node, results);
    if (!results[0] && stays_image(node) && removes_spatial_ones(graph, node)) {
        const Attr *attrs = attrs_for_channels_last(graph, node);
        Wire *image = attrs ? to_channels_last(graph, node->in[0]) : NULL;
        results[0] = to_channels_first(graph, graph_add(graph, node->op, attrs, NULL, &image, 1));
    }
}

static bool moves_channels_last(const Node *transposition) {
    const Shape order = permutation_of(transposition);
    bool moves = order.dims[AXIS_BATCH] == AXIS_BATCH;
    for (int i = 1; i < order.rank - 1; i++) {
        moves &= order.dims[i] == i + 1;
    }
    return moves;
}

// A new last axis is as likely to be TensorFlow's channels, so it moves only once it is known to be
// spatial: when the result is itself made channels-last.
void lower_transpose_of_new_axes(Graph *graph, const Node *node, Wire **results) {
    const Node *expansion = wire_made_by(node->in[0], OP_EXPAND_DIMS);
    if (expansion && stays_image(expansion) && moves_channels_last(node)) {
        const int index = schema_find(expansion->op->attrs, "axis");
        int64_t axis = expansion->attrs[index].integer;
        int rank = expansion->in[0]->tensor.rank;
        axis += axis < 0 ? rank + 1 : 0;
        if (axis >= AXIS_SPATIAL) {
            results[0] = add_new_axes(graph, to_channels_last(graph, expansion->in[0]),
                                      (int)axis - 1, node->in[0]->tensor.rank - rank);
            return;
        }
    }
    lower_transpose(graph, node, results);
}
