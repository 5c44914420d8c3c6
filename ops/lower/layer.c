#include "ops/lower/layer.h"

#include "kernels/math/elementwise_loops.h"
#include "ops/lower/constants.h"
#include "ops/lower/quantized.h"
#include "vm/value/broadcast.h"

// Bytes are requantised in one K block, whose work must be bounded.
enum { DEEPEST_REQUANTIZED = 1 << 18 };

static void set_output(Layer *layer, Output output, DType dtype) {
    layer->epilogue.output = output;
    layer->stand_in.changes_dtype = true;
    layer->stand_in.dtype = dtype;
}

// NULL if planning has failed.
static const int32_t *keep_integers(Graph *graph, const Tensor *tensor, int64_t count) {
    int32_t *kept = graph_keep(graph, (size_t)count, sizeof *kept);
    for (int64_t i = 0; kept && i < count; i++) {
        kept[i] = (int32_t)element_as_int(tensor->data, tensor->dtype, tensor->count > 1 ? i : 0);
    }
    return kept;
}

static void start_bytes(Graph *graph, const Node *node, Layer *layer) {
    static const int32_t ZERO = 0;
    layer->has_bytes = true;
    layer->zeros.b = &ZERO;
    set_output(layer, OUTPUT_SUMS, DTYPE_INT32);
    if (node->in_count <= LAYER_DATA_ZERO) {
        return;
    }
    const Wire *data = node->in[LAYER_DATA_ZERO];
    const Wire *weights = node->in[LAYER_WEIGHT_ZERO];
    layer->has_zero_operands = !data->constant || !weights->constant;
    layer->zeros.a = data->constant ? *(const int32_t *)data->tensor.data : 0;
    if (weights->constant) {
        layer->zeros.b = keep_integers(graph, &weights->tensor, weights->tensor.count);
        layer->zeros.b_varies = weights->tensor.count > 1;
    }
}

void *layer_create(Graph *graph, const Node *node, size_t size, int64_t channels, Kernel *kernel,
                   Describer *describe) {
    Layer *layer = stand_in_create(graph, node, size);
    if (!layer) {
        return NULL;
    }
    layer->stand_in.op.kernel = kernel;
    layer->stand_in.op.describe = describe;
    layer->channels = channels;
    layer->epilogue = NO_EPILOGUE;
    if (dtype_in(node->in[LAYER_DATA]->tensor.dtype, BYTES)) {
        start_bytes(graph, node, layer);
    }
    return graph->failed ? NULL : layer;
}

// Whether a parameter broadcasts to the weights along nothing but this axis.
static bool lies_along(const Tensor *parameter, const Tensor *weights, int axis) {
    int own_axis = axis - (weights->rank - parameter->rank);
    return parameter->count == 1 ||
           (own_axis >= 0 && parameter->dims[own_axis] == parameter->count);
}

bool find_dequantized(Graph *graph, const Node *node, int axis, int64_t channels,
                      DequantizedOperands *out_operands) {
    const Node *decoding = wire_made_by(node->in[LAYER_WEIGHTS], OP_DEQUANTIZE);
    if (!decoding || !decoding->is_deferred || !is_all_float32(node)) {
        return false;
    }
    const Tensor *weights = &decoding->in[0]->tensor;
    const Tensor *scales = &decoding->in[1]->tensor;
    const Tensor *zeros = &decoding->in[2]->tensor;
    ByteScale data;
    bool suits = weights->dims[axis] == channels && lies_along(scales, weights, axis) &&
                 lies_along(zeros, weights, axis);
    Wire *bytes = suits ? find_bytes(graph, node->in[LAYER_DATA], &data) : NULL;
    float *products = bytes ? graph_keep(graph, (size_t)channels, sizeof *products) : NULL;
    if (!products) {
        return false;
    }
    for (int64_t i = 0; i < channels; i++) {
        products[i] = data.scale * channel_value(scales, i);
    }
    *out_operands = (DequantizedOperands){
        {bytes, decoding->in[0]},
        {data.zero, keep_integers(graph, zeros, zeros->count), zeros->count > 1},
        products};
    // Deeper sums could wrap, which those of floats do not.
    return !graph->failed && weights->count / channels <= INT32_MAX / UINT8_MAX / UINT8_MAX &&
           all_finite(products, DTYPE_FLOAT32, channels);
}

void settle_dequantized(Graph *graph, const Node *node) {
    if (wire_made_by(node->in[LAYER_WEIGHTS], OP_DEQUANTIZE)) {
        graph_settle(graph, node->in[LAYER_WEIGHTS]);
    }
}

void layer_dequantize(Layer *layer, const DequantizedOperands *operands) {
    layer->zeros = operands->zeros;
    layer->epilogue.scale = operands->scales;
    set_output(layer, OUTPUT_FLOATS, DTYPE_FLOAT32);
}

bool multiplies_bytes(const Node *node) {
    const Tensor *weights = &node->in[LAYER_WEIGHTS]->tensor;
    return dtype_in(node->in[LAYER_DATA]->tensor.dtype, BYTES) && dtype_in(weights->dtype, BYTES) &&
           node->out[0]->tensor.dtype == DTYPE_INT32 && weights->count > 0;
}

// Merging two steps changes their rounding. Only a batch normalisation may do that, or a step that
// can count as part of a convolution's weights and bias.
static bool absorb_affine(Graph *graph, Node *head, const Node *consumer, Affine step) {
    Layer *layer = head->state;
    Epilogue *epilogue = &layer->epilogue;
    bool merges = epilogue->bias || (step.scale && epilogue->scale);
    bool may_merge = consumer->op->id == OP_SCALE_SHIFT ||
                     (layer->stand_in.original->id == OP_CONV && !layer->has_bytes);
    return (!merges || may_merge) && !(step.scale && layer->has_scale_operand) &&
           merge_affine(graph, head->out[0], step, &epilogue->scale, &epilogue->bias);
}

static bool absorb_residual(Graph *graph, Node *head, Wire *other) {
    Layer *layer = head->state;
    layer->has_residual = tensor_is_static(&other->tensor) &&
                          tensor_same_dims(&other->tensor, &head->out[0]->tensor) &&
                          graph_add_operand(graph, head, other);
    return layer->has_residual;
}

// Only as the first step, so that the arithmetic keeps its order.
static bool absorb_scale_operand(Graph *graph, Node *head, Wire *other) {
    Layer *layer = head->state;
    if (!layer->has_bytes || other->constant || layer->epilogue.bias || layer->epilogue.scale ||
        layer->has_scale_operand) {
        return false;
    }
    layer->has_scale_operand =
        fits_channels(head->out[0], other) && graph_add_operand(graph, head, other);
    return layer->has_scale_operand;
}

static bool absorb_into_sums(Graph *graph, Node *head, const Node *consumer, const Wire *other) {
    Layer *layer = head->state;
    if (consumer->op->id == OP_CAST && consumer->out[0]->tensor.dtype == DTYPE_FLOAT32) {
        set_output(layer, OUTPUT_FLOATS, DTYPE_FLOAT32);
        return true;
    }
    bool suits = consumer->op->id == OP_ADD && !layer->zeros.bias && other->constant &&
                 fits_channels(head->out[0], other);
    if (suits) {
        layer->zeros.bias = keep_integers(graph, &other->tensor, layer->channels);
    }
    return suits;
}

// The scale, the bias and the bounds come to count steps of the result.
static bool absorb_quantizing(Graph *graph, Node *head, const Node *consumer) {
    Layer *layer = head->state;
    Epilogue *epilogue = &layer->epilogue;
    ByteScale result;
    if (!layer->has_bytes || layer->has_scale_operand || layer->has_residual ||
        head->in[LAYER_WEIGHTS]->tensor.count / layer->channels > DEEPEST_REQUANTIZED ||
        !read_byte_scale(consumer, &result)) {
        return false;
    }
    float *scales = graph_keep(graph, 2 * (size_t)layer->channels, sizeof *scales);
    for (int64_t i = 0; scales && i < layer->channels; i++) {
        scales[i] = (epilogue->scale ? epilogue->scale[i] : 1) / result.scale;
        scales[layer->channels + i] = epilogue->bias ? epilogue->bias[i] / result.scale : 0;
    }
    if (!scales || !all_finite(scales, DTYPE_FLOAT32, 2 * layer->channels)) {
        return false;
    }
    epilogue->scale = scales;
    epilogue->bias = scales + layer->channels;
    epilogue->zero_point = result.zero;
    bounds_in_steps(result, &epilogue->low, &epilogue->high);
    set_output(layer, OUTPUT_BYTES, result.dtype);
    return true;
}

bool layer_absorb(Graph *graph, Node *head, const Node *consumer) {
    Layer *layer = head->state;
    OpId id = consumer->op->id;
    bool is_first = consumer->in[0] == head->out[0];
    if (layer->epilogue.output == OUTPUT_BYTES || layer->channels <= 0 || layer->activation) {
        return false;
    }
    if (layer->epilogue.output == OUTPUT_SUMS) {
        return absorb_into_sums(graph, head, consumer, consumer->in[is_first && id == OP_ADD]);
    }
    if (id == OP_QUANTIZE) {
        return is_first && absorb_quantizing(graph, head, consumer);
    }
    if (narrow_bounds(graph, consumer, &layer->epilogue.low, &layer->epilogue.high)) {
        return layer->clamps = true;
    }
    if (layer->clamps || layer->has_residual) {
        return false;
    }
    Affine step;
    return (read_affine(consumer, head->out[0], &step) &&
            absorb_affine(graph, head, consumer, step)) ||
           (id == OP_ADD && absorb_residual(graph, head, consumer->in[is_first])) ||
           (id == OP_MULTIPLY && absorb_scale_operand(graph, head, consumer->in[is_first]));
}

bool layer_pack(Graph *graph, Node *node, Weights weights) {
    Layer *layer = node->state;
    layer->weights = weights;
    layer->packed = pack_for_plan(graph, node->in[LAYER_WEIGHTS], &weights);
    return layer->packed && stand_in_drop(graph, node, LAYER_WEIGHTS);
}

Label layer_describe(const char *kernel, const Layer *layer) {
    Label label = describe_weights(kernel, layer->packed ? &layer->weights : NULL);
    if (layer->has_bytes && layer->weights.dtype == DTYPE_FLOAT32) {
        label_append(&label, ", data in bytes");
    }
    if (layer->activation) {
        label_append(&label, ", activates");
    }
    if (layer->is_boosted || layer->floors) {
        label_append(&label, ", faint %s",
                     !layer->floors      ? "outputs"
                     : layer->is_boosted ? "both ways"
                                         : "inputs");
    }
    return label;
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

// An epilogue's scale has an element for each channel.
static const float *spread_scale(const OpCall *call) {
    const Layer *layer = call->state;
    const Tensor *given = &call->in[call->in_count - 1 - layer->has_residual];
    if (given->count == layer->channels) {
        return given->data;
    }
    float *scales = op_scratch(call, layer->channels, sizeof *scales);
    for (int64_t i = 0; scales && i < layer->channels; i++) {
        scales[i] = *(const float *)given->data;
    }
    return scales;
}

bool layer_takes_stride(const OpCall *call, int index) {
    return index == call->in_count && !((const Layer *)call->state)->has_residual;
}

bool layer_epilogue(const OpCall *call, Epilogue *out_epilogue) {
    const Layer *layer = call->state;
    *out_epilogue = layer->epilogue;
    out_epilogue->post_ops = call->epilogue;
    if (layer->has_residual) {
        out_epilogue->residual = call->in[call->in_count - 1].data;
    } else if (call->epilogue && layer->epilogue.output == OUTPUT_FLOATS && !layer->clamps &&
               !layer->activation && !call->out[0].row_stride) {
        take_over_post_ops(out_epilogue);
    }
    if (layer->has_scale_operand) {
        out_epilogue->scale = spread_scale(call);
        return out_epilogue->scale;
    }
    return true;
}

ZeroPoints layer_zero_points(const OpCall *call) {
    const Layer *layer = call->state;
    if (!layer->has_zero_operands) {
        return layer->zeros;
    }
    const Tensor *zeros = &call->in[LAYER_DATA_ZERO - (layer->packed != NULL)];
    return (ZeroPoints){*(const int32_t *)zeros[0].data, zeros[1].data, zeros[1].count > 1,
                        layer->zeros.bias};
}

// Field by field, since clearing the whole record takes as long as a small product.
bool layer_describe_product(const OpCall *call, Gemm *out_gemm) {
    const Layer *layer = call->state;
    int64_t columns = layer->weights.columns;
    Gemm *gemm = out_gemm;
    gemm->rows = call->out[0].count == columns ? 1 : call->out[0].count / columns;
    gemm->a = call->in[LAYER_DATA].data;
    gemm->a_stride = layer->weights.depth;
    gemm->a_is_transposed = gemm->has_groups = false;
    gemm->patches = NULL;
    gemm->prologue = NULL;
    gemm->b = &layer->weights;
    gemm->packed = layer->packed->data;
    gemm->has_finite_b = layer->has_finite_floats;
    gemm->c = call->out[0].data;
    gemm->c_stride = call->out[0].row_stride ? call->out[0].row_stride : columns;
    gemm->zero_points = (ZeroPointTerms){0};
    gemm->batch_rank = 0;
    gemm->batch = NULL;
    gemm->a_matrix_stride = gemm->c_matrix_stride = 0;
    return layer_epilogue(call, &gemm->epilogue);
}
