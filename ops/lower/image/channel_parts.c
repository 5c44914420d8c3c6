// Slices, splits, concatenations and shuffles of images that are channels-last.
#include "kernels/conv/window.h"
#include "ops/lower/channels_last.h"
#include "ops/lower/lowerings.h"

// A split into more parts stays one step.
enum { MOST_SLICES = 4 };

// The views and transposes that one shuffle is written with.
enum { LONGEST_SHUFFLE = 8 };

static int64_t channels_of(const Wire *image) { return image->tensor.dims[AXIS_CHANNEL]; }

// Of a slice's bounds or strides, which are an attribute or an operand.
static int64_t list_length(const OpCall *slice, const char *name, int operand) {
    return operand < slice->in_count ? slice->in[operand].count : attr_ints(slice, name).count;
}

void lower_slice(Graph *graph, const Node *node, Wire **results) {
    static const int64_t LEADING_AXES[MAX_RANK] = {0, 1, 2, 3, 4};
    if (!has_channels_last_form(node->in[0])) {
        return;
    }
    OpCall call = node_call(graph, node);
    Node listed = *node;
    if (!attr_is_set(&call, "axes")) {
        int64_t count = list_length(&call, "begin", 1);
        int64_t strides = list_length(&call, "strides", 3);
        Attr *attrs = graph_copy_attrs(graph, node);
        if (!attrs || count < 1 || list_length(&call, "end", 2) != count || strides < 0 ||
            strides > count) {
            return;
        }
        attrs[schema_find(node->op->attrs, "axes")] = (Attr)LIST_VALUE(LEADING_AXES, (int)count);
        listed.attrs = attrs;
    }
    lower_by_axes(graph, &listed, results);
    // Some of the channels are contiguous only in an image of one pixel. Planning for a view would
    // keep the slice out of concatenations.
    Wire *moved = node->is_static ? NULL : to_channels_last(graph, results[0]);
    const Node *slice = wire_made_by(moved, node->op->id);
    if (slice && dims_differ(channels_of(node->in[0]), channels_of(node->out[0]))) {
        ((StandIn *)slice->op)->op.find_part = NULL;
    }
}

// As slices, the parts that are only joined again need no copy.
void lower_split(Graph *graph, const Node *node, Wire **results) {
    if (!has_channels_last_form(node->in[0]) || !acts_on_channels(graph, node) ||
        !dim_is_known(channels_of(node->in[0])) || node->out_count > MOST_SLICES) {
        lower_by_axes(graph, node, results);
        return;
    }
    for (int64_t i = 0, begin = 0; i < node->out_count; begin += channels_of(node->out[i++])) {
        results[i] = graph_call(graph, OP_STRIDED_SLICE, node->in, 1,
                                NAMED({"begin", INTS_VALUE(begin)},
                                      {"end", INTS_VALUE(begin + channels_of(node->out[i]))},
                                      {"axes", INTS_VALUE(AXIS_CHANNEL)}));
    }
}

// The channels-last image whose channels from `begin` on the wire starts with, or NULL.
static Wire *sliced_image(Graph *graph, Wire *wire, int64_t begin) {
    const Node *slice = has_channels_last_form(wire) && dim_is_known(channels_of(wire))
                            ? wire_made_by(wire->producer->in[0], OP_STRIDED_SLICE)
                            : NULL;
    if (!slice) {
        return NULL;
    }
    OpCall call = node_call(graph, slice);
    Ints axes = attr_ints(&call, "axes");
    Ints strides = attr_ints(&call, "strides");
    bool matches = axes.count == 1 && axes.items[0] == wire->tensor.rank - 1 &&
                   attr_ints(&call, "begin").items[0] == begin &&
                   (!strides.count || strides.items[0] == 1);
    return matches ? slice->in[0] : NULL;
}

// How many of these wires are the slices that make up one image, in order; or 0.
static int count_slices(Graph *graph, Wire *const *wires, int count, Wire **out_image) {
    Wire *image = *out_image = sliced_image(graph, wires[0], 0);
    int64_t channels = 0;
    for (int i = 0; image && i < min_int(count, MOST_SLICES) &&
                    sliced_image(graph, wires[i], channels) == image;
         i++) {
        channels += channels_of(wires[i]);
        if (channels == tensor_width(&image->tensor)) {
            return i + 1;
        }
    }
    return 0;
}

void lower_concatenate(Graph *graph, const Node *node, Wire **results) {
    Node joined = *node;
    if (acts_on_channels(graph, node)) {
        joined.in = arena_new(&graph->arena, (size_t)node->in_count, sizeof(Wire *));
        graph->failed |= !joined.in;
        joined.in_count = 0;
        for (int i = 0; i < node->in_count && !graph->failed;) {
            Wire *image = NULL;
            int slices = count_slices(graph, node->in + i, node->in_count - i, &image);
            joined.in[joined.in_count++] = slices ? to_channels_first(graph, image) : node->in[i];
            i += slices ? slices : 1;
        }
    }
    if (!graph->failed && joined.in_count == 1) {
        results[0] = joined.in[0];
    } else if (!graph->failed) {
        lower_by_axes(graph, &joined, results);
    }
}

// Whether the second image could be the first with its channels reordered, or traded for square
// blocks of pixels.
static bool could_be_shuffled(const Tensor *a, const Tensor *b) {
    enum { WIDEST_BLOCK = 8 };
    const Tensor *deep = a->dims[AXIS_CHANNEL] > b->dims[AXIS_CHANNEL] ? a : b;
    const Tensor *wide = deep == a ? b : a;
    for (int64_t side = 1; side <= WIDEST_BLOCK; side++) {
        bool matches = !dims_differ(a->dims[AXIS_BATCH], b->dims[AXIS_BATCH]);
        int64_t channels = wide->dims[AXIS_CHANNEL];
        for (int axis = AXIS_SPATIAL; axis < a->rank; axis++) {
            matches &= !dims_differ(dim_multiply(deep->dims[axis], side), wide->dims[axis]);
            channels = dim_multiply(channels, side);
        }
        if (matches && dim_is_known(channels) && channels == deep->dims[AXIS_CHANNEL]) {
            return true;
        }
    }
    return false;
}

static bool ends_shuffle(const Node *view) {
    const Tensor *result = &view->out[0]->tensor;
    bool transposes = false;
    const Wire *wire = view->in[0];
    for (int i = 0; i < LONGEST_SHUFFLE; i++, wire = wire->producer->in[0]) {
        if (transposes && wire->tensor.rank == result->rank && has_channels_last_form(wire)) {
            return could_be_shuffled(&wire->tensor, result);
        }
        const Op *op = wire->producer ? wire->producer->op : NULL;
        if (!op || (op->id != OP_TRANSPOSE && op->fusion != FUSION_VIEW)) {
            break;
        }
        transposes |= op->id == OP_TRANSPOSE;
    }
    return false;
}

// Whether a reshape only regroups the pixels of each image, as between images and sequences.
static bool keeps_batch_and_channels(Graph *graph, const Node *view) {
    const Tensor *image = &view->in[0]->tensor;
    const Tensor *result = &view->out[0]->tensor;
    if (!has_channels_last_form(view->in[0]) || result->rank < LOWEST_IMAGE_RANK ||
        result->rank > HIGHEST_IMAGE_RANK || channels_of(view->in[0]) <= 0 ||
        channels_of(view->in[0]) != channels_of(view->out[0])) {
        return false;
    }
    OpCall call = node_call(graph, view);
    Ints asked = attr_ints(&call, "newshape");
    int64_t sample = dims_product(image->dims + 1, image->rank - 1);
    return (image->dims[0] > 0 && image->dims[0] == result->dims[0]) ||
           (sample > 0 && sample == dims_product(result->dims + 1, result->rank - 1)) ||
           (asked.count && asked.items[0] == 0 && !attr_bool(&call, "allowzero"));
}

// The transposes at both ends of a shuffle later fuse with it.
void lower_reshape(Graph *graph, const Node *node, Wire **results) {
    if (ends_shuffle(node)) {
        Wire *view = graph_add(graph, node->op, node->attrs, NULL, node->in, node->in_count);
        results[0] =
            by_way_of_channels_last(graph, with_declared_sizes(graph, view, node->out[0], NULL));
    } else if (node->op->id != OP_SQUEEZE && keeps_batch_and_channels(graph, node)) {
        results[0] = add_moved_view(graph, node);
    }
}
