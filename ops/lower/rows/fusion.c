// Finds the groups of reductions and elementwise operators that can run row by row.
#include "ops/lower/lowerings.h"
#include "ops/lower/rows/rows.h"
#include "ops/lower/stand_in.h"
#include "ops/reduce/reduction.h"

Shape dropped_shape(const RowDomain *domain) {
    Shape shape = {0};
    for (int axis = 0; axis < domain->wide.rank; axis++) {
        if (!has_axis(domain->axes, axis)) {
            shape_push(&shape, domain->wide.dims[axis]);
        }
    }
    return shape;
}

AxisSplit split_domain(const RowDomain *domain) {
    const int64_t *dims = domain->wide.dims;
    const int first = __builtin_ctz(domain->axes);
    const int end = first + __builtin_popcount(domain->axes);
    return (AxisSplit){dims_product(dims, first), dims_product(dims + first, end - first),
                       dims_product(dims + end, domain->wide.rank - end)};
}

// Unknown dimensions match each other here. The operator checks them when it runs.
static bool has_shape(const Tensor *tensor, const Shape *shape) {
    bool has = tensor->rank == shape->rank;
    for (int i = 0; has && i < shape->rank; i++) {
        has = tensor->dims[i] == shape->dims[i] ||
              (!dim_is_known(tensor->dims[i]) && !dim_is_known(shape->dims[i]));
    }
    return has;
}

static RowForm row_form(const RowDomain *domain, const Tensor *tensor) {
    Shape dropped = dropped_shape(domain);
    if (has_shape(tensor, &domain->wide)) {
        return FORM_WIDE;
    }
    if (has_shape(tensor, &domain->narrow)) {
        return FORM_KEPT;
    }
    return has_shape(tensor, &dropped) ? FORM_DROPPED : FORM_NONE;
}

RowForm operand_form(const RowDomain *domain, const Node *member) {
    return row_form(domain, member->is_fusible ? &member->out[0]->tensor : &member->in[0]->tensor);
}

static bool is_reduction(const Node *node) {
    if (!node->op || node->is_faulty || node->state || !is_plain_reduction(original_op(node->op))) {
        return false;
    }
    DType dtype = node->in[0]->tensor.dtype;
    return !dtype_in(dtype, HALVES) && (node->op->id != OP_MEAN || dtype_in(dtype, FLOATS));
}

// Whether it changes only the shape, and cannot fail on an operand of the planned form.
static bool is_safe_view(const Node *node) {
    return node->op && !node->is_faulty && node->op->fusion == FUSION_VIEW && node->in_count == 1 &&
           node->in[0]->is_tensor &&
           (node->is_static || node->op->id == OP_EXPAND_DIMS || node->op->id == OP_SQUEEZE);
}

static bool could_be_member(const Group *group, const Node *node, const void *data) {
    (void)group;
    (void)data;
    return node->is_fusible || is_reduction(node) || is_safe_view(node);
}

static Axes axes_of(Graph *graph, const Node *reduction) {
    Arena mark = graph->context->scratch;
    OpCall call = node_call(graph, reduction);
    Axes axes = 0;
    graph->failed = graph->failed || !reduced_axes(&call, &axes);
    arena_rewind(&graph->context->scratch, mark);
    return axes;
}

typedef struct Search {
    Graph *graph;
    RowDomain domain;
} Search;

// False if the reduction's rows do not suit the engine.
static bool take_domain(Search *search, const Node *reduction) {
    const Tensor *data = &reduction->in[0]->tensor;
    Axes axes = axes_of(search->graph, reduction);
    if (!axes || data->count == 0 || dims_fault(DTYPE_FLOAT64, data->rank, data->dims)) {
        return false;
    }
    search->domain = (RowDomain){tensor_shape(data), reduced_shape(data, axes), axes};
    AxisSplit split = split_domain(&search->domain);
    bool are_neighbours = !((axes + (axes & -axes)) & axes);
    return are_neighbours && split.length != 1 && split.inner > 0 &&
           split.inner <= WIDEST_FUSED_ROW;
}

// Broadcasting puts back only leading axes.
static bool stays_in_line(const Group *group, const RowDomain *domain, const Wire *dropped) {
    bool stays = true;
    for (int i = 0; !has_axis(domain->axes, 0) && i < group->member_count; i++) {
        const Node *member = group->members[i];
        for (int k = 0; k < member->in_count; k++) {
            stays &= member->in[k] != dropped || operand_form(domain, member) == FORM_DROPPED;
        }
    }
    return stays;
}

static bool fits_domain(const Group *group, const Node *node, const void *data) {
    const Search *search = data;
    const RowDomain *domain = &search->domain;
    if (!could_be_member(group, node, NULL)) {
        return false;
    }
    RowForm form = row_form(domain, &node->out[0]->tensor);
    if (form == FORM_NONE ||
        (form == FORM_DROPPED && !stays_in_line(group, domain, node->out[0]))) {
        return false;
    }
    RowForm from = operand_form(domain, node);
    if (is_reduction(node)) {
        // On an operand that is narrow already, it is a view.
        return (from == FORM_WIDE || from == FORM_KEPT) &&
               axes_of(search->graph, node) == domain->axes;
    }
    return node->is_fusible || (form != FORM_WIDE && (from == FORM_KEPT || from == FORM_DROPPED));
}

static bool has_member(const Group *group, const Node *node) {
    bool has = false;
    for (int i = 0; i < group->member_count; i++) {
        has |= group->members[i] == node;
    }
    return has;
}

static bool replace(Graph *graph, const Group *group, const RowDomain *domain) {
    const Tensor *result = &group->members[0]->out[0]->tensor;
    FusedRows *fused = graph_keep(graph, 1, sizeof *fused);
    if (!fused) {
        return false;
    }
    fused->op = FUSED_ROWS_OP;
    fused->domain = *domain;
    fused->result_form = row_form(domain, result);
    fused->result_dtype = result->dtype;
    fused->is_static = true;
    Label name = {""};
    for (int i = group->member_count - 1; i >= 0; i--) {
        const Node *node = group->members[i];
        RowMember *member = &fused->members[fused->member_count++];
        *member = (RowMember){fused_member_of(node), (uint8_t)node->in_count};
        for (int k = 0; k < node->in_count; k++) {
            member->operands[k] = group_slot(group, node->in[k]);
        }
        fused->is_static &= node->is_static;
        label_append(&name, "%s%s", name.text[0] ? "+" : "", node->op->name);
    }
    if (!schedule_rows(graph, group, fused)) {
        return false;
    }
    Wire **in =
        arena_copy(&graph->arena, group->inputs, (size_t)group->input_count, sizeof(Wire *));
    fused->op.name = in ? arena_string(graph->kept, name.text, strlen(name.text)) : NULL;
    graph->failed |= !fused->op.name;
    if (!graph->failed) {
        group_replace(group, &fused->op, fused, in, group->input_count);
    }
    return !graph->failed;
}

// Tries the domain of each reduction that the root could reach, from the nearest.
static void fuse_from(Graph *graph, Node *root) {
    const Group reach = group_grow(root, could_be_member, NULL);
    for (int i = 0; i < reach.member_count && !graph->failed; i++) {
        Search search = {graph};
        if (!is_reduction(reach.members[i]) || !take_domain(&search, reach.members[i]) ||
            !fits_domain(&(Group){0}, root, &search)) {
            continue;
        }
        const Group group = group_grow(root, fits_domain, &search);
        if (group.member_count > 1 && has_member(&group, reach.members[i]) &&
            replace(graph, &group, &search.domain)) {
            return;
        }
    }
}

void fuse_reductions(Graph *graph) {
    size_t first = 0;
    while (first < graph->nodes.count && !is_reduction(graph->nodes.items[first])) {
        first++;
    }
    for (size_t i = graph->nodes.count; i-- > first && !graph->failed;) {
        Node *node = graph->nodes.items[i];
        if (!node->is_dead && (node->is_fusible || is_reduction(node))) {
            fuse_from(graph, node);
        }
    }
}
