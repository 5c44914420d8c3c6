// Writes a placed graph out as a routine's steps.
#include <stdlib.h>

#include "vm/plan/ownership.h"
#include "vm/plan/planner.h"
#include "vm/plan/shape_memo.h"
#include "vm/value/broadcast.h"

typedef struct Emitter {
    Graph *graph;
    Routine *routine;
    const Handover *handovers;
    ARRAY(Step) steps;
    ARRAY(int64_t) names;
    Map seen_names;
    uint32_t *step_at; // for each instruction that is a target
} Emitter;

static bool push(Emitter *emitter, Step step) {
    return ARRAY_PUSH(&emitter->graph->arena, &emitter->steps, step);
}

static bool give_constant_slot(Graph *graph, Wire *wire) {
    if (wire->slot.home == HOME_CONSTANT) {
        return true;
    }
    Value *value = graph_keep(graph, 1, sizeof *value);
    if (!value || !planner_keep(graph->planner, &wire->constant->object)) {
        return false;
    }
    // The plan's own reference stands behind the value.
    *value = value_adopt(object_retain(&wire->constant->object));
    if (value->kind == VALUE_TENSOR) {
        object_release(value->object);
    }
    wire->slot =
        (Slot){.home = HOME_CONSTANT, .constant = value, .data = wire->constant->tensor.data};
    return true;
}

// Where a wire's elements are: in its own slot, or at an offset in its base's.
static Slot slot_of(const Wire *wire) {
    if (!wire->base) {
        return wire->slot;
    }
    Slot slot = wire->base->slot;
    if (slot.home == HOME_WORKSPACE) {
        slot.index += wire->offset;
    } else if (slot.home == HOME_CONSTANT) {
        slot.data = (char *)slot.data + wire->offset;
    } else {
        slot.offset = wire->offset;
    }
    return slot;
}

static bool is_brief(const Wire *wire) { return !wire->escapes && !wire->part_escapes; }

static bool fill_result_slot(Graph *graph, const Node *node, int index, Slot *slot) {
    Wire *wire = node->out[index];
    *slot = slot_of(wire);
    slot->sharing = (uint8_t)wire->sharing;
    slot->is_brief = is_brief(wire);
    const Wire *outermost = wire->whole ? wire->whole : wire;
    if (!node->op || !outermost->has_parts || !outermost->is_boxed) {
        return true;
    }
    Whole *whole = graph_keep(graph, 1, sizeof *whole);
    if (whole) {
        *whole = (Whole){outermost->slot, outermost->tensor, outermost->producer->is_static};
        whole->slot.is_brief = is_brief(outermost);
        slot->whole = whole;
        slot->offset = wire->offset;
    }
    return whole;
}

// `is_last_use` may be NULL.
static bool fill_operand_slots(Graph *graph, Wire *const *in, int count, const bool *is_last_use,
                               Slot *slots) {
    for (int i = 0; i < count; i++) {
        Wire *wire = in[i]->base ? in[i]->base : in[i];
        if (wire->constant && !give_constant_slot(graph, wire)) {
            return false;
        }
        slots[i] = slot_of(in[i]);
        slots[i].is_last_use = is_last_use && is_last_use[i];
    }
    return true;
}

static bool start_step(const Emitter *emitter, const Node *node, Step *step) {
    Graph *graph = emitter->graph;
    const Handover *handover = &emitter->handovers[node->position];
    Slot *slots =
        graph_keep(graph, (size_t)node->in_count + (size_t)node->out_count, sizeof *slots);
    for (int i = 0; slots && i < node->out_count; i++) {
        if (!fill_result_slot(graph, node, i, &slots[node->in_count + i])) {
            return false;
        }
    }
    *step = (Step){.site = node->site, .slots = slots};
    step->in_count = (uint32_t)node->in_count;
    step->out_count = (uint32_t)node->out_count;
    step->reuses_operand =
        handover->takes_field || (node_may_update_in_place(node) && handover->is_last_use[0]);
    return slots &&
           fill_operand_slots(graph, node->in, node->in_count, handover->is_last_use, slots);
}

static bool emit_letting_go(Emitter *emitter, StepKind kind, const WireList *wires, uint32_t site) {
    Slot *slots = graph_keep(emitter->graph, wires->count, sizeof *slots);
    for (size_t i = 0; slots && i < wires->count; i++) {
        slots[i] = wires->items[i]->slot;
        slots[i].is_last_use = kind == STEP_RELEASE;
    }
    return slots && push(emitter, (Step){kind, site, (uint32_t)wires->count, .slots = slots});
}

static bool emit_handover(Emitter *emitter, const Node *node) {
    const Handover *handover = &emitter->handovers[node->position];
    bool done = !handover->released.count ||
                emit_letting_go(emitter, STEP_RELEASE, &handover->released, node->site);
    for (const Vacancy *vacancy = handover->vacancies; done && vacancy; vacancy = vacancy->next) {
        done = emit_letting_go(emitter, STEP_REF_VACATE, &vacancy->references, node->site);
    }
    return done;
}

static bool note_names(Emitter *emitter, const Type *type) {
    Arena *arena = &emitter->graph->arena;
    for (int i = 0; i < type->tensor.rank; i++) {
        int64_t dim = type->tensor.dims[i];
        if (dim_is_named(dim) && !map_find(&emitter->seen_names, &dim, sizeof dim) &&
            !(map_insert(arena, &emitter->seen_names, &dim, sizeof dim) &&
              ARRAY_PUSH(arena, &emitter->names, dim))) {
            return false;
        }
    }
    for (uint32_t i = 0; type->kind == TYPE_TUPLE && i < type->count; i++) {
        if (type->items[i]->has_names && !note_names(emitter, type->items[i])) {
            return false;
        }
    }
    return true;
}

static bool checks_names(const Emitter *emitter, const Type *type) {
    const Routine *routine = emitter->routine;
    return type->has_names && !function_names_are_hints(routine->module, routine->function);
}

static bool emit_check(Emitter *emitter, Wire *wire, const Type *type, StepKind kind,
                       uint32_t site) {
    Slot *slot = graph_keep(emitter->graph, 1, sizeof *slot);
    return slot && fill_operand_slots(emitter->graph, &wire, 1, NULL, slot) &&
           (kind == STEP_GUARD || note_names(emitter, type)) &&
           push(emitter, (Step){kind, site, .in_count = 1, .slots = slot, .type = type});
}

// The verifier lets a `?` stand for any size, so a tensor that arrives from elsewhere is checked
// before an operator relies on its type.
static bool emit_guard(Emitter *emitter, Wire *wire, uint32_t site) {
    bool claims_size = false;
    for (int i = 0; wire->type && wire->feeds_operator && i < wire->tensor.rank; i++) {
        claims_size |= dim_is_known(wire->tensor.dims[i]);
    }
    return !claims_size || emit_check(emitter, wire, wire->type, STEP_GUARD, site);
}

static bool emit_input_checks(Emitter *emitter) {
    const Function *function = emitter->graph->function;
    for (uint32_t i = 0; i < function_arity(function) + function->capture_count; i++) {
        Wire *wire = emitter->graph->inputs[i];
        const Type *type = function->register_types[i];
        bool is_misfit = wire->constant && !type_admits(type, &wire->tensor);
        if (!(checks_names(emitter, type) || is_misfit
                  ? emit_check(emitter, wire, type, STEP_CHECK, function->site)
                  : emit_guard(emitter, wire, function->site))) {
            return false;
        }
    }
    return true;
}

// A short loop reads its constants already broadcast.
static bool spread_constants(Graph *graph, Node *node) {
    const Tensor *result = &node->out[0]->tensor;
    for (int i = 0; i < node->in_count && !graph->failed; i++) {
        if (node->in[i]->tensor.count != result->count) {
            node->in[i] = graph_constant(
                graph, tensor_broadcast(graph->context, &node->in[i]->tensor, result));
        }
    }
    return !graph->failed;
}

static bool emit_operator(Emitter *emitter, Node *node) {
    Graph *graph = emitter->graph;
    bool is_loop = node_is_short_loop(node);
    Step step;
    if ((is_loop && !spread_constants(graph, node)) || !start_step(emitter, node, &step)) {
        return false;
    }
    Tensor *views = graph_keep(graph, (size_t)step.in_count + step.out_count, sizeof *views);
    for (int i = 0; views && i < node->in_count + node->out_count; i++) {
        views[i] = (i < node->in_count ? node->in[i] : node->out[i - node->in_count])->tensor;
    }
    step.views = views;
    step.op = node->op;
    step.name = node_name(node);
    step.attrs = node->attrs;
    step.state = node->state;
    step.is_static = node->is_static;
    for (int i = 0; i < node->in_count; i++) {
        step.releases |= step.slots[i].is_last_use;
    }
    step.kind = node->is_static ? STEP_STATIC_KERNEL : STEP_DYNAMIC_KERNEL;
    if (node_is_view(graph, node)) {
        step.kind = STEP_VIEW;
    } else if (node_may_share_parts(node)) {
        step.kind = STEP_PARTS;
    } else if (is_loop) {
        step.kind = node->out[0]->tensor.rank == 0 && node->in_count <= 2 ? STEP_SCALAR : STEP_LOOP;
        step.element_kernel =
            arena_copy(graph->kept, &node->element_kernel, 1, sizeof(ElementKernel));
    }
    return views && (!is_loop || step.element_kernel) &&
           (step.is_static || shape_memo_create(graph->kept, &step)) && push(emitter, step);
}

static const Constructor *constructor_of(const Type *type, uint32_t tag) {
    return &type->declaration->constructors[tag];
}

static bool is_repeat(const Emitter *emitter, const Node *node) {
    const Wire *self = emitter->graph->inputs[routine_input_count(emitter->routine) - 1];
    return (node->opcode == OPCODE_TAIL_CALL && node->routine == emitter->routine) ||
           (node->opcode == OPCODE_TAIL_CALL_VALUE && node->in[0] == self);
}

static bool emit_repeat(Emitter *emitter, Node *node) {
    Graph *graph = emitter->graph;
    uint32_t count = emitter->routine->parameter_count;
    bool names_callee = node->opcode == OPCODE_TAIL_CALL_VALUE;
    Wire **arguments = node->in + names_callee;
    bool *is_last_use = emitter->handovers[node->position].is_last_use;
    node->out = arena_new(&graph->arena, count, sizeof(Wire *));
    node->in = arguments;
    node->in_count = 0;
    bool is_certain = !emitter->names.count;
    // A parameter that stays as it is must not be moved to another.
    for (uint32_t i = 0; i < count; i++) {
        size_t index = arguments[i]->slot.index;
        is_last_use[i] =
            is_last_use[i + names_callee] && !(index < count && arguments[index] == arguments[i]);
    }
    for (uint32_t i = 0; node->out && i < count; i++) {
        Wire *parameter = graph->inputs[i];
        if (arguments[i] == parameter || parameter->constant) {
            continue;
        }
        is_certain &= !parameter->is_tensor ||
                      (!arguments[i]->type && tensor_is_static(&arguments[i]->tensor) &&
                       type_admits(parameter->type, &arguments[i]->tensor));
        is_last_use[node->in_count] = is_last_use[i];
        node->in[node->in_count++] = arguments[i];
        node->out[node->out_count++] = parameter;
    }
    Step step;
    if (!node->out || !start_step(emitter, node, &step)) {
        return false;
    }
    step.kind = STEP_REPEAT;
    for (int i = 0; i < node->in_count; i++) {
        step.reads_parameters |= step.slots[i].home != HOME_CONSTANT && step.slots[i].index < count;
    }
    step.target = is_certain ? emitter->step_at[0] : 0;
    // The workspace never shrinks.
    step.target += step.target < emitter->steps.count &&
                   emitter->steps.items[step.target].kind == STEP_RESERVE;
    return push(emitter, step);
}

static void describe(const Emitter *emitter, const Node *node, Step *step) {
    static const struct {
        StepKind step;
        ValueKind record;
    } KINDS[OPCODE_COUNT] = {
        [OPCODE_TUPLE] = {STEP_RECORD, VALUE_TUPLE},
        [OPCODE_CONSTRUCT] = {STEP_RECORD, VALUE_DATA},
        [OPCODE_CLOSURE] = {STEP_RECORD, VALUE_CLOSURE},
        [OPCODE_REF_NEW] = {STEP_RECORD, VALUE_REFERENCE},
        [OPCODE_PROJECT] = {STEP_PROJECT},
        [OPCODE_IS] = {STEP_IS},
        [OPCODE_FIELD] = {STEP_FIELD},
        [OPCODE_REF_READ] = {STEP_REF_READ},
        [OPCODE_REF_WRITE] = {STEP_REF_WRITE},
        [OPCODE_CHECK] = {STEP_CHECK},
        [OPCODE_CALL] = {STEP_CALL},
        [OPCODE_CALL_VALUE] = {STEP_CALL},
        [OPCODE_TAIL_CALL] = {STEP_TAIL_CALL},
        [OPCODE_TAIL_CALL_VALUE] = {STEP_TAIL_CALL},
        [OPCODE_BRANCH] = {STEP_BRANCH},
        [OPCODE_JUMP] = {STEP_JUMP},
        [OPCODE_RETURN] = {STEP_RETURN},
        [OPCODE_FAIL] = {STEP_FAIL},
    };
    const Function *function = emitter->graph->function;
    const Instruction *instruction = &function->instructions[node->pc];
    step->kind = KINDS[node->opcode].step;
    step->record_kind = KINDS[node->opcode].record;
    switch (node->opcode) {
    case OPCODE_CONSTRUCT:
        step->constructor = constructor_of(node->out[0]->type, instruction->index);
        break;
    case OPCODE_CLOSURE:
    case OPCODE_CALL:
    case OPCODE_TAIL_CALL:
        step->routine = node->routine;
        break;
    case OPCODE_CHECK:
    case OPCODE_REF_NEW:
        step->type = node->out[0]->type;
        break;
    case OPCODE_PROJECT:
        step->field = instruction->index;
        break;
    case OPCODE_IS:
    case OPCODE_FIELD:
        step->constructor =
            constructor_of(function->register_types[instruction->operands[0]], instruction->index);
        step->field = instruction->field;
        break;
    case OPCODE_BRANCH:
    case OPCODE_JUMP:
        step->target = instruction->index;
        break;

    default:
        break;
    }
}

static bool emit_node(Emitter *emitter, Node *node) {
    Graph *graph = emitter->graph;
    if (node->op) {
        return node->is_elided || emit_operator(emitter, node);
    }
    if (is_repeat(emitter, node)) {
        return emit_repeat(emitter, node);
    }
    if (node->opcode == OPCODE_JOIN) {
        return emit_guard(emitter, node->out[0], node->site);
    }
    if (node->opcode == OPCODE_JUMP) {
        const Instruction *instructions = graph->function->instructions;
        node->out = &graph->registers[instructions[instructions[node->pc].index].result];
        node->out_count = 1;
    }
    Step step;
    if (!start_step(emitter, node, &step)) {
        return false;
    }
    describe(emitter, node, &step);
    if (node->opcode == OPCODE_CHECK) {
        step.kind = checks_names(emitter, step.type) ? STEP_CHECK : STEP_GUARD;
        return (step.kind == STEP_GUARD || note_names(emitter, step.type)) && push(emitter, step);
    }
    return push(emitter, step) &&
           (!opcode_has_result(node->opcode) || emit_guard(emitter, node->out[0], node->site));
}

// Marks the tensors that a function returns, which may go straight to the host's buffers.
static void mark_destinations(Graph *graph) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        if (node->opcode != OPCODE_RETURN) {
            continue;
        }
        const Node *source = node->in[0]->producer;
        source = source && source->opcode == OPCODE_TUPLE ? source : node;
        for (int k = 0; k < source->in_count && k < UINT16_MAX && source->in[k]->is_tensor; k++) {
            const Node *producer = source->in[k]->producer;
            if (producer && producer->block == node->block) {
                source->in[k]->slot.destination = (uint16_t)(k + 1);
            }
        }
    }
}

static bool emit_nodes(Emitter *emitter, const size_t *workspace_sizes) {
    Graph *graph = emitter->graph;
    uint32_t next_pc = 0;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        for (; next_pc <= node->pc; next_pc++) {
            emitter->step_at[next_pc] = (uint32_t)emitter->steps.count;
        }
        Step reserve = {STEP_RESERVE, node->site, .size = workspace_sizes[node->block]};
        bool opens_block = !i || graph->nodes.items[i - 1]->block != node->block;
        if ((opens_block && reserve.size && !push(emitter, reserve)) ||
            !emit_handover(emitter, node) || !emit_node(emitter, node)) {
            return false;
        }
    }
    return true;
}

bool graph_emit(Graph *graph, Routine *routine, const size_t *workspace_sizes) {
    Emitter emitter = {graph, routine, graph_find_handovers(graph, routine)};
    if (!emitter.handovers) {
        return false;
    }
    emitter.step_at =
        arena_new(&graph->arena, graph->function->instruction_count, sizeof(uint32_t));
    mark_destinations(graph);
    if (!emitter.step_at || !emit_input_checks(&emitter) ||
        !emit_nodes(&emitter, workspace_sizes)) {
        return false;
    }
    for (size_t i = 0; i < emitter.steps.count; i++) {
        Step *step = &emitter.steps.items[i];
        if (step->kind == STEP_BRANCH || step->kind == STEP_JUMP) {
            step->target = emitter.step_at[step->target];
        }
    }
    if (emitter.names.count) {
        qsort(emitter.names.items, emitter.names.count, sizeof(int64_t), compare_names);
    }
    routine->name_count = (uint32_t)emitter.names.count;

    routine->register_count += routine->name_count;
    routine->names =
        arena_copy(graph->kept, emitter.names.items, emitter.names.count, sizeof(int64_t));
    routine->steps =
        arena_copy(graph->kept, emitter.steps.items, emitter.steps.count, sizeof(Step));
    routine->step_count = (uint32_t)emitter.steps.count;
    return routine->names && routine->steps;
}
