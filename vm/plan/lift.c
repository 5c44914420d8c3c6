// Turns a function's bytecode into a graph.
#include "vm/plan/planner.h"

// Smaller constants are not worth a copy of the function that receives them.
enum { SMALLEST_WEIGHT = 16 };

typedef struct Lifter {
    Graph *graph;
    const Request *request;
    const Module *module;
} Lifter;

static bool give_result(Graph *graph, Node *node, const Type *type, Wire **out_wire) {
    node->out_count = 1;
    node->out = arena_new(&graph->arena, 1, sizeof(Wire *));
    if (!node->out) {
        return false;
    }
    *out_wire = node->out[0] = graph_wire(graph, type);
    return *out_wire && graph_append(graph, node);
}

static bool lift_operator(Graph *graph, Node *node, OperatorUse *use, const Type *type,
                          Wire **out_wire) {
    node->op = use->op;
    node->attrs = use->attrs;
    node->state = use->op->traits & OP_IS_RANDOM ? &use->draws : NULL; // which also stops folding
    Wire **results = graph_add_operator(graph, node, type, true);
    if (!results || type->kind != TYPE_TUPLE) {
        *out_wire = results ? results[0] : NULL;
        return results;
    }
    Node *tuple = graph_node(graph, OPCODE_TUPLE, results, (int)type->count);
    return tuple && give_result(graph, tuple, type, out_wire);
}

// A linked program is planned once, as it would be alone: each copy would fold and pack its weights
// again. So only the weights that the host has bound are built into it.
static bool is_weight(const Lifter *lifter, const Function *callee, uint32_t input,
                      const TensorObject *constant) {
    const Module *module = lifter->module;
    bool is_large = constant->tensor.count >= SMALLEST_WEIGHT;
    if (module_source_index(module, callee->site) ==
        module_source_index(module, lifter->graph->function->site)) {
        return is_large;
    }
    return (input < function_arity(callee) && function_binds(callee, input)) ||
           (is_large && map_find(&lifter->graph->planner->bound, &constant, sizeof constant));
}

// Chooses the routine for a call or a closure, whose operands are its parameters or its captures.
// Weights are built into it, so that they are packed once even if they are passed around a loop.
static bool choose_routine(const Lifter *lifter, Node *node, uint32_t index) {
    Graph *graph = lifter->graph;
    const Function *callee = &lifter->module->functions.items[index];
    uint32_t first = node->opcode == OPCODE_CLOSURE ? function_arity(callee) : 0;
    size_t count = (size_t)function_arity(callee) + callee->capture_count;
    TensorObject **known = arena_new(&graph->arena, count, sizeof(TensorObject *));
    if (!known) {
        return false;
    }
    for (int i = 0; graph->planner->plan->tuned && !callee->is_extern && i < node->in_count; i++) {
        graph_settle(graph, node->in[i]);
        TensorObject *constant = node->in[i]->constant;
        bool varies = callee == graph->function && lifter->request->known[first + i] != constant;
        if (constant && !varies && is_weight(lifter, callee, first + i, constant)) {
            known[first + i] = constant;
        }
    }
    node->routine = planner_request(graph->planner, index, known);
    for (int i = 0; i < node->in_count && !graph->failed; i++) {
        if (known[first + i]) {
            node->in[i] = graph_wire(graph, NULL);
        }
    }
    return node->routine && !graph->failed;
}

// The wire that an instruction only passes on, or NULL.
static Wire *forwarded(const Graph *graph, const Instruction *instruction, const Node *node) {
    const Function *function = graph->function;
    if (node->opcode == OPCODE_SELF) {
        return graph->inputs[function_arity(function) + function->capture_count];
    }
    const Node *source = node->in_count ? node->in[0]->producer : NULL;
    if (instruction->opcode == OPCODE_PROJECT && source && source->opcode == OPCODE_TUPLE) {
        return source->in[instruction->index];
    }
    if (instruction->opcode == OPCODE_CHECK && node->in[0]->is_tensor) {
        const Type *type = function->register_types[instruction->result];
        bool is_certain = tensor_is_static(&node->in[0]->tensor) && !type->has_names &&
                          type_admits(type, &node->in[0]->tensor);
        return is_certain ? node->in[0] : NULL;
    }
    return NULL;
}

// The function that a call or closure names, or NO_INDEX. A function that captures nothing needs no
// closure to be called, and may be running without one, so `self` has to make one.
static uint32_t find_callee(const Lifter *lifter, const Instruction *instruction, Node *node) {
    const Function *functions = lifter->module->functions.items;
    Opcode opcode = node->opcode;
    if (opcode == OPCODE_CALL || opcode == OPCODE_TAIL_CALL || opcode == OPCODE_CLOSURE) {
        return instruction->index;
    }
    if (opcode == OPCODE_SELF && !lifter->graph->function->capture_count) {
        node->opcode = OPCODE_CLOSURE;
        return (uint32_t)(lifter->graph->function - functions);
    }
    bool calls_value = opcode == OPCODE_CALL_VALUE || opcode == OPCODE_TAIL_CALL_VALUE;
    const Node *maker = calls_value ? node->in[0]->producer : NULL;
    if (maker && maker->opcode == OPCODE_CLOSURE && !maker->in_count) {
        node->opcode = opcode == OPCODE_CALL_VALUE ? OPCODE_CALL : OPCODE_TAIL_CALL;
        node->in++;
        node->in_count--;
        return (uint32_t)(maker->routine->function - functions);
    }
    return NO_INDEX;
}

static bool lift_node(const Lifter *lifter, const Instruction *instruction, Node *node) {
    Graph *graph = lifter->graph;
    const Module *module = lifter->module;
    uint32_t callee = find_callee(lifter, instruction, node);
    if (callee != NO_INDEX && !choose_routine(lifter, node, callee)) {
        return false;
    }
    Opcode opcode = node->opcode;
    if (!opcode_has_result(opcode)) {
        return graph_append(graph, node);
    }
    Wire **result = &graph->registers[instruction->result];
    const Type *type = graph->function->register_types[instruction->result];
    if (opcode == OPCODE_CONSTANT) {
        *result = graph_constant(
            graph, object_retain(&module->constants.items[instruction->index]->object));
        return *result;
    }
    if (opcode == OPCODE_OPERATOR) {
        return lift_operator(graph, node, &module->operators.items[instruction->index], type,
                             result);
    }
    *result = forwarded(graph, instruction, node);
    return *result || give_result(graph, node, type, result);
}

static bool lift_instruction(const Lifter *lifter, uint32_t pc) {
    Graph *graph = lifter->graph;
    const Instruction *instruction = &graph->function->instructions[pc];
    graph->origin.pc = pc;
    graph->origin.site = instruction->site;
    Node *node = graph_node(graph, instruction->opcode, NULL, 0);
    Wire **in = arena_new(&graph->arena, instruction->operand_count, sizeof(Wire *));
    if (!node || !in) {
        return false;
    }
    for (node->in = in; node->in_count < (int)instruction->operand_count; node->in_count++) {
        in[node->in_count] = graph->registers[instruction->operands[node->in_count]];
    }
    bool lifted = lift_node(lifter, instruction, node);
    graph->origin.block += instruction->opcode >= OPCODE_CALL;
    return lifted && context_poll(graph->context);
}

static bool lift_inputs(Graph *graph, const Request *request) {
    const Function *function = graph->function;
    uint32_t count = function_arity(function) + function->capture_count;
    graph->inputs = arena_new(&graph->arena, (size_t)count + 1, sizeof(Wire *));
    graph->registers = arena_new(&graph->arena, function->register_count, sizeof(Wire *));
    if (!graph->inputs || !graph->registers) {
        return false;
    }
    for (uint32_t i = 0; i < count; i++) {
        TensorObject *known = request->known[i];
        graph->registers[i] = graph->inputs[i] =
            known ? graph_constant(graph, object_retain(&known->object))
                  : graph_wire(graph, function->register_types[i]);
    }
    graph->inputs[count] = graph_wire(graph, function->type);
    return !graph->failed;
}

bool graph_lift(Graph *graph, const Request *request) {
    Lifter lifter = {graph, request, graph->planner->module};
    bool lifted = lift_inputs(graph, request);
    for (uint32_t pc = 0; lifted && pc < graph->function->instruction_count; pc++) {
        lifted = lift_instruction(&lifter, pc);
    }
    return lifted;
}
