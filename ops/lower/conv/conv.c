// Chooses a convolution's layout and method.
#include "ops/lower/conv/conv.h"

#include "kernels/conv/depthwise.h"
#include "kernels/conv/winograd/bytes.h"
#include "kernels/gemm/floors.h"
#include "kernels/gemm/sparsity.h"
#include "ops/lower/channels_last.h"
#include "ops/lower/faint.h"
#include "ops/lower/lowerings.h"
#include "ops/nn/window/conv.h"

// Padding is made real, so its size is bounded. More than this is left to the planar method.
enum { MOST_PADDING = 1024 };

// A transposed convolution's contributions take this many times the result's memory at most.
enum { MOST_OVERLAP = 32 };

// Float32 holds the integers up to this.
enum { LARGEST_EXACT_SUM = 1 << 24 };

static Weights filter_weights(const LoweredConv *conv, const Tensor *filters) {
    switch (conv->method) {
    case CONV_DEPTHWISE:
        return depthwise_weights(&conv->shape, filters, conv->order);
    case CONV_COL2IM:
        return transposed_weights(&conv->shape, filters);
    default:
        return conv_weights(&conv->shape, filters, conv->order);
    }
}

static bool conv_kernel(OpCall *call) {
    const LoweredConv *conv = call->state;
    const PackedWeights *packed = conv->layer.packed;
    Tensor data = call->in[LAYER_DATA];
    const Tensor *image = &data;
    void *out = call->out[0].data;
    Weights weights = packed ? conv->layer.weights : filter_weights(conv, &call->in[LAYER_WEIGHTS]);
    ConvLayer layer = {conv->shape, &weights, packed ? packed->data : NULL};
    layer.shape.batch = image->dims[0];
    for (int i = 0; i < layer.shape.window.rank; i++) {
        layer.shape.window.axes[i].in = image->dims[1 + i];
        layer.shape.window.axes[i].out = call->out[0].dims[1 + i];
    }
    layer.zeros = layer_zero_points(call);
    layer.out_stride = call->out[0].row_stride;
    layer.prologue = conv->prologue;
    layer.has_finite_floats = conv->layer.has_finite_floats;
    if (!layer_epilogue(call, &layer.epilogue) ||
        (!conv->prologue && !apply_floors(call->context, conv->layer.floors, &data))) {
        return false;
    }
    Winograd winograd = conv->winograd;
    switch (conv->method) {
    case CONV_DEPTHWISE:
        return conv_depthwise(call->context, &layer, image, out);
    case CONV_COL2IM:
        return conv_transposed(call->context, &layer, image, out);
    case CONV_WINOGRAD:
        if (conv->layer.has_bytes) {
            return conv_byte_winograd(call->context, &layer, image, out);
        }
        winograd.transformed = conv->transformed ? conv->transformed->data : NULL;
        return conv_winograd(call->context, &layer, &winograd, image, out);
    default:
        return conv_direct(call->context, &layer, image, out);
    }
}

static Label describe_conv(const OpCall *call) {
    static const char *const NAMES[] = {"direct", "depthwise", "winograd", "col2im"};
    const LoweredConv *conv = call->state;
    Label kernel = {""};
    label_append(&kernel, "%s", NAMES[conv->method]);
    if (conv->method == CONV_WINOGRAD) {
        int tile = conv->layer.has_bytes ? 2 : conv->winograd.method.tile;
        label_append(&kernel, " %dx%d", conv->winograd.method.line ? 1 : tile, tile);
    }
    if (conv->method == CONV_WINOGRAD && !conv->layer.has_bytes && !conv->transformed) {
        label_append(&kernel, ", streamed");
    }
    label_append(&kernel, ", channels last%s", conv->prologue ? ", normalises its data" : "");
    return layer_describe(kernel.text, &conv->layer);
}

LoweredConv *as_lowered_conv(const Node *node) {
    return node->op->kernel == conv_kernel ? node->state : NULL;
}

bool is_pointwise(const Window *window) {
    bool is = true;
    for (const WindowAxis *axis = window->axes; axis < window->axes + window->rank; axis++) {
        is &= axis->kernel == 1 && axis->stride == 1 && !axis->pad_before && !axis->pad_after;
    }
    return is;
}

bool is_packed_product(const LoweredConv *conv) {
    return conv->method == CONV_DIRECT && conv->layer.packed && !conv->layer.has_bytes &&
           conv->shape.groups == 1 && is_pointwise(&conv->shape.window);
}

static bool treat_faint_filters(Graph *graph, Node *node) {
    LoweredConv *conv = node->state;
    const ConvShape *shape = &conv->shape;
    if (shape->is_transposed) {
        return true;
    }
    const Tensor *stored = &wire_stored_constant(node->in[LAYER_WEIGHTS])->tensor;
    Weights weights = conv_weights(shape, stored, conv->order);
    bool is_depthwise = shape->groups == shape->in_channels && shape->groups == shape->out_channels;
    return ((shape->groups > 1 && !is_depthwise) ||
            find_floors(graph, &conv->layer, &weights, shape->in_channels, is_depthwise)) &&
           boost_faint_outputs(graph, node, weights);
}

static bool pack_filters(Graph *graph, Node *node) {
    const Tensor *stored = &wire_stored_constant(node->in[LAYER_WEIGHTS])->tensor;
    LoweredConv *conv = node->state;
    Weights weights = filter_weights(conv, stored);
    choose_float_format(graph, &weights, false);
    if (conv->method != CONV_DEPTHWISE && !conv->shape.is_transposed && !conv->layer.has_bytes) {
        conv->layer.has_finite_floats =
            (window_taps(&conv->shape.window) > 1 || suits_sparse_loop(&weights)) &&
            all_finite(stored->data, stored->dtype, stored->count);
        if (window_outputs(&conv->shape.window) != 1 && suits_narrow_format(&weights)) {
            weights_set_format(&weights, WEIGHTS_NARROW);
        }
    } else if (conv->method == CONV_DEPTHWISE && !conv->layer.has_bytes) {
        conv->layer.has_finite_floats = all_finite(stored->data, stored->dtype, stored->count);
    }
    if (conv->method == CONV_WINOGRAD && !conv->transformed) {
        weights_set_format(&weights, WEIGHTS_FLOAT32);
    }
    return layer_pack(graph, node, weights);
}

bool pack_stage(Graph *graph, Node *node) {
    return treat_faint_filters(graph, node) && pack_filters(graph, node);
}

static bool transform_filters(Context *context, const void *filters, void *packed) {
    return winograd_pack(context, filters, packed);
}

static bool consider_winograd(Graph *graph, LoweredConv *conv, const Wire *stored) {
    static const Packer PACKER = {transform_filters};
    WinogradMethod method = winograd_choose(&conv->shape);
    if (!method.patch) {
        return true;
    }
    WinogradFilters filters =
        winograd_filters(&conv->shape, method, filter_weights(conv, &stored->tensor));
    bool streams = winograd_streams_filters(&conv->shape, method);
    int64_t size = streams ? packed_matrix_size(&filters.weights) : winograd_packed_size(&filters);
    if (stored->tensor.dtype != DTYPE_FLOAT32 && !graph_may_widen(graph, (size_t)size)) {
        return true;
    }
    int64_t channels = conv->shape.in_channels;
    float *channel_weights = graph_keep(graph, (size_t)channels, sizeof(float));
    bool suit = false;
    if (!channel_weights ||
        !screen_filters(graph->context, &filters.weights, channels, channel_weights, &suit)) {
        return false;
    }
    if (suit) {
        conv->method = CONV_WINOGRAD;
        conv->winograd = (Winograd){filters.method, channel_weights};
        conv->transformed =
            streams ? NULL
                    : graph_pack(graph, stored, &PACKER, &filters, sizeof filters, (size_t)size);
    }
    return !graph->failed;
}

static bool transform_bytes(Context *context, const void *filters, void *packed) {
    return byte_winograd_pack(context, filters, packed);
}

// Nothing falls back on the direct method, so these are the only weights.
static bool pack_byte_winograd(Graph *graph, Node *node, const Wire *stored) {
    static const Packer PACKER = {transform_bytes};
    LoweredConv *conv = node->state;
    Layer *layer = &conv->layer;
    conv->method = CONV_WINOGRAD;
    layer->weights = filter_weights(conv, &stored->tensor);
    ByteFilters filters = {layer->weights, layer->zeros.b, layer->zeros.b_varies};
    layer->packed = graph_pack(graph, stored, &PACKER, &filters, sizeof filters,
                               (size_t)byte_winograd_packed_size(&filters));
    return layer->packed && stand_in_drop(graph, node, LAYER_WEIGHTS);
}

static bool finish_conv(Graph *graph, Node *node) {
    LoweredConv *conv = node->state;
    const Wire *stored = wire_stored_constant(node->in[LAYER_WEIGHTS]);
    if (conv_is_transposed_depthwise(&conv->shape)) {
        return true;
    }
    if (stored && conv->may_transform_bytes) {
        return pack_byte_winograd(graph, node, stored);
    }
    bool may_transform =
        conv->method == CONV_DIRECT && !conv->layer.has_bytes && !conv->layer.activation;
    return !stored ||
           (treat_faint_filters(graph, node) &&
            (!may_transform ||
             consider_winograd(graph, conv, wire_stored_constant(node->in[LAYER_WEIGHTS]))) &&
            pack_filters(graph, node));
}

static int64_t largest_sum(const ConvShape *shape) {
    return window_taps(&shape->window) * (shape->in_channels / shape->groups) * UINT8_MAX *
           UINT8_MAX;
}

// Whether zero points are certain to be values of the dtype. There may be none.
static bool are_values_of(DType dtype, const Node *node, int operand) {
    const Wire *zeros = operand < node->in_count ? node->in[operand] : NULL;
    while (zeros && zeros->producer && zeros->producer->op &&
           zeros->producer->op->traits & OP_MOVES_DATA && zeros->producer->in_count == 1) {
        zeros = zeros->producer->in[0];
    }
    const Node *cast = wire_made_by(zeros, OP_CAST);
    if (!zeros || !zeros->constant) {
        return !zeros || (cast && cast->in[0]->tensor.dtype == dtype);
    }
    int lowest = dtype == DTYPE_INT8 ? INT8_MIN : 0;
    bool are = true;
    for (int64_t i = 0; i < zeros->tensor.count; i++) {
        int32_t zero = ((const int32_t *)zeros->tensor.data)[i];
        are &= zero >= lowest && zero <= lowest + UINT8_MAX;
    }
    return are;
}

// Whether the weights can lose their zero points now, and then take nine bits.
static bool has_plain_weight_zeros(const Node *node) {
    return (node->in_count <= LAYER_WEIGHT_ZERO || node->in[LAYER_WEIGHT_ZERO]->constant) &&
           are_values_of(node->in[LAYER_WEIGHTS]->tensor.dtype, node, LAYER_WEIGHT_ZERO);
}

// `bytes` is NULL unless the node's operands were found behind their dequantising.
static Wire *add_conv(Graph *graph, const Node *node, const Conv *conv, ConvMethod method,
                      FilterOrder order, const DequantizedOperands *bytes) {
    static const Tuning TUNING = {absorb_into_conv, finish_conv, true};
    LoweredConv *lowered = layer_create(graph, node, sizeof *lowered, conv->shape.out_channels,
                                        conv_kernel, describe_conv);
    if (!lowered) {
        return NULL;
    }
    lowered->layer.stand_in.op.takes_stride = layer_takes_stride;
    lowered->shape = conv->shape;
    lowered->order = order;
    lowered->method = method;
    if (bytes) {
        layer_dequantize(&lowered->layer, bytes);
    }
    lowered->may_transform_bytes = lowered->layer.has_bytes && suits_byte_winograd(&conv->shape) &&
                                   has_plain_weight_zeros(node);
    return add_channels_last(graph, node, &lowered->layer.stand_in, &conv->data, &TUNING);
}

// HWOI is HWIO if it is depthwise. False if the filters have none of the orders.
static bool find_order(const Conv *conv, const Tensor *filters, FilterOrder *out_order) {
    const Layout *layout = &conv->weight;
    int outputs = layout->axes[AXIS_OUTPUTS];
    bool is_ordinary = filters->dims[outputs] == conv->shape.out_channels;
    *out_order = is_channels_first(layout) ? FILTERS_OIHW : outputs ? FILTERS_HWIO : FILTERS_OHWI;
    if (*out_order != FILTERS_HWIO) {
        return *out_order == FILTERS_OIHW || (is_ordinary && is_channels_last(layout));
    }
    return is_in_order(layout, 0) &&
           (outputs == layout->rank - 1 ? is_ordinary
                                        : conv->shape.groups == conv->shape.in_channels);
}

static bool has_modest_padding(const Window *window) {
    bool is_modest = true;
    for (const WindowAxis *axis = window->axes; axis < window->axes + window->rank; axis++) {
        is_modest &=
            min_int(axis->pad_before, axis->pad_after) >= 0 &&
            max_int(axis->pad_before, axis->pad_after) <= min_int(window_span(axis), MOST_PADDING);
    }
    return is_modest;
}

// Its product needs some depth, and its sums some neighbouring channels.
static bool suits_col2im(const ConvShape *shape) {
    enum { LEAST_DEPTH = 8, LEAST_RUN = 4 };
    if (conv_is_transposed_depthwise(shape)) {
        return shape->groups >= LEAST_RUN;
    }
    return shape->in_channels / shape->groups >= LEAST_DEPTH &&
           (shape->groups == 1 || shape->out_channels / shape->groups >= LEAST_RUN);
}

// The channels-last methods fill their vectors with channels, and the planar one with pixels.
static bool is_better_planar(const Node *node, const Conv *conv) {
    enum { FEW_OUTPUTS = 8, LONG_RUN = 16, FEW_INPUTS = 24 };
    const ConvShape *shape = &conv->shape;
    WindowAxis width = axis_from_end(&shape->window, 1);
    if (shape->is_transposed) {
        return !suits_col2im(shape);
    }
    if (conv_suits_depthwise(shape)) {
        return shape->out_channels < FEW_OUTPUTS;
    }
    if (shape->groups == 1 && width.stride > 2) {
        return false;
    }
    int64_t outputs = shape->out_channels / shape->groups;
    bool is_last = !is_channels_first(&conv->data) || has_channels_last_form(node->in[LAYER_DATA]);
    int64_t run = shape->groups == 1 && width.dilation == 1 ? width.kernel : 1;
    if (is_last && run * (shape->in_channels / shape->groups) >= LONG_RUN &&
        node->in[LAYER_WEIGHTS]->constant) {
        return false; // few outputs then take the narrow format
    }
    if (is_channels_first(&conv->data) && is_last) {
        // Leaving the layout of its neighbours must also repay two transposes.
        return outputs <= FEW_OUTPUTS / 2 && width.kernel > 1;
    }
    bool is_light =
        shape->in_channels < FEW_INPUTS && shape->groups == 1 && window_taps(&shape->window) == 1;
    return outputs < FEW_OUTPUTS ||
           (is_channels_first(&conv->data) && (outputs < 2 * FEW_OUTPUTS || is_light ||
                                               !wire_stored_constant(node->in[LAYER_WEIGHTS])));
}

// Its filters become (inputs, taps..., outputs), or the reverse if they are depthwise.
static Wire *add_col2im(Graph *graph, const Node *node, const Conv *conv) {
    static const char *const LAYOUTS[][MAX_SPATIAL_RANK] = {{"IWO", "IHWO", "IDHWO"},
                                                            {"OWI", "OHWI", "ODHWI"}};
    const ConvShape *shape = &conv->shape;
    bool is_depthwise = conv_is_transposed_depthwise(shape);
    int64_t overlap = window_taps(&shape->window);
    Shape axes = {1, {conv->weight.axes[is_depthwise ? AXIS_OUTPUTS : AXIS_INPUTS]}};
    for (int i = 0; i < shape->window.rank; i++) {
        shape_push(&axes, conv->weight.axes[AXIS_SPATIAL + i]);
        overlap /= min_int(shape->window.axes[i].stride, shape->window.axes[i].kernel);
    }
    shape_push(&axes, conv->weight.axes[is_depthwise ? AXIS_INPUTS : AXIS_OUTPUTS]);
    if (overlap > MOST_OVERLAP) {
        return NULL;
    }
    Wire *in[] = {node->in[LAYER_DATA], add_transpose(graph, node->in[LAYER_WEIGHTS], axes.dims)};
    Attr *attrs = graph_copy_attrs(graph, node);
    if (!attrs || !in[LAYER_WEIGHTS]) {
        return NULL;
    }
    attrs[schema_find(node->op->attrs, "kernel_layout")].string =
        LAYOUTS[is_depthwise][shape->window.rank - 1];
    Node rearranged = *node;
    rearranged.in = in;
    rearranged.attrs = attrs;
    return add_conv(graph, &rearranged, conv, CONV_COL2IM, FILTERS_HWIO, NULL);
}

// Depthwise filters are small, and are multiplied as floats, less their zero points.
static Wire *centred_filters(Graph *graph, const Conv *conv, Wire *filters, ZeroPoints zeros) {
    int axis = conv->weight.axes[AXIS_OUTPUTS];
    int64_t inner = dims_product(filters->tensor.dims + axis + 1, filters->tensor.rank - axis - 1);
    Wire *centred =
        graph_constant(graph, tensor_create(graph->context, DTYPE_FLOAT32, filters->tensor.rank,
                                            filters->tensor.dims));
    for (int64_t i = 0; centred && i < filters->tensor.count; i++) {
        int64_t channel = zeros.b_varies ? i / inner % conv->shape.out_channels : 0;
        int64_t weight = element_as_int(filters->tensor.data, filters->tensor.dtype, i);
        ((float *)centred->tensor.data)[i] = (float)(weight - zeros.b[channel]);
    }
    return centred;
}

static bool suits_depthwise_bytes(const Node *node, const ConvShape *shape) {
    enum { MOST_RING_ROWS = 256 };
    WindowAxis height = axis_from_end(&shape->window, 2);
    return conv_suits_depthwise(shape) && shape->in_channels == shape->out_channels &&
           window_span(&height) <= MOST_RING_ROWS && largest_sum(shape) <= LARGEST_EXACT_SUM &&
           node->in[LAYER_WEIGHTS]->constant && has_plain_weight_zeros(node);
}

static Wire *add_conv_of_bytes(Graph *graph, const Node *node, const Conv *conv, FilterOrder order,
                               const DequantizedOperands *bytes) {
    enum { MOST_OPERANDS = 6, FEWEST_OUTPUTS = 3 };
    const ConvShape *shape = &conv->shape;
    Wire *in[MOST_OPERANDS];
    memcpy(in, bytes ? bytes->in : node->in, (size_t)node->in_count * sizeof(Wire *));
    Node draft = *node;
    draft.in = in;
    ZeroPoints zeros = bytes ? bytes->zeros : NO_ZERO_POINTS;
    if (node->in_count > LAYER_DATA_ZERO) {
        const Tensor *weight_zeros = &in[LAYER_WEIGHT_ZERO]->tensor;
        zeros = (ZeroPoints){0, weight_zeros->data, weight_zeros->count != 1};
        if (in[LAYER_DATA_ZERO]->tensor.count != 1 ||
            (zeros.b_varies && weight_zeros->count != shape->out_channels) ||
            !are_values_of(in[LAYER_DATA]->tensor.dtype, node, LAYER_DATA_ZERO)) {
            return NULL;
        }
    }
    if (suits_depthwise_bytes(&draft, shape)) {
        in[LAYER_WEIGHTS] = centred_filters(graph, conv, in[LAYER_WEIGHTS], zeros);
        return in[LAYER_WEIGHTS] ? add_conv(graph, &draft, conv, CONV_DEPTHWISE, order, bytes)
                                 : NULL;
    }
    return shape->out_channels / shape->groups >= FEWEST_OUTPUTS
               ? add_conv(graph, &draft, conv, CONV_DIRECT, order, bytes)
               : NULL;
}

void lower_conv(Graph *graph, const Node *node, Wire **results) {
    OpCall call = node_call(graph, node);
    Conv conv;
    if (graph->failed || lower_in_float32(graph, node, results) || !conv_geometry(&call, &conv) ||
        call.in[LAYER_WEIGHTS].count <= 0 || layout_is_blocked(&conv.weight)) {
        return;
    }
    const ConvShape *shape = &conv.shape;
    bool keeps_layout = is_channels_first(&conv.data)
                            ? is_channels_first(&conv.result)
                            : is_channels_last(&conv.data) && is_channels_last(&conv.result);
    FilterOrder order = FILTERS_HWIO;
    bool suits = keeps_layout && !shape->is_transposed && has_modest_padding(&shape->window) &&
                 find_order(&conv, &call.in[LAYER_WEIGHTS], &order);
    DequantizedOperands bytes;
    bool is_dequantized = suits && find_dequantized(graph, node, conv.weight.axes[AXIS_OUTPUTS],
                                                    shape->out_channels, &bytes);
    if (is_dequantized || (suits && multiplies_bytes(node))) {
        results[0] = add_conv_of_bytes(graph, node, &conv, order, is_dequantized ? &bytes : NULL);
    }
    if (results[0] || !is_all_float32(node)) {
        return;
    }
    settle_dequantized(graph, node);
    if (is_better_planar(node, &conv)) {
        return;
    }
    if (suits) {
        ConvMethod method = conv_suits_depthwise(shape) ? CONV_DEPTHWISE : CONV_DIRECT;
        results[0] = add_conv(graph, node, &conv, method, order, NULL);
    } else if (keeps_layout && shape->is_transposed) {
        results[0] = add_col2im(graph, node, &conv);
    }
}
