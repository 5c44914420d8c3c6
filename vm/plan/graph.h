// A function as a graph, and the interface through which operators' lowerings rewrite it.
#pragma once

#include "vm/plan/plan.h"

typedef struct Graph Graph;
typedef struct Node Node;
typedef struct Planner Planner;

// A value. A tensor's known dimensions are certain: the planner derived them, or the VM checks
// them.
typedef struct Wire {
    Node *producer; // NULL for parameters, captures and constants
    bool is_tensor;
    Tensor tensor; // has data if it is a constant
    TensorObject *constant;
    const Type *type; // as declared, if it does not come from an operator
    uint32_t uses;
    struct Wire *channels_last; // its transpose, once a lowering has needed that
    // The rest belongs to the passes that follow lowering.
    uint32_t uses_in_group;
    struct Wire *base;  // the wire whose memory this view shares, if it needs no object of its own
    struct Wire *whole; // the outermost concatenation that it is written into
    size_t offset;      // in either of those, in bytes
    struct Wire *root;  // what it may be a view of, through any others; or itself
    size_t next_update; // of a root, while its views are chosen: a position, from 1
    Sharing sharing;
    bool is_stored; // of a root: it is put where other wires may come from
    bool escapes;   // it, or a reshape of it, leaves its block's operators or is updated in place
    bool part_escapes; // a view of some of it does, and keeps all its memory
    bool needs_dense_rows;
    bool has_parts; // it is the `whole` of some
    bool is_boxed;
    bool feeds_operator;
    bool is_pinned; // its register stays set until the routine ends
    size_t last_use;
    Slot slot;
} Wire;

// What a tuned operator offers the planner, through `Node.tuning`.
typedef struct Tuning {
    // Takes on the work of `consumer`, the only user of `head`'s result, by changing `head`'s state
    // and adding operands to it. Returns false, having changed nothing, to decline.
    bool (*absorb)(Graph *graph, Node *head, const Node *consumer);
    // Settles the state, once nothing more will be absorbed.
    bool (*finish)(Graph *graph, Node *node);
    bool takes_epilogue; // its kernel honours `OpCall.epilogue`
} Tuning;

struct Node {
    Opcode opcode;
    uint32_t pc; // of the instruction that it stands for
    uint32_t site;
    uint32_t block; // nodes of one block run together, with no call or jump among them
    size_t position;
    Wire **in;
    int in_count;
    Wire **out;
    int out_count;
    bool is_dead;
    const Routine *routine; // closures and direct calls
    // Operators.
    const Op *op;
    const char *name; // set once it stands for more than its operator: "nn.dense+add"
    const Attr *attrs;
    void *state;
    const Tuning *tuning;
    bool is_static; // its rule need not run again
    bool is_faulty; // its rule already fails, which it must do again when it is reached
    // It widens or dequantises weights, and is folded only if no lowering takes them as stored.
    bool is_deferred;
    bool is_elided;  // its results are in place already, so it needs no step
    bool is_fusible; // elementwise, and cannot fail on its values
    ElementKernel element_kernel;
};

// Rewrites a node, whose rule has accepted it, into others, and gives a wire for each of its
// results. Leaving `results[0]` NULL declines: what was added meanwhile is dropped as unused.
typedef void Lower(Graph *graph, const Node *node, Wire **results);

struct Lowerings {
    Lower *by_id[OP_ID_COUNT];
    Lower *elementwise; // for the fusible operators that have none of their own
    // Fuses other groups of operators, before the elementwise ones fuse alone.
    void (*fuse_groups)(Graph *graph);
    // If the node ends an activation that uses a tuned operator's result twice, has that operator
    // take on its work, drops the nodes between the two, and returns the operator.
    Node *(*absorb_gate)(Graph *graph, Node *join);
};

struct Graph {
    Planner *planner;
    Context *context;
    Arena arena; // released when the routine is planned
    Arena *kept; // the plan's: for attributes and states
    const Function *function;
    Wire **inputs; // the parameters, the captures and the running closure
    Wire **registers;
    ARRAY(Node *) nodes;
    Node origin; // where new nodes come from
    bool failed; // planning cannot go on, and the status says why
};

// These accept NULL operands and return NULL for them, when the operator's rule refuses, and when
// planning has failed, so a lowering checks only its last result. Constant operands are folded.

// Adds an operator with one result, through its own lowering.
Wire *graph_call(Graph *graph, OpId id, Wire *const *in, int in_count, const NamedAttr *attrs);

// The same for any descriptor.
Wire *graph_apply(Graph *graph, const Op *op, Wire *const *in, int in_count,
                  const NamedAttr *attrs);

// Adds a node's operator again, through its lowering, with another first operand.
Wire *graph_repeat(Graph *graph, const Node *node, Wire *first);

// Adds an operator with one result as it is. `attrs` and `state` must be in the `kept` arena.
Wire *graph_add(Graph *graph, const Op *op, const Attr *attrs, void *state, Wire *const *in,
                int in_count);

// Takes over the reference.
Wire *graph_constant(Graph *graph, TensorObject *tensor);

// Zeroed memory that lasts as long as the plan.
void *graph_keep(Graph *graph, size_t count, size_t item_size);

// The node's attributes, kept, for a lowering to change.
Attr *graph_copy_attrs(Graph *graph, const Node *node);

bool graph_add_operand(Graph *graph, Node *node, Wire *wire);

// Lets the node's operand go, which its state has made needless. Those after it move down.
void graph_drop_operand(Node *node, int index);

// The producer, if the wire is the result of an operator with this id.
const Node *wire_made_by(const Wire *wire, OpId id);

// The constant that the wire is, or that a deferred cast widens to it; otherwise NULL.
Wire *wire_stored_constant(const Wire *wire);

// Folds the wire now, if it is the result of a deferred node. A product's or a convolution's
// lowering gets deferred dequantising as it is, and settles what it cannot use.
void graph_settle(Graph *graph, Wire *wire);

// The node as a call on what is known, for reading attributes and geometry.
OpCall node_call(Graph *graph, const Node *node);

// Whether weights may take so many more bytes in a faster form. A plan has a small budget.
bool graph_may_widen(Graph *graph, size_t bytes);

// Weights that the packer makes from a constant once the whole module is planned. Equal recipes,
// compared as bytes, share one copy.
const PackedWeights *graph_pack(Graph *graph, const Wire *source, const Packer *packer,
                                const void *recipe, size_t recipe_size, size_t packed_size);
