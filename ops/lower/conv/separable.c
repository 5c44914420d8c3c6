// Fuses a depthwise convolution with the convolutions before and after it. The last of them becomes
// the node, and holds the others.
#include "ops/lower/conv/activation.h"
#include "vm/plan/fused.h"

// Larger weights would be read again for every row. A window's rows are all expanded before a stop
// is noticed.
enum { MOST_WEIGHTS = 48 << 10, TALLEST_WINDOW = 9 };

struct SeparableBlock {
    Op op;
    const LoweredConv *stages[STAGE_COUNT];
    FusedMember members[STAGE_COUNT];
    bool is_sized; // only its batch may be unknown, so no rule has to run again
};

// For the images of this call, which the stages' rules have accepted.
static void size_stages(const OpCall *call, ConvLayer *layers) {
    const SeparableBlock *block = ((const LoweredConv *)call->state)->block;
    const int64_t *dims = call->in[LAYER_DATA].dims;
    int64_t sizes[] = {dims[1], dims[2]};
    for (int i = 0; i < STAGE_COUNT; i++) {
        const LoweredConv *conv = block->stages[i];
        if (!conv) {
            continue;
        }
        layers[i] = (ConvLayer){conv->shape,
                                &conv->layer.weights,
                                conv->layer.packed->data,
                                conv->layer.epilogue,
                                conv->layer.zeros,
                                .has_finite_floats = conv->layer.has_finite_floats,
                                .floors = conv->layer.floors};
        layers[i].shape.batch = dims[0];
        for (int k = 0; k < 2; k++) {
            WindowAxis *axis = &layers[i].shape.window.axes[k];
            int64_t padded = sizes[k] + axis->pad_before + axis->pad_after;
            axis->in = sizes[k];
            axis->out = sizes[k] = (padded - window_span(axis) + axis->stride) / axis->stride;
        }
    }
}

static bool separable_kernel(OpCall *call) {
    const SeparableBlock *block = ((const LoweredConv *)call->state)->block;
    ConvLayer layers[STAGE_COUNT];
    const ConvLayer *stages[STAGE_COUNT];
    size_stages(call, layers);
    for (int i = 0; i < STAGE_COUNT; i++) {
        stages[i] = block->stages[i] ? &layers[i] : NULL;
    }
    ConvLayer *last = &layers[stages[STAGE_PROJECT] ? STAGE_PROJECT : STAGE_DEPTHWISE];
    last->out_stride = call->out[0].row_stride;
    return layer_epilogue(call, &last->epilogue) &&
           conv_separable(call->context, stages, &call->in[LAYER_DATA], call->out[0].data);
}

static bool separable_shape(OpCall *call) {
    const LoweredConv *last = call->state;
    const SeparableBlock *block = last->block;
    const StandIn *stand_in = &last->layer.stand_in;
    if (block->is_sized) {
        const WindowAxis *axes = last->shape.window.axes;
        Shape shape = {
            4, {call->in[LAYER_DATA].dims[0], axes[0].out, axes[1].out, last->shape.out_channels}};
        return op_yield(call, stand_in->changes_dtype ? stand_in->dtype : DTYPE_FLOAT32, &shape);
    }
    Tensor image = call->in[LAYER_DATA];
    for (int i = 0; i < STAGE_COUNT; i++) {
        OpCall member = fused_member_call(call, &block->members[i], &image, 1);
        if (member.op && !fused_infer_member(call, &member, &image)) {
            return false;
        }
    }
    return op_yield_like(call, DTYPE_FLOAT32, &image);
}

static double separable_flops(const OpCall *call) {
    ConvLayer layers[STAGE_COUNT] = {0};
    size_stages(call, layers);
    double products = 0;
    for (const ConvLayer *layer = layers; layer < layers + STAGE_COUNT; layer++) {
        products += layer->weights ? (double)window_outputs(&layer->shape.window) *
                                         (double)(layer->shape.out_channels * layer->weights->depth)
                                   : 0;
    }
    return 2 * products * (double)call->in[LAYER_DATA].dims[0];
}

static Label describe_separable(const OpCall *call) {
    const LoweredConv *last = call->state;
    Label kernel = {""};
    label_append(&kernel, "%sdepthwise%s by rows, channels last",
                 last->block->stages[STAGE_EXPAND] ? "direct+" : "",
                 last->block->stages[STAGE_PROJECT] ? "+pointwise" : "");
    return layer_describe(kernel.text, &last->layer);
}

static bool has_known_size(const Node *node) {
    return dims_product(node->in[LAYER_DATA]->tensor.dims + 1, 3) > 0;
}

// The stage that a node could be, or STAGE_COUNT. One that could project can expand too.
static Stage find_stage(const Node *node) {
    const LoweredConv *conv = as_lowered_conv(node);
    const Wire *stored = conv ? wire_stored_constant(node->in[LAYER_WEIGHTS]) : NULL;
    if (!stored || conv->layer.has_zero_operands || conv->shape.is_transposed ||
        conv->shape.window.rank != 2 || stored->tensor.count > MOST_WEIGHTS ||
        (conv->layer.has_bytes && !has_known_size(node))) {
        return STAGE_COUNT;
    }
    const WindowAxis *axes = conv->shape.window.axes;
    if (conv->method == CONV_DEPTHWISE) {
        bool fits = axes[0].dilation == 1 && axes[0].kernel <= TALLEST_WINDOW &&
                    (!dim_is_known(axes[1].in) || row_suits_separable(axes[1].in)) &&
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
    return is_pointwise(&conv->shape.window) ? STAGE_PROJECT : STAGE_EXPAND;
}

static void add_stage(SeparableBlock *block, Stage stage, const Node *node) {
    LoweredConv *conv = node->state;
    conv->block = block;
    block->stages[stage] = conv;
    block->members[stage] = fused_member_of(node);
}

static SeparableBlock *start_block(Graph *graph, const Node *head, Stage next) {
    Stage stage = find_stage(head);
    stage = stage == STAGE_PROJECT ? STAGE_EXPAND : stage;
    SeparableBlock *block = stage + 1 == next ? graph_keep(graph, 1, sizeof *block) : NULL;
    if (!block) {
        return NULL;
    }
    *block = (SeparableBlock){*head->op, .is_sized = has_known_size(head)};
    block->op.shape = separable_shape;
    block->op.kernel = separable_kernel;
    block->op.flops = separable_flops;
    block->op.describe = describe_separable;
    add_stage(block, stage, head);
    return block;
}

// A pointwise convolution that widens its image had better start the next block than end this one,
// since what lies between two blocks goes through memory.
static bool should_start_next_block(const Graph *graph, const Node *pointwise) {
    enum { LONGEST_EPILOGUE = 16 };
    const LoweredConv *conv = pointwise->state;
    if (conv->layer.has_bytes || conv->shape.out_channels <= conv->shape.in_channels) {
        return false;
    }
    const Wire *image = pointwise->out[0];
    for (size_t i = pointwise->position + 1;
         i < graph->nodes.count && i <= pointwise->position + LONGEST_EPILOGUE; i++) {
        const Node *next = graph->nodes.items[i];
        if (!next->is_fusible) {
            return next->op && find_stage(next) == STAGE_DEPTHWISE &&
                   next->in[LAYER_DATA] == image && image->uses == 1;
        }
        image = next->out[0];
    }
    return false;
}

// The bytes between two stages lose their zero point, so both must have the same.
static bool passes_bytes(const Layer *from, const Layer *to) {
    return from->epilogue.output == OUTPUT_BYTES && from->epilogue.zero_point == to->zeros.a;
}

bool absorb_into_conv(Graph *graph, Node *head, const Node *consumer) {
    static const Tuning TUNING = {absorb_into_conv, pack_stage, true};
    LoweredConv *conv = head->state;
    const LoweredConv *next = as_lowered_conv(consumer);
    bool feeds_data = next && consumer->in[LAYER_DATA] == head->out[0] &&
                      next->layer.has_bytes == conv->layer.has_bytes &&
                      (!conv->layer.has_bytes || passes_bytes(&conv->layer, &next->layer));
    Stage stage = feeds_data && !conv->layer.has_residual ? find_stage(consumer) : STAGE_COUNT;
    if (stage != STAGE_DEPTHWISE && stage != STAGE_PROJECT) {
        return layer_absorb(graph, head, consumer) || absorb_activation(graph, head, consumer);
    }
    if (stage == STAGE_PROJECT && should_start_next_block(graph, consumer)) {
        return false;
    }
    SeparableBlock *block = conv->block ? conv->block : start_block(graph, head, stage);
    if (!block || block->stages[stage]) {
        return false;
    }
    // The head becomes the consumer, on the head's data.
    graph->failed |= !pack_stage(graph, head);
    while (head->in_count > 1) {
        graph_drop_operand(head, 1);
    }
    for (int i = 1; i < consumer->in_count; i++) {
        graph_add_operand(graph, head, consumer->in[i]);
    }
    if (graph->failed) {
        return false;
    }
    add_stage(block, stage, consumer);
    head->op = &block->op;
    head->attrs = consumer->attrs;
    head->state = consumer->state;
    head->tuning = &TUNING;
    return true;
}
