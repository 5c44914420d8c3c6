#include "ops/lower/tuned.h"

#include <math.h>

#include "kernels/math/elementwise_loops.h"
#include "ops/lower/channels_last.h"
#include "vm/value/broadcast.h"

void tuned_original(const OpCall *call, OriginalCall *out_original) {
    const Tuned *tuned = call->state;
    OriginalCall *original = out_original;
    original->call = *call;
    original->call.op = tuned->original;
    original->call.in = original->in;
    original->call.in_count = 1 + tuned->has_weights;
    original->in[0] = call->in[0];
    original->in[1] = tuned->reads_weights ? call->in[1] : tuned->weights;
    if (tuned->was_channels_first) {
        original->data_shape = shape_with_channels_first(&call->in[0]);
        original->in[0].dims = original->data_shape.dims;
    }
}

// Leaves the call with the operands that the program gave it, which the error lists.
static bool fail_as_original(OpCall *call, const OriginalCall *original) {
    OriginalCall *kept = arena_copy(&call->context->scratch, original, 1, sizeof *kept);
    if (kept) {
        kept->data_shape = tensor_shape(&original->in[0]);
        kept->in[0].dims = kept->data_shape.dims;
        call->in = kept->in;
        call->in_count = kept->call.in_count;
    }
    return false;
}

static bool tuned_shape(OpCall *call) {
    const Tuned *tuned = call->state;
    OriginalCall original;
    tuned_original(call, &original);
    if (!op_infer(&original.call)) {
        return fail_as_original(call, &original);
    }
    const Tensor *result = &original.call.out[0];
    Shape shape =
        tuned->was_channels_first ? shape_with_channels_last(result) : tensor_shape(result);
    return op_yield(call, DTYPE_FLOAT32, &shape);
}

static double tuned_flops(const OpCall *call) {
    OriginalCall original;
    tuned_original(call, &original);
    return op_flops(&original.call);
}

Wire *tuned_add(Graph *graph, const Node *node, Wire *data, bool was_channels_first,
                int64_t channels, Kernel *kernel, const Tuning *tuning) {
    Tuned *tuned = graph_keep(graph, 1, sizeof *tuned);
    if (!tuned) {
        return NULL;
    }
    *tuned = (Tuned){.op = *node->op,
                     .original = node->op,
                     .was_channels_first = was_channels_first,
                     .channels = channels,
                     .low = -INFINITY,
                     .high = INFINITY};
    tuned->op.shape = tuned_shape;
    tuned->op.kernel = kernel;
    tuned->op.flops = tuned_flops;
    tuned->has_weights = tuned->reads_weights = node->in_count > 1;

    Wire *in[] = {data, node->in[node->in_count - 1]};
    Wire *result = graph_add(graph, &tuned->op, node->attrs, tuned, in, node->in_count);
    if (result) {
        result->producer->tuning = tuning;
    }
    return result;
}

bool is_all_float32(const Node *node) {
    bool all = node->out[0]->tensor.dtype == DTYPE_FLOAT32;
    for (int i = 0; i < node->in_count; i++) {
        all &= node->in[i]->tensor.dtype == DTYPE_FLOAT32;
    }
    return all;
}

bool all_finite(const float *values, int64_t count) {
    int finite = 1;
    for (int64_t i = 0; i < count; i++) {
        finite &= fabsf(values[i]) < INFINITY;
    }
    return finite;
}

bool fits_channels(const Tuned *tuned, const Wire *wire, const Wire *result) {
    const Tensor *tensor = &wire->tensor;
    return tensor->rank <= result->tensor.rank &&
           (tensor->count == 1 || (tensor->count == tuned->channels &&
                                   tensor->dims[tensor->rank - 1] == tuned->channels));
}

static bool is_per_channel(const Tuned *tuned, const Wire *wire, const Wire *result) {
    return wire->constant && fits_channels(tuned, wire, result);
}

static float channel_value(const Wire *wire, int64_t channel) {
    return ((const float *)wire->tensor.data)[wire->tensor.count == 1 ? 0 : channel];
}

// `scale` is NULL for a plain bias.
static bool absorb_affine(Graph *graph, Tuned *tuned, const Wire *scale, const Wire *shift) {
    float *biases = graph_keep(graph, (size_t)tuned->channels, sizeof(float));
    float *scales = scale ? graph_keep(graph, (size_t)tuned->channels, sizeof(float)) : NULL;
    if (graph->failed) {
        return false;
    }
    for (int64_t i = 0; i < tuned->channels; i++) {
        biases[i] = channel_value(shift, i);
        if (scales) {
            biases[i] += tuned->bias ? tuned->bias[i] * channel_value(scale, i) : 0;
            scales[i] = channel_value(scale, i) * (tuned->scale ? tuned->scale[i] : 1);
        }
    }
    tuned->bias = biases;
    tuned->scale = scales ? scales : tuned->scale;
    return true;
}

static bool absorb_addition(Graph *graph, Node *head, Wire *other) {
    Tuned *tuned = head->state;
    const Wire *result = head->out[0];
    if (!tuned->bias && is_per_channel(tuned, other, result)) {
        return absorb_affine(graph, tuned, NULL, other);
    }
    tuned->has_residual = tensor_is_static(&other->tensor) &&
                          tensor_same_dims(&other->tensor, &result->tensor) &&
                          graph_add_operand(graph, head, other);
    return tuned->has_residual;
}

static bool absorb_clamp(Graph *graph, Tuned *tuned, const Node *consumer) {
    OpCall call = node_call(graph, consumer);
    bool is_clip = attr_is_set(&call, "a_min");
    float low = is_clip ? (float)attr_real(&call, "a_min") : 0;
    float high = is_clip ? (float)attr_real(&call, "a_max") : INFINITY;
    tuned->clamps = low <= high;
    if (tuned->clamps) {
        tuned->low = low;
        tuned->high = high;
    }
    return tuned->clamps;
}

bool tuned_absorb(Graph *graph, Node *head, const Node *consumer) {
    Tuned *tuned = head->state;
    const Wire *result = head->out[0];
    const Wire *made = consumer->out[0];
    if (tuned->clamps || !dim_is_known(tuned->channels)) {
        return false;
    }
    if (wire_made_by(made, "nn.relu") || wire_made_by(made, "clip")) {
        return absorb_clamp(graph, tuned, consumer);
    }
    return !tuned->has_residual && wire_made_by(made, "add") &&
           absorb_addition(graph, head, consumer->in[consumer->in[0] == result]);
}

bool tuned_absorb_scale(Graph *graph, Node *head, const Node *consumer) {
    if (!wire_made_by(consumer->out[0], SCALE_SHIFT.name)) {
        return tuned_absorb(graph, head, consumer);
    }
    Tuned *tuned = head->state;
    const Wire *scale = consumer->in[1];
    const Wire *shift = consumer->in[2];
    // An infinite scale would turn weights of 0 into NaN.
    return head->in[1]->constant && !tuned->clamps && !tuned->has_residual &&
           is_per_channel(tuned, scale, head->out[0]) &&
           is_per_channel(tuned, shift, head->out[0]) &&
           all_finite(scale->tensor.data, scale->tensor.count) &&
           absorb_affine(graph, tuned, scale, shift);
}

bool tuned_pack(Graph *graph, Node *node, Packing packing, bool drop) {
    Tuned *tuned = node->state;
    const Tensor *weights = &node->in[1]->tensor;
    int64_t *dims = graph_keep(graph, (size_t)weights->rank, sizeof *dims);
    if (!dims) {
        return false;
    }
    memcpy(dims, weights->dims, (size_t)weights->rank * sizeof *dims);
    tuned->weights = tensor_view(weights->dtype, weights->rank, dims, NULL);
    tuned->packing = packing;
    tuned->packed = pack_for_plan(graph, node->in[1], &packing);
    if (drop) {
        tuned->reads_weights = false;
        graph_drop_operand(node, 1);
    }
    return tuned->packed;
}

static VectorOperation operation_of(const ElementStep *step) {
    return step->kernel.chain ? (VectorOperation)step->kernel.chain_code : VECTOR_NONE;
}

// A residual of unknown shape is left to the epilogue, since it might broadcast. If it turns out
// not to, and at most a clamp follows, the finish can do the whole epilogue's work after all.
static bool take_over_epilogue(const OpCall *call, Finish *finish) {
    const Tuned *tuned = call->state;
    const ElementRun *run = call->epilogue;
    if (!run || tuned->has_residual || tuned->clamps || run->program->input_count != 2 ||
        run->program->step_count > 2 || !run->sources[1].is_dense) {
        return false;
    }
    const ElementStep *sum = run->program->steps;
    if (operation_of(sum) != VECTOR_ADD || sum->operands[0] == sum->operands[1]) {
        return false;
    }
    const ElementStep *last = sum + run->program->step_count - 1;
    if (operation_of(last) == VECTOR_RELU) {
        finish->low = 0;
    } else if (operation_of(last) == VECTOR_CLIP &&
               last->kernel.reals[0] <= last->kernel.reals[1]) {
        finish->low = (float)last->kernel.reals[0];
        finish->high = (float)last->kernel.reals[1];
    } else if (last != sum) {
        return false;
    }
    finish->residual = (const float *)run->sources[1].data;
    return true;
}

Finish tuned_finish(const OpCall *call) {
    const Tuned *tuned = call->state;
    const float *residual = tuned->has_residual ? call->in[call->in_count - 1].data : NULL;
    Finish finish = {tuned->bias, residual, tuned->low, tuned->high};
    take_over_epilogue(call, &finish);
    return finish;
}

const ElementRun *tuned_epilogue(const OpCall *call) {
    return take_over_epilogue(call, &(Finish){0}) ? NULL : call->epilogue;
}

bool tuned_run_epilogue(const OpCall *call) {
    const ElementRun *epilogue = tuned_epilogue(call);
    return !epilogue || parallel_for(call->context, call->out[0].count, epilogue->cost,
                                     element_run_range, (void *)epilogue);
}
