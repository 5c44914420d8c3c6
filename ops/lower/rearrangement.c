// Fuses runs of transposes, reshapes, slices and concatenations, so that they move each element
// once: a channel shuffle, a pixel shuffle, a roll, or the slices that gather pixels into channels.
//
// Views of the operands are carried forwards through the run, and a view of the result backwards.
// Elements are copied where the two meet. Only where they cannot is a value stored in between.
#include "ops/lower/build.h"
#include "ops/lower/lowerings.h"
#include "ops/transform/views.h"
#include "vm/plan/fused.h"
#include "vm/plan/group.h"
#include "vm/plan/planner.h"

// Copying a smaller result twice is faster than running the members' rules.
enum { SMALLEST_FUSED_BYTES = 16 << 10 };

typedef struct Member {
    FusedMember original;
    int operand_count;
    uint8_t operands[MAX_PROGRAM_INPUTS]; // slots: the inputs, and then the members' results
} Member;

typedef struct Rearrangement {
    Op op;
    unsigned dense_inputs; // a bit for each that is read as a shape
    int member_count;
    Member members[];
} Rearrangement;

typedef struct Term {
    Tensor type;
    OpCall call;      // that makes it, unless it is an input
    const View *view; // NULL until its elements can be found in memory
} Term;

static bool is_reshape(const Op *op) {
    return op->fusion == FUSION_VIEW && op->traits & OP_MOVES_DATA && op->id != OP_TRANSPOSE;
}

static bool is_slice(const Op *op) {
    return op->id == OP_STRIDED_SLICE || op->id == OP_DYN_STRIDED_SLICE;
}

// Runs the members' rules, and gives a term for each slot.
static Term *infer_terms(OpCall *call) {
    const Rearrangement *run = call->state;
    Term *terms = op_scratch(call, call->in_count + run->member_count, sizeof *terms);
    for (int i = 0; terms && i < call->in_count; i++) {
        terms[i].type = call->in[i];
    }
    for (int i = 0; terms && i < run->member_count; i++) {
        const Member *member = &run->members[i];
        Term *term = &terms[call->in_count + i];
        Tensor *in = op_scratch(call, member->operand_count, sizeof *in);
        for (int k = 0; in && k < member->operand_count; k++) {
            in[k] = terms[member->operands[k]].type;
        }
        term->call = fused_member_call(call, &member->original, in, member->operand_count);
        term->view = NULL;
        if (!in || !fused_infer_member(call, &term->call, &term->type)) {
            return NULL;
        }
    }
    return terms;
}

static bool rearrangement_shape(OpCall *call) {
    const Rearrangement *run = call->state;
    const Term *terms = infer_terms(call);
    const Tensor *result = terms ? &terms[call->in_count + run->member_count - 1].type : NULL;
    return result && op_yield_like(call, result->dtype, result);
}

static const uint8_t *operands_of(const OpCall *call, int slot) {
    return ((const Rearrangement *)call->state)->members[slot - call->in_count].operands;
}

static bool keep_view(const OpCall *call, Term *term, const View *view) {
    term->view = arena_copy(&call->context->scratch, view, 1, sizeof *view);
    return term->view;
}

static bool deliver(const OpCall *call, Term *terms, int slot, const View *to);

static bool store_term(const OpCall *call, Term *terms, int slot) {
    Shape shape = tensor_shape(&terms[slot].type);
    Tensor stored;
    if (!op_temporary(call, terms[slot].type.dtype, &shape, &stored)) {
        return false;
    }
    View view = view_of(&stored);
    return deliver(call, terms, slot, &view) && keep_view(call, &terms[slot], &view);
}

static bool force_view(const OpCall *call, Term *terms, int slot);

// Gives a member's result a view, if its operand's allows. A slice always gets one.
static bool carry_forwards(const OpCall *call, Term *terms, int slot) {
    Term *term = &terms[slot];
    int operand = operands_of(call, slot)[0];
    OpId id = term->call.op->id;
    if (id == OP_CONCATENATE || !term->type.count ||
        (!terms[operand].view && !is_slice(term->call.op))) {
        return true;
    }
    if (!force_view(call, terms, operand)) {
        return false;
    }
    View view = *terms[operand].view;
    int order[MAX_RANK];
    if (is_slice(term->call.op)) {
        return apply_slice(&term->call, &view) && keep_view(call, term, &view);
    }
    if (id == OP_TRANSPOSE) {
        if (!transpose_order(&term->call, order)) {
            return false;
        }
        view = view_permuted(terms[operand].view, order);
    } else if (!view_reshape(&view, term->type.dims, term->type.rank)) {
        return true;
    }
    return keep_view(call, term, &view);
}

// Stores the concatenation or the reshape that keeps a slot from having a view.
static bool force_view(const OpCall *call, Term *terms, int slot) {
    const Term *term = &terms[slot];
    if (!term->view && term->call.op->id != OP_CONCATENATE &&
        !(force_view(call, terms, operands_of(call, slot)[0]) &&
          carry_forwards(call, terms, slot))) {
        return false;
    }
    return term->view || store_term(call, terms, slot);
}

static bool deliver_joined(const OpCall *call, Term *terms, int slot, const View *to) {
    const OpCall *join = &terms[slot].call;
    int axis;
    bool done = op_axis(join, attr_int(join, "axis"), to->rank, &axis);
    int64_t begin = 0;
    for (int i = 0; done && i < join->in_count; begin += join->in[i++].dims[axis]) {
        View part = view_part(to, axis, begin, join->in[i].dims[axis]);
        done = deliver(call, terms, operands_of(call, slot)[i], &part);
    }
    return done;
}

static bool deliver_transposed(const OpCall *call, Term *terms, int slot, const View *to) {
    int order[MAX_RANK];
    if (!transpose_order(&terms[slot].call, order)) {
        return false;
    }
    View place = *to;
    for (int i = 0; i < to->rank; i++) {
        place.axes[order[i]] = to->axes[i];
    }
    return deliver(call, terms, operands_of(call, slot)[0], &place);
}

// Writes a slot's elements to a view. The recursion is no deeper than there are members.
static bool deliver(const OpCall *call, Term *terms, int slot, const View *to) {
    const Term *term = &terms[slot];
    if (!term->type.count) {
        return true;
    }
    if (term->view) {
        return view_copy(call->context, to, term->view);
    }
    if (term->call.op->id == OP_CONCATENATE) {
        return deliver_joined(call, terms, slot, to);
    }
    if (term->call.op->id == OP_TRANSPOSE) {
        return deliver_transposed(call, terms, slot, to);
    }
    const Tensor *operand = &term->call.in[0];
    View place = *to;
    return view_reshape(&place, operand->dims, operand->rank)
               ? deliver(call, terms, operands_of(call, slot)[0], &place)
               : force_view(call, terms, slot) && view_copy(call->context, to, term->view);
}

static bool rearrangement_kernel(OpCall *call) {
    int slots = call->in_count + ((const Rearrangement *)call->state)->member_count;
    OpCall copy = *call; // a rule that runs out of memory replaces it
    Term *terms = infer_terms(&copy);
    bool done = terms;
    for (int i = 0; done && i < call->in_count; i++) {
        View view = view_of(&call->in[i]);
        done = keep_view(call, &terms[i], &view);
    }
    for (int i = call->in_count; done && i < slots; i++) {
        done = carry_forwards(call, terms, i);
    }
    View result = view_of(&call->out[0]);
    return done && deliver(call, terms, slots - 1, &result);
}

static bool takes_stride(const OpCall *call, int index) {
    return !(((const Rearrangement *)call->state)->dense_inputs >> index & 1);
}

static bool is_data_operand(const Node *node, int index) {
    return index == 0 || node->op->id == OP_CONCATENATE;
}

static bool copies_elements(const Node *node) {
    OpId id = node->op->id;
    return (id == OP_TRANSPOSE && node->op->fusion != FUSION_VIEW) || is_slice(node->op) ||
           id == OP_CONCATENATE;
}

// The operator that makes the wire's elements, or NULL if they come from outside.
static const Node *maker_of(const Wire *wire) {
    enum { MOST_VIEWS = 4 };
    const Node *node = wire->producer;
    for (int i = 0; i < MOST_VIEWS && node && node->op && node->op->fusion == FUSION_VIEW; i++) {
        node = node->in[0]->producer;
    }
    return node && node->op && node->op->fusion != FUSION_VIEW ? node : NULL;
}

// Otherwise its operands may be written into it in the first place, or a state may grow into it.
static bool copies_all_operands(const Node *join) {
    bool are_copies = true;
    for (int i = 0; i < join->in_count; i++) {
        const Node *maker = maker_of(join->in[i]);
        are_copies &= maker && copies_elements(maker) && join->in[i]->uses == 1;
    }
    return are_copies || (maker_of(join->in[0]) && !join_may_hold_operands(join));
}

static bool rearranges(const Node *node) {
    if (!node->op || node->is_faulty || node->is_dead || node->in_count > MAX_PROGRAM_INPUTS) {
        return false;
    }
    if (node->op->id == OP_CONCATENATE) {
        return copies_all_operands(node) && !node_may_update_in_place(node);
    }
    return copies_elements(node) || node->op->id == OP_TRANSPOSE || is_reshape(node->op);
}

static bool is_read_as_shape(const Group *group, const Wire *wire) {
    bool is = false;
    for (int i = 0; i < group->member_count; i++) {
        const Node *member = group->members[i];
        for (int k = 0; k < member->in_count; k++) {
            is |= member->in[k] == wire && !is_data_operand(member, k);
        }
    }
    return is;
}

static bool extends_run(const Group *group, const Node *node, const void *data) {
    (void)data;
    return rearranges(node) && !is_read_as_shape(group, node->out[0]);
}

static void replace(Graph *graph, const Group *group) {
    Rearrangement *run =
        graph_keep(graph, 1, sizeof *run + (size_t)group->member_count * sizeof(Member));
    if (!run) {
        return;
    }
    Label name = {""};
    for (int i = group->member_count - 1; i >= 0; i--) {
        const Node *node = group->members[i];
        Member *member = &run->members[run->member_count++];
        *member = (Member){fused_member_of(node), node->in_count};
        for (int k = 0; k < node->in_count; k++) {
            member->operands[k] = group_slot(group, node->in[k]);
        }
        label_append(&name, "%s%s", name.text[0] ? "+" : "", node->op->name);
    }
    for (int i = 0; i < group->input_count; i++) {
        run->dense_inputs |= (unsigned)is_read_as_shape(group, group->inputs[i]) << i;
    }
    run->op =
        (Op){arena_string(graph->kept, name.text, strlen(name.text)), .shape = rearrangement_shape,
             .kernel = rearrangement_kernel, .takes_stride = takes_stride};
    Wire **in =
        arena_copy(&graph->arena, group->inputs, (size_t)group->input_count, sizeof(Wire *));
    graph->failed |= !in || !run->op.name;
    if (!graph->failed) {
        group_replace(group, &run->op, run, in, group->input_count);
    }
}

// Slices alone may be views, and copy nothing.
static bool saves_a_copy(const Group *group) {
    int copies = 0;
    bool only_slices = true;
    for (int i = 0; i < group->member_count; i++) {
        const Node *node = group->members[i];
        copies += copies_elements(node);
        only_slices &= !copies_elements(node) || is_slice(node->op);
    }
    return copies > 1 && !only_slices;
}

static bool may_be_large(const Tensor *tensor) {
    return tensor_is_static(tensor) ? tensor_bytes(tensor) >= SMALLEST_FUSED_BYTES
                                    : tensor->rank > 1;
}

void fuse_rearrangements(Graph *graph) {
    for (size_t i = graph->nodes.count; i-- > 0 && !graph->failed;) {
        Node *root = graph->nodes.items[i];
        if (rearranges(root) && copies_elements(root) && may_be_large(&root->out[0]->tensor)) {
            const Group group = group_grow(root, extends_run, NULL);
            if (saves_a_copy(&group)) {
                replace(graph, &group);
            }
        }
    }
}
