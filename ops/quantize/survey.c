// Each function is walked once, with the weights that its first caller passes. If another caller
// passes something else, the weights on both sides are pinned.
#include "ops/quantize/survey.h"

#include "vm/op/authoring.h"

enum { NARROW_FLOATS = 1 << DTYPE_FLOAT32 | HALVES };

static bool is_float_matrix(const Tensor *tensor) {
    return dtype_in(tensor->dtype, NARROW_FLOATS) && tensor->rank >= 2 && tensor->count > 0 &&
           tensor->count == matrix_size(tensor, false) * matrix_size(tensor, true);
}

static WeightView view_of_constant(const Survey *survey, uint32_t index) {
    bool is_weight =
        index != NO_INDEX && is_float_matrix(&survey->module->constants.items[index]->tensor);
    return (WeightView){is_weight ? &survey->weights[index] : NULL};
}

static void pin(WeightView view) {
    if (view.weight) {
        view.weight->is_pinned = true;
    }
}

// Whether a register's type says exactly what it holds. Otherwise the run checks the weight's
// shape.
static bool describes(const Survey *survey, const Type *type, WeightView view) {
    const Tensor *stored = &survey->module->constants.items[view.weight->constant]->tensor;
    return type->kind == TYPE_TENSOR && is_float_matrix(&type->tensor) &&
           type->tensor.count == stored->count &&
           matrix_size(&type->tensor, view.is_transposed) == matrix_size(stored, false);
}

static void assign(const Survey *survey, uint32_t function, uint32_t to, WeightView view) {
    const Function *code = &survey->module->functions.items[function];
    if (view.weight && !code->is_extern && describes(survey, code->register_types[to], view)) {
        survey->views[function][to] = view;
    } else {
        pin(view);
    }
}

static bool reach(Survey *survey, uint32_t function) {
    const Function *code = &survey->module->functions.items[function];
    size_t count = (size_t)max_int(code->register_count, function_arity(code));
    survey->views[function] = arena_new(&survey->arena, count, sizeof(WeightView));
    return survey->views[function] && ARRAY_PUSH(&survey->arena, &survey->reached, function);
}

// An unfolded twin takes over its entry's bindings.
static uint32_t binding_of(const Module *module, uint32_t function, uint32_t parameter) {
    const Function *code = &module->functions.items[function];
    const Function *entry = &module->functions.items[module->defaults.entry];
    if (module->defaults.count && function == module->defaults.unfolded &&
        parameter < function_arity(entry)) {
        code = entry;
    }
    return code->bindings ? code->bindings[parameter] : NO_INDEX;
}

static bool reach_from_host(Survey *survey, uint32_t function) {
    const Module *module = survey->module;
    bool reached = reach(survey, function);
    for (uint32_t i = 0; reached && i < function_arity(&module->functions.items[function]); i++) {
        assign(survey, function, i, view_of_constant(survey, binding_of(module, function, i)));
    }
    return reached;
}

// Gives the callee its parameters or, for a closure, its captures. A closure's parameters are
// unknown.
static bool pass(Survey *survey, const WeightView *views, const Instruction *instruction,
                 uint32_t callee) {
    const Function *code = &survey->module->functions.items[callee];
    bool is_first = !survey->views[callee];
    if (is_first && !reach(survey, callee)) {
        return false;
    }
    bool is_closure = instruction->opcode == OPCODE_CLOSURE || instruction->opcode == OPCODE_SELF;
    uint32_t first = is_closure ? function_arity(code) : 0;
    for (uint32_t i = 0; i < first + instruction->operand_count; i++) {
        WeightView given = i < first ? (WeightView){0} : views[instruction->operands[i - first]];
        WeightView known = survey->views[callee][i];
        if (is_first) {
            assign(survey, callee, i, given);
        } else if (given.weight != known.weight || given.is_transposed != known.is_transposed) {
            pin(given);
            pin(known);
        }
    }
    return true;
}

static OpCall attributes_of(const Survey *survey, const Instruction *instruction) {
    const OperatorUse *use = &survey->module->operators.items[instruction->index];
    return (OpCall){.op = use->op, .attrs = use->attrs};
}

WeightView rows_read_by(const Survey *survey, uint32_t function, const Instruction *instruction) {
    if (instruction->opcode != OPCODE_OPERATOR || instruction->operand_count != 2) {
        return (WeightView){0};
    }
    const Type *const *types = survey->module->functions.items[function].register_types;
    const Tensor *first = &types[instruction->operands[0]]->tensor;
    const Tensor *result = &types[instruction->result]->tensor;
    OpCall call = attributes_of(survey, instruction);
    bool is_product = call.op->id == OP_PRODUCT;
    WeightView view = survey->views[function][instruction->operands[is_product]];
    bool suits = false;
    if (is_product) {
        view.is_transposed ^= call.op->variant != PRODUCT_DENSE && !attr_bool(&call, "transpose_b");
        suits = !attr_bool(&call, "transpose_a") && first->rank == result->rank &&
                dtype_in(first->dtype, NARROW_FLOATS) && dtype_in(result->dtype, NARROW_FLOATS);
    } else if (call.op->id == OP_TAKE) {
        suits = first->rank == 2 && attr_is_set(&call, "axis") &&
                attr_int(&call, "axis") % 2 == 0 && attr_int(&call, "batch_dims") == 0 &&
                result->rank < survey->arena.context->limits.rank;
    }
    return suits ? view : (WeightView){0};
}

// What a cast, a transpose or a reshape makes of a weight.
static WeightView view_made_by(const Survey *survey, uint32_t function,
                               const Instruction *instruction) {
    if (instruction->opcode != OPCODE_OPERATOR || instruction->operand_count != 1) {
        return (WeightView){0};
    }
    WeightView view = survey->views[function][instruction->operands[0]];
    OpCall call = attributes_of(survey, instruction);
    if (view.weight && call.op->id == OP_TRANSPOSE) {
        const Function *code = &survey->module->functions.items[function];
        int rank = code->register_types[instruction->operands[0]]->tensor.rank;
        Ints axes = attr_ints(&call, "axes");
        int64_t last = axes.count ? (axes.items[rank - 1] + rank) % rank : 0;
        view.is_transposed ^= last == rank - 2;
        return view;
    }
    return call.op->id == OP_CAST || call.op->fusion == FUSION_VIEW ? view : (WeightView){0};
}

static void note_uses(const Survey *survey, uint32_t function, const Instruction *instruction) {
    WeightView *views = survey->views[function];
    OpId id = instruction->opcode == OPCODE_OPERATOR ? attributes_of(survey, instruction).op->id
                                                     : OP_OTHER;
    WeightView read = rows_read_by(survey, function, instruction);
    uint32_t replaced = read.weight ? id == OP_PRODUCT : NO_INDEX;
    if (read.weight) {
        read.weight->is_needed[read.is_transposed] = true;
        read.weight->is_multiplied |= id == OP_PRODUCT;
        read.weight->is_table |= id == OP_TAKE;
        views[instruction->result].table = id == OP_TAKE ? read.weight : NULL;
    }
    for (uint32_t i = 0; i < instruction->operand_count; i++) {
        WeightView operand = views[instruction->operands[i]];
        if (i != replaced) {
            // The scales of a quantised table are a table too.
            pin(id == OP_BLOCK_DEQUANTIZE && operand.table ? (WeightView){operand.table} : operand);
        }
    }
}

static bool survey_instruction(Survey *survey, uint32_t function, const Instruction *instruction) {
    WeightView *views = survey->views[function];
    Opcode opcode = instruction->opcode;
    if (opcode == OPCODE_CALL || opcode == OPCODE_TAIL_CALL || opcode == OPCODE_CLOSURE ||
        opcode == OPCODE_SELF) {
        return pass(survey, views, instruction,
                    opcode == OPCODE_SELF ? function : instruction->index);
    }
    WeightView made = opcode == OPCODE_CONSTANT ? view_of_constant(survey, instruction->index)
                                                : view_made_by(survey, function, instruction);
    if (made.weight) {
        assign(survey, function, instruction->result, made);
    } else if (made.table) {
        views[instruction->result] = made;
    } else {
        note_uses(survey, function, instruction);
    }
    return true;
}

static bool survey_function(Survey *survey, uint32_t function) {
    const Function *code = &survey->module->functions.items[function];
    bool done = context_poll(survey->arena.context);
    for (uint32_t i = 0; done && i < code->instruction_count; i++) {
        done = survey_instruction(survey, function, &code->instructions[i]);
    }
    return done;
}

// A twin's first parameters must keep the types of its entry's.
static void match_twins(const Survey *survey) {
    const DefaultInputs *defaults = &survey->module->defaults;
    const Function *entry = &survey->module->functions.items[defaults->entry];
    for (uint32_t i = 0; defaults->entry != defaults->unfolded && i < function_arity(entry); i++) {
        WeightView ours = survey->views[defaults->entry][i];
        WeightView theirs = survey->views[defaults->unfolded][i];
        if (ours.weight != theirs.weight) {
            pin(ours);
            pin(theirs);
        }
    }
}

bool survey_weights(Survey *survey) {
    const Module *module = survey->module;
    size_t count = module->functions.count;
    survey->weight_count = module->constants.count;
    survey->weights = arena_new(&survey->arena, survey->weight_count, sizeof(Weight));
    survey->views = arena_new(&survey->arena, count, sizeof(WeightView *));
    bool done = survey->weights && survey->views;
    for (uint32_t i = 0; done && i < survey->weight_count; i++) {
        survey->weights[i].constant = i;
    }
    for (uint32_t i = 0; done && i < count; i++) {
        const Function *function = &module->functions.items[i];
        done = !(function->is_public || function->bindings) || reach_from_host(survey, i);
    }
    // Functions that nothing reaches come last.
    for (uint32_t next = 0, unreached = 0; done && next < count; next++) {
        for (; done && next == survey->reached.count; unreached++) {
            done = survey->views[unreached] || reach(survey, unreached);
        }
        done = done && survey_function(survey, survey->reached.items[next]);
    }
    if (done && count) {
        match_twins(survey);
    }
    return done;
}
