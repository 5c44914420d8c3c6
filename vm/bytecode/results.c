#include "vm/bytecode/results.h"

#include <stdlib.h>

#include "vm/bytecode/input_shapes.h"
#include "vm/bytecode/opcode.h"
#include "vm/bytecode/verify.h"

static const char PREFIX[] = "result.";

uint32_t result_position(const Properties *properties, const char *name) {
    for (size_t i = 0; i < properties->list.count; i++) {
        const Property *property = &properties->list.items[i];
        if (strncmp(property->key, PREFIX, strlen(PREFIX)) == 0 &&
            strcmp(property->value, name) == 0) {
            uint32_t position = (uint32_t)strtoul(property->key + strlen(PREFIX), NULL, 10);
            if (strcmp(result_name_key(position).text, property->key) == 0) {
                return position;
            }
        }
    }
    return NO_INDEX;
}

bool fail_to_find_result(Context *context, const Properties *properties, const char *name,
                         const char *others) {
    Label known = {""};
    const char *result;
    for (size_t i = 0; (result = properties_get(properties, result_name_key(i).text)); i++) {
        label_append(&known, "%s\"%s\"", i ? ", " : "", result);
    }
    return fail(context, STATUS_INPUT, "@main has no result %scalled \"%s\"; its results %s%s",
                others, name, known.text[0] ? "are " : "have no names", known.text);
}

static const char *const RESULT_SUFFIXES[] = {".keys", ".sizes"};

static Label suffixed_key(size_t position, const char *suffix) {
    Label key = result_name_key(position);
    label_append(&key, "%s", suffix);
    return key;
}

bool properties_select_results(Properties *properties, Arena *arena, const ResultNames *names) {
    Properties selected = {0};
    bool done = true;
    for (size_t i = 0; done && i < names->count; i++) {
        uint32_t position = result_position(properties, names->items[i]);
        done = properties_set(&selected, arena, result_name_key(i).text, names->items[i]);
        for (size_t j = 0; done && j < sizeof RESULT_SUFFIXES / sizeof *RESULT_SUFFIXES; j++) {
            const char *suffix = RESULT_SUFFIXES[j];
            const char *value = properties_get(properties, suffixed_key(position, suffix).text);
            done = !value || properties_set(&selected, arena, suffixed_key(i, suffix).text, value);
        }
    }
    for (size_t i = 0; done && i < properties->list.count; i++) {
        const Property *property = &properties->list.items[i];
        done = strncmp(property->key, PREFIX, strlen(PREFIX)) == 0 ||
               properties_set(&selected, arena, property->key, property->value);
    }
    if (done) {
        *properties = selected;
    }
    return done;
}

// A function's code, as it is written again with other results.
typedef struct Rewrite {
    Module *module;
    const Function *function;
    const uint32_t *positions; // of the selected results
    uint32_t count;
    const Type *type;           // of what is now returned
    const Instruction **makers; // of each register that is a tuple made here
    ARRAY(const Type *) registers;
    ARRAY(Instruction) code;
} Rewrite;

// Gives the register of the instruction's result, or NO_INDEX after a failure.
static uint32_t add(Rewrite *rewrite, Instruction instruction, const Type *type) {
    Arena *arena = &rewrite->module->arena;
    instruction.result = type ? (uint32_t)rewrite->registers.count : NO_INDEX;
    instruction.operands =
        arena_copy(arena, instruction.operands, instruction.operand_count, sizeof(uint32_t));
    bool done = instruction.operands && ARRAY_PUSH(arena, &rewrite->code, instruction) &&
                (!type || ARRAY_PUSH(arena, &rewrite->registers, type));
    return !done ? NO_INDEX : type ? instruction.result : 0;
}

// Taking a field from where the tuple got it leaves the tuple unused, for the planner to drop.
static uint32_t take_result(Rewrite *rewrite, uint32_t whole, uint32_t position, uint32_t site) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): code that returns has a register
    const Type *type = rewrite->registers.items[whole];
    if (type->kind != TYPE_TUPLE) {
        return whole;
    }
    if (whole < rewrite->function->register_count && rewrite->makers[whole]) {
        return rewrite->makers[whole]->operands[position];
    }
    Instruction project = {OPCODE_PROJECT, .index = position, .site = site, 1, &whole};
    return add(rewrite, project, type->items[position]);
}

static bool rewrite_exit(Rewrite *rewrite, Instruction exit) {
    Arena *arena = &rewrite->module->arena;
    uint32_t whole;
    if (exit.opcode == OPCODE_RETURN) {
        whole = exit.operands[0];
    } else {
        exit.opcode = exit.opcode == OPCODE_TAIL_CALL ? OPCODE_CALL : OPCODE_CALL_VALUE;
        whole = add(rewrite, exit, type_result(rewrite->function->type));
    }
    uint32_t *fields = whole == NO_INDEX ? NULL : arena_new(arena, rewrite->count, sizeof *fields);
    for (uint32_t i = 0; fields && i < rewrite->count; i++) {
        fields[i] = take_result(rewrite, whole, rewrite->positions[i], exit.site);
        fields = fields[i] == NO_INDEX ? NULL : fields;
    }
    if (!fields) {
        return false;
    }
    Instruction tuple = {OPCODE_TUPLE, .site = exit.site, rewrite->count, fields};
    uint32_t result =
        rewrite->type->kind != TYPE_TUPLE ? fields[0] : add(rewrite, tuple, rewrite->type);
    return result != NO_INDEX &&
           add(rewrite, (Instruction){OPCODE_RETURN, .site = exit.site, 1, &result}, NULL) == 0;
}

static bool rewrite_code(Rewrite *rewrite) {
    Arena *arena = &rewrite->module->arena;
    const Function *function = rewrite->function;
    uint32_t *places = arena_new(arena, function->instruction_count, sizeof *places);
    rewrite->makers = arena_new(arena, function->register_count, sizeof(Instruction *));
    bool done = places && rewrite->makers;
    for (uint32_t i = 0; done && i < function->register_count; i++) {
        done = ARRAY_PUSH(arena, &rewrite->registers, function->register_types[i]);
    }
    for (uint32_t i = 0; done && i < function->instruction_count; i++) {
        const Instruction *instruction = &function->instructions[i];
        places[i] = (uint32_t)rewrite->code.count;
        if (instruction->opcode == OPCODE_TUPLE) {
            rewrite->makers[instruction->result] = instruction;
        }
        bool is_exit =
            instruction->opcode >= OPCODE_TAIL_CALL && instruction->opcode <= OPCODE_RETURN;
        done = context_poll(arena->context) &&
               (is_exit ? rewrite_exit(rewrite, *instruction)
                        : ARRAY_PUSH(arena, &rewrite->code, *instruction));
    }
    for (size_t i = 0; done && i < rewrite->code.count; i++) {
        Instruction *instruction = &rewrite->code.items[i];
        if (OPCODE_FORMS[instruction->opcode].index == INDEX_INSTRUCTION) {
            instruction->index = places[instruction->index];
        }
    }
    return done;
}

static bool select_in(Module *module, Function *function, const uint32_t *positions,
                      uint32_t count) {
    uint32_t arity = function_arity(function);
    const Type **fields = arena_new(&module->arena, count, sizeof(Type *));
    const Type **items =
        arena_copy(&module->arena, function->type->items, arity + 1, sizeof(Type *));
    if (!fields || !items) {
        return false;
    }
    for (uint32_t i = 0; i < count; i++) {
        if (positions[i] >= function_result_count(function)) {
            return fail(module->arena.context, STATUS_PROGRAM,
                        "@main names a result that it lacks");
        }
        fields[i] = function_result_type(function, positions[i]);
    }
    // A lone tuple stays wrapped, or its fields would be taken for the results.
    items[arity] = count == 1 && fields[0]->kind != TYPE_TUPLE
                       ? fields[0]
                       : type_compound(&module->types, TYPE_TUPLE, fields, count);
    Rewrite rewrite = {module, function, positions, count, items[arity]};
    const Type *type = rewrite.type && rewrite_code(&rewrite)
                           ? type_compound(&module->types, TYPE_FUNCTION, items, arity + 1)
                           : NULL;
    if (type) {
        function->type = type;
        function->register_types = rewrite.registers.items;
        function->register_count = (uint32_t)rewrite.registers.count;
        function->instructions = rewrite.code.items;
        function->instruction_count = (uint32_t)rewrite.code.count;
    }
    return type;
}

bool module_select_results(Context *context, Module *module, const ResultNames *names) {
    if (!names->count) {
        return true;
    }
    module->arena.context = context;
    uint32_t *positions = arena_new(&module->arena, names->count, sizeof *positions);
    const bool *is_called = module_find_mentions(module, &module->arena);
    bool done = positions && is_called;
    for (size_t i = 0; done && i < names->count; i++) {
        positions[i] = result_position(&module->properties, names->items[i]);
        done = context_poll(context) &&
               (positions[i] != NO_INDEX ||
                fail_to_find_result(context, &module->properties, names->items[i], "") ||
                fail_within(context, "bytecode keeps no names for inner values"));
    }
    for (size_t i = 0; done && i < module->functions.count; i++) {
        if (module_is_main(module, i)) {
            done =
                (!is_called[i] || fail_for_called_main(context)) &&
                select_in(module, &module->functions.items[i], positions, (uint32_t)names->count);
        }
    }
    return done && properties_select_results(&module->properties, &module->arena, names) &&
           module_verify(context, module);
}

bool fail_for_called_main(Context *context) {
    return fail(context, STATUS_INPUT,
                "cannot choose among the results of @main, since the program itself calls it");
}
