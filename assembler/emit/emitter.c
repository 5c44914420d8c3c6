#include "assembler/emit/emitter.h"

#include "assembler/emit/captures.h"
#include "assembler/emit/tables.h"
#include "assembler/ir/types.h"

// A value's `number` is its register. Values from no block or another function have none, and are
// made again in each block that needs them: `loaded` leads to their registers.
typedef struct Emitter {
    Context *context;
    Tables tables;
    Captures captures;
    ARRAY(IrFunction *) queue; // in the module's order
    Map function_indices;

    const IrFunction *function;
    ARRAY(Instruction) code;
    ARRAY(const Type *) registers;
    uint32_t site;
    Map loaded;
    ARRAY(const void *) loaded_order;
} Emitter;

static bool function_index(Emitter *emitter, IrFunction *function, uint32_t *out_index) {
    Arena *arena = &emitter->tables.arena;
    MapEntry *entry = map_insert(arena, &emitter->function_indices, &function, sizeof function);
    if (entry && !entry->index && ARRAY_PUSH(arena, &emitter->queue, function)) {
        entry->index = emitter->queue.count;
    }
    *out_index = entry ? (uint32_t)entry->index - 1 : NO_INDEX;
    return *out_index != NO_INDEX;
}

static bool new_register(Emitter *emitter, const Type *type, uint32_t *out_register) {
    *out_register = (uint32_t)emitter->registers.count;
    type = type ? tables_type(&emitter->tables, type) : NULL;
    return type && ARRAY_PUSH(&emitter->tables.arena, &emitter->registers, type);
}

// Adds an instruction, and a register of this type if its opcode has a result.
static bool add(Emitter *emitter, Instruction instruction, const Type *type, uint32_t *out_result) {
    instruction.site = emitter->site;
    instruction.result = NO_INDEX;
    if (opcode_has_result(instruction.opcode)) {
        if (!new_register(emitter, type, &instruction.result)) {
            return false;
        }
        *out_result = instruction.result;
    }
    return ARRAY_PUSH(&emitter->tables.arena, &emitter->code, instruction);
}

static bool add_unary(Emitter *emitter, Opcode opcode, uint32_t operand, const Type *type,
                      uint32_t *out_result) {
    Instruction instruction = {opcode, .operand_count = 1};
    instruction.operands = arena_copy(&emitter->tables.module->arena, &operand, 1, sizeof operand);
    return instruction.operands && add(emitter, instruction, type, out_result);
}

static bool make_in_place(Emitter *emitter, const IrValue *value, uint32_t *out_register) {
    Instruction instruction = {OPCODE_CLOSURE};
    bool done = true;
    if (value->kind == IR_CONSTANT) {
        instruction.opcode = OPCODE_CONSTANT;
        done = tables_constant(&emitter->tables, value->tensor, &instruction.index);
    } else if (!captures_is_free_standing(&emitter->captures, value)) {
        instruction.opcode = OPCODE_SELF;
    } else {
        done = function_index(emitter, value->function, &instruction.index);
    }
    return done && add(emitter, instruction, value->type, out_register);
}

static bool load(Emitter *emitter, const IrValue *value, uint32_t *out_register) {
    if (value != emitter->function->value &&
        !captures_is_free_standing(&emitter->captures, value)) {
        *out_register = value->number;
        return true;
    }
    Arena *arena = &emitter->tables.arena;
    const void *key = value->kind == IR_CONSTANT ? (const void *)value->tensor : value;
    MapEntry *entry = map_insert(arena, &emitter->loaded, &key, sizeof key);
    if (entry && !entry->index && make_in_place(emitter, value, out_register) &&
        ARRAY_PUSH(arena, &emitter->loaded_order, key)) {
        entry->index = *out_register + 1;
    }
    *out_register = entry ? (uint32_t)entry->index - 1 : NO_INDEX;
    return *out_register != NO_INDEX;
}

static void forget_loaded(Emitter *emitter, size_t kept) {
    while (emitter->loaded_order.count > kept) {
        const void *key = emitter->loaded_order.items[--emitter->loaded_order.count];
        map_find(&emitter->loaded, &key, sizeof key)->index = 0;
    }
}

// Adds the instruction that computes `value` from these operands.
static bool add_for(Emitter *emitter, IrValue *value, Instruction instruction,
                    IrValue *const *operands, size_t count) {
    uint32_t *registers = arena_new(&emitter->tables.module->arena, count, sizeof *registers);
    bool done = registers;
    for (size_t i = 0; done && i < count; i++) {
        done = load(emitter, operands[i], &registers[i]);
    }
    instruction.operands = registers;
    instruction.operand_count = (uint32_t)count;
    return done && add(emitter, instruction, value->type, &value->number);
}

static bool locate(Emitter *emitter, const IrValue *value) {
    return tables_site(&emitter->tables, value->frame, value->span, &emitter->site);
}

static bool emit_call(Emitter *emitter, IrValue *call, bool is_tail) {
    const IrValue *callee = call->operands[0];
    if (!captures_is_free_standing(&emitter->captures, callee)) {
        Instruction instruction = {is_tail ? OPCODE_TAIL_CALL_VALUE : OPCODE_CALL_VALUE};
        return add_for(emitter, call, instruction, call->operands, call->count);
    }
    Instruction instruction = {is_tail ? OPCODE_TAIL_CALL : OPCODE_CALL};
    return function_index(emitter, callee->function, &instruction.index) &&
           add_for(emitter, call, instruction, call->operands + 1, call->count - 1);
}

static bool emit_closure(Emitter *emitter, IrValue *closure) {
    IrValues captured = captures_of(&emitter->captures, closure->function);
    Instruction instruction = {OPCODE_CLOSURE};
    return !captured.count ||
           (function_index(emitter, closure->function, &instruction.index) &&
            add_for(emitter, closure, instruction, captured.items, captured.count));
}

static bool emit_block(Emitter *emitter, const IrBlock *block, bool is_tail);

static uint32_t next_instruction(const Emitter *emitter) { return (uint32_t)emitter->code.count; }

static bool emit_if(Emitter *emitter, IrValue *value, bool is_tail) {
    if (!add_for(emitter, value, (Instruction){OPCODE_BRANCH}, value->operands, 1)) {
        return false;
    }
    // The `branch`, and the last instruction of each block.
    uint32_t ends[3] = {next_instruction(emitter) - 1};
    for (int i = 0; i < 2; i++) {
        if (!emit_block(emitter, value->branches[i], is_tail)) {
            return false;
        }
        ends[i + 1] = next_instruction(emitter) - 1;
    }
    emitter->code.items[ends[0]].index = ends[1] + 1;
    if (is_tail) {
        return true;
    }
    for (int i = 1; i <= 2; i++) {
        Instruction *last = &emitter->code.items[ends[i]];
        last->index = last->opcode == OPCODE_JUMP ? ends[2] + 1 : 0;
    }
    return locate(emitter, value) && add_for(emitter, value, (Instruction){OPCODE_JOIN}, NULL, 0);
}

static bool emit_value(Emitter *emitter, IrValue *value, bool is_tail) {
    static const Opcode OPCODES[] = {
        [IR_OPERATOR] = OPCODE_OPERATOR,
        [IR_TUPLE] = OPCODE_TUPLE,
        [IR_PROJECT] = OPCODE_PROJECT,
        [IR_CONSTRUCT] = OPCODE_CONSTRUCT,
        [IR_IS] = OPCODE_IS,
        [IR_FIELD] = OPCODE_FIELD,
        [IR_REF_NEW] = OPCODE_REF_NEW,
        [IR_REF_READ] = OPCODE_REF_READ,
        [IR_REF_WRITE] = OPCODE_REF_WRITE,
        [IR_CHECK] = OPCODE_CHECK,
        [IR_FAIL] = OPCODE_FAIL,
    };
    if (!context_poll(emitter->context) || !locate(emitter, value)) {
        return false;
    }
    Instruction instruction = {OPCODES[value->kind], .index = value->index};
    switch (value->kind) {
    case IR_FUNCTION:
        return emit_closure(emitter, value);
    case IR_CALL:
        return emit_call(emitter, value, is_tail);
    case IR_IF:
        return emit_if(emitter, value, is_tail);
    case IR_OPERATOR:
        if (!tables_operation(&emitter->tables, value->operation, &instruction.index)) {
            return false;
        }
        break;
    case IR_CONSTRUCT:
    case IR_IS:
    case IR_FIELD:
        instruction.index = value->constructor->tag;
        instruction.field = value->index;
        break;
    default:
        break;
    }
    return add_for(emitter, value, instruction, value->operands, value->count);
}

static const Type *declared_result(const Emitter *emitter) {
    return type_result(emitter->function->value->type);
}

// A function's own result is checked where its recursion ends.
static bool can_be_tail(const Emitter *emitter, const IrValue *value) {
    if (value->kind != IR_CALL) {
        return value->kind == IR_IF;
    }
    // An extern function's errors name its caller.
    const IrValue *callee = value->operands[0];
    if (callee->kind == IR_FUNCTION && !callee->function->body) {
        return false;
    }
    return callee == emitter->function->value ||
           !type_narrows(value->type, declared_result(emitter));
}

static bool emit_return(Emitter *emitter, const IrValue *value) {
    const Type *declared = declared_result(emitter);
    uint32_t result;
    bool done = load(emitter, value, &result);
    if (done && type_narrows(value->type, declared)) {
        done = !value->frame || locate(emitter, value);
        // One branch may be bound to fail the check. That is an error only if it is taken.
        if (done && !types_agree(value->type, declared)) {
            const Type *common = type_join(&emitter->tables.program->types, value->type, declared);
            done = add_unary(emitter, OPCODE_CHECK, result, common, &result);
        }
        done = done && add_unary(emitter, OPCODE_CHECK, result, declared, &result);
    }
    return done && add_unary(emitter, OPCODE_RETURN, result, NULL, NULL);
}

static bool emit_values(Emitter *emitter, const IrBlock *block, bool is_tail) {
    IrValue *const *values = block->values.items;
    size_t count = block->values.count;
    const IrValue *result = block->result;
    // An annotation that checks nothing must not keep a call from being a tail call.
    while (is_tail && count && values[count - 1] == result && result->kind == IR_CHECK &&
           !ir_has_effects(result)) {
        result = result->operands[0];
        count--;
    }
    bool ends_itself =
        is_tail && count && values[count - 1] == result && can_be_tail(emitter, result);
    for (size_t i = 0; i < count; i++) {
        if (!emit_value(emitter, values[i], ends_itself && i == count - 1)) {
            return false;
        }
    }
    if (ends_itself || result->kind == IR_FAIL) {
        return true;
    }
    uint32_t carried;
    return is_tail ? emit_return(emitter, result)
                   : load(emitter, result, &carried) &&
                         add_unary(emitter, OPCODE_JUMP, carried, NULL, NULL);
}

static bool emit_block(Emitter *emitter, const IrBlock *block, bool is_tail) {
    if (!context_enter(emitter->context)) {
        return false;
    }
    size_t loaded = emitter->loaded_order.count;
    bool done = emit_values(emitter, block, is_tail);
    forget_loaded(emitter, loaded);
    context_leave(emitter->context);
    return done;
}

static bool add_registers(Emitter *emitter, IrValues values) {
    bool done = true;
    for (size_t i = 0; done && i < values.count; i++) {
        done = new_register(emitter, values.items[i]->type, &values.items[i]->number);
    }
    return done;
}

static bool describe_function(Tables *tables, const IrFunction *source, Function *function) {
    const IrValues *parameters = &source->parameters;
    const char **names = arena_new(&tables->module->arena, parameters->count, sizeof *names);
    bool done = names;
    for (size_t i = 0; done && i < parameters->count; i++) {
        names[i] = tables_string(tables, parameters->items[i]->name);
        done = names[i];
    }
    function->parameter_names = names;
    function->is_public = source->is_public;
    function->is_extern = !source->body;
    function->name = done ? tables_string(tables, source->name) : NULL;
    function->type = function->name ? tables_type(tables, source->value->type) : NULL;
    return function->type && tables_site(tables, &source->frame, source->span, &function->site);
}

// A closure is emitted after its parent, so its captures can be given new numbers.
static bool emit_function(Emitter *emitter, const IrFunction *source) {
    Module *module = emitter->tables.module;
    Function function = {0};
    IrValues captured = captures_of(&emitter->captures, source);
    emitter->function = source;
    emitter->code.count = 0;
    emitter->registers.count = 0;
    if (!describe_function(&emitter->tables, source, &function) ||
        !add_registers(emitter, source->parameters) || !add_registers(emitter, captured)) {
        return false;
    }
    emitter->site = function.site;
    if (source->body && !((source->parent || captures_find(&emitter->captures, source)) &&
                          emit_block(emitter, source->body, true))) {
        return false;
    }
    function.capture_count = (uint32_t)captured.count;
    function.register_count = (uint32_t)emitter->registers.count;
    function.register_types = arena_copy(&module->arena, emitter->registers.items,
                                         emitter->registers.count, sizeof(const Type *));
    function.instruction_count = next_instruction(emitter);
    function.instructions =
        arena_copy(&module->arena, emitter->code.items, emitter->code.count, sizeof(Instruction));
    return function.register_types && function.instructions &&
           ARRAY_PUSH(&module->arena, &module->functions, function);
}

// The unfolded function's last parameters are bound to their defaults.
static bool bind_defaults(Tables *tables, Function *unfolded) {
    const IrDefaults *defaults = &tables->program->defaults;
    uint32_t first = function_arity(unfolded) - (uint32_t)defaults->values.count;
    bool done = function_allow_bindings(unfolded, &tables->module->arena);
    for (size_t i = 0; done && i < defaults->values.count; i++) {
        done = tables_constant(tables, defaults->values.items[i], &unfolded->bindings[first + i]);
    }
    return done;
}

static bool emit_defaults(Emitter *emitter) {
    Tables *tables = &emitter->tables;
    Module *module = tables->module;
    const IrDefaults *source = &tables->program->defaults;
    uint32_t entry = 0;
    while (entry < emitter->queue.count && strcmp(emitter->queue.items[entry]->name, "main") != 0) {
        entry++;
    }
    if (entry == emitter->queue.count || (!source->unfolded && !source->fixed_names.count)) {
        return true;
    }
    const char **names = arena_new(&module->arena, source->fixed_names.count, sizeof *names);
    bool done = names;
    for (size_t i = 0; done && i < source->fixed_names.count; i++) {
        names[i] = tables_string(tables, source->fixed_names.items[i]);
        done = names[i];
    }
    DefaultInputs *defaults = &module->defaults;
    *defaults = (DefaultInputs){entry, entry, (uint32_t)source->values.count,
                                (uint32_t)source->fixed_names.count, names};
    return done && (!source->unfolded ||
                    (function_index(emitter, source->unfolded, &defaults->unfolded) &&
                     bind_defaults(tables, &module->functions.items[defaults->unfolded])));
}

Module *emit_module(IrProgram *program) {
    Context *context = program->context;
    Module *module = module_create(context, program->ops);
    Emitter emitter = {context, {program, module, {.context = context}}};
    emitter.captures.arena = &emitter.tables.arena;
    emitter.tables.types = (TypeCopier){module ? &module->types : NULL, &emitter.tables.arena};
    bool done = module;
    for (size_t i = 0; done && i < program->globals.count; i++) {
        IrFunction *global = program->globals.items[i];
        uint32_t index;
        bool is_root = global->is_public || !global->body || global == program->defaults.unfolded;
        done = !is_root || function_index(&emitter, global, &index);
    }
    for (size_t i = 0; done && i < emitter.queue.count; i++) {
        const IrFunction *function = emitter.queue.items[i];
        done = emit_function(&emitter, function) ||
               fail_here(context, &program->source, function->span);
    }
    done = done && emit_defaults(&emitter) && tables_finish(&emitter.tables);
    arena_release(&emitter.tables.arena);
    if (!done) {
        module_release(module);
    }
    return done ? module : NULL;
}
