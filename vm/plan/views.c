// Decides which results are views: reshapes, and the contiguous parts that slices, splits and takes
// give. A view of known place and size is an offset, and any other an object in a register.
//
// A small part must not keep a large tensor alive, or stop its update in place. So it is a view
// only while operators of its own block read it, and no such update comes between.
#include "vm/plan/planner.h"

// Larger tensors are allocated by their own step, so that a failure names the operator.
static const size_t LARGEST_IN_WORKSPACE = (size_t)256 << 20;

// At any time, only so many tensors above this size live on for the sake of their parts.
enum { MOST_PINS = 3, LARGEST_FREELY_PINNED = 64 << 10 };

typedef struct Pin {
    const Wire *root;
    size_t position;
} Pin;

// It goes backwards, so that what a view needs is known before the tensor under it is reached.
typedef struct Search {
    Graph *graph;
    size_t next_update;  // of any tensor that several roots may name: a position, from 1
    Pin pins[MOST_PINS]; // the nearest first
} Search;

bool node_is_view(const Graph *graph, const Node *node) {
    return graph->planner->plan->tuned && node->op && node->op->fusion == FUSION_VIEW &&
           !wire_is_scalar(node->in[0]) && !wire_is_scalar(node->out[0]);
}

bool node_may_update_in_place(const Node *node) {
    if (!node->op || !(node->op->traits & (OP_UPDATES | OP_APPENDS)) || node->is_faulty ||
        node->in[0]->constant || wire_is_scalar(node->in[0])) {
        return false;
    }
    const Tensor *result = &node->out[0]->tensor;
    if (node->op->traits & OP_UPDATES) {
        return !node->is_static || tensor_bytes(result) >= SMALLEST_SHARED;
    }
    // A tensor that keeps growing has no fixed size, and grows along its outermost axis.
    int axis = 0;
    while (axis < result->rank - 1 && result->dims[axis] == 1) {
        axis++;
    }
    return !dim_is_known(result->dims[axis]) && tensors_agree(&node->in[0]->tensor, result);
}

bool node_may_share_parts(const Node *node) {
    bool may = false;
    for (int i = 0; i < node->out_count; i++) {
        may |= node->out[i]->sharing != SHARE_NEVER;
    }
    return may;
}

static bool may_reshape(const Graph *graph, const Node *node) {
    return node_is_view(graph, node) || (node->op && node->op->traits & OP_BROADCASTS &&
                                         !tensor_is_static(&node->in[0]->tensor));
}

static bool may_give_parts(const Graph *graph, const Node *node) {
    return graph->planner->plan->tuned && node->op && node->op->find_part && !node->is_faulty &&
           !wire_is_scalar(node->in[0]) && !wire_is_scalar(node->out[0]);
}

static bool is_small(const Tensor *tensor) {
    return tensor_is_static(tensor) && tensor_bytes(tensor) < SMALLEST_SHARED;
}

static bool is_computed(const Wire *wire) { return wire->producer && wire->producer->op; }

static void find_roots(const Graph *graph) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        for (int k = 0; k < node->in_count; k++) {
            Wire *wire = node->in[k];
            wire->root = wire->root ? wire->root : wire;
            wire->root->is_stored |= !node->op;
        }
        bool may_share = may_reshape(graph, node) || may_give_parts(graph, node);
        for (int k = 0; k < node->out_count; k++) {
            node->out[k]->root = may_share ? node->in[0]->root : node->out[k];
        }
    }
}

// Parameters, fields and the contents of references may all be one tensor.
static size_t *next_update_of(Search *search, const Wire *wire) {
    Wire *root = wire->root;
    bool is_distinct = (is_computed(root) || root->constant) && !root->is_stored;
    return is_distinct ? &root->next_update : &search->next_update;
}

// Whether the node's operand may live until `last_use`.
static bool pin_operand(Search *search, const Node *node, size_t last_use) {
    const Wire *operand = node->in[0];
    const Tensor *storage = &operand->root->tensor;
    bool is_free = !is_computed(operand->root) || last_use <= operand->last_use ||
                   last_use <= node->position + 1 ||
                   (tensor_is_static(storage) && tensor_bytes(storage) <= LARGEST_FREELY_PINNED);
    for (int i = 0; i < MOST_PINS; i++) {
        is_free |= search->pins[i].root == operand->root;
    }
    const Pin *farthest = &search->pins[MOST_PINS - 1];
    if (is_free || (farthest->root && farthest->position < last_use)) {
        return is_free;
    }
    memmove(search->pins + 1, search->pins, (MOST_PINS - 1) * sizeof(Pin));
    search->pins[0] = (Pin){operand->root, node->position};
    return true;
}

static Sharing choose_sharing(Search *search, const Node *node, const Wire *part) {
    const Tensor *operand = &node->in[0]->tensor;
    size_t update = *next_update_of(search, part);
    if (!part->escapes && (!update || update > part->last_use + 1) &&
        pin_operand(search, node, part->last_use)) {
        return SHARE_ALWAYS;
    }
    bool is_minor = node->is_static && part->tensor.count < operand->count - part->tensor.count;
    return is_minor ? SHARE_NEVER : SHARE_IF_LARGE;
}

static int64_t find_part(Graph *graph, const Node *node) {
    Arena mark = graph->context->scratch;
    OpCall call = node_call(graph, node);
    int64_t start = graph->failed ? NOT_CONTIGUOUS : node->op->find_part(&call);
    graph->failed |= graph->context->status.code != STATUS_OK;
    arena_rewind(&graph->context->scratch, mark);
    return start;
}

// Gives the last use of any result that is sure to keep the operand alive.
static size_t share_parts(Search *search, Node *node) {
    int64_t start = find_part(search->graph, node);
    size_t last_use = node->position;
    if (start == NOT_CONTIGUOUS) {
        return last_use;
    }
    node->is_elided = node->is_static && dim_is_known(start);
    for (int i = 0; i < node->out_count; i++) {
        Wire *part = node->out[i];
        part->sharing = choose_sharing(search, node, part);
        node->is_elided &= part->sharing == SHARE_ALWAYS && !part->is_boxed;
    }
    for (int i = 0; i < node->out_count; i++) {
        Wire *part = node->out[i];
        if (node->is_elided) {
            part->base = node->in[0];
            part->offset = (size_t)start * dtype_size(part->tensor.dtype);
            start += part->tensor.count;
        } else if (is_small(&node->in[0]->tensor) || (node->is_static && is_small(&part->tensor))) {
            part->sharing = SHARE_NEVER;
        } else if (part->sharing != SHARE_NEVER) {
            part->is_boxed = node->in[0]->is_boxed = true;
        }
        node->in[0]->part_escapes |=
            part->sharing != SHARE_NEVER && (part->escapes || part->part_escapes);
        if (part->sharing == SHARE_ALWAYS && part->last_use > last_use) {
            last_use = part->last_use;
        }
    }
    return last_use;
}

// Gives the position until which the node's first operand must live.
static size_t share_operand(Search *search, Node *node) {
    if (may_give_parts(search->graph, node)) {
        return share_parts(search, node);
    }
    if (!may_reshape(search->graph, node)) {
        return node->position;
    }
    Wire *view = node->out[0];
    node->in[0]->escapes |= view->escapes;
    node->in[0]->part_escapes |= view->part_escapes;
    node->in[0]->is_boxed |= view->is_boxed;
    node->is_elided = !view->is_boxed && node_is_view(search->graph, node);
    view->base = node->is_elided ? node->in[0] : NULL;
    return view->last_use;
}

static void note_node(Search *search, Node *node) {
    for (int i = 0; i < node->out_count; i++) {
        Wire *wire = node->out[i];
        wire->is_boxed |= !node->is_static || tensor_bytes(&wire->tensor) > LARGEST_IN_WORKSPACE;
        wire->last_use = wire->last_use > node->position ? wire->last_use : node->position;
    }
    if (node_may_update_in_place(node)) {
        node->in[0]->escapes = node->in[0]->is_boxed = node->out[0]->is_boxed = true;
        *next_update_of(search, node->in[0]) = node->position + 1;
    }
    size_t first_operand_use = share_operand(search, node);
    for (int i = 0; i < node->in_count; i++) {
        Wire *wire = node->in[i];
        size_t use = i ? node->position : first_operand_use;
        wire->feeds_operator |= node->op != NULL;
        wire->escapes |= !node->op || (wire->producer && wire->producer->block != node->block);
        wire->is_boxed |= wire->escapes;
        wire->last_use = wire->last_use > use ? wire->last_use : use;
    }
}

void graph_find_views(Graph *graph) {
    find_roots(graph);
    Search search = {graph};
    for (size_t i = graph->nodes.count; i-- > 0;) {
        note_node(&search, graph->nodes.items[i]);
    }
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        for (int k = 0; k < node->out_count; k++) {
            wire_skip_base(node->out[k]);
        }
    }
}
