// Makes one step of the two directions of a recurrent layer, so that they can run side by side.
#include "ops/lower/recurrent/recurrence.h"
#include "ops/lower/stand_in.h"
#include "vm/plan/fused.h"

// Its operands and results are the first pass's, and then as many of the second's.
typedef struct PassPair {
    Op op;
    FusedMember members[MAX_PASSES];
    const void *states[MAX_PASSES];
} PassPair;

static OpCall pass_call(const OpCall *call, int index) {
    const PassPair *pair = call->state;
    const int count = call->in_count / MAX_PASSES;
    OpCall pass = fused_member_call(call, &pair->members[index], call->in + index * count, count);
    pass.state = pair->states[index];
    return pass;
}

static bool pair_shape(OpCall *call) {
    bool done = true;
    for (int i = 0; done && i < MAX_PASSES; i++) {
        OpCall pass = pass_call(call, i);
        Tensor first;
        done = fused_infer_member(call, &pass, &first);
        for (int k = 0; done && k < pass.out_count; k++) {
            done = op_yield_like(call, pass.out[k].dtype, &pass.out[k]);
        }
    }
    return done;
}

static bool pair_kernel(OpCall *call) {
    PackedGates gates[MAX_PASSES];
    RecurrentPass passes[MAX_PASSES] = {0};
    int count = 0;
    for (int i = 0; i < MAX_PASSES; i++) {
        OpCall pass = pass_call(call, i);
        pass.out_count = call->out_count / MAX_PASSES;
        pass.out = call->out + i * pass.out_count;
        bool has_work = pass.out[pass.out_count - 1].count > 0;
        if (has_work && !open_pass(&pass, &gates[count], &passes[count])) {
            return false;
        }
        count += has_work;
    }
    bool done = count == 0 || recurrence_run(passes, count);
    for (int i = 0; i < count; i++) {
        // So that the error names the pass.
        *call = passes[i].was_refused ? passes[i].call : *call;
    }
    return done;
}

static double pair_flops(const OpCall *call) {
    double flops = 0;
    for (int i = 0; i < MAX_PASSES; i++) {
        OpCall pass = pass_call(call, i);
        flops += op_infer(&pass) ? op_flops(&pass) : 0;
    }
    return flops;
}

static Label describe_pair(const OpCall *call) {
    const PassPair *pair = call->state;
    Label label = pair->members[0].op->describe(&(OpCall){.state = pair->states[0]});
    label_append(&label, ", both directions");
    return label;
}

static bool reads_result_of(const Node *node, const Node *producer) {
    bool reads = false;
    for (int i = 0; i < node->in_count; i++) {
        reads |= node->in[i]->producer == producer;
    }
    return reads;
}

static bool is_reversed(const Node *node) {
    return attr_bool(&(OpCall){.op = node->op, .attrs = node->attrs}, "reverse");
}

// The other direction comes shortly before, and must be able to wait until this one runs.
static Node *find_other_direction(const Graph *graph, const Node *node) {
    enum { FARTHEST = 32 };
    for (size_t back = 1; back <= FARTHEST && back <= node->position; back++) {
        Node *other = graph->nodes.items[node->position - back];
        if (other->is_dead || other->block != node->block || !other->op ||
            other->op->kernel != node->op->kernel) {
            continue;
        }
        bool can_wait = original_op(other->op) == original_op(node->op) && !other->is_faulty &&
                        other->in_count == node->in_count &&
                        is_reversed(other) != is_reversed(node);
        for (size_t at = other->position + 1; can_wait && at <= node->position; at++) {
            can_wait = !reads_result_of(graph->nodes.items[at], other);
        }
        return can_wait ? other : NULL;
    }
    return NULL;
}

static Wire **join_wires(Graph *graph, Wire *const *first, Wire *const *second, int count) {
    Wire **wires = arena_new(&graph->arena, 2 * (size_t)count, sizeof(Wire *));
    for (int i = 0; wires && i < count; i++) {
        wires[i] = first[i];
        wires[count + i] = second[i];
    }
    return wires;
}

bool pair_directions(Graph *graph, Node *node) {
    Node *other = find_other_direction(graph, node);
    if (!other) {
        return true;
    }
    PassPair *pair = graph_keep(graph, 1, sizeof *pair);
    Wire **in = join_wires(graph, other->in, node->in, node->in_count);
    Wire **out = join_wires(graph, other->out, node->out, node->out_count);
    if (!pair || !in || !out) {
        return false;
    }
    *pair = (PassPair){{node->op->name, .shape = pair_shape, .kernel = pair_kernel,
                        .flops = pair_flops, .describe = describe_pair},
                       {fused_member_of(other), fused_member_of(node)},
                       {other->state, node->state}};
    for (int i = 0; i < other->out_count; i++) {
        other->out[i]->producer = node;
    }
    other->is_dead = true;
    node->op = &pair->op;
    node->attrs = NULL;
    node->state = pair;
    node->in = in;
    node->out = out;
    node->in_count *= 2;
    node->out_count *= 2;
    node->is_static &= other->is_static;
    return true;
}
