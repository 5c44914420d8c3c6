#include "vm/plan/graph.h"

#include "vm/op/authoring.h"
#include "vm/plan/planner.h"

// A constant may grow this much by folding: enough to widen bytes to floats, or to fill in a mask.
enum { FOLD_GROWTH = 4, FOLD_ALLOWANCE = 1 << 20 };

static void *checked(Graph *graph, void *memory) {
    graph->failed |= !memory;
    return memory;
}

void *graph_keep(Graph *graph, size_t count, size_t item_size) {
    return checked(graph, arena_new(graph->kept, count, item_size));
}

Wire *graph_wire(Graph *graph, const Type *type) {
    Wire *wire = checked(graph, arena_new(&graph->arena, 1, sizeof *wire));
    if (wire && type) {
        wire->type = type;
        wire->is_tensor = type->kind == TYPE_TENSOR;
        wire->tensor = type->tensor;
    }
    return wire;
}

Wire *graph_constant(Graph *graph, TensorObject *tensor) {
    Planner *planner = graph->planner;
    if (!tensor || !ARRAY_PUSH(&planner->arena, &planner->constants, tensor)) {
        tensor_release(tensor);
        return checked(graph, NULL);
    }
    Wire *wire = graph_wire(graph, NULL);
    if (wire) {
        *wire = (Wire){.is_tensor = true, .tensor = tensor->tensor, .constant = tensor};
    }
    return wire;
}

Node *graph_node(Graph *graph, Opcode opcode, Wire *const *in, int in_count) {
    for (int i = 0; i < in_count; i++) {
        if (!in[i]) {
            return NULL;
        }
    }
    Node *node = graph->failed ? NULL : arena_copy(&graph->arena, &graph->origin, 1, sizeof *node);
    if (!checked(graph, node)) {
        return NULL;
    }
    node->opcode = opcode;
    node->in_count = in_count;
    node->in = arena_copy(&graph->arena, in, (size_t)in_count, sizeof(Wire *));
    return checked(graph, node->in) ? node : NULL;
}

bool graph_append(Graph *graph, Node *node) {
    for (int i = 0; i < node->out_count; i++) {
        node->out[i]->producer = node;
    }
    graph->failed |= !ARRAY_PUSH(&graph->arena, &graph->nodes, node);
    return !graph->failed;
}

Attr *graph_copy_attrs(Graph *graph, const Node *node) {
    return checked(graph, arena_copy(graph->kept, node->attrs, (size_t)schema_size(node->op->attrs),
                                     sizeof(Attr)));
}

bool graph_add_operand(Graph *graph, Node *node, Wire *wire) {
    Wire **in =
        checked(graph, arena_new(&graph->arena, (size_t)node->in_count + 1, sizeof(Wire *)));
    if (in) {
        memcpy(in, node->in, (size_t)node->in_count * sizeof(Wire *));
        in[node->in_count++] = wire;
        node->in = in;
        wire->uses++;
    }
    return in;
}

void graph_drop_operand(Node *node, int index) {
    node->in[index]->uses--;
    node->in_count--;
    memmove(node->in + index, node->in + index + 1,
            (size_t)(node->in_count - index) * sizeof(Wire *));
}

const Node *wire_made_by(const Wire *wire, OpId id) {
    const Node *producer = wire ? wire->producer : NULL;
    bool matches = producer && producer->op && !producer->is_faulty && producer->op->id == id;
    return matches ? producer : NULL;
}

static Node *deferred_producer(const Wire *wire) {
    return wire->producer && wire->producer->is_deferred ? wire->producer : NULL;
}

static const Node *deferred_cast(const Wire *wire) {
    return deferred_producer(wire) ? wire_made_by(wire, OP_CAST) : NULL;
}

Wire *wire_stored_constant(const Wire *wire) {
    const Node *cast = deferred_cast(wire);
    return cast ? cast->in[0] : wire->constant ? (Wire *)wire : NULL;
}

OpCall node_call(Graph *graph, const Node *node) {
    OpCall call = {.context = graph->context, .op = node->op, .attrs = node->attrs};
    call.state = node->state;
    call.tuned = graph->planner->plan->tuned;
    call.blame = STATUS_RUNTIME;
    size_t count = (size_t)node->in_count + (size_t)node->out_count;
    Tensor *views = checked(graph, arena_new(&graph->context->scratch, count, sizeof *views));
    if (views) {
        call.in = views;
        call.out = views + node->in_count;
        for (; call.in_count < node->in_count; call.in_count++) {
            views[call.in_count] = node->in[call.in_count]->tensor;
        }
        for (; call.out_count < node->out_count; call.out_count++) {
            call.out[call.out_count] = node->out[call.out_count]->tensor;
        }
    }
    return call;
}

// An operator's own failure is not the planner's to report: the code may never be reached.
static void forgive(Graph *graph) {
    if (graph->context->status.code == STATUS_RUNTIME ||
        graph->context->status.code == STATUS_PROGRAM) {
        status_clear(&graph->context->status);
    } else {
        graph->failed = true;
    }
}

static const Type *declared_result(const Type *declared, int index) {
    return declared && declared->kind == TYPE_TUPLE ? declared->items[index] : declared;
}

static bool fits_declaration(const OpCall *call, const Type *declared) {
    bool fits = !declared ||
                (uint32_t)call->out_count == (declared->kind == TYPE_TUPLE ? declared->count : 1);
    for (int i = 0; fits && declared && i < call->out_count; i++) {
        fits = type_admits(declared_result(declared, i), &call->out[i]);
    }
    return fits;
}

// What the rule found and what was declared, together. The VM checks whatever the rule left open.
static Wire *result_wire(Graph *graph, const Tensor *found, const Type *declared) {
    Wire *wire = graph_wire(graph, NULL);
    int64_t *dims = graph_keep(graph, (size_t)found->rank, sizeof *dims);
    if (!wire || !dims) {
        return NULL;
    }
    for (int i = 0; i < found->rank; i++) {
        dims[i] = dim_merge(found->dims[i], declared ? declared->tensor.dims[i] : DIM_ANY);
    }
    if (dims_fault(found->dtype, found->rank, dims)) {
        memcpy(dims, found->dims, (size_t)found->rank * sizeof *dims);
    }
    wire->is_tensor = true;
    wire->tensor = tensor_view(found->dtype, found->rank, dims, NULL);
    return wire;
}

static bool make_results(Graph *graph, Node *node, const OpCall *call, const Type *declared) {
    node->out_count = call->out_count;
    if (node->is_faulty) {
        node->out_count = declared->kind == TYPE_TUPLE ? (int)declared->count : 1;
    }
    node->out = checked(graph, arena_new(&graph->arena, (size_t)node->out_count, sizeof(Wire *)));
    for (int i = 0; !graph->failed && i < node->out_count; i++) {
        const Type *type = declared_result(declared, i);
        node->out[i] = result_wire(graph, node->is_faulty ? &type->tensor : &call->out[i], type);
    }
    return !graph->failed;
}

static bool worth_folding(Graph *graph, const OpCall *call) {
    size_t read = 0;
    for (int i = 0; i < call->in_count; i++) {
        if (call->in[i].data) {
            read += tensor_bytes(&call->in[i]);
        } else if (!(op_operand_spec(call->op, call->in_count, i)->flags & OPERAND_SHAPE_ONLY)) {
            return false;
        }
    }
    size_t room = FOLD_GROWTH * read + FOLD_ALLOWANCE;
    size_t *budget = &graph->planner->folding_budget;
    room = room < *budget ? room : *budget;
    size_t written = 0;
    for (int i = 0; i < call->out_count && written <= room; i++) {
        written += tensor_bytes(&call->out[i]);
    }
    *budget -= written <= room ? written : 0;
    return written <= room;
}

static bool fold(Graph *graph, Node *node, OpCall *call) {
    if (node->op->fusion == FUSION_VIEW && node->in[0]->constant) {
        call->out[0].data = call->in[0].data;
        Object *base = &node->in[0]->constant->object;
        node->out[0] = graph_constant(graph, tensor_share(graph->context, &call->out[0], base));
        return true;
    }
    if (node->state || !worth_folding(graph, call)) {
        return false;
    }
    if (!op_run(call)) {
        forgive(graph);
        return false;
    }
    for (int i = 0; i < call->out_count; i++) {
        node->out[i] = graph_constant(graph, call->owned[i]);
    }
    return true;
}

void graph_settle(Graph *graph, Wire *wire) {
    Node *node = deferred_producer(wire);
    if (!node) {
        return;
    }
    Arena mark = graph->context->scratch;
    OpCall call = node_call(graph, node);
    node->is_deferred = false;
    node->is_dead = !graph->failed && fold(graph, node, &call) && !graph->failed;
    if (node->is_dead) {
        wire->producer = NULL;
        wire->tensor = node->out[0]->tensor;
        wire->constant = node->out[0]->constant;
    }
    node->out[0] = wire;
    arena_rewind(&graph->context->scratch, mark);
}

// Vectors are left out, since lowerings absorb those only as constants.
static bool decodes_weights(const Node *node) {
    enum { FEWEST_HALVES = 4096 };
    OpId id = node->op->id;
    if ((id != OP_CAST && id != OP_DEQUANTIZE) || node->out[0]->tensor.dtype != DTYPE_FLOAT32) {
        return false;
    }
    const Tensor *stored = &node->in[0]->tensor;
    bool decodes = id == OP_CAST ? dtype_in(stored->dtype, HALVES) && stored->count >= FEWEST_HALVES
                                 : dtype_in(stored->dtype, BYTES) && stored->count > 1 &&
                                       tensor_same_dims(stored, &node->out[0]->tensor);
    for (int i = 0; i < node->in_count; i++) {
        decodes &= node->in[i]->constant != NULL;
    }
    for (int i = 0; i < stored->rank; i++) {
        decodes &= stored->dims[i] < stored->count;
    }
    return decodes;
}

// An operator that only moves elements can take them before they are widened.
static bool move_before_cast(Graph *graph, Node *node) {
    const Op *op = node->op;
    const Node *cast = node->in_count ? deferred_cast(node->in[0]) : NULL;
    if (!cast || !(op->traits & OP_MOVES_DATA) || op->operands[0].flags & OPERAND_TUPLE ||
        node->out_count != 1 || node->state) {
        return false;
    }
    Wire *wide = graph_repeat(graph, cast, graph_repeat(graph, node, cast->in[0]));
    node->out[0] = wide ? wide : node->out[0];
    return wide;
}

// Folds the deferred operands that the node has no use for as they are stored.
static void settle_operands(Graph *graph, const Node *node, OpCall *call) {
    bool will_fold = !node->state;
    for (int i = 0; i < node->in_count; i++) {
        will_fold &= node->in[i]->constant || deferred_producer(node->in[i]);
    }
    bool takes_bytes = node->op->id == OP_CONV || node->op->id == OP_PRODUCT;
    for (int i = 0; i < node->in_count; i++) {
        if (will_fold || !(takes_bytes || deferred_cast(node->in[i]))) {
            graph_settle(graph, node->in[i]);
            ((Tensor *)call->in)[i] = node->in[i]->tensor;
        }
    }
}

static Lower *find_lowering(const Graph *graph, const Node *node) {
    const Lowerings *lowerings = graph->planner->module->ops->lowerings;
    Lower *own = lowerings->by_id[node->op->id];
    return own || !node->is_fusible ? own : lowerings->elementwise;
}

// Gives true if the node's results are now other wires.
static bool simplify(Graph *graph, Node *node, OpCall *call, bool lower) {
    node->is_deferred = decodes_weights(node);
    if (node->is_deferred || move_before_cast(graph, node)) {
        return !node->is_deferred;
    }
    settle_operands(graph, node, call);
    if (node->is_static && fold(graph, node, call)) {
        return true;
    }
    if (node->op->fusion == FUSION_VIEW && node->op->shape == shape_like_first) {
        node->out[0] = node->in[0];
        return true;
    }
    Lower *rewrite = lower ? find_lowering(graph, node) : NULL;
    Wire **results =
        rewrite ? arena_new(&graph->arena, (size_t)node->out_count, sizeof(Wire *)) : NULL;
    if (!rewrite || !checked(graph, results)) {
        return false;
    }
    rewrite(graph, node, results);
    for (int i = 0; i < node->out_count; i++) {
        if (!results[i]) {
            return false;
        }
    }
    node->out = results;
    return true;
}

static bool add_operator(Graph *graph, Node *node, const Type *declared, bool lower) {
    OpCall call = node_call(graph, node);
    if (graph->failed) {
        return false;
    }
    if (!((declared || node->state || op_check(&call)) && op_infer(&call))) {
        forgive(graph);
        node->is_faulty = true;
    }
    node->is_faulty = node->is_faulty || !fits_declaration(&call, declared);
    if ((node->is_faulty && !declared) || !make_results(graph, node, &call, declared)) {
        return false;
    }
    if (!node->is_faulty) {
        node->is_static = op_is_static(&call);
        node->is_fusible = call.tuned && node->op->fusion == FUSION_ELEMENTWISE &&
                           node->op->choose(&call, &node->element_kernel);
        if (call.tuned && simplify(graph, node, &call, lower)) {
            return !graph->failed;
        }
    }
    return graph_append(graph, node);
}

Wire **graph_add_operator(Graph *graph, Node *node, const Type *declared, bool lower) {
    Arena mark = graph->context->scratch;
    bool added = add_operator(graph, node, declared, lower);
    arena_rewind(&graph->context->scratch, mark);
    return added ? node->out : NULL;
}

static Wire *add_single(Graph *graph, Node draft, Wire *const *in, bool lower) {
    Node *node = graph_node(graph, OPCODE_OPERATOR, in, draft.in_count);
    if (!node) {
        return NULL;
    }
    node->op = draft.op;
    node->attrs = draft.attrs;
    node->state = draft.state;
    Wire **results = graph_add_operator(graph, node, NULL, lower);
    return results ? results[0] : NULL;
}

Wire *graph_add(Graph *graph, const Op *op, const Attr *attrs, void *state, Wire *const *in,
                int in_count) {
    return add_single(graph, (Node){.op = op, .attrs = attrs, .state = state, .in_count = in_count},
                      in, false);
}

Wire *graph_repeat(Graph *graph, const Node *node, Wire *first) {
    Wire **in =
        checked(graph, arena_copy(&graph->arena, node->in, (size_t)node->in_count, sizeof(Wire *)));
    if (!in) {
        return NULL;
    }
    in[0] = first;
    return add_single(
        graph, (Node){.op = node->op, .attrs = node->attrs, .in_count = node->in_count}, in, true);
}

Wire *graph_apply(Graph *graph, const Op *op, Wire *const *in, int in_count,
                  const NamedAttr *attrs) {
    Node draft = {.op = op, .in_count = in_count};
    draft.attrs = checked(graph, op_attrs(graph->kept, op, attrs));
    return draft.attrs ? add_single(graph, draft, in, true) : NULL;
}

Wire *graph_call(Graph *graph, OpId id, Wire *const *in, int in_count, const NamedAttr *attrs) {
    const Op **op = &graph->planner->operators[id];
    *op = *op ? *op : op_with_id(graph->planner->module->ops, id);
    return graph_apply(graph, *op, in, in_count, attrs);
}

bool graph_may_widen(Graph *graph, size_t bytes) {
    bool may = bytes <= graph->planner->widening_budget;
    graph->planner->widening_budget -= may ? bytes : 0;
    return may;
}

const PackedWeights *graph_pack(Graph *graph, const Wire *source, const Packer *packer,
                                const void *recipe, size_t recipe_size, size_t packed_size) {
    Planner *planner = graph->planner;
    MapEntry *entry =
        checked(graph, map_insert(&planner->arena, &planner->packs, recipe, recipe_size));
    if (!entry || entry->pointer) {
        return entry ? entry->pointer : NULL;
    }
    PackedWeights *weights = graph_keep(graph, 1, sizeof *weights);
    const void *copy = checked(graph, arena_copy(graph->kept, recipe, recipe_size, 1));
    if (graph->failed || !ARRAY_PUSH(graph->kept, &planner->plan->weights, weights)) {
        return checked(graph, NULL);
    }
    const MapEntry *origin =
        map_find(&planner->constant_indices, &source->constant, sizeof(TensorObject *));
    *weights = (PackedWeights){.size = packed_size,
                               packer,
                               copy,
                               object_retain(&source->constant->object),
                               origin ? (uint32_t)origin->index : NO_INDEX};
    entry->pointer = weights;
    return weights;
}

static bool has_effect(const Node *node) {
    switch (node->opcode) {
    case OPCODE_OPERATOR:
        return node->op->traits & OP_IS_RANDOM;
    case OPCODE_TUPLE:
    case OPCODE_PROJECT:
    case OPCODE_CLOSURE:
        return false;
    default:
        return true;
    }
}

void graph_prune(Graph *graph) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        for (int k = 0; k < node->in_count; k++) {
            node->in[k]->uses = 0;
        }
    }
    for (size_t i = graph->nodes.count; i-- > 0;) {
        Node *node = graph->nodes.items[i];
        bool needed = has_effect(node) || !graph->planner->plan->tuned;
        for (int k = 0; k < node->out_count; k++) {
            needed |= node->out[k]->uses > 0;
        }
        node->is_dead |= !needed;
        for (int k = 0; !node->is_dead && k < node->in_count; k++) {
            node->in[k]->uses++;
        }
    }
    size_t count = 0;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        if (!node->is_dead) {
            node->position = count;
            graph->nodes.items[count++] = node;
        }
    }
    graph->nodes.count = count;
}
