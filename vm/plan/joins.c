// Has operators write their results straight into a concatenation. Along its outermost axis, any
// operator can. Along its last axis a part's rows are spaced out, which the part's producer and all
// of its readers must accept. The concatenation copies the operands that are left.
#include "vm/op/authoring.h"
#include "vm/plan/planner.h"

// Writing shorter rows apart from each other, and fetching the cache lines around them, takes
// longer than copying them.
enum { NARROWEST_SPACED_ROW = CACHE_LINE };

static bool runs_its_kernel(const Node *node) {
    return node->op && !node->is_faulty && !node->is_elided && !node_is_short_loop(node) &&
           !node_may_share_parts(node) && !node_may_update_in_place(node);
}

static bool takes_stride(const OpCall *call, int index) {
    const Op *op = call->op;
    return op->takes_stride ? op->takes_stride(call, index) : op->kernel == kernel_elementwise;
}

static void find_dense_wires(Graph *graph) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        Arena mark = graph->context->scratch;
        OpCall call = runs_its_kernel(node) ? node_call(graph, node) : (OpCall){0};
        for (int k = 0; k < node->in_count + node->out_count; k++) {
            Wire *wire = k < node->in_count ? node->in[k] : node->out[k - node->in_count];
            wire->needs_dense_rows |= graph->failed || !call.op || !takes_stride(&call, k);
        }
        arena_rewind(&graph->context->scratch, mark);
    }
}

// Where a concatenation's next operand belongs.
typedef struct Position {
    Wire *whole;
    size_t offset;
    int64_t row_stride;
} Position;

// The bytes that a wire takes up in each of the place's rows. Dense operands are one row.
static size_t span_of(const Wire *wire, Position place) {
    const Tensor *tensor = &wire->tensor;
    return (size_t)(place.row_stride ? tensor_width(tensor) : tensor->count) *
           dtype_size(tensor->dtype);
}

static bool may_move(const Graph *graph, const Wire *wire, Position place) {
    const Node *producer = wire->producer;
    if (!producer || !producer->op || wire->whole || wire->base || wire->escapes ||
        wire_is_scalar(wire) || wire->tensor.count == 0 || wire->sharing != SHARE_NEVER ||
        node_is_view(graph, producer) || node_may_update_in_place(producer) ||
        (place.whole->producer->is_static && !producer->is_static)) {
        return false;
    }
    if (place.row_stride &&
        (wire->needs_dense_rows || span_of(wire, place) < NARROWEST_SPACED_ROW)) {
        return false;
    }
    return place.whole->is_boxed
               ? !producer->is_static || tensor_bytes(&wire->tensor) >= SMALLEST_SHARED
               : !wire->is_boxed;
}

static void move(Wire *wire, Position place) {
    Wire *whole = place.whole;
    whole->has_parts = true;
    whole->part_escapes |= wire->part_escapes;
    wire->whole = whole;
    wire->offset = place.offset;
    wire->tensor.row_stride = place.row_stride;
    wire->is_boxed = whole->is_boxed;
    wire->base = whole->is_boxed ? NULL : whole;
    whole->last_use = whole->last_use > wire->last_use ? whole->last_use : wire->last_use;
}

static Position place_of(const Wire *wire) {
    return (Position){wire->whole, wire->offset, wire->tensor.row_stride};
}

// Whether the operands lie side by side already, in a later concatenation that has more of them.
static bool are_adjacent(const Node *join) {
    Position place = place_of(join->in[0]);
    bool are = place.whole;
    for (int i = 0; are && i < join->in_count; i++) {
        Position own = place_of(join->in[i]);
        are = own.whole == place.whole && own.offset == place.offset &&
              own.row_stride == place.row_stride;
        place.offset += span_of(join->in[i], place);
    }
    return are;
}

// The wire to move in an operand's stead: the one that it reshapes, or itself.
static Wire *storage_of(Wire *wire) {
    bool is_reshape = wire->base && !wire->whole &&
                      tensor_bytes(&wire->base->tensor) == tensor_bytes(&wire->tensor);
    return is_reshape ? wire->base : wire;
}

static int axis_of(const Node *join) {
    int64_t axis = join->attrs[schema_find(join->op->attrs, "axis")].integer;
    return (int)(axis < 0 ? axis + join->out[0]->tensor.rank : axis);
}

// Whether the operands are known ranges of each of the result's rows.
static bool joins_rows(const Node *join) {
    bool does = axis_of(join) == join->out[0]->tensor.rank - 1;
    for (int i = 0; does && i < join->in_count; i++) {
        const Tensor *operand = &join->in[i]->tensor;
        does = operand->rank == join->out[0]->tensor.rank && dim_is_known(tensor_width(operand));
    }
    return does;
}

static bool joins_outermost(const Node *join) {
    return join->is_static && dims_product(join->out[0]->tensor.dims, axis_of(join)) == 1;
}

bool join_may_hold_operands(const Node *join) {
    bool may = joins_outermost(join);
    int count = joins_rows(join) ? join->in_count : 0;
    for (int i = 0; i < count; i++) {
        may |= span_of(join->in[i], (Position){.row_stride = 1}) >= NARROWEST_SPACED_ROW;
    }
    return may;
}

static void place_operands(const Graph *graph, Node *join) {
    Wire *result = join->out[0];
    bool is_outermost = joins_outermost(join);
    bool has_rows = joins_rows(join);
    Position first = place_of(join->in[0]);
    if ((first.row_stride ? has_rows : is_outermost) && are_adjacent(join) &&
        may_move(graph, result, first)) {
        move(result, first);
    }
    bool is_dense = is_outermost && !result->tensor.row_stride;
    if (!is_dense && !has_rows) {
        return;
    }
    Position place = {result->whole ? result->whole : result, result->offset,
                      is_dense ? 0 : tensor_row_stride(&result->tensor)};
    join->is_elided = !result->is_boxed;
    for (int i = 0; i < join->in_count && (is_dense || place.row_stride); i++) {
        Wire *wire = is_dense ? storage_of(join->in[i]) : join->in[i];
        if (may_move(graph, wire, place)) {
            move(wire, place);
        }
        join->is_elided &= wire->whole == place.whole && wire->offset == place.offset;
        place.offset += span_of(wire, place);
    }
}

static bool is_join(const Node *node) {
    return node->op && node->op->traits & OP_JOINS && !node->is_faulty &&
           !node_may_update_in_place(node);
}

// Backwards, so that a concatenation has its own place before its operands get theirs.
void graph_place_in_joins(Graph *graph) {
    find_dense_wires(graph);
    for (size_t i = graph->nodes.count; i-- > 0 && !graph->failed;) {
        if (is_join(graph->nodes.items[i])) {
            place_operands(graph, graph->nodes.items[i]);
        }
    }
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        for (int k = 0; k < node->out_count; k++) {
            wire_skip_base(node->out[k]);
        }
    }
}
