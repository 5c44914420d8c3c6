#include "ops/lower/image/image.h"

#include "kernels/copy/strided.h"
#include "ops/lower/channels_last.h"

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

bool has_usual_layouts(const Conv *conv) {
    return (is_channels_first(&conv->data) && is_channels_first(&conv->result)) ||
           (is_channels_last(&conv->data) && is_channels_last(&conv->result));
}

Wire *add_channels_last(Graph *graph, const Node *node, const Layout *layout, int64_t channels,
                        Kernel *kernel, const Tuning *tuning) {
    bool transposes = is_channels_first(layout);
    Wire *data = transposes ? to_channels_last(graph, node->in[0]) : node->in[0];
    Wire *result = tuned_add(graph, node, data, transposes, channels, kernel, tuning);
    return transposes ? to_channels_first(graph, result) : result;
}

bool tuned_conv_geometry(const OpCall *call, Conv *out_conv) {
    OriginalCall original;
    tuned_original(call, &original);
    return conv_geometry(&original.call, out_conv);
}

bool pad_image(const OpCall *call, const Conv *conv, PaddedImage *out_image) {
    enum { RANK = MAX_LOGICAL_RANK };
    Shape inner = {RANK, {conv->batch, [RANK - 1] = conv->in_channels}};
    Shape outer = inner;
    for (int i = 1; i < RANK - 1; i++) {
        WindowAxis axis = axis_from_end(&conv->window, RANK - 1 - i);
        inner.dims[i] = axis.in;
        outer.dims[i] = axis.pad_before + axis.in + axis.pad_after;
    }
    out_image->data = call->in[0].data;
    memcpy(out_image->dims, outer.dims, sizeof out_image->dims);
    if (dims_product(outer.dims, RANK) == call->in[0].count) {
        return true;
    }
    Tensor padded;
    if (!op_temporary(call, DTYPE_FLOAT32, &outer, &padded)) {
        return false;
    }
    out_image->data = padded.data;
    View rest = view_of(&padded);
    for (int i = 1; i < RANK - 1; i++) {
        WindowAxis axis = axis_from_end(&conv->window, RANK - 1 - i);
        View before = view_part(&rest, i, 0, axis.pad_before);
        View after = view_part(&rest, i, axis.pad_before + axis.in, axis.pad_after);
        if (!view_fill(call->context, &before, &(float){0}) ||
            !view_fill(call->context, &after, &(float){0})) {
            return false;
        }
        view_slice(&rest, i, axis.pad_before, axis.in, 1);
    }
    View data = view_reshaped(&call->in[0], inner.dims, RANK);
    return view_copy(call->context, &rest, &data);
}
