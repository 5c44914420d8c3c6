#include "ops/lower/conv/activation.h"

#include "ops/lower/constants.h"

// Winograd's method and transposed convolutions leave their activations to the post-ops.
Layer *layer_to_activate(const Node *node) {
    if (!node || !node->tuning || node->tuning->absorb != absorb_into_conv) {
        return NULL;
    }
    LoweredConv *conv = node->state;
    bool suits = conv->method == CONV_DEPTHWISE ||
                 (conv->method == CONV_DIRECT && !winograd_choose(&conv->shape).patch);
    Layer *layer = &conv->layer;
    return suits && !layer->has_bytes && !layer->activation && layer->channels > 0 ? layer : NULL;
}

bool start_activation(Graph *graph, Layer *layer, FusedActivation activation) {
    layer->activation = graph_keep(graph, 1, sizeof activation);
    if (layer->activation) {
        *layer->activation = activation;
        layer->activation->low = -INFINITY;
        layer->activation->high = INFINITY;
    }
    layer->epilogue.activation = layer->activation;
    return layer->activation;
}

bool rescale_hard_swish(FusedActivation *activation, double factor) {
    double slope = activation->slope * factor;
    double offset = activation->offset * factor;
    double top = activation->top * factor;
    if (!is_foldable_factor(slope) || !is_foldable_factor(offset) || !is_foldable_factor(top)) {
        return false;
    }
    activation->slope = (float)slope;
    activation->offset = (float)offset;
    activation->top = (float)top;
    return true;
}

static bool read_function(Graph *graph, const Wire *data, const Node *node,
                          FusedActivation *out_activation) {
    OpCall call = node_call(graph, node);
    const float *slopes = NULL;
    switch (graph->failed || node->in[0] != data ? OP_OTHER : node->op->id) {
    case OP_SILU:
        *out_activation = (FusedActivation){ACTIVATION_SILU, 1};
        return true;
    case OP_GELU:
        *out_activation = (FusedActivation){
            attr_is(&call, "approximate", "tanh") ? ACTIVATION_GELU_TANH : ACTIVATION_GELU};
        return true;
    case OP_LEAKY_RELU:
        slopes = repeat_for_channels(graph, data, attr_real(&call, "alpha"));
        break;
    case OP_PRELU:
        slopes = read_channel_values(graph, data, node->in[1], 1);
        break;
    default:
        break;
    }
    *out_activation = (FusedActivation){ACTIVATION_PRELU, .slopes = slopes};
    return slopes;
}

// Adding -0 changes nothing, so it stands for no shift.
static bool set_affine(Graph *graph, const Wire *data, Affine step, FusedActivation *activation) {
    const float *scale = step.scale          ? read_channel_values(graph, data, step.scale, 1)
                         : activation->scale ? activation->scale
                                             : repeat_for_channels(graph, data, 1);
    const float *shift = step.shift ? read_channel_values(graph, data, step.shift, step.sign)
                                    : repeat_for_channels(graph, data, -0.0);
    if (scale && shift) {
        activation->scale = scale;
        activation->shift = shift;
    }
    return scale && shift;
}

static bool extend_activation(Graph *graph, Layer *layer, const Wire *data, const Node *consumer) {
    FusedActivation *activation = layer->activation;
    if (narrow_bounds(graph, consumer, &activation->low, &activation->high)) {
        return activation->clamps = true;
    }
    if (activation->clamps || layer->shifts_activation) {
        return false;
    }
    OpId id = consumer->op->id;
    double number;
    if (activation->kind == ACTIVATION_HARD_SWISH && !activation->scale &&
        (id == OP_MULTIPLY || id == OP_DIVIDE) && read_scalar_operand(consumer, &number) &&
        rescale_hard_swish(activation, id == OP_DIVIDE ? 1 / number : number)) {
        return true;
    }
    Affine step;
    if (!read_affine(consumer, data, &step) || (step.scale && activation->scale) ||
        !set_affine(graph, data, step, activation)) {
        return false;
    }
    layer->shifts_activation = step.shift;
    return true;
}

bool absorb_activation(Graph *graph, Node *head, const Node *consumer) {
    Layer *layer = head->state;
    const Wire *data = head->out[0];
    if (layer->activation) {
        return extend_activation(graph, layer, data, consumer);
    }
    if (!layer_to_activate(head)) {
        return false;
    }
    FusedActivation function;
    if (read_function(graph, data, consumer, &function)) {
        return start_activation(graph, layer, function);
    }
    // A batch normalisation after a clamp.
    Affine step;
    FusedActivation identity = {ACTIVATION_IDENTITY};
    layer->shifts_activation =
        consumer->op->id == OP_SCALE_SHIFT && read_affine(consumer, data, &step) &&
        set_affine(graph, data, step, &identity) && start_activation(graph, layer, identity);
    return layer->shifts_activation;
}
