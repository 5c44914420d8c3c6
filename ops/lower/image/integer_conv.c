// Convolutions of bytes with constant weights, as other tuned operators. Every sum is exact.
#include "kernels/copy/strided.h"
#include "ops/lower/channels_last.h"
#include "ops/lower/image/image.h"
#include "ops/lower/lowerings.h"
#include "ops/lower/routes.h"

enum { DATA, WEIGHT, ZERO_POINTS };

// So many products of centred bytes sum to less than 2^24, which float32 holds.
enum { MOST_FLOAT_TAPS = 256 };

// The patches take this many times the data's memory at most.
enum { MOST_OVERLAP = 25 };

// Gives each output pixel a row, which holds the channels of each of its taps.
typedef struct Unfolding {
    Op op; // under the convolution's name, for its errors
    Window window;
    uint8_t padding;
} Unfolding;

static bool slide_over_data(const OpCall *call, Window *out_window) {
    *out_window = ((const Unfolding *)call->state)->window;
    for (int i = 0; i < out_window->rank; i++) {
        out_window->axes[i].in = call->in[0].dims[1 + i];
    }
    return window_slide(call, out_window, false);
}

static bool unfolding_shape(OpCall *call) {
    Window window;
    if (!slide_over_data(call, &window)) {
        return false;
    }
    Shape shape = tensor_shape(&call->in[0]);
    for (int i = 0; i < window.rank; i++) {
        shape.dims[1 + i] = window.axes[i].out;
        shape.dims[shape.rank - 1] *= window.axes[i].kernel;
    }
    return op_yield(call, call->in[0].dtype, &shape);
}

static bool unfolding_kernel(OpCall *call) {
    const Unfolding *unfolding = call->state;
    Window window;
    Tensor padded;
    if (!slide_over_data(call, &window) ||
        !window_pad(call->context, &window, &call->in[0], 1, &unfolding->padding, &padded)) {
        return false;
    }
    View patches = view_of(&padded);
    for (int i = 0; i < window.rank; i++) {
        const WindowAxis *axis = &window.axes[i];
        int64_t stride = patches.axes[1 + i].stride;
        view_insert(&patches, patches.rank - 1,
                    (ViewAxis){axis->kernel, axis->kernel > 1 ? axis->dilation * stride : 0});
        view_slice(&patches, 1 + i, 0, axis->out, axis->stride);
    }
    return view_pack(call->context, call->out[0].data, &patches);
}

static Wire *unfold(Graph *graph, const Node *node, const Conv *conv, Wire *data, int64_t zero) {
    bool is_pointwise = true;
    for (int i = 0; i < conv->window.rank; i++) {
        const WindowAxis *axis = &conv->window.axes[i];
        is_pointwise &=
            axis->kernel == 1 && axis->stride == 1 && !axis->pad_before && !axis->pad_after;
    }
    Unfolding *unfolding = is_pointwise ? NULL : graph_keep(graph, 1, sizeof *unfolding);
    if (!unfolding) {
        return is_pointwise ? data : NULL;
    }
    *unfolding = (Unfolding){{node->op->name, .shape = unfolding_shape, .kernel = unfolding_kernel},
                             conv->window,
                             (uint8_t)zero};
    return graph_add(graph, &unfolding->op, NULL, unfolding, &data, 1);
}

// The weights as a matrix, with a row for each output.
static Wire *weight_rows(Graph *graph, const Conv *conv, Wire *weights) {
    Shape axes = {1, {conv->weight.axes[AXIS_OUTPUTS]}};
    for (int i = 0; i < conv->window.rank; i++) {
        shape_push(&axes, conv->weight.axes[AXIS_SPATIAL + i]);
    }
    shape_push(&axes, conv->weight.axes[AXIS_INPUTS]);
    weights = graph_call(graph, "transpose", &weights, 1,
                         NAMED({"axes", LIST_VALUE(axes.dims, axes.rank)}));
    return graph_call(graph, "nn.batch_flatten", &weights, 1, NULL);
}

static Wire *as_product(Graph *graph, const Node *node, const Conv *conv, Wire *const *zeros) {
    bool transposes = is_channels_first(&conv->data);
    Wire *data = transposes ? to_channels_last(graph, node->in[DATA]) : node->in[DATA];
    Wire *patches =
        data ? unfold(graph, node, conv, data, *(const int32_t *)zeros[DATA]->tensor.data) : NULL;
    Wire *sums =
        add_byte_product(graph, patches, weight_rows(graph, conv, node->in[WEIGHT]), zeros);
    return transposes && sums ? to_channels_first(graph, sums) : sums;
}

// The zero points lie along this axis.
static Wire *centred_floats(Graph *graph, Wire *bytes, Wire *zeros, int axis) {
    int64_t dims[MAX_RANK];
    int rank = zeros->tensor.count == 1 ? 0 : bytes->tensor.rank - axis;
    for (int i = 0; i < rank; i++) {
        dims[i] = i ? 1 : zeros->tensor.count;
    }
    zeros = graph_call(graph, "reshape", &zeros, 1, NAMED({"newshape", LIST_VALUE(dims, rank)}));
    Wire *in[] = {add_cast(graph, bytes, DTYPE_FLOAT32), add_cast(graph, zeros, DTYPE_FLOAT32)};
    return graph_call(graph, "subtract", in, 2, NULL);
}

// Bytes are cheaper to transpose than floats.
static Wire *as_floats(Graph *graph, const Node *node, const Conv *conv, Wire *const *zeros) {
    bool transposes = is_channels_first(&conv->data);
    Wire *data = transposes ? to_channels_last(graph, node->in[DATA]) : node->in[DATA];
    data = data ? centred_floats(graph, data, zeros[DATA], 0) : NULL;
    Wire *in[] = {
        transposes && data ? to_channels_first(graph, data) : data,
        centred_floats(graph, node->in[WEIGHT], zeros[WEIGHT], conv->weight.axes[AXIS_OUTPUTS])};
    const char *name = conv->window.rank == 1 ? "nn.conv1d" : "nn.conv2d";
    return add_cast(graph, add_like(graph, name, node, in, 2), DTYPE_INT32);
}

static bool holds_all(DType dtype, const Wire *zeros) {
    int lowest = dtype == DTYPE_INT8 ? INT8_MIN : 0;
    bool holds = zeros && zeros->constant;
    for (int64_t i = 0; holds && i < zeros->tensor.count; i++) {
        int32_t zero = ((const int32_t *)zeros->tensor.data)[i];
        holds = zero >= lowest && zero <= lowest + UINT8_MAX;
    }
    return holds;
}

static bool suits_product(const Conv *conv) {
    enum { FEW_OUTPUTS = 16 };
    bool suits = conv->groups == 1 && conv->out_channels >= FEW_OUTPUTS;
    double overlap = 1;
    for (int i = 0; i < conv->window.rank; i++) {
        const WindowAxis *axis = &conv->window.axes[i];
        suits &= min_int(axis->pad_before, axis->pad_after) >= 0 &&
                 max_int(axis->pad_before, axis->pad_after) <= 4 * axis->kernel;
        overlap *= (double)axis->kernel / (double)axis->stride;
    }
    return suits && overlap <= MOST_OVERLAP;
}

void lower_integer_conv(Graph *graph, const Node *node, Wire **results) {
    OpCall call = node_call(graph, node);
    Conv conv;
    if (graph->failed || !has_constant_bytes(node) || !conv_geometry(&call, &conv) ||
        conv.is_transposed || !has_usual_layouts(&conv) || layout_is_blocked(&conv.weight) ||
        !dim_is_known(call.in[DATA].dims[conv.data.axes[AXIS_CHANNEL]])) {
        return;
    }
    Wire *zeros[2];
    for (int i = DATA; i <= WEIGHT; i++) {
        zeros[i] =
            node->in_count > ZERO_POINTS ? node->in[ZERO_POINTS + i] : add_zero(graph, DTYPE_INT32);
        if (!holds_all(call.in[i].dtype, zeros[i]) || zeros[DATA]->tensor.count != 1) {
            return;
        }
    }
    if (is_depthwise(&conv) && call.in[WEIGHT].count / conv.groups <= MOST_FLOAT_TAPS) {
        results[0] = as_floats(graph, node, &conv, zeros);
    } else if (suits_product(&conv)) {
        results[0] = as_product(graph, node, &conv, zeros);
    }
}
