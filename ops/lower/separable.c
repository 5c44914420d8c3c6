// Fuses a depthwise convolution with the convolutions before and after it. The last of them becomes
// the node, and holds the others. Only the batch may be unknown, so no rule has to run again.
#include "ops/lower/conv.h"

// Narrower rows make poor products, wider ones leave the cache, and larger weights would be read
// again for every row. A window's rows are all expanded before a stop is noticed.
enum { NARROWEST_ROW = 20, WIDEST_ROW = 4096, MOST_WEIGHTS = 48 << 10, TALLEST_WINDOW = 9 };

static bool separable_kernel(OpCall *call) {
    const LoweredConv *last = call->state;
    ConvLayer layers[STAGE_COUNT];
    const ConvLayer *stages[STAGE_COUNT] = {0};
    for (int i = 0; i < STAGE_COUNT; i++) {
        const LoweredConv *conv = last->stages[i];
        if (conv) {
            layers[i] = (ConvLayer){conv->shape, &conv->layer.weights, conv->layer.packed->data,
                                    conv->layer.epilogue, conv->layer.zeros};
            layers[i].shape.batch = call->in[LAYER_DATA].dims[0];
            layers[i].out_stride = conv == last ? call->out[0].row_stride : 0;
            stages[i] = &layers[i];
        }
        if (conv == last && !layer_epilogue(call, &layers[i].epilogue)) {
            return false;
        }
    }
    return conv_separable(call->context, stages, &call->in[LAYER_DATA], call->out[0].data);
}

static bool separable_shape(OpCall *call) {
    const LoweredConv *last = call->state;
    const WindowAxis *axes = last->shape.window.axes;
    return op_yield(
        call, last->layer.stand_in.changes_dtype ? last->layer.stand_in.dtype : DTYPE_FLOAT32,
        &(Shape){
            4, {call->in[LAYER_DATA].dims[0], axes[0].out, axes[1].out, last->shape.out_channels}});
}

static double separable_flops(const OpCall *call) {
    const LoweredConv *last = call->state;
    double products = 0;
    for (int i = 0; i < STAGE_COUNT; i++) {
        const LoweredConv *conv = last->stages[i];
        products += conv ? (double)window_outputs(&conv->shape.window) *
                               (double)(conv->shape.out_channels * conv->layer.weights.depth)
                         : 0;
    }
    return 2 * products * (double)call->in[LAYER_DATA].dims[0];
}

static Label describe_separable(const OpCall *call) {
    const LoweredConv *last = call->state;
    Label kernel = {""};
    label_append(&kernel, "%sdepthwise%s by rows, channels last",
                 last->stages[STAGE_EXPAND] ? "direct+" : "",
                 last->stages[STAGE_PROJECT] ? "+pointwise" : "");
    return layer_describe(kernel.text, &last->layer);
}

// The stage that a node could be, or STAGE_COUNT. One that could project can expand too.
static Stage find_stage(const Node *node) {
    const LoweredConv *conv = as_lowered_conv(node);
    const Wire *stored = conv ? wire_stored_constant(node->in[LAYER_WEIGHTS]) : NULL;
    if (!stored || conv->layer.has_zero_operands || conv->shape.is_transposed ||
        conv->shape.window.rank != 2 || stored->tensor.count > MOST_WEIGHTS ||
        dims_product(node->in[LAYER_DATA]->tensor.dims + 1, 3) <= 0) {
        return STAGE_COUNT;
    }
    const WindowAxis *axes = conv->shape.window.axes;
    if (conv->method == CONV_DEPTHWISE) {
        bool fits = axes[0].dilation == 1 && axes[0].kernel <= TALLEST_WINDOW &&
                    axes[1].in >= NARROWEST_ROW && axes[1].in <= WIDEST_ROW &&
                    all_finite(stored->tensor.data, stored->tensor.dtype, stored->tensor.count);
        return fits ? STAGE_DEPTHWISE : STAGE_COUNT;
    }
    bool suits = conv->layer.has_bytes
                     ? has_symmetric_weights(stored->tensor.dtype, conv->layer.zeros,
                                             conv->shape.out_channels)
                     : !winograd_choose(&conv->shape).patch;
    if (conv->shape.groups > 1 || !suits) {
        return STAGE_COUNT;
    }
    bool is_pointwise = true;
    for (int i = 0; i < 2; i++) {
        is_pointwise &= axes[i].kernel == 1 && axes[i].stride == 1 && axes[i].in == axes[i].out;
    }
    return is_pointwise ? STAGE_PROJECT : STAGE_EXPAND;
}

static const LoweredConv **start_block(Graph *graph, const Node *head, Stage next) {
    Stage stage = find_stage(head);
    stage = stage == STAGE_PROJECT ? STAGE_EXPAND : stage;
    const LoweredConv **stages =
        stage + 1 == next ? graph_keep(graph, STAGE_COUNT, sizeof(LoweredConv *)) : NULL;
    if (stages) {
        stages[stage] = head->state;
    }
    return stages;
}

// The bytes between two stages lose their zero point, so both must have the same.
static bool passes_bytes(const Layer *from, const Layer *to) {
    return from->epilogue.output == OUTPUT_BYTES && from->epilogue.zero_point == to->zeros.a;
}

bool absorb_into_conv(Graph *graph, Node *head, const Node *consumer) {
    static const Tuning TUNING = {absorb_into_conv, pack_filters, true};
    LoweredConv *conv = head->state;
    const LoweredConv *next = as_lowered_conv(consumer);
    bool feeds_data = next && consumer->in[LAYER_DATA] == head->out[0] &&
                      next->layer.has_bytes == conv->layer.has_bytes &&
                      (!conv->layer.has_bytes || passes_bytes(&conv->layer, &next->layer));
    Stage stage = feeds_data && !conv->layer.has_residual ? find_stage(consumer) : STAGE_COUNT;
    if (stage != STAGE_DEPTHWISE && stage != STAGE_PROJECT) {
        return layer_absorb(graph, head, consumer);
    }
    const LoweredConv **stages = conv->stages ? conv->stages : start_block(graph, head, stage);
    if (!stages || stages[stage]) {
        return false;
    }
    // The head becomes the consumer, on the head's data.
    graph->failed |= !pack_filters(graph, head);
    while (head->in_count > 1) {
        graph_drop_operand(head, 1);
    }
    for (int i = 1; i < consumer->in_count; i++) {
        graph_add_operand(graph, head, consumer->in[i]);
    }
    if (graph->failed) {
        return false;
    }
    conv = consumer->state;
    conv->stages = stages;
    stages[stage] = conv;
    Op *op = &conv->layer.stand_in.op;
    op->shape = separable_shape;
    op->kernel = separable_kernel;
    op->flops = separable_flops;
    op->describe = describe_separable;
    head->op = op;
    head->attrs = consumer->attrs;
    head->state = conv;
    head->tuning = &TUNING;
    return true;
}
