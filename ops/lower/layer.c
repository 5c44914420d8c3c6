#include "ops/lower/layer.h"

#include "kernels/math/elementwise_loops.h"
#include "ops/elementwise/operation.h"
#include "vm/value/broadcast.h"

void *layer_create(Graph *graph, const Node *node, size_t size, int64_t channels, Kernel *kernel,
                   Describer *describe) {
    Layer *layer = stand_in_create(graph, node, size);
    if (layer) {
        layer->stand_in.op.kernel = kernel;
        layer->stand_in.op.describe = describe;
        layer->channels = channels;
        layer->epilogue = NO_EPILOGUE;
        layer->has_bytes = multiplies_bytes(node);
    }
    return layer;
}

bool multiplies_bytes(const Node *node) {
    const Tensor *weights = &node->in[LAYER_WEIGHTS]->tensor;
    return dtype_in(node->in[LAYER_DATA]->tensor.dtype, BYTES) && dtype_in(weights->dtype, BYTES) &&
           node->out[0]->tensor.dtype == DTYPE_INT32 && weights->count > 0;
}

// Whether the wire has one element, or one for each channel of the result.
static bool fits_channels(const Node *head, const Wire *wire) {
    const Layer *layer = head->state;
    const Tensor *tensor = &wire->tensor;
    return tensor->rank <= head->out[0]->tensor.rank &&
           (tensor->count == 1 || (tensor->count == layer->channels &&
                                   tensor->dims[tensor->rank - 1] == layer->channels));
}

static bool is_channel_constant(const Node *head, const Wire *wire) {
    return wire->constant && fits_channels(head, wire);
}

static float channel_value(const Tensor *tensor, int64_t channel) {
    return ((const float *)tensor->data)[tensor->count == 1 ? 0 : channel];
}

// Either may be NULL. An infinite scale cannot be moved past a bias.
static bool absorb_affine(Graph *graph, Node *head, const Wire *scale, const Wire *shift) {
    Layer *layer = head->state;
    if ((shift && !is_channel_constant(head, shift)) ||
        (scale && (layer->has_bytes || !is_channel_constant(head, scale) ||
                   !all_finite(scale->tensor.data, DTYPE_FLOAT32, scale->tensor.count)))) {
        return false;
    }
    Epilogue *epilogue = &layer->epilogue;
    size_t channels = (size_t)layer->channels;
    float *scales = scale ? graph_keep(graph, channels, sizeof(float)) : NULL;
    float *biases = shift ? graph_keep(graph, channels, sizeof(float)) : NULL;
    for (int64_t i = 0; !graph->failed && i < layer->channels; i++) {
        if (scales) {
            scales[i] = channel_value(&scale->tensor, i) * (epilogue->scale ? epilogue->scale[i] : 1);
        }
        if (biases) {
            biases[i] = channel_value(&shift->tensor, i);
        }
        if (biases && scales && epilogue->bias) {
            biases[i] += epilogue->bias[i] * channel_value(&scale->tensor, i);
        }
    }
    epilogue->scale = scales ? scales : epilogue->scale;
    epilogue->bias = biases ? biases : epilogue->bias;
    return !graph->failed;
}

static bool absorb_addition(Graph *graph, Node *head, Wire *other) {
    Layer *layer = head->state;
    if (!layer->epilogue.bias && absorb_affine(graph, head, NULL, other)) {
        return true;
    }
    layer->has_residual = tensor_is_static(&other->tensor) &&
                          tensor_same_dims(&other->tensor, &head->out[0]->tensor) &&
                          graph_add_operand(graph, head, other);
    return layer->has_residual;
}

// Only as the first step, so that the arithmetic keeps its order.
static bool absorb_multiplication(Graph *graph, Node *head, Wire *other) {
    Layer *layer = head->state;
    if (layer->epilogue.bias || layer->epilogue.scale || layer->has_scale_operand) {
        return false;
    }
    if (!layer->has_bytes) {
        return absorb_affine(graph, head, other, NULL);
    }
    layer->has_scale_operand = fits_channels(head, other) && graph_add_operand(graph, head, other);
    return layer->has_scale_operand;
}

static bool absorb_clamp(Graph *graph, Layer *layer, const Node *consumer) {
    OpCall call = node_call(graph, consumer);
    bool is_clip = consumer->op->id == OP_CLIP;
    float low = is_clip ? (float)attr_real(&call, "a_min") : 0;
    float high = is_clip ? (float)attr_real(&call, "a_max") : INFINITY;
    layer->clamps = low <= high;
    if (layer->clamps) {
        layer->epilogue.low = low;
        layer->epilogue.high = high;
    }
    return layer->clamps;
}

bool layer_absorb(Graph *graph, Node *head, const Node *consumer) {
    Layer *layer = head->state;
    OpId id = consumer->op->id;
    if (layer->has_bytes && !layer->stand_in.gives_float32) {
        layer->stand_in.gives_float32 =
            id == OP_CAST && consumer->out[0]->tensor.dtype == DTYPE_FLOAT32;
        return layer->stand_in.gives_float32;
    }
    if (layer->clamps || !dim_is_known(layer->channels)) {
        return false;
    }
    if (id == OP_RELU || id == OP_CLIP) {
        return absorb_clamp(graph, layer, consumer);
    }
    if (layer->has_residual) {
        return false;
    }
    bool is_first = consumer->in[0] == head->out[0];
    switch (id) {
    case OP_ADD:
        return absorb_addition(graph, head, consumer->in[is_first]);
    case OP_MULTIPLY:
        return absorb_multiplication(graph, head, consumer->in[is_first]);
    case OP_SCALE_SHIFT:
        return is_first && absorb_affine(graph, head, consumer->in[1], consumer->in[2]);
    default:
        return false;
    }
}

bool keeps_narrow(const Tensor *weights) { return weights->count >= 1 << 16; }

bool layer_pack(Graph *graph, Node *node, Weights weights) {
    Layer *layer = node->state;
    layer->weights = weights;
    layer->packed = pack_for_plan(graph, node->in[LAYER_WEIGHTS], &weights);
    return layer->packed && stand_in_drop(graph, node, LAYER_WEIGHTS);
}

static VectorOperation operation_of(const ElementStep *step) {
    return step->kernel.chain ? (VectorOperation)step->kernel.chain_code : VECTOR_NONE;
}

// A residual of unknown shape is left to the post-ops, since it might broadcast. If it turns out
// not to, and at most a clamp follows, the microkernel can do all of their work after all.
static void take_over_post_ops(Epilogue *epilogue) {
    const ElementRun *run = epilogue->post_ops;
    const ElementProgram *program = run->program;
    if (program->input_count != 2 || program->step_count > 2 || !run->sources[1].is_dense) {
        return;
    }
    const ElementStep *sum = program->steps;
    const ElementStep *last = sum + program->step_count - 1;
    if (operation_of(sum) != VECTOR_ADD || sum->dtype != DTYPE_FLOAT32 ||
        sum->operands[0] == sum->operands[1]) {
        return;
    }
    if (operation_of(last) == VECTOR_RELU) {
        epilogue->low = 0;
    } else if (operation_of(last) == VECTOR_CLIP &&
               last->kernel.reals[0] <= last->kernel.reals[1]) {
        epilogue->low = (float)last->kernel.reals[0];
        epilogue->high = (float)last->kernel.reals[1];
    } else if (last != sum) {
        return;
    }
    epilogue->residual = (const float *)run->sources[1].data;
    epilogue->post_ops = NULL;
}

// Sums of bytes become floats only through a scale, which has an element for each channel.
static const float *spread_scale(const OpCall *call) {
    const Layer *layer = call->state;
    const Tensor *given = &call->in[call->in_count - 1 - layer->has_residual];
    if (layer->has_scale_operand && given->count == layer->channels) {
        return given->data;
    }
    float *scales = op_scratch(call, layer->channels, sizeof *scales);
    float scale = layer->has_scale_operand ? channel_value(given, 0) : 1;
    for (int64_t i = 0; scales && i < layer->channels; i++) {
        scales[i] = scale;
    }
    return scales;
}

bool layer_epilogue(const OpCall *call, Epilogue *out_epilogue) {
    const Layer *layer = call->state;
    bool has_floats = !layer->has_bytes || layer->stand_in.gives_float32;
    *out_epilogue = layer->epilogue;
    out_epilogue->post_ops = call->epilogue;
    if (layer->has_residual) {
        out_epilogue->residual = call->in[call->in_count - 1].data;
    } else if (call->epilogue && has_floats && !layer->clamps) {
        take_over_post_ops(out_epilogue);
    }
    if (layer->stand_in.gives_float32) {
        out_epilogue->scale = spread_scale(call);
        return out_epilogue->scale;
    }
    return true;
}

ZeroPoints layer_zero_points(const OpCall *call) {
    static const int32_t ZERO = 0;
    const Layer *layer = call->state;
    if (layer->stand_in.operand_count <= LAYER_DATA_ZERO) {
        return (ZeroPoints){0, &ZERO};
    }
    const Tensor *zeros = &call->in[LAYER_DATA_ZERO - (layer->packed != NULL)];
    return (ZeroPoints){*(const int32_t *)zeros[0].data, zeros[1].data, zeros[1].count > 1};
}

static void scale_shift_loop(void *out, const void *const *in, size_t count,
                             const ElementKernel *self) {
    (void)self;
    epilogue_kernels()->scale_shift(out, in[0], in[1], in[2], (int64_t)count);
}

static bool choose_scale_shift(const OpCall *call, ElementKernel *out_kernel) {
    (void)call;
    *out_kernel = (ElementKernel){scale_shift_loop};
    return true;
}

const Op SCALE_SHIFT = {
    "scale_shift",
    .operands = OPERANDS({"data", 1 << DTYPE_FLOAT32}, {"scale", 1 << DTYPE_FLOAT32},
                         {"shift", 1 << DTYPE_FLOAT32}),
    ELEMENTWISE_WITH(shape_elementwise, choose_scale_shift),
    .id = OP_SCALE_SHIFT,
};
