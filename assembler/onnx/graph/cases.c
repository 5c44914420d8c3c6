#include "assembler/onnx/graph/cases.h"

#include <stdio.h>

#include "assembler/ir/types.h"
#include "assembler/onnx/graph/deferred.h"
#include "assembler/onnx/graph/precision.h"
#include "assembler/onnx/graph/questions.h"
#include "assembler/onnx/unions.h"

// So many may go on from one node to the next.
enum { MAX_CASES = 32 };

// While a case is split, its block lacks the conditional. So a node that needs nothing from the
// sides is still added to that block, once.
typedef struct Case {
    OnnxScope *scope;
    IrBuilder builder;
    Strings names;      // that it has defined, and that may still be needed
    IrValue *condition; // NULL unless it is split
    const NodeProto *asker;
    struct Case *sides[2]; // for true, and for false
} Case;

typedef struct Walk {
    Importer *importer;
    const GraphProto *graph;
    size_t position;   // of the node that is being translated
    Map last_mentions; // the position for each name, from the first split on
} Walk;

typedef bool NameVisitor(void *state, const char *name);

static bool visit_list(const Strings *names, NameVisitor *visit, void *state) {
    bool goes_on = true;
    for (size_t i = 0; goes_on && i < names->count; i++) {
        goes_on = visit(state, names->items[i]);
    }
    return goes_on;
}

static bool visit_outputs(const GraphProto *graph, NameVisitor *visit, void *state) {
    bool goes_on = true;
    for (size_t i = 0; goes_on && i < graph->outputs.count; i++) {
        goes_on = visit(state, graph->outputs.items[i].name);
    }
    return goes_on;
}

// Visits the names that a node and its subgraphs mention, until the visitor returns false. Reading
// the model has bounded the depth.
static bool visit_names(const NodeProto *node, NameVisitor *visit, void *state) {
    bool goes_on =
        visit_list(&node->inputs, visit, state) && visit_list(&node->outputs, visit, state);
    for (size_t i = 0; goes_on && i < node->attributes.count; i++) {
        const GraphProto *graph = node->attributes.items[i].graph;
        for (size_t j = 0; graph && goes_on && j < graph->nodes.count; j++) {
            goes_on = visit_names(&graph->nodes.items[j], visit, state);
        }
        goes_on = goes_on && (!graph || visit_outputs(graph, visit, state));
    }
    return goes_on;
}

static bool note_output(void *state, const char *name) {
    Walk *walk = state;
    return map_insert(walk->importer->arena, &walk->last_mentions, name, strlen(name));
}

static bool note_mention(void *state, const char *name) {
    Walk *walk = state;
    MapEntry *entry = map_find(&walk->last_mentions, name, strlen(name));
    if (entry) {
        entry->index = walk->position;
    }
    return true;
}

static bool find_last_mentions(Walk *walk) {
    const GraphProto *graph = walk->graph;
    size_t position = walk->position;
    bool done = true;
    for (; done && walk->position < graph->nodes.count; walk->position++) {
        const NodeProto *node = &graph->nodes.items[walk->position];
        done = visit_list(&node->outputs, note_output, walk) &&
               visit_names(node, note_mention, walk) &&
               context_poll(walk->importer->program->context);
    }
    visit_outputs(graph, note_mention, walk);
    walk->position = position;
    return done;
}

static void forget_unneeded(const Walk *walk, Strings *names) {
    size_t kept = 0;
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        if (map_find(&walk->last_mentions, name, strlen(name))->index > walk->position) {
            names->items[kept++] = name;
        }
    }
    names->count = kept;
}

static bool is_unknown_to_sides(void *state, const char *name) {
    const Case *split = state;
    bool is_unknown = true;
    for (int i = 0; split->condition && is_unknown && i < 2; i++) {
        is_unknown = !scope_own_value(split->sides[i]->scope, name) &&
                     is_unknown_to_sides(split->sides[i], name);
    }
    return is_unknown;
}

// A node to build with, which fails in the name of the one that asked.
static OnnxNode node_in(const Case *split, const Case *where) {
    OnnxNode node = {where->builder, .arena = where->scope->importer->arena, .proto = split->asker,
                     .scope = where->scope};
    node.builder.span = split->asker->span;
    return node;
}

static Case *open_side(const Case *split, const Question *question, bool truth) {
    OnnxNode node = node_in(split, split);
    Case *side = node_allocate(&node, 1, sizeof *side);
    OnnxScope *scope = node_allocate(&node, 1, sizeof *scope);
    Answer *answer = node_allocate(&node, 1, sizeof *answer);
    if (!side || !scope || !answer || !ir_branch(&split->builder, &side->builder)) {
        return NULL;
    }
    *answer = (Answer){question->key, truth, .earlier = split->scope->answers};
    *scope = scope_within(split->scope);
    scope->answers = answer;
    side->scope = scope;
    if (question->choice) {
        node = node_in(split, side);
        answer->content =
            build_data_field(&node, question->choice, truth ? UNION_FIRST : UNION_OTHER, 0);
    }
    return node.failed ? NULL : side;
}

static bool split_case(Walk *walk, Case *whole, const Question *question) {
    whole->asker = &walk->graph->nodes.items[walk->position];
    if (!walk->importer->splits_left--) {
        OnnxNode node = node_in(whole, whole);
        walk->importer->is_hopeless = true;
        node_refuse(&node, "makes too many combinations of ranks; give the shapes of the "
                           "model's inputs, as with --shape NAME=1x3x224x224");
        return false;
    }
    for (int i = 0; i < 2; i++) {
        whole->sides[i] = open_side(whole, question, i == 0);
        if (!whole->sides[i]) {
            return false;
        }
    }
    whole->condition = question->condition;
    return walk->last_mentions.count || find_last_mentions(walk);
}

static bool define_in(Case *where, const char *name, OnnxValue value) {
    return scope_define_value(where->scope, name, value) &&
           ARRAY_PUSH(where->scope->importer->arena, &where->names, name);
}

bool take_fault(Importer *importer, Fault *out_fault) {
    Status *status = &importer->program->context->status;
    if (status->code != STATUS_PROGRAM || !importer->failed_node || importer->is_hopeless ||
        importer->reader->failed) {
        return false;
    }
    const char *cause = status->frames[0].message;
    const char *message = arena_string(importer->arena, cause, strlen(cause));
    *out_fault = (Fault){message, importer->failed_node, importer->has_several_faults};
    if (message) {
        status_clear(status);
        importer->has_several_faults = importer->lacks_support = false;
        importer->failed_node = NULL;
        importer->fault_count++;
    }
    return message;
}

void require_against(OnnxNode *node, IrValue *condition, Fault fault) {
    static const char CAVEAT[] =
        "the model cannot run with these ranks, nor with some others; for example, ";
    size_t size = sizeof CAVEAT + strlen(fault.message);
    char *message = node_allocate(node, size, 1);
    if (message) {
        snprintf(message, size, "%s%s", fault.is_one_of_several ? CAVEAT : "", fault.message);
        Span span = node->builder.span;
        node->builder.span = fault.node->span;
        build_require_verbatim(node, condition, message);
        node->builder.span = span;
    }
}

// The other side has failed, so this one needs no branch: it goes on after a check.
static bool keep_side(Case *split, int index, Fault fault) {
    const Case *side = split->sides[index];
    OnnxNode node = node_in(split, split);
    IrValue *condition = index ? APPLY(&node, "logical_not", split->condition) : split->condition;
    require_against(&node, condition, fault);
    bool done = !node.failed && ir_splice(&split->builder, side->builder.block);
    for (size_t i = 0; done && i < side->names.count; i++) {
        const char *name = side->names.items[i];
        done = define_in(split, name, *scope_own_value(side->scope, name));
    }
    split->scope->answers = side->scope->answers;
    split->condition = side->condition;
    split->asker = side->asker;
    memcpy(split->sides, side->sides, sizeof side->sides);
    return done;
}

static bool are_one_value(const IrValue *a, const IrValue *b) {
    return a == b || (a->kind == IR_CONSTANT && b->kind == IR_CONSTANT && a->tensor == b->tensor);
}

// Whether later nodes would know as much of the two together as of each. They need the length of a
// shape, and constants such as a rank.
static bool meet_without_loss(const OnnxValue *a, const OnnxValue *b) {
    if (a->deferred || b->deferred || a->dtype != b->dtype ||
        !types_alike(a->value->type, b->value->type)) {
        return false;
    }
    Shape first;
    Shape second;
    bool are_shapes = known_elements(a->value, &first) && known_elements(b->value, &second);
    return are_one_value(a->value, b->value) ||
           !((are_shapes && first.rank != second.rank) || a->value->is_from_shapes ||
             b->value->is_from_shapes);
}

// Both sides have translated the same nodes, so they have the same names.
static bool can_merge(const Walk *walk, const Case *split) {
    Case *const *sides = split->sides;
    bool can = !sides[0]->condition && !sides[1]->condition;
    forget_unneeded(walk, &sides[0]->names);
    for (size_t i = 0; can && i < sides[0]->names.count; i++) {
        const char *name = sides[0]->names.items[i];
        can = meet_without_loss(scope_own_value(sides[0]->scope, name),
                                scope_own_value(sides[1]->scope, name));
    }
    return can;
}

// Gives both sides' values of a name one type.
static bool unite_values(OnnxNode *nodes, const char *name, OnnxValue *values) {
    for (int i = 0; i < 2; i++) {
        values[i] = *scope_own_value(nodes[i].scope, name);
        if (!settle_value(nodes[i].scope, &nodes[i].builder, &values[i])) {
            return false;
        }
    }
    if (types_alike(values[0].value->type, values[1].value->type) &&
        values[0].dtype == values[1].dtype) {
        return true;
    }
    if (values[0].bits) {
        return node_refuse(nodes, "leaves the rank of \"%s\" open, whose integers have %d bits",
                           name, values[0].bits);
    }
    for (int i = 0; i < 2; i++) {
        values[i].value = node_check(&nodes[i], rounded_value(&nodes[i].builder, values[i]));
        if (!values[i].value) {
            return false;
        }
    }
    const Type *type = union_of(nodes, values[0].value->type, values[1].value->type);
    for (int i = 0; type && i < 2; i++) {
        values[i] = exact_value(build_as(&nodes[i], values[i].value, type));
        type = values[i].value ? type : NULL;
    }
    return type;
}

// Ends the conditional, and any within it.
static bool merge(const Walk *walk, Case *split) {
    if (!split->condition) {
        return true;
    }
    Case *const *sides = split->sides;
    if (!merge(walk, sides[0]) || !merge(walk, sides[1])) {
        return false;
    }
    forget_unneeded(walk, &sides[0]->names);
    Strings names = sides[0]->names;
    OnnxNode nodes[] = {node_in(split, sides[0]), node_in(split, sides[1]), node_in(split, split)};
    OnnxNode *whole = &nodes[2];
    OnnxValue *merged = node_allocate(whole, names.count, sizeof *merged);
    IrValue **fields = node_allocate(whole, 2 * names.count, sizeof(IrValue *));
    bool done = merged && fields;
    size_t count = 0;
    for (size_t i = 0; done && i < names.count; i++) {
        OnnxValue values[2] = {0};
        done = unite_values(nodes, names.items[i], values);
        merged[i] = values[0];
        if (done && !are_one_value(values[0].value, values[1].value)) {
            merged[i].value = NULL;
            fields[count] = values[0].value;
            fields[names.count + count++] = values[1].value;
        }
    }
    for (size_t i = 0; done && i < 2; i++) {
        nodes[i].builder.block->result = build_tuple(&nodes[i], fields + i * names.count, count);
        done = !nodes[i].failed;
    }
    IrValue *results =
        done ? node_check(whole, ir_if(&whole->builder, split->condition, nodes[0].builder.block,
                                       nodes[1].builder.block))
             : NULL;
    done = results;
    for (size_t i = 0, next = 0; done && i < names.count; i++) {
        merged[i].value = merged[i].value ? merged[i].value : build_field(whole, results, next++);
        done = merged[i].value && define_in(split, names.items[i], merged[i]);
    }
    split->condition = NULL;
    return done;
}

static bool advance(Walk *walk, Case *current);

// The second side's failure has just been reported. It stands, unless it is only about a rank and
// the first one's is not: that is likely the case that the model was meant for.
static bool fail_for_both(const Case *split, Fault first) {
    Importer *importer = split->scope->importer;
    const Status *status = &importer->program->context->status;
    if (status->code != STATUS_PROGRAM) {
        return false;
    }
    const char *message = status->frames[0].message;
    bool are_several = importer->has_several_faults || first.is_one_of_several ||
                       strcmp(message, first.message) != 0;
    if (strstr(message, " rank") && !strstr(first.message, " rank") &&
        take_fault(importer, &(Fault){0})) {
        IrBuilder builder = split->builder;
        builder.span = first.node->span;
        ir_refuse(&builder, "%s", first.message);
        importer->failed_node = first.node;
    }
    importer->has_several_faults = are_several;
    return false;
}

static bool advance_sides(Walk *walk, Case *split) {
    Importer *importer = walk->importer;
    Fault fault = {0};
    if (!advance(walk, split->sides[0])) {
        if (!take_fault(importer, &fault)) {
            return false;
        }
        return advance(walk, split->sides[1]) ? keep_side(split, 1, fault)
                                              : fail_for_both(split, fault);
    }
    if (!advance(walk, split->sides[1])) {
        return take_fault(importer, &fault) && keep_side(split, 0, fault);
    }
    return !can_merge(walk, split) || merge(walk, split);
}

static bool note_outputs(const Walk *walk, Case *current, const NodeProto *node) {
    bool done = true;
    for (size_t i = 0; done && walk->last_mentions.count && i < node->outputs.count; i++) {
        const char *name = node->outputs.items[i];
        done = !name[0] || ARRAY_PUSH(walk->importer->arena, &current->names, name);
    }
    return done;
}

static bool translate_here(Walk *walk, Case *current, const NodeProto *node) {
    Question question = {0};
    if (!current->condition || visit_names(node, is_unknown_to_sides, current)) {
        if (translate_node(current->scope, &current->builder, node, &question)) {
            return note_outputs(walk, current, node);
        }
        if (!question.condition || walk->importer->program->context->status.count ||
            (!current->condition && !split_case(walk, current, &question))) {
            return false;
        }
    }
    Context *context = walk->importer->program->context;
    if (!context_enter(context)) {
        walk->importer->is_hopeless = true;
        return false;
    }
    bool done = advance_sides(walk, current);
    context_leave(context);
    return done;
}

// Adds the walk's node to a case, or to the cases within it.
static bool advance(Walk *walk, Case *current) {
    const NodeProto *node = &walk->graph->nodes.items[walk->position];
    bool done = translate_here(walk, current, node);
    if (!done && !walk->importer->failed_node) {
        walk->importer->failed_node = node;
    }
    return done;
}

static size_t count_cases(const Case *whole) {
    return whole->condition ? count_cases(whole->sides[0]) + count_cases(whole->sides[1]) : 1;
}

bool translate_in_cases(OnnxScope *scope, const IrBuilder *builder, const GraphProto *graph) {
    Walk walk = {scope->importer, graph};
    Case whole = {scope, *builder};
    bool done = true;
    for (; done && walk.position < graph->nodes.count; walk.position++) {
        done = advance(&walk, &whole);
        bool is_last = walk.position + 1 == graph->nodes.count;
        done = done && ((!is_last && count_cases(&whole) <= MAX_CASES) || merge(&walk, &whole));
    }
    return done;
}
