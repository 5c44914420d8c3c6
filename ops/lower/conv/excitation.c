// A pointwise convolution takes on the product that ends a squeeze-and-excite block: its data times
// a gate for each image and channel. The gates go into the weights, if those are the smaller.
#include "kernels/gemm/scaled_weights.h"
#include "ops/lower/conv/conv.h"
#include "ops/lower/lowerings.h"
#include "vm/plan/fused.h"
#include "vm/value/scratch.h"

// The gates come before the convolution's other operands, since its weights are packed.
enum { GATES = 1 };

// Its state is still the convolution's.
typedef struct Excitation {
    Op op;
    FusedMember conv;
    FusedMember product;
    ElementStep step; // the product
    int gate_place;   // among the product's operands
} Excitation;

static OpCall conv_call(const OpCall *call, const Tensor *in) {
    OpCall conv = *call;
    conv.op = ((const Excitation *)call->op)->conv.op;
    conv.in = in;
    return conv;
}

static bool excitation_shape(OpCall *call) {
    const Excitation *self = (const Excitation *)call->op;
    Tensor *in = op_scratch(call, 3, sizeof *in);
    if (!in) {
        return false;
    }
    in[self->gate_place] = call->in[GATES];
    in[!self->gate_place] = call->in[LAYER_DATA];
    OpCall product = fused_member_call(call, &self->product, in, 2);
    OpCall conv = fused_member_call(call, &self->conv, &in[2], 1);
    Tensor result;
    return fused_infer_member(call, &product, &in[2]) && fused_infer_member(call, &conv, &result) &&
           op_yield_like(call, DTYPE_FLOAT32, &result);
}

static bool scale_data_first(const OpCall *call) {
    const Excitation *self = (const Excitation *)call->op;
    Tensor *in = arena_copy(&call->context->scratch, call->in, (size_t)call->in_count, sizeof *in);
    Shape shape = tensor_shape(&call->in[LAYER_DATA]);
    shape.dims[0] = call->out[0].dims[0];
    OpCall conv = conv_call(call, in);
    return in && scratch_tensor(call->context, DTYPE_FLOAT32, &shape, &in[LAYER_DATA]) &&
           element_program_run(call->context, &(ElementProgram){2, 1, &self->step}, call->in,
                               &in[LAYER_DATA]) &&
           conv.op->kernel(&conv);
}

// Scaling a weight costs about twice what scaling an element of the data does.
static bool has_enough_pixels(const Layer *layer, int64_t pixels) {
    return !dim_is_known(pixels) || pixels >= 2 * layer->channels;
}

static int64_t pixels_of(const Tensor *images) {
    return dims_product(images->dims + 1, images->rank - 2);
}

static bool excitation_kernel(OpCall *call) {
    const Tensor *data = &call->in[LAYER_DATA];
    const Tensor *gates = &call->in[GATES];
    if (data->dims[0] != gates->dims[0] || !has_enough_pixels(call->state, pixels_of(data)) ||
        !are_moderate_factors(gates->data, gates->count)) {
        return scale_data_first(call);
    }
    Gemm gemm;
    return layer_describe_product(call, &gemm) &&
           gemm_run_scaled(call->context, gemm, gates->data, data->dims[0]);
}

static double excitation_flops(const OpCall *call) {
    return 2 * (double)call->out[0].count * (double)tensor_width(&call->in[GATES]);
}

static Label describe_excitation(const OpCall *call) {
    return layer_describe("direct, channels last, scales its weights", call->state);
}

static bool are_gates_of(const Wire *gates, const Wire *data, int64_t channels) {
    const Tensor *tensor = &gates->tensor;
    return !gates->constant && tensor->rank == data->tensor.rank && pixels_of(tensor) == 1 &&
           tensor_width(tensor) == channels && tensor_width(&data->tensor) == channels;
}

static void absorb_excitation(Graph *graph, Node *node, const Layer *layer) {
    Wire *scaled = node->in[LAYER_DATA];
    Node *product = scaled->producer;
    if (!wire_made_by(scaled, OP_MULTIPLY) || !product->is_fusible || scaled->uses != 1 ||
        product->block != node->block || !is_all_float32(product) ||
        layer->weights.microkernel->format != WEIGHTS_FLOAT32 ||
        !has_enough_pixels(layer, pixels_of(&scaled->tensor)) ||
        product->in[0]->tensor.rank != product->in[1]->tensor.rank) {
        return;
    }
    int place = pixels_of(&product->in[1]->tensor) == 1;
    Wire *gates = product->in[place];
    Wire *data = product->in[!place];
    // With no other use, the data can be scaled as it is made.
    bool suits = are_gates_of(gates, data, layer->weights.depth) && data->uses > 1 &&
                 are_moderate_weights(&layer->weights);
    Excitation *self = suits ? graph_keep(graph, 1, sizeof *self) : NULL;
    if (!self || !graph_add_operand(graph, node, gates)) {
        return;
    }
    memmove(node->in + GATES + 1, node->in + GATES,
            (size_t)(node->in_count - GATES - 1) * sizeof(Wire *));
    node->in[LAYER_DATA] = data;
    node->in[GATES] = gates;
    gates->uses--;
    *self = (Excitation){*node->op,
                         fused_member_of(node),
                         fused_member_of(product),
                         {product->element_kernel, DTYPE_FLOAT32, 2, {LAYER_DATA, GATES}},
                         place};
    self->op.shape = excitation_shape;
    self->op.kernel = excitation_kernel;
    self->op.flops = excitation_flops;
    self->op.describe = describe_excitation;
    self->op.takes_stride = layer_takes_stride;
    node->op = &self->op;
    node->is_static &= product->is_static;
    product->is_dead = true;
}

void fuse_excitations(Graph *graph) {
    for (size_t i = 0; i < graph->nodes.count && !graph->failed; i++) {
        Node *node = graph->nodes.items[i];
        const LoweredConv *conv = node->op && !node->is_dead ? as_lowered_conv(node) : NULL;
        if (conv && is_packed_product(conv)) {
            absorb_excitation(graph, node, &conv->layer);
        }
    }
}
