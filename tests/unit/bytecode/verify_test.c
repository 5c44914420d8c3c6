// Each rule of the verifier, shown by one change to a sound module.
#include "vm/bytecode/verify.h"

#include "tests/support/suite.h"
#include "tests/unit/bytecode/sample.h"

static void expect_sound(void) {
    ck_assert_msg(module_verify(&sample.context, sample.module), "%s",
                  sample.context.status.frames[0].message);
    ck_assert(sample.module->is_verified);
}

static void expect_refusal(const char *mentions) {
    ck_assert_msg(!module_verify(&sample.context, sample.module), "accepted: %s", mentions);
    ck_assert(!sample.module->is_verified);
    expect_failure(STATUS_PROGRAM, mentions);
}

static Function *function(int index) { return &sample.module->functions.items[index]; }

static const Type *compound(TypeKind kind, const Type *const *items, size_t count) {
    return type_compound(&sample.module->types, kind, items, count);
}

START_TEST(the_sample_is_sound_and_uses_every_opcode) {
    expect_sound();
    uint32_t seen = 0;
    for (int index = MAIN; index <= LOOP; index++) {
        for (uint32_t at = 0; at < function(index)->instruction_count; at++) {
            seen |= 1U << sample.code[index][at].opcode;
        }
    }
    ck_assert_uint_eq(seen, (1U << OPCODE_COUNT) - 1);
}

typedef enum Part {
    OPERAND_A,
    OPERAND_B,
    OPCODE,
    RESULT,
    INDEX,
    FIELD,
    SITE,
    COUNT,
    RESULT_TYPE
} Part;

static const struct {
    int function;
    uint32_t at;
    Part part;
    uint32_t value;
    const char *mentions;
} CHANGES[] = {
    // Indices
    {MAIN, 0, OPCODE, OPCODE_COUNT, "no opcode 22"},
    {MAIN, 0, SITE, 2, "no site 2"},
    {MAIN, 0, INDEX, 2, "no constant 2"},
    {MAIN, 1, INDEX, 1, "no operator 1"},
    {MAIN, 18, INDEX, 3, "no function 3"},
    {MAIN, 8, INDEX, 22, "no instruction 22"},
    {MAIN, 4, INDEX, 2, "no field 2"},
    {MAIN, 5, INDEX, 2, "no constructor 2"},
    {MAIN, 7, INDEX, 2, "no constructor 2"},
    {MAIN, 9, INDEX, 1, "no field 0"},
    {MAIN, 9, FIELD, 2, "no field 2"},
    {MAIN, 2, COUNT, 0, "`check` cannot have 0 operands"},
    {MAIN, 2, COUNT, 2, "`check` cannot have 2 operands"},
    {MAIN, 17, COUNT, 0, "`call_value` cannot have 0 operands"},
    // Registers
    {MAIN, 1, OPERAND_A, 18, "no register 18"},
    {MAIN, 1, RESULT, NO_INDEX, "no register 4294967295"},
    {MAIN, 1, OPERAND_A, 3, "r3 is read before it is written"},
    {MAIN, 11, OPERAND_A, 10, "r10 is read outside the block"},
    {MAIN, 13, OPERAND_A, 10, "r10 is read outside the block"},
    {MAIN, 1, RESULT, 0, "r0 is written twice"},
    {MAIN, 12, RESULT, 10, "r10 is written twice"},
    {MAIN, 8, RESULT, 10, "`branch` has no result"},
    // Blocks
    {MAIN, 8, INDEX, 0, "a branch goes to 0, but its second block starts at 11"},
    {MAIN, 8, INDEX, 12, "a branch goes to 12"},
    {MAIN, 10, INDEX, 13, "jump to 13 and to 12"},
    {MAIN, 12, OPCODE, OPCODE_SELF, "a jump must land on a join"},
    {MAIN, 5, OPCODE, OPCODE_JOIN, "no jump reaches a join"},
    {MAIN, 20, OPCODE, OPCODE_JUMP, "a jump goes to 2, but its conditional ends at 22"},
    {MAIN, 8, OPCODE, OPCODE_JUMP, "a jump is outside any conditional"},
    {MAIN, 8, OPCODE, OPCODE_FAIL, "can never be reached"},
    {LOOP, 1, OPCODE, OPCODE_BRANCH, "a branch goes to 0"},
    // Types
    {MAIN, 0, RESULT_TYPE, FIVE, "to be Tensor[(5), float32], but found Tensor[(4), float32]"},
    {MAIN, 0, INDEX, 1, "but found int32"},
    {MAIN, 1, OPERAND_A, 1, "blend expected lhs to have a float dtype"},
    {MAIN, 1, COUNT, 1, "blend expected 2 arguments"},
    {MAIN, 1, RESULT_TYPE, FIVE, "but found Tensor[(4), float32]"},
    {MAIN, 1, RESULT_TYPE, PAIR, "but found Tensor[(4), float32]"},
    {MAIN, 4, OPCODE, OPCODE_OPERATOR, "an operator's operand to be a tensor"},
    {MAIN, 2, RESULT_TYPE, INT, "expected the result to be int32"},
    {MAIN, 3, RESULT_TYPE, INT, "expected the result to be a tuple"},
    {MAIN, 3, COUNT, 1, "expected 2 fields, but found 1"},
    {MAIN, 3, OPERAND_B, 1, "to be Tensor[(4), float32], but found int32"},
    {MAIN, 4, OPERAND_A, 1, "expected the operand to be a tuple"},
    {MAIN, 4, INDEX, 1, "expected the result to be int32"},
    {MAIN, 5, RESULT_TYPE, UNIT, "expected the result to be a data value"},
    {MAIN, 5, INDEX, 0, "expected 2 fields, but found 0"},
    {MAIN, 5, RESULT_TYPE, FLAGS, "a field to be List[int32], but found List[bool]"},
    {MAIN, 7, OPERAND_A, 5, "expected the operand to be a data value"},
    {MAIN, 7, RESULT_TYPE, INT, "expected the result to be bool"},
    {MAIN, 8, OPERAND_A, 1, "expected the condition to be bool"},
    {MAIN, 9, FIELD, 1, "to be int32, but found List[int32]"},
    {MAIN, 10, OPERAND_A, 8, "the value for the join to be int32"},
    {MAIN, 11, OPERAND_A, 9, "the value for the join to be int32"},
    {MAIN, 13, RESULT_TYPE, PAIR, "expected the result to be a reference"},
    {MAIN, 13, OPERAND_A, 9, "to be int32, but found bool"},
    {MAIN, 14, OPERAND_A, 5, "expected the operand to be a reference"},
    {MAIN, 14, OPERAND_B, 12, "to be int32, but found ref(int32)"},
    {MAIN, 14, RESULT_TYPE, PAIR, "expected 0 fields"},
    {MAIN, 14, RESULT_TYPE, INT, "expected the result to be a tuple"},
    {MAIN, 15, OPERAND_A, 5, "expected the operand to be a reference"},
    {MAIN, 15, RESULT_TYPE, FLAG, "to be bool, but found int32"},
    {MAIN, 0, RESULT_TYPE, ITEM, "a type parameter that is not declared here"},
    // Calls
    {MAIN, 16, COUNT, 0, "expected 1 captures, but found 0"},
    {MAIN, 16, OPERAND_A, 1, "to be bool, but found int32"},
    {MAIN, 16, RESULT_TYPE, CELL, "but found fn (int32) -> int32"},
    {MAIN, 17, OPERAND_A, 12, "expected the callee to be a function"},
    {MAIN, 17, OPERAND_B, 15, "to be int32, but found fn"},
    {MAIN, 17, COUNT, 3, "expected 1 arguments, but found 2"},
    {MAIN, 17, RESULT_TYPE, FLAG, "to be bool, but found int32"},
    {MAIN, 18, INDEX, LOOP, "@loop is called directly, but has captures"},
    {MAIN, 20, INDEX, LOOP, "@loop is called directly, but has captures"},
    {MAIN, 20, INDEX, MAIN, "expected 2 arguments, but found 1"},
    {LOOP, 1, OPERAND_A, 1, "to be int32, but found bool"},
    {LOOP, 2, RESULT_TYPE, CELL, "but found fn (int32) -> int32"},
    {LOOP, 3, OPERAND_B, 1, "to be int32, but found bool"},
};

START_TEST(a_changed_instruction_is_refused) {
    int index = CHANGES[_i].function;
    uint32_t value = CHANGES[_i].value;
    Instruction *instruction = &sample.code[index][CHANGES[_i].at];
    uint32_t *operands = sample.operands[index][CHANGES[_i].at];
    uint32_t *const parts[] = {&operands[0],         &operands[1],
                               &instruction->opcode, &instruction->result,
                               &instruction->index,  &instruction->field,
                               &instruction->site,   &instruction->operand_count};
    if (CHANGES[_i].part == RESULT_TYPE) {
        sample.registers[index][instruction->result] = sample.types[value];
    } else {
        *parts[CHANGES[_i].part] = value;
    }
    expect_refusal(CHANGES[_i].mentions);
}

// Checks that a change is refused, and undoes it.
#define REFUSED_WITH(place, value, mentions)                                                       \
    {                                                                                              \
        __typeof__(place) original = (place);                                                      \
        (place) = (value);                                                                         \
        expect_refusal(mentions);                                                                  \
        (place) = original;                                                                        \
    }

START_TEST(bad_default_inputs_are_refused) {
    DefaultInputs *defaults = &sample.module->defaults;
    *defaults = (DefaultInputs){MAIN, MAIN, 1};
    REFUSED_WITH(defaults->entry, 9, "no function 9");
    REFUSED_WITH(defaults->unfolded, 9, "no function 9");
    REFUSED_WITH(defaults->count, 3, "default inputs of @main do not match");
    REFUSED_WITH(defaults->unfolded, LOOP, "default inputs of @main do not match");
    REFUSED_WITH(defaults->unfolded, OUTSIDE, "default inputs of @main do not match");
    REFUSED_WITH(defaults->fixed_count, 1, "is missing");
}

START_TEST(bad_function_headers_are_refused) {
    REFUSED_WITH(function(MAIN)->name, NULL, "a name is missing");
    REFUSED_WITH(function(MAIN)->site, 2, "no site 2");
    REFUSED_WITH(function(MAIN)->type, sample.types[PAIR], "expected a function type");
    REFUSED_WITH(function(MAIN)->parameter_names, NULL, "a list of 2 items is missing");
    REFUSED_WITH(function(MAIN)->instructions, NULL, "a list of 22 items is missing");
    REFUSED_WITH(function(MAIN)->instruction_count, 0, "ends without returning");
    REFUSED_WITH(function(MAIN)->instruction_count, 19, "ends without returning");
    REFUSED_WITH(function(LOOP)->capture_count, UINT32_MAX, "3 registers cannot hold");
    REFUSED_WITH(function(LOOP)->is_public, true, "@loop is public, but has captures");
    REFUSED_WITH(function(LOOP)->is_extern, true, "has no code and no captures");
    REFUSED_WITH(sample.registers[MAIN][1], sample.types[FLAG], "a parameter's register");
    REFUSED_WITH(sample.bindings[1], 2, "no constant 2");
    REFUSED_WITH(sample.bindings[1], 0, "the constant bound to %count to be int32");
    REFUSED_WITH(function(OUTSIDE)->type, compound(TYPE_FUNCTION, &sample.types[CELL], 1),
                 "passes only tensors and tuples");
    sample.registers[LOOP][3] = sample.types[INT];
    REFUSED_WITH(function(LOOP)->register_count, 4, "r3 is never written");
    function(OUTSIDE)->is_public = true;
    REFUSED_WITH(function(OUTSIDE)->name, "main", "two public functions are called @main");
    expect_sound();
}

START_TEST(bad_sites_and_attributes_are_refused) {
    Site *site = &sample.module->sites.items[1];
    REFUSED_WITH(site->caller, 1, "an earlier site");
    REFUSED_WITH(site->span.length, UINT32_MAX, "outside the source text");
    REFUSED_WITH(site->function, NULL, "a name is missing");
    Op stranger = *sample.module->operators.items[0].op;
    REFUSED_WITH(sample.module->operators.items[0].op, &stranger, "not in the table");
    REFUSED_WITH(sample.attrs[0].integer, 0, "steps to be positive");
    REFUSED_WITH(sample.attrs[0].kind, ATTR_REAL, "an integer for the attribute steps");
    REFUSED_WITH(sample.attrs[1].string, "loud", "but found \"loud\"");
    REFUSED_WITH(sample.attrs[1].string, NULL, "mode is malformed");
    REFUSED_WITH(sample.attrs[2].count, -1, "axes is malformed");
    expect_sound();
}

START_TEST(bad_constants_are_refused) {
    Tensor *constant = &sample.module->constants.items[1]->tensor;
    REFUSED_WITH(constant->count, 2, "impossible");
    REFUSED_WITH(constant->dtype, DTYPE_COUNT, "impossible");
    REFUSED_WITH(constant->data, NULL, "missing");
    REFUSED_WITH(constant->dtype, DTYPE_BOOL, "neither 0 nor 1");
    expect_sound();
}

START_TEST(bad_data_types_are_refused) {
    Type foreign = *sample.types[INT];
    REFUSED_WITH(sample.registers[MAIN][6], &foreign, "not one of the module's");
    REFUSED_WITH(sample.constructors[1].tag, 0, "wrong tag or declaration");
    const Type *second = type_parameter(&sample.module->types, 1);
    REFUSED_WITH(sample.cons_fields[0], compound(TYPE_REFERENCE, &second, 1), "ref(T1) has a type");
    DataDeclaration *list = sample.module->types.declarations.items[0];
    REFUSED_WITH(list->parameter_count, 2, "malformed");
    expect_sound();
}

START_TEST(a_malformed_type_is_refused) {
    compound(_i ? TYPE_FUNCTION : TYPE_REFERENCE, NULL, 0);
    expect_refusal("the type is malformed");
}

START_TEST(a_dimension_name_must_exist) {
    type_tensor(&sample.module->types, DTYPE_INT8, 1, (int64_t[]){dim_from_name(1)});
    expect_refusal("no dimension name 1");
}

// Gives @main new code, which takes its two parameters and then these registers.
static void replace_main(const Instruction *code, uint32_t count, const Type **registers,
                         uint32_t register_count) {
    registers[0] = sample.types[NAMED_N];
    registers[1] = sample.types[INT];
    function(MAIN)->instructions = code;
    function(MAIN)->instruction_count = count;
    function(MAIN)->register_types = registers;
    function(MAIN)->register_count = register_count;
}

static const uint32_t R[] = {0, 1, 2, 3};

START_TEST(shape_rules_see_the_values_of_constants) {
    Module *module = sample.module;
    int64_t length = _i ? 1000 : 1;
    TensorObject *sizes = tensor_create(&sample.context, DTYPE_INT8, 1, &length);
    memset(sizes->tensor.data, 4, (size_t)length);
    uint32_t constant;
    ck_assert(module_add_constant(module, sizes, &constant));
    tensor_release(sizes);
    module->operators.items[0].op = op_find(&SAMPLE_OPS, "fill");
    const Instruction code[] = {
        {OPCODE_CONSTANT, 2, constant},
        {OPCODE_OPERATOR, 3, .operand_count = 1, &R[2]},
        {OPCODE_RETURN, NO_INDEX, .operand_count = 1, &R[1]},
    };
    const Type *registers[] = {[2] = type_tensor(&module->types, DTYPE_INT8, 1, &length),
                               sample.types[FOUR]};
    replace_main(code, COUNT_OF(code), registers, COUNT_OF(registers));
    expect_sound();
    REFUSED_WITH(registers[3], sample.types[FIVE], "but found Tensor[(4), float32]");
}

enum { LONG = 200000 };

START_TEST(conditionals_nest_to_any_depth) {
    Instruction *code = arena_new(&sample.module->arena, 2 * LONG + 2, sizeof *code);
    const Type *registers[] = {[2] = sample.types[FLAG]};
    sample.module->constants.items[1]->tensor.dtype = DTYPE_BOOL;
    *(bool *)sample.module->constants.items[1]->tensor.data = true;
    sample.bindings[1] = NO_INDEX;
    code[0] = (Instruction){OPCODE_CONSTANT, 2, 1};
    for (uint32_t at = 1; at < 2 * LONG + 2; at++) {
        code[at] = at <= LONG ? (Instruction){OPCODE_BRANCH, NO_INDEX, 2 * LONG + 2 - at,
                                              .operand_count = 1, &R[2]}
                              : (Instruction){OPCODE_RETURN, NO_INDEX, .operand_count = 1, &R[1]};
    }
    replace_main(code, 2 * LONG + 2, registers, COUNT_OF(registers));
    expect_sound();
}

// A tuple of 2^16 copies of a type, which takes 16 entries of the table.
static const Type *doubled(const Type *type) {
    for (int i = 0; i < 16; i++) {
        type = compound(TYPE_TUPLE, (const Type *[]){type, type}, 2);
    }
    return type;
}

START_TEST(comparing_huge_types_over_and_over_meets_the_limit) {
    enum { COPIES = 1000 };
    Arena *arena = &sample.module->arena;
    Instruction *code = arena_new(arena, COPIES + 2, sizeof *code);
    const Type **registers = arena_new(arena, COPIES + 3, sizeof *registers);
    registers[2] = doubled(sample.types[FOUR]);
    function(OUTSIDE)->type = compound(TYPE_FUNCTION, &registers[2], 1);
    code[0] = (Instruction){OPCODE_CALL, 2, OUTSIDE};
    for (uint32_t i = 1; i <= COPIES; i++) {
        code[i] = (Instruction){OPCODE_CHECK, 2 + i, .operand_count = 1, &R[2]};
        registers[2 + i] = doubled(sample.types[NAMED_N]);
    }
    code[COPIES + 1] = (Instruction){OPCODE_RETURN, NO_INDEX, .operand_count = 1, &R[1]};
    replace_main(code, COPIES + 2, registers, COPIES + 3);
    expect_refusal("more than the limit of");

    atomic_store(&sample.context.stop_requested, true);
    ck_assert(!module_verify(&sample.context, sample.module));
    expect_failure(STATUS_INTERRUPTED, "interrupted");
}

START_TEST(a_refusal_gives_its_instruction_and_source_line) {
    sample.operands[LOOP][1][0] = 1;
    expect_refusal("invalid bytecode");
    const StatusFrame *frames = sample.context.status.frames;
    ck_assert_uint_eq(frames[0].place.line, 2);
    ck_assert_str_eq(frames[1].message, "in instruction 1 of @loop");
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, sample_open, sample_close);
    tcase_add_test(tests, the_sample_is_sound_and_uses_every_opcode);
    tcase_add_loop_test(tests, a_changed_instruction_is_refused, 0, COUNT_OF(CHANGES));
    tcase_add_test(tests, bad_default_inputs_are_refused);
    tcase_add_test(tests, bad_function_headers_are_refused);
    tcase_add_test(tests, bad_sites_and_attributes_are_refused);
    tcase_add_test(tests, bad_constants_are_refused);
    tcase_add_test(tests, bad_data_types_are_refused);
    tcase_add_loop_test(tests, a_malformed_type_is_refused, 0, 2);
    tcase_add_test(tests, a_dimension_name_must_exist);
    tcase_add_loop_test(tests, shape_rules_see_the_values_of_constants, 0, 2);
    tcase_add_test(tests, conditionals_nest_to_any_depth);
    tcase_add_test(tests, comparing_huge_types_over_and_over_meets_the_limit);
    tcase_add_test(tests, a_refusal_gives_its_instruction_and_source_line);
}
