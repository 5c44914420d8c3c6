// Fusion: tuned operators absorb their consumers, and runs of elementwise operators become one.
#include "vm/plan/fused.h"
#include "vm/plan/group.h"
#include "vm/plan/planner.h"

enum { SHORT_LOOP_BYTES = 1024 };

bool node_is_short_loop(const Node *node) {
    if (!node->is_fusible || !node->is_static) {
        return false;
    }
    const Tensor *result = &node->out[0]->tensor;
    bool is_short = result->count > 0 && tensor_bytes(result) <= SHORT_LOOP_BYTES;
    for (int i = 0; i < node->in_count; i++) {
        is_short &= node->in[i]->constant || node->in[i]->tensor.count == result->count;
    }
    return is_short;
}

// The tuned operator that makes this wire, if it could run where `consumer` does.
static Node *tuned_producer(const Wire *wire, const Node *consumer) {
    Node *producer = wire->producer;
    return producer && producer->tuning && producer->block == consumer->block ? producer : NULL;
}

// The head takes the consumer's place, where the consumer's other operands are ready.
static void take_place(Graph *graph, Node *consumer, Node *head) {
    for (int i = 0; i < consumer->in_count; i++) {
        consumer->in[i]->uses--;
    }
    Label name = {""};
    label_append(&name, "%s+%s", node_name(head), node_name(consumer));
    Node merged = *head;
    merged.name = arena_string(graph->kept, name.text, strlen(name.text));
    graph->failed |= !merged.name;
    merged.pc = consumer->pc;
    merged.position = consumer->position;
    merged.out = consumer->out;
    merged.is_static &= consumer->is_static;
    *consumer = merged;
    head->is_dead = true;
}

static void absorb_consumers(Graph *graph) {
    for (size_t i = 0; i < graph->nodes.count && !graph->failed; i++) {
        Node *consumer = graph->nodes.items[i];
        Node *latest = NULL;
        for (int k = 0; consumer->op && !consumer->is_faulty && k < consumer->in_count; k++) {
            Node *head =
                consumer->in[k]->uses == 1 ? tuned_producer(consumer->in[k], consumer) : NULL;
            latest = head && (!latest || head->position > latest->position) ? head : latest;
        }
        Arena mark = graph->context->scratch;
        if (!latest || !latest->tuning->absorb ||
            !latest->tuning->absorb(graph, latest, consumer)) {
            latest = graph->planner->module->ops->lowerings->absorb_gate(graph, consumer);
        }
        if (latest) {
            take_place(graph, consumer, latest);
        }
        arena_rewind(&graph->context->scratch, mark);
    }
}

// Whether the wire is as large as the group's result, so that no work is repeated.
static bool is_full_size(const Group *group, const Wire *wire) {
    return tensor_same_dims(&wire->tensor, &group->members[0]->out[0]->tensor);
}

static bool extends_run(const Group *group, const Node *node, const void *data) {
    (void)data;
    return node->is_fusible && is_full_size(group, node->out[0]);
}

static void choose_head(Group *group) {
    const Node *root = group->members[0];
    for (int i = 0; i < group->input_count && !group->head; i++) {
        Wire *wire = group->inputs[i];
        Node *head = tuned_producer(wire, root);
        if (head && head->tuning->takes_epilogue && group_owns(group, wire) &&
            is_full_size(group, wire) &&
            dtype_size(wire->tensor.dtype) == dtype_size(root->out[0]->tensor.dtype)) {
            group->head = head;
            group->inputs[i] = group->inputs[0];
            group->inputs[0] = wire;
        }
    }
}

static Fused *compile(Graph *graph, const Group *group) {
    size_t count = (size_t)group->member_count;
    Fused *fused = graph_keep(graph, 1, sizeof *fused);
    ElementStep *steps = graph_keep(graph, count, sizeof *steps);
    FusedMember *members = graph_keep(graph, count, sizeof *members);
    if (graph->failed) {
        return NULL;
    }
    *fused =
        (Fused){.program = {group->input_count, group->member_count, steps}, .members = members};
    fused->is_static = !group->head || group->head->is_static;
    Label name = {""};
    if (group->head) {
        fused->head = fused_member_of(group->head);
        fused->head_state = group->head->state;
        fused->head_operand_count = group->head->in_count;
        label_append(&name, "%s", node_name(group->head));
    }
    for (size_t i = 0; i < count; i++) {
        const Node *node = group->members[count - 1 - i];
        members[i] = fused_member_of(node);
        steps[i] = (ElementStep){node->element_kernel, node->out[0]->tensor.dtype,
                                 (uint8_t)node->in_count};
        for (int k = 0; k < node->in_count; k++) {
            steps[i].operands[k] = group_slot(group, node->in[k]);
        }
        fused->is_static &= node->is_static;
        label_append(&name, "%s%s", name.text[0] ? "+" : "", node->op->name);
    }
    fused->op = (Op){.shape = fused_shape,
                     .kernel = fused_kernel,
                     .flops = fused_flops,
                     .describe = fused_describe,
                     .takes_stride = fused_takes_stride};
    fused->op.name = arena_string(graph->kept, name.text, strlen(name.text));
    return fused->op.name ? fused : NULL;
}

// Makes the root stand for the whole group.
static bool replace(Graph *graph, const Group *group) {
    const Node *head = group->head;
    size_t head_count = head ? (size_t)head->in_count : 0;
    size_t own_count = (size_t)group->input_count - (head != NULL);
    Fused *fused = compile(graph, group);
    Wire **in = arena_new(&graph->arena, head_count + own_count, sizeof(Wire *));
    if (!fused || !in) {
        return false;
    }
    for (size_t i = 0; i < head_count + own_count; i++) {
        in[i] = i < head_count ? head->in[i] : group->inputs[i - head_count + (head != NULL)];
    }
    group_replace(group, &fused->op, fused, in, (int)(head_count + own_count));
    return true;
}

static bool fuse_from(Graph *graph, Node *root) {
    Group group = group_grow(root, extends_run, NULL);
    choose_head(&group);
    return (group.member_count == 1 && !group.head) || replace(graph, &group);
}

bool graph_fuse(Graph *graph) {
    absorb_consumers(graph);
    for (size_t i = 0; i < graph->nodes.count && !graph->failed; i++) {
        Node *node = graph->nodes.items[i];
        Arena mark = graph->context->scratch;
        graph->failed = !node->is_dead && node->tuning && node->tuning->finish &&
                        !node->tuning->finish(graph, node);
        arena_rewind(&graph->context->scratch, mark);
    }
    for (size_t i = 0; i < graph->nodes.count && !graph->failed; i++) {
        Node *node = graph->nodes.items[i];
        if (node->is_deferred && node->out[0]->uses) {
            graph_settle(graph, node->out[0]);
        }
    }
    graph->planner->module->ops->lowerings->fuse_groups(graph);
    for (size_t i = graph->nodes.count; i-- > 0 && !graph->failed;) {
        Node *node = graph->nodes.items[i];
        graph->failed = !node->is_dead && node->is_fusible && !node_is_short_loop(node) &&
                        !fuse_from(graph, node);
    }
    graph_prune(graph);
    return !graph->failed;
}
