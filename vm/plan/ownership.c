#include "vm/plan/ownership.h"

#include "vm/bytecode/opcode.h"
#include "vm/plan/planner.h"

// How many nodes are searched before a branch and before a write, which keeps planning linear.
enum { NODES_BEFORE_BRANCH = 64, NODES_BEFORE_WRITE = 256, MAX_ALIASES = 8 };

// Nodes are listed with each true arm before its false arm, and ranked the other way round. One
// node can run after another only if it is later in both orders. So, going backwards through the
// list, a value is still needed if a use that was seen has a higher rank.
typedef struct Liveness {
    Graph *graph;
    Handover *handovers;
    size_t *position_at;  // for each instruction that is a target
    size_t *ranks;        // for each node, from 1
    size_t *branch_of;    // for the first node of a false arm: its branch's position, from 1
    uint64_t *dead_masks; // for each branch: the result of `find_dead_holders` in its false arm
    // The highest rank so far, by register: of any use, and of one that needs all its fields.
    size_t *uses;
    size_t *whole_uses;
    Map field_uses;
} Liveness;

static size_t target_of(const Liveness *liveness, const Node *node) {
    return liveness->position_at[liveness->graph->function->instructions[node->pc].index];
}

static bool rank_nodes(Liveness *liveness) {
    Graph *graph = liveness->graph;
    Node **nodes = graph->nodes.items;
    size_t count = graph->nodes.count;
    size_t *jumps_awaited = arena_new(&graph->arena, count, sizeof(size_t));
    size_t *ready = jumps_awaited ? arena_new(&graph->arena, count, sizeof(size_t)) : NULL;
    if (!ready) {
        return false;
    }
    for (size_t i = 0, pc = 0; i < count; i++) {
        for (; pc <= nodes[i]->pc; pc++) {
            liveness->position_at[pc] = i;
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (nodes[i]->opcode == OPCODE_JUMP) {
            jumps_awaited[target_of(liveness, nodes[i])]++;
        }
    }
    for (size_t ready_count = 1, rank = 1; ready_count; rank++) {
        size_t at = ready[--ready_count];
        const Node *node = nodes[at];
        liveness->ranks[at] = rank;
        if (!opcode_ends_block(node->opcode)) {
            ready[ready_count++] = at + 1;
        }
        if (node->opcode == OPCODE_BRANCH) {
            liveness->branch_of[target_of(liveness, node)] = at + 1;
        }
        if (node->opcode == OPCODE_BRANCH ||
            (node->opcode == OPCODE_JUMP && !--jumps_awaited[target_of(liveness, node)])) {
            ready[ready_count++] = target_of(liveness, node);
        }
    }
    return true;
}

// Returns whether it is the last.
static bool note_use(size_t *highest_rank, size_t rank) {
    bool is_last = *highest_rank < rank;
    *highest_rank = is_last ? rank : *highest_rank;
    return is_last;
}

static bool is_releasable(const Wire *wire) {
    return wire->slot.home == HOME_OBJECT && !wire->is_pinned && !wire->constant;
}

static bool reads_field(const Node *node) {
    return node->opcode == OPCODE_PROJECT || node->opcode == OPCODE_FIELD;
}

static bool note_field_use(Liveness *liveness, const Node *node, size_t at) {
    Graph *graph = liveness->graph;
    const Instruction *instruction = &graph->function->instructions[node->pc];
    size_t key[] = {node->in[0]->slot.index,
                    node->opcode == OPCODE_FIELD ? instruction->field : instruction->index};
    MapEntry *entry = map_insert(&graph->arena, &liveness->field_uses, key, sizeof key);
    if (entry) {
        size_t rank = liveness->ranks[at];
        liveness->handovers[at].takes_field =
            note_use(&entry->index, rank) && liveness->whole_uses[key[0]] < rank;
    }
    return entry;
}

// Only the last of a node's mentions of a wire may take its value, so this too runs backwards.
static bool note_uses(Liveness *liveness, size_t at) {
    const Node *node = liveness->graph->nodes.items[at];
    bool *is_last_use = arena_new(&liveness->graph->arena, (size_t)node->in_count, sizeof(bool));
    liveness->handovers[at].is_last_use = is_last_use;
    if (!is_last_use || node->is_elided) {
        return is_last_use;
    }
    bool needs_fields =
        !reads_field(node) && node->opcode != OPCODE_IS && node->opcode != OPCODE_FAIL;
    for (int i = node->in_count - 1; i >= 0; i--) {
        const Wire *wire = node->in[i]->base ? node->in[i]->base : node->in[i];
        if (is_releasable(wire)) {
            is_last_use[i] = note_use(&liveness->uses[wire->slot.index], liveness->ranks[at]);
            note_use(&liveness->whole_uses[wire->slot.index],
                     needs_fields ? liveness->ranks[at] : 0);
        }
    }
    return !reads_field(node) || !is_releasable(node->in[0]) ||
           node->out[0]->slot.home != HOME_OBJECT || note_field_use(liveness, node, at);
}

// The wire that the node leaves holding what another wire holds too, or NULL.
static Wire *second_holder(const Graph *graph, const Node *node) {
    Wire *holder = NULL;
    if (reads_field(node) && node->out[0]->slot.home == HOME_OBJECT) {
        holder = node->in[0];
    } else if (node->opcode == OPCODE_TUPLE || node->opcode == OPCODE_CONSTRUCT ||
               node->opcode == OPCODE_CLOSURE || node_is_view(graph, node)) {
        holder = node->out[0];
    }
    return holder && is_releasable(holder) ? holder : NULL;
}

// Bit i stands for the node that is i + 1 before the branch.
static uint64_t find_dead_holders(const Liveness *liveness, size_t branch, size_t arm) {
    uint64_t mask = 0;
    for (size_t i = 0; i < NODES_BEFORE_BRANCH && i < branch; i++) {
        const Wire *holder =
            second_holder(liveness->graph, liveness->graph->nodes.items[branch - 1 - i]);
        mask |= (uint64_t)(holder && liveness->uses[holder->slot.index] < liveness->ranks[arm])
                << i;
    }
    return mask;
}

static bool add_once(Graph *graph, WireList *list, Wire *wire) {
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i] == wire) {
            return true;
        }
    }
    return ARRAY_PUSH(&graph->arena, list, wire);
}

static bool release_holders(const Liveness *liveness, size_t branch, size_t arm, uint64_t mask) {
    Graph *graph = liveness->graph;
    for (; mask; mask &= mask - 1) {
        const Node *node = graph->nodes.items[branch - 1 - (size_t)__builtin_ctzll(mask)];
        if (!add_once(graph, &liveness->handovers[arm].released, second_holder(graph, node))) {
            return false;
        }
    }
    return true;
}

static bool note_start_of_arm(Liveness *liveness, size_t at) {
    if (liveness->branch_of[at]) {
        size_t branch = liveness->branch_of[at] - 1;
        liveness->dead_masks[branch] = find_dead_holders(liveness, branch, at);
    }
    const Node *previous = at ? liveness->graph->nodes.items[at - 1] : NULL;
    if (!previous || previous->opcode != OPCODE_BRANCH) {
        return true;
    }
    uint64_t if_true = find_dead_holders(liveness, at - 1, at);
    uint64_t if_false = liveness->dead_masks[at - 1];
    return release_holders(liveness, at - 1, at, if_true & ~if_false) &&
           release_holders(liveness, at - 1, target_of(liveness, previous), if_false & ~if_true);
}

// Without optimisation, even the tuple that is written for an operator is made, and never read.
// Nor need all the parts of a split be read.
static bool release_if_unused(const Liveness *liveness, size_t at) {
    const Node *node = liveness->graph->nodes.items[at];
    bool holds =
        node->opcode == OPCODE_TUPLE || node->opcode == OPCODE_REF_READ || reads_field(node);
    bool done = true;
    for (int i = 0; done && i < node->out_count; i++) {
        Wire *wire = node->out[i];
        done = !(holds || wire->sharing != SHARE_NEVER) || !is_releasable(wire) ||
               liveness->uses[wire->slot.index] ||
               ARRAY_PUSH(&liveness->graph->arena, &liveness->handovers[at + 1].released, wire);
    }
    return done;
}

// Whether control may leave, or go to code that could read a reference of the caller's.
static bool is_opaque(const Node *node) {
    bool is_opaque = node->opcode == OPCODE_CALL_VALUE || node->opcode > OPCODE_JUMP;
    for (int i = 0; node->opcode == OPCODE_CALL && i < node->in_count; i++) {
        const Wire *wire = node->in[i];
        is_opaque |= wire->type && !wire->type->is_plain;
    }
    return is_opaque;
}

// Going backwards from a write, whether the reference cannot be empty before this node.
static bool needs_content(const Node *node, Wire *const *references, size_t count) {
    bool reads = node->opcode == OPCODE_REF_READ;
    bool needs = is_opaque(node) || (reads && count > MAX_ALIASES) ||
                 ((reads || node->opcode == OPCODE_REF_WRITE) && node->in[0] == references[0]);
    for (size_t i = 0; i < count; i++) {
        needs |= references[i]->producer == node;
    }
    return needs;
}

// Empties the reference as early as it can, if an update may run between then and the write.
static bool vacate_before(Graph *graph, Handover *handovers, size_t write) {
    Wire *references[MAX_ALIASES + 1] = {graph->nodes.items[write]->in[0]};
    size_t count = 1;
    size_t start = write;
    size_t count_at_start = 1;
    bool may_update = false;
    int depth = 0; // in conditionals that end before the write
    for (size_t at = write; at-- > 0 && write - at <= NODES_BEFORE_WRITE;) {
        const Node *node = graph->nodes.items[at];
        depth += (node->opcode == OPCODE_JOIN) - (node->opcode == OPCODE_BRANCH);
        if (depth < 0 || (!depth && node->opcode == OPCODE_JUMP) ||
            needs_content(node, references, count)) {
            break;
        }
        if (node->opcode == OPCODE_REF_READ) {
            references[count++] = node->in[0];
        }
        may_update |= node->opcode == OPCODE_CALL || node_may_update_in_place(node);
        if (may_update && !depth) {
            start = at;
            count_at_start = count;
        }
    }
    if (start == write) {
        return true;
    }
    Wire **kept = arena_copy(&graph->arena, references, count_at_start, sizeof(Wire *));
    Vacancy vacancy = {{kept, count_at_start}, handovers[start].vacancies};
    handovers[start].vacancies =
        kept ? arena_copy(&graph->arena, &vacancy, 1, sizeof vacancy) : NULL;
    return handovers[start].vacancies;
}

static bool allocate(Arena *arena, size_t count, size_t **out_items) {
    *out_items = arena_new(arena, count, sizeof(size_t));
    return *out_items;
}

Handover *graph_find_handovers(Graph *graph, const Routine *routine) {
    Arena *arena = &graph->arena;
    size_t count = graph->nodes.count;
    Liveness liveness = {graph, arena_new(arena, count, sizeof(Handover))};
    liveness.dead_masks = liveness.handovers ? arena_new(arena, count, sizeof(uint64_t)) : NULL;
    bool done = liveness.dead_masks &&
                allocate(arena, graph->function->instruction_count, &liveness.position_at) &&
                allocate(arena, count, &liveness.ranks) &&
                allocate(arena, count, &liveness.branch_of) &&
                allocate(arena, routine->boxed_end, &liveness.uses) &&
                allocate(arena, routine->boxed_end, &liveness.whole_uses) && rank_nodes(&liveness);
    for (size_t at = count; done && at-- > 0;) {
        const Node *node = graph->nodes.items[at];
        bool writes_object =
            node->opcode == OPCODE_REF_WRITE && node->in[1]->slot.home == HOME_OBJECT;
        done = note_uses(&liveness, at) && note_start_of_arm(&liveness, at) &&
               release_if_unused(&liveness, at) &&
               (!writes_object || vacate_before(graph, liveness.handovers, at));
    }
    return done ? liveness.handovers : NULL;
}
