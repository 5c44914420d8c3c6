// Padding of images. A constant nn.pad folds into the convolution or pooling that reads it.
#include "ops/lower/image/padding.h"

#include <math.h>

#include "ops/lower/channels_last.h"
#include "ops/lower/lowerings.h"
#include "ops/nn/pooling/pool.h"
#include "ops/nn/window/conv.h"

// An nn.pad before a window operator, perhaps with a transpose between them.
typedef struct ExplicitPadding {
    const Node *pad;
    const Node *transposition; // or NULL
    double value;
    Window window; // the operator's own, on the data without the nn.pad
} ExplicitPadding;

// False unless it only extends spatial axes, and leaves something of the data in every window.
static bool fold_widths(Ints widths, const Layout *layout, ExplicitPadding *found) {
    for (int i = 0; i < layout->logical_rank; i++) {
        int axis = layout->axes[i];
        axis = found->transposition ? (int)permutation_of(found->transposition).dims[axis] : axis;
        int64_t before = widths.items[2 * axis];
        int64_t after = widths.items[2 * axis + 1];
        if (before < 0 || after < 0 || (i < AXIS_SPATIAL && (before || after))) {
            return false;
        }
        if (i >= AXIS_SPATIAL) {
            WindowAxis *along = &found->window.axes[i - AXIS_SPATIAL];
            along->in = found->pad->in[0]->tensor.dims[axis];
            along->pad_before += before;
            along->pad_after += after;
            int64_t span = window_span(along);
            if (along->in == 0 || along->pad_before + along->pad_after >= span) {
                return false;
            }
        }
    }
    return true;
}

static const Node *pad_before(const Wire *wire) {
    const Node *transposition = wire_made_by(wire, OP_TRANSPOSE);
    return wire_made_by(transposition ? transposition->in[0] : wire, OP_PAD);
}

static bool find_padding(Graph *graph, const Node *node, const Layout *layout, const Window *window,
                         ExplicitPadding *out_found) {
    const Node *pad = pad_before(node->in[0]);
    OpCall call = node_call(graph, pad);
    const Tensor *value = &pad->in[1]->tensor;
    // Each fold lowers the operator again, so a chain of them would recurse.
    if (pad_before(pad->in[0]) || !attr_is(&call, "pad_mode", "constant") || !value->data ||
        layout_is_blocked(layout) || pad->in[0]->tensor.dtype != DTYPE_FLOAT32) {
        return false;
    }
    *out_found = (ExplicitPadding){pad, wire_made_by(node->in[0], OP_TRANSPOSE),
                                   element_as_real(value->data, value->dtype, 0), *window};
    return fold_widths(attr_ints(&call, "pad_width"), layout, out_found);
}

// `attrs` are a copy of the node's.
static Wire *add_folded(Graph *graph, const Node *node, Attr *attrs, const ExplicitPadding *found) {
    int rank = found->window.rank;
    int64_t *padding = graph_keep(graph, 2 * (size_t)rank, sizeof *padding);
    if (!attrs || !padding) {
        return NULL;
    }
    for (int i = 0; i < rank; i++) {
        padding[i] = found->window.axes[i].pad_before;
        padding[rank + i] = found->window.axes[i].pad_after;
    }
    attrs[schema_find(node->op->attrs, "padding")] = (Attr)LIST_VALUE(padding, 2 * rank);
    Node folded = *node;
    folded.attrs = attrs;
    Wire *data = found->pad->in[0];
    if (found->transposition) {
        data = add_transpose(graph, data, permutation_of(found->transposition).dims);
    }
    return graph_repeat(graph, &folded, data);
}

Wire *fold_padding_into_conv(Graph *graph, const Node *node) {
    if (!pad_before(node->in[0])) {
        return NULL;
    }
    OpCall call = node_call(graph, node);
    Conv conv;
    ExplicitPadding found;
    bool folds = !graph->failed && conv_geometry(&call, &conv) && !conv.shape.is_transposed &&
                 find_padding(graph, node, &conv.data, &conv.shape.window, &found) &&
                 found.value == 0;
    return folds ? add_folded(graph, node, graph_copy_attrs(graph, node), &found) : NULL;
}

static bool is_never_negative(const Wire *wire) {
    const Node *transposition = wire_made_by(wire, OP_TRANSPOSE);
    return wire_made_by(transposition ? transposition->in[0] : wire, OP_RELU);
}

// Whether the padding gives the same windows and values as the pool's own would.
static bool suits_pool(const OpCall *call, const Pool *pool, const ExplicitPadding *found) {
    bool suits = pool->is_average
                     ? found->value == 0
                     : !attr_bool(call, "ceil_mode") &&
                           (found->value == -INFINITY ||
                            (found->value <= 0 && is_never_negative(found->pad->in[0])));
    for (int i = 0; i < pool->window.rank; i++) {
        const WindowAxis *own = &pool->window.axes[i];
        const WindowAxis *folded = &found->window.axes[i];
        // Padding alone may make a short window, but empty data makes none.
        int64_t missing = window_span(folded) - folded->pad_before - folded->pad_after;
        suits &= own->dilation == 1 && (dim_is_known(folded->in) || missing >= folded->stride ||
                                        attr_is(call, "short_data", "refuse"));
        suits &= !pool->is_average || pool->counts_padding ||
                 (!own->pad_before && !own->pad_after && !attr_is(call, "short_data", "pad"));
    }
    return suits;
}

Wire *fold_padding_into_pool(Graph *graph, const Node *node) {
    if (!pad_before(node->in[0]) || node->op->variant & (POOL_ADAPTIVE | POOL_GLOBAL)) {
        return NULL;
    }
    OpCall call = node_call(graph, node);
    Pool pool;
    ExplicitPadding found;
    if (graph->failed || !pool_geometry(&call, 0, &pool) ||
        !find_padding(graph, node, &pool.layout, &pool.window, &found) ||
        !suits_pool(&call, &pool, &found)) {
        return NULL;
    }
    Attr *attrs = graph_copy_attrs(graph, node);
    if (attrs && pool.is_average) {
        attrs[schema_find(node->op->attrs, "count_include_pad")] = (Attr)BOOL_VALUE(true);
    }
    return add_folded(graph, node, attrs, &found);
}

static bool dynamic_pad_kernel(OpCall *call) {
    enum { DATA, WIDTHS, VALUE };
    const StandIn *stand_in = call->state;
    Tensor in[] = {call->in[DATA], call->in[WIDTHS], call->in[VALUE]};
    int64_t pairs[HIGHEST_IMAGE_RANK][2];
    size_t size = 2 * dtype_size(in[WIDTHS].dtype);
    for (int i = 0; i < in[DATA].rank; i++) {
        memcpy((char *)pairs + i * size, (char *)in[WIDTHS].data + stand_in->result_axes[i] * size,
               size);
    }
    in[WIDTHS].data = pairs;
    OpCall moved = *call;
    moved.op = stand_in->original;
    moved.in = in;
    return moved.op->kernel(&moved);
}

// This is how "same" padding arrives if an image's size is unknown.
void lower_dynamic_pad(Graph *graph, const Node *node, Wire **results) {
    StandIn *stand_in =
        has_channels_last_form(node->in[0]) ? stand_in_create(graph, node, sizeof *stand_in) : NULL;
    if (stand_in) {
        stand_in->op.kernel = dynamic_pad_kernel;
        results[0] = add_between_transposes(graph, node, stand_in, NULL);
    }
}
