// Attention by blocks, which reads and writes heads in place of the transposes around it.
#include "ops/nn/attention.h"

#include "ops/lower/channels_last.h"
#include "ops/lower/lowerings.h"

static const int64_t HEADS_SWAPPED[] = {0, 2, 1, 3};

static bool attention_kernel(OpCall *call) {
    const StandIn *stand_in = call->state;
    OpCall original;
    AttentionInputs inputs;
    if (!stand_in_original(call, &original) || !attention_geometry(&original, &inputs.attention)) {
        return false;
    }
    bool is_swapped[ATTENTION_OPERANDS] = {0};
    for (int i = 0; i < call->in_count; i++) {
        is_swapped[i] = stand_in->operands[i].axes;
    }
    attention_view_inputs(&inputs, call->in, call->in_count, is_swapped);
    return attention_compute(call->context, &inputs, call->out[0].data);
}

static Label describe_attention(const OpCall *call) {
    (void)call;
    return (Label){"blocks of queries, heads last"};
}

// Products are scaled last, so an extreme factor would bring back what they lost to overflow or
// underflow.
static bool may_scale_last(double factor) {
    return fabs(factor) > 0x1p-50 && fabs(factor) < 0x1p50;
}

// A cache of 16-bit floats is read as it is, and not widened whole for each token.
static void skip_widening(Wire **in) {
    const Node *keys = wire_made_by(in[ATTENTION_KEY], OP_CAST);
    const Node *values = wire_made_by(in[ATTENTION_VALUE], OP_CAST);
    if (keys && values && in[ATTENTION_QUERY]->tensor.dtype == DTYPE_FLOAT32 &&
        dtype_in(keys->in[0]->tensor.dtype, HALVES) &&
        keys->in[0]->tensor.dtype == values->in[0]->tensor.dtype) {
        in[ATTENTION_KEY] = keys->in[0];
        in[ATTENTION_VALUE] = values->in[0];
    }
}

void lower_attention(Graph *graph, const Node *node, Wire **results) {
    OpCall call = node_call(graph, node);
    double softcap = attr_real(&call, "softcap");
    bool is_suited = !lower_in_float32(graph, node, results) &&
                     may_scale_last(attr_real(&call, "scale")) &&
                     (softcap == 0 || may_scale_last(softcap));
    StandIn *stand_in = is_suited ? stand_in_create(graph, node, sizeof *stand_in) : NULL;
    if (!stand_in) {
        return;
    }
    stand_in->op.kernel = attention_kernel;
    stand_in->op.describe = describe_attention;
    stand_in->op.viewed_operands = 1 << ATTENTION_KEY | 1 << ATTENTION_VALUE;
    stand_in->result_axes = HEADS_SWAPPED;
    Wire *in[ATTENTION_OPERANDS];
    memcpy(in, node->in, (size_t)node->in_count * sizeof(Wire *));
    skip_widening(in);
    for (int i = 0; i < ATTENTION_MASK; i++) {
        if (is_transposed_by(in[i], HEADS_SWAPPED)) {
            stand_in->operands[i].axes = HEADS_SWAPPED;
            in[i] = in[i]->producer->in[0];
        }
    }
    results[0] = add_transpose(graph, stand_in_add(graph, stand_in, in, NULL), HEADS_SWAPPED);
}
