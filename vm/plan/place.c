// Memory planning: decides where each value lives. A tensor of known size that only operators of
// its own block read gets an offset in the VM's workspace; anything else gets a register.
#include "vm/plan/planner.h"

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

static void give_register(Wire *wire, uint32_t index) {
    wire->slot = (Slot){.home = wire_is_scalar(wire) ? HOME_SCALAR : HOME_OBJECT, .index = index};
}

static uint32_t count_boxed_results(const Graph *graph) {
    uint32_t count = 0;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        for (int k = 0; k < node->out_count; k++) {
            count += node->out[k]->is_boxed && !wire_is_scalar(node->out[k]);
        }
    }
    return count;
}

static void place_results(const Node *node, Routine *routine, Workspace *workspace) {
    for (int i = 0; i < node->out_count; i++) {
        // A concatenation is placed with the first of its parts.
        Wire *wire = node->out[i]->base ? node->out[i]->base : node->out[i];
        if (wire->constant || wire->slot.home != HOME_NOWHERE) {
            continue;
        }
        if (wire->is_boxed || wire_is_scalar(wire)) {
            give_register(wire,
                          wire_is_scalar(wire) ? routine->register_count++ : routine->boxed_end++);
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
    graph_find_views(graph);
    if (graph->planner->plan->tuned) {
        graph_place_in_joins(graph);
    }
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
    return !graph->failed;
}
