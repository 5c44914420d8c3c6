// Memory planning: decides where each value lives. A tensor of known size that only operators of
// its own block read gets an offset in the VM's workspace; anything else gets a register.
#include "vm/plan/planner.h"

// Larger tensors are allocated by their own step, so that a failure names the operator.
static const size_t LARGEST_IN_WORKSPACE = (size_t)256 << 20;

// Copying a smaller tensor within the workspace is faster than giving it an object to update.
enum { SMALLEST_UPDATED_IN_PLACE = 1024 };

// More gaps than this are forgotten, which keeps placement linear.
enum { MAX_GAPS = 32 };

typedef struct Gap {
    size_t start;
    size_t end;
} Gap;

typedef struct Workspace {
    Gap gaps[MAX_GAPS];
    int gap_count;
    size_t size;
} Workspace;

// Best fit, or else the end of the workspace, which a gap may already reach.
static size_t claim(Workspace *workspace, size_t size) {
    Gap *best = NULL;
    Gap *last = NULL;
    for (Gap *gap = workspace->gaps; gap < workspace->gaps + workspace->gap_count; gap++) {
        size_t room = gap->end - gap->start;
        best = room >= size && (!best || room < best->end - best->start) ? gap : best;
        last = gap->end == workspace->size ? gap : last;
    }
    best = best ? best : last;
    size_t start = best ? best->start : workspace->size;
    if (best) {
        best->start += size;
        if (best->start >= best->end) {
            *best = workspace->gaps[--workspace->gap_count];
        }
    }
    workspace->size = start + size > workspace->size ? start + size : workspace->size;
    return start;
}

static void give_up(Workspace *workspace, Gap freed) {
    for (int i = workspace->gap_count - 1; i >= 0; i--) {
        Gap gap = workspace->gaps[i];
        if (gap.end == freed.start || gap.start == freed.end) {
            freed =
                gap.end == freed.start ? (Gap){gap.start, freed.end} : (Gap){freed.start, gap.end};
            workspace->gaps[i] = workspace->gaps[--workspace->gap_count];
        }
    }
    if (workspace->gap_count < MAX_GAPS) {
        workspace->gaps[workspace->gap_count++] = freed;
    }
}

static size_t footprint(const Wire *wire) {
    return (size_t)round_up(max_int((int64_t)tensor_bytes(&wire->tensor), 1), CACHE_LINE);
}

static bool is_scalar(const Wire *wire) { return wire->is_tensor && wire->tensor.rank == 0; }

bool node_is_view(const Graph *graph, const Node *node) {
    return graph->planner->plan->tuned && node->op && node->op->fusion == FUSION_VIEW &&
           !is_scalar(node->in[0]) && !is_scalar(node->out[0]);
}

bool node_may_update_in_place(const Node *node) {
    if (!node->op || !(node->op->traits & (OP_UPDATES | OP_APPENDS)) || node->is_faulty ||
        node->in[0]->constant || is_scalar(node->in[0])) {
        return false;
    }
    const Tensor *result = &node->out[0]->tensor;
    if (node->op->traits & OP_UPDATES) {
        return !node->is_static || tensor_bytes(result) >= SMALLEST_UPDATED_IN_PLACE;
    }
    // A tensor that keeps growing has no fixed size, and grows along its outermost axis.
    int axis = 0;
    while (axis < result->rank - 1 && result->dims[axis] == 1) {
        axis++;
    }
    return !dim_is_known(result->dims[axis]) && tensors_agree(&node->in[0]->tensor, result);
}

// Works backwards, so that what a view needs is known before the tensor under it is reached.
static void find_lifetimes(Graph *graph) {
    for (size_t i = graph->nodes.count; i-- > 0;) {
        Node *node = graph->nodes.items[i];
        for (int k = 0; k < node->out_count; k++) {
            Wire *wire = node->out[k];
            wire->is_boxed |=
                !node->is_static || tensor_bytes(&wire->tensor) > LARGEST_IN_WORKSPACE;
            wire->last_use = wire->last_use > i ? wire->last_use : i;
        }
        if (node_may_update_in_place(node)) {
            node->in[0]->is_boxed = node->out[0]->is_boxed = true;
        }
        size_t last_use = i;
        if (node_is_view(graph, node) && node->out[0]->is_boxed) {
            node->in[0]->is_boxed = true;
        } else if (node_is_view(graph, node)) {
            node->out[0]->base = node->in[0];
            last_use = node->out[0]->last_use;
        }
        for (int k = 0; k < node->in_count; k++) {
            Wire *wire = node->in[k];
            wire->feeds_operator |= node->op != NULL;
            wire->is_boxed |= !node->op || (wire->producer && wire->producer->block != node->block);
            wire->last_use = wire->last_use > last_use ? wire->last_use : last_use;
        }
    }
}

static void give_register(Wire *wire, uint32_t index) {
    wire->slot = (Slot){.home = is_scalar(wire) ? HOME_SCALAR : HOME_OBJECT, .index = index};
}

static uint32_t count_boxed_results(const Graph *graph) {
    uint32_t count = 0;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        for (int k = 0; k < node->out_count; k++) {
            count += node->out[k]->is_boxed && !is_scalar(node->out[k]);
        }
    }
    return count;
}

static void place_results(const Node *node, Routine *routine, Workspace *workspace) {
    for (int i = 0; i < node->out_count; i++) {
        Wire *wire = node->out[i];
        if (wire->base) {
            wire->base = wire->base->base ? wire->base->base : wire->base;
        } else if (wire->is_boxed || is_scalar(wire)) {
            give_register(wire, is_scalar(wire) ? routine->register_count++ : routine->boxed_end++);
        } else {
            wire->slot = (Slot){.home = HOME_WORKSPACE, .index = claim(workspace, footprint(wire))};
        }
    }
}

static void free_finished(Wire *const *wires, int count, size_t position, Workspace *workspace) {
    for (int i = 0; i < count; i++) {
        Wire *wire = wires[i]->base ? wires[i]->base : wires[i];
        if (wire->slot.home == HOME_WORKSPACE && wire->last_use == position) {
            give_up(workspace, (Gap){wire->slot.index, wire->slot.index + footprint(wire)});
            wire->last_use = SIZE_MAX; // a node may read it twice
        }
    }
}

bool graph_place(Graph *graph, Routine *routine, size_t **out_workspace_sizes) {
    size_t *sizes = arena_new(&graph->arena, (size_t)graph->origin.block + 1, sizeof *sizes);
    if (!sizes) {
        return false;
    }
    routine->register_count = routine_input_count(routine);
    for (uint32_t i = 0; i < routine->register_count; i++) {
        give_register(graph->inputs[i], i);
        graph->inputs[i]->is_pinned = i >= routine->parameter_count;
    }
    find_lifetimes(graph);
    routine->boxed_end = routine->register_count;
    routine->register_count += count_boxed_results(graph);
    Workspace workspace = {0};
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        if (i && node->block != graph->nodes.items[i - 1]->block) {
            workspace = (Workspace){0};
        }
        place_results(node, routine, &workspace);
        free_finished(node->in, node->in_count, i, &workspace);
        free_finished(node->out, node->out_count, i, &workspace);
        sizes[node->block] = workspace.size;
    }
    *out_workspace_sizes = sizes;
    return true;
}
