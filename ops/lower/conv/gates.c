// Recognises the activations that exporters write as two branches from one value, such as
// x * clip(x + 3, 0, 6), where that value is a convolution's result.
#include "ops/lower/constants.h"
#include "ops/lower/conv/activation.h"
#include "ops/lower/lowerings.h"

enum { LONGEST_BRANCH = 6 };

// Operators that each have one operand that is not constant, and one user. The last comes first.
typedef struct Branch {
    Wire *source;
    Node *steps[LONGEST_BRANCH];
    int length;
} Branch;

// clip(slope * x + offset, low, high), or the sigmoid of that.
typedef struct Ramp {
    double slope;
    double offset;
    float low;
    float high;
    bool has_sigmoid;
} Ramp;

static Wire *only_variable(const Node *node) {
    if (node->in_count == 2 && !node->in[0]->constant != !node->in[1]->constant) {
        return node->in[node->in[0]->constant != NULL];
    }
    return node->in_count == 1 ? node->in[0] : NULL;
}

static Branch trace_branch(const Node *join, int operand) {
    Branch branch = {join->in[operand]};
    while (branch.length < LONGEST_BRANCH && branch.source->uses == 1) {
        Node *step = branch.source->producer;
        if (!step || !step->is_fusible || step->block != join->block || !is_all_float32(step) ||
            !only_variable(step)) {
            break;
        }
        branch.steps[branch.length++] = step;
        branch.source = only_variable(step);
    }
    return branch;
}

static bool extend_ramp(Graph *graph, const Node *step, Ramp *ramp) {
    OpId id = step->op->id;
    if (ramp->has_sigmoid) {
        return false;
    }
    ramp->has_sigmoid = id == OP_SIGMOID;
    if (ramp->has_sigmoid || narrow_bounds(graph, step, &ramp->low, &ramp->high)) {
        return true;
    }
    double number;
    if (!read_scalar_operand(step, &number) || !is_foldable_factor(number)) {
        return false;
    }
    double factor = id == OP_MULTIPLY ? number : id == OP_DIVIDE ? 1 / number : 1;
    double term = id == OP_ADD ? number : 0;
    *ramp = (Ramp){ramp->slope * factor, ramp->offset * factor + term,
                   (float)(ramp->low * factor + term), (float)(ramp->high * factor + term)};
    return id == OP_MULTIPLY || id == OP_DIVIDE || id == OP_ADD;
}

static bool read_ramp(Graph *graph, const Branch *branch, Ramp *out_ramp) {
    *out_ramp = (Ramp){1, 0, -INFINITY, INFINITY};
    bool is_ramp = true;
    for (int i = branch->length; is_ramp && i-- > 0;) {
        is_ramp = extend_ramp(graph, branch->steps[i], out_ramp);
    }
    return is_ramp;
}

static bool only_scales(const Ramp *ramp) {
    return ramp->offset == 0 && ramp->low == -INFINITY && ramp->high == INFINITY;
}

static bool match_product(Graph *graph, const Branch *plain, const Branch *gating,
                          FusedActivation *out_activation) {
    Ramp line;
    Ramp gate;
    if (!read_ramp(graph, plain, &line) || !only_scales(&line) || line.has_sigmoid ||
        !read_ramp(graph, gating, &gate)) {
        return false;
    }
    if (gate.has_sigmoid) {
        *out_activation = (FusedActivation){ACTIVATION_SILU, (float)gate.slope};
        return only_scales(&gate) && line.slope == 1 && is_foldable_factor(gate.slope);
    }
    *out_activation =
        (FusedActivation){ACTIVATION_HARD_SWISH, (float)gate.slope, (float)gate.offset, gate.high};
    return gate.low == 0 && gate.offset <= gate.high &&
           rescale_hard_swish(out_activation, line.slope);
}

// max(x, slope * x), for a slope below 1.
static bool match_maximum(Graph *graph, const Branch *plain, const Branch *scaled,
                          FusedActivation *out_activation) {
    double slope;
    if (plain->length || scaled->length != 1 || scaled->steps[0]->op->id != OP_MULTIPLY ||
        !read_scalar_operand(scaled->steps[0], &slope) || !(slope > 0 && slope < 1)) {
        return false;
    }
    *out_activation = (FusedActivation){ACTIVATION_PRELU,
                                        .slopes = repeat_for_channels(graph, plain->source, slope)};
    return out_activation->slopes;
}

// Keras writes a PReLU as relu(x) + c * relu(-x).
static bool match_sum(Graph *graph, const Branch *positive, const Branch *negative,
                      FusedActivation *out_activation) {
    if (positive->length != 1 || positive->steps[0]->op->id != OP_RELU || negative->length != 3 ||
        negative->steps[0]->op->id != OP_MULTIPLY || negative->steps[1]->op->id != OP_RELU ||
        negative->steps[2]->op->id != OP_NEGATIVE) {
        return false;
    }
    const Node *product = negative->steps[0];
    const Wire *factors = product->in[!product->in[0]->constant];
    *out_activation = (FusedActivation){
        ACTIVATION_PRELU, .slopes = read_channel_values(graph, positive->source, factors, -1)};
    return out_activation->slopes &&
           all_finite(factors->tensor.data, DTYPE_FLOAT32, factors->tensor.count);
}

static bool match(Graph *graph, OpId id, const Branch *shorter, const Branch *longer,
                  FusedActivation *out_activation) {
    switch (id) {
    case OP_MULTIPLY:
        return match_product(graph, shorter, longer, out_activation);
    case OP_MAXIMUM:
        return match_maximum(graph, shorter, longer, out_activation);
    default:
        return match_sum(graph, shorter, longer, out_activation);
    }
}

Node *absorb_gate(Graph *graph, Node *join) {
    static const char *const NAMES[] = {[ACTIVATION_HARD_SWISH] = "hard_swish",
                                        [ACTIVATION_SILU] = "nn.silu",
                                        [ACTIVATION_PRELU] = "prelu"};
    OpId id = join->is_fusible ? join->op->id : OP_OTHER;
    if ((id != OP_MULTIPLY && id != OP_MAXIMUM && id != OP_ADD) || !is_all_float32(join)) {
        return NULL;
    }
    Branch branches[] = {trace_branch(join, 0), trace_branch(join, 1)};
    Wire *source = branches[0].source;
    Node *head = source->producer;
    bool is_shared = source == branches[1].source && source->uses == 2;
    Layer *layer = is_shared ? layer_to_activate(head) : NULL;
    int longer = branches[1].length > branches[0].length;
    FusedActivation activation;
    if (!layer || head->block != join->block ||
        !match(graph, id, &branches[!longer], &branches[longer], &activation) ||
        !start_activation(graph, layer, activation)) {
        return NULL;
    }
    for (const Branch *branch = branches; branch < branches + COUNT_OF(branches); branch++) {
        for (int i = 0; i < branch->length; i++) {
            branch->steps[i]->is_dead = true;
        }
    }
    join->name = NAMES[activation.kind];
    return head;
}
