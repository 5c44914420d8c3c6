#include "vm/link/thunk.h"

#include "vm/link/signature.h"
#include "vm/value/open_types.h"

// Functions here give a register. After a failure they do nothing, and give register 0.
typedef struct Thunk {
    Arena *arena;
    uint32_t site;
    bool failed;
    ARRAY(const Type *) registers;
    ARRAY(Instruction) code;
} Thunk;

static uint32_t add_register(Thunk *thunk, const Type *type) {
    thunk->failed = thunk->failed || !ARRAY_PUSH(thunk->arena, &thunk->registers, type);
    return thunk->failed ? 0 : (uint32_t)thunk->registers.count - 1;
}

static uint32_t add(Thunk *thunk, Opcode opcode, uint32_t index, const uint32_t *operands,
                    uint32_t count, const Type *type) {
    Instruction instruction = {
        opcode, type ? add_register(thunk, type) : NO_INDEX, index, 0, thunk->site, count};
    instruction.operands =
        thunk->failed ? NULL : arena_copy(thunk->arena, operands, count, sizeof *operands);
    thunk->failed = !instruction.operands || !ARRAY_PUSH(thunk->arena, &thunk->code, instruction);
    return thunk->failed ? 0 : instruction.result;
}

static uint32_t *new_operands(Thunk *thunk, uint32_t count) {
    uint32_t *operands = thunk->failed ? NULL : arena_new(thunk->arena, count, sizeof *operands);
    thunk->failed = !operands;
    return operands;
}

static uint32_t convert(Thunk *thunk, uint32_t value, const Type *from, const Type *to);

// One of the two types is a union. A value of another alternative fails when its field is read.
static uint32_t convert_alternative(Thunk *thunk, uint32_t value, const Type *from,
                                    const Type *to) {
    uint32_t tag = matching_alternative(from, to) == 0 ? UNION_FIRST : UNION_OTHER;
    if (type_is_open(from, OPEN_UNION)) {
        value = add(thunk, OPCODE_FIELD, tag, &value, 1, from->items[tag]);
        return convert(thunk, value, from->items[tag], to);
    }
    value = convert(thunk, value, from, to->items[tag]);
    return add(thunk, OPCODE_CONSTRUCT, tag, &value, 1, to);
}

static uint32_t convert(Thunk *thunk, uint32_t value, const Type *from, const Type *to) {
    if (types_agree(from, to)) {
        return from == to ? value : add(thunk, OPCODE_CHECK, 0, &value, 1, to);
    }
    if (type_is_open(from, OPEN_UNION) || type_is_open(to, OPEN_UNION)) {
        return convert_alternative(thunk, value, from, to);
    }
    // What is left are tuples, and `()` for None or the reverse.
    uint32_t count = from->kind == to->kind ? (uint32_t)min_int(from->count, to->count) : 0;
    uint32_t *fields = new_operands(thunk, count);
    for (uint32_t i = 0; fields && i < count; i++) {
        uint32_t field = add(thunk, OPCODE_PROJECT, i, &value, 1, from->items[i]);
        fields[i] = convert(thunk, field, from->items[i], to->items[i]);
    }
    return add(thunk, to->kind == TYPE_TUPLE ? OPCODE_TUPLE : OPCODE_CONSTRUCT, 0, fields, count,
               to);
}

bool write_thunk(Module *module, uint32_t declared, uint32_t callee, const Type *signature) {
    Function *function = &module->functions.items[declared];
    const Function *linked = &module->functions.items[callee];
    Thunk thunk = {&module->arena, function->site};
    for (uint32_t i = 0; i < function_arity(function); i++) {
        add_register(&thunk, function->type->items[i]);
    }
    uint32_t *arguments = new_operands(&thunk, function_arity(linked));
    for (uint32_t i = 0, given = 0; arguments && i < function_arity(linked); i++) {
        if (function_binds(linked, i)) {
            const Tensor *weight = &module->constants.items[linked->bindings[i]]->tensor;
            const Type *type =
                type_tensor(&module->types, weight->dtype, weight->rank, weight->dims);
            thunk.failed |= !type;
            arguments[i] = add(&thunk, OPCODE_CONSTANT, linked->bindings[i], NULL, 0, type);
        } else {
            arguments[i] =
                convert(&thunk, given, function->type->items[given], signature->items[given]);
            given++;
        }
    }
    // Not a tail call, so that errors name the declaration too.
    const Type *result_type = type_result(signature);
    uint32_t result =
        add(&thunk, OPCODE_CALL, callee, arguments, function_arity(linked), result_type);
    result = convert(&thunk, result, result_type, type_result(function->type));
    add(&thunk, OPCODE_RETURN, 0, &result, 1, NULL);
    function->is_extern = false;
    function->register_count = (uint32_t)thunk.registers.count;
    function->register_types = thunk.registers.items;
    function->instruction_count = (uint32_t)thunk.code.count;
    function->instructions = thunk.code.items;
    return !thunk.failed;
}
