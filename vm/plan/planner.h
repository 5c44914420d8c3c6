// The planner's passes, in the order that they run on each routine, and what they share.
#pragma once

#include "vm/plan/graph.h"

// A routine that is still to be planned.
typedef struct Request {
    Routine *routine;
    TensorObject **known; // for each parameter and capture: its constant, or NULL
} Request;

struct Planner {
    Context *context;
    Module *module;
    Plan *plan;
    Arena arena;
    Map routines;         // by function and known constants
    Map packs;            // by recipe
    Map constant_indices; // of the module's constants, by address
    Map bound;            // the addresses of those that are bound to public functions
    ARRAY(Request) requests;
    const Op *operators[OP_ID_COUNT]; // those that were looked up so far

    ARRAY(TensorObject *) constants; // held until the end, so that their addresses can be keys
    size_t folding_budget;           // bytes
    size_t widening_budget;          // bytes
    size_t specialising_budget;      // instructions
};

// The routine for a function that receives these constants, which is planned in its turn. Entries
// of `known` are cleared if the routine will not rely on them.
const Routine *planner_request(Planner *planner, uint32_t function, TensorObject **known);

// Keeps an object for as long as the plan, and retains it.
bool planner_keep(Planner *planner, Object *object);

// Builds the graph from bytecode, folding constants and applying lowerings on the way.
bool graph_lift(Graph *graph, const Request *request);

// Drops the nodes whose results are unused, and counts uses.
void graph_prune(Graph *graph);

// Lets tuned operators absorb their consumers, then fuses runs of elementwise operators.
bool graph_fuse(Graph *graph);

// Finds how long each wire lives, whether it needs an object, and whether it is a view of another.
void graph_find_views(Graph *graph);

// Has operators write their results into the concatenations that read them.
void graph_place_in_joins(Graph *graph);

// Whether its axis and sizes would let any operand be written into this concatenation.
bool join_may_hold_operands(const Node *join);

// Gives every wire a slot, and each block the size of its workspace.
bool graph_place(Graph *graph, Routine *routine, size_t **out_workspace_sizes);

bool graph_emit(Graph *graph, Routine *routine, const size_t *workspace_sizes);

// Building blocks of the passes.
Wire *graph_wire(Graph *graph, const Type *type);
Node *graph_node(Graph *graph, Opcode opcode, Wire *const *in, int in_count);
bool graph_append(Graph *graph, Node *node);

// Adds an operator node, lowered or folded if it can be, and gives its results' wires. `declared`
// is the type that the bytecode gives its result, or NULL.
Wire **graph_add_operator(Graph *graph, Node *node, const Type *declared, bool lower);

static inline const char *node_name(const Node *node) {
    return node->name ? node->name : node->op->name;
}

// Whether an operator is so small that it runs as a STEP_LOOP, which beats fusing it.
bool node_is_short_loop(const Node *node);

// Whether the node's operator and shapes could let its result take over its first operand's memory.
bool node_may_update_in_place(const Node *node);

// Whether the node's result is all of its operand's memory.
bool node_is_view(const Graph *graph, const Node *node);

// Whether any result may become a view of a part of the node's operand when it runs.
bool node_may_share_parts(const Node *node);

// Copying a smaller tensor within the workspace is faster than giving it an object.
enum { SMALLEST_SHARED = 1024 };

// Makes a view of a view refer to the wire under both.
static inline void wire_skip_base(Wire *wire) {
    if (wire->base && wire->base->base) {
        wire->offset += wire->base->offset;
        wire->base = wire->base->base;
    }
}

static inline bool wire_is_scalar(const Wire *wire) {
    return wire->is_tensor && wire->tensor.rank == 0;
}
