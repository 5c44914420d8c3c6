// A pointwise convolution takes on the batch normalisation and the clamp before it, which it
// applies to each block of its data as that enters the cache.
#include "ops/lower/constants.h"
#include "ops/lower/conv/conv.h"
#include "ops/lower/lowerings.h"

// A normalisation, a scale, a shift, and the two halves of a clamp.
enum { MOST_STEPS = 5 };

static Wire *data_of(const Node *step) {
    return step->in[step->in_count > 1 && step->in[0]->constant];
}

static bool is_clamp(Graph *graph, const Node *node) {
    return narrow_bounds(graph, node, &(float){0}, &(float){0});
}

// Lists the steps before the convolution, from the last. Gives how many there are.
static int find_steps(Graph *graph, const Node *conv, Node **out_steps) {
    int count = 0;
    bool has_affine = false;
    const Wire *wire = conv->in[LAYER_DATA];
    for (; count < MOST_STEPS; wire = data_of(out_steps[count++])) {
        Node *step = out_steps[count] = wire->producer;
        if (!step || !step->is_fusible || wire->uses != 1 || step->block != conv->block ||
            data_of(step)->tensor.dtype != DTYPE_FLOAT32 || data_of(step)->constant ||
            !tensor_same_dims(&data_of(step)->tensor, &wire->tensor)) {
            break;
        }
        bool is_affine =
            read_affine(step, data_of(step), &(Affine){0}) && step->in[0] != step->in[1];
        if (!is_affine && (has_affine || !is_clamp(graph, step))) {
            break;
        }
        has_affine |= is_affine;
    }
    // They cost nothing more after an operator that they can fuse with.
    const Node *before = wire->uses == 1 ? wire->producer : NULL;
    bool has_host =
        before && (before->is_fusible || (before->tuning && before->tuning->takes_epilogue));
    return has_affine && !has_host ? count : 0;
}

static const Prologue *compose(Graph *graph, Node *const *steps, int count, const float *floors) {
    const Wire *data = steps[0]->out[0];
    Prologue *prologue = graph_keep(graph, 1, sizeof *prologue);
    if (!prologue) {
        return NULL;
    }
    *prologue = (Prologue){.low = -INFINITY, .high = INFINITY, .floors = floors};
    for (int i = count - 1; i >= 0; i--) {
        Affine step;
        if (!read_affine(steps[i], data_of(steps[i]), &step)) {
            narrow_bounds(graph, steps[i], &prologue->low, &prologue->high);
        } else if (!merge_affine(graph, data, step, &prologue->scale, &prologue->shift)) {
            return NULL;
        }
    }
    prologue->scale = prologue->scale ? prologue->scale : repeat_for_channels(graph, data, 1);
    prologue->shift = prologue->shift ? prologue->shift : repeat_for_channels(graph, data, -0.0);
    return graph->failed ? NULL : prologue;
}

static bool takes_stride(const OpCall *call, int index) {
    return index == LAYER_DATA || layer_takes_stride(call, index);
}

static void absorb_prologue(Graph *graph, Node *node, LoweredConv *conv) {
    Node *steps[MOST_STEPS];
    int count = dim_is_known(tensor_width(&node->in[LAYER_DATA]->tensor))
                    ? find_steps(graph, node, steps)
                    : 0;
    conv->prologue = count ? compose(graph, steps, count, conv->layer.floors) : NULL;
    if (conv->prologue) {
        for (int i = 0; i < count; i++) {
            steps[i]->is_dead = true;
        }
        node->in[LAYER_DATA] = data_of(steps[count - 1]);
        conv->layer.stand_in.op.takes_stride = takes_stride;
    }
}

void fuse_prologues(Graph *graph) {
    for (size_t i = 0; i < graph->nodes.count && !graph->failed; i++) {
        Node *node = graph->nodes.items[i];
        LoweredConv *conv = node->op && !node->is_dead ? as_lowered_conv(node) : NULL;
        if (conv && is_packed_product(conv)) {
            Arena mark = graph->context->scratch;
            absorb_prologue(graph, node, conv);
            arena_rewind(&graph->context->scratch, mark);
        }
    }
}
