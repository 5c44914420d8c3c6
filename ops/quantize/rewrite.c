// Moves a function's products and lookups onto the block operators.
#include "ops/quantize/rewrite.h"

#include "vm/bytecode/opcode.h"
#include "vm/op/authoring.h"

// The first failure sticks, and later steps do nothing.
typedef struct Rewriter {
    Survey *survey;
    Module *module;
    uint32_t function;
    ARRAY(const Type *) types; // of the registers
    ARRAY(Instruction) code;
    uint32_t site;
    bool failed;
} Rewriter;

static bool is_quantized(WeightView view) { return view.weight && view.weight->is_quantized; }

static void append(Rewriter *rewriter, Instruction instruction) {
    rewriter->failed =
        rewriter->failed || !ARRAY_PUSH(&rewriter->survey->arena, &rewriter->code, instruction);
}

// Gives the register of the result, which is new.
static uint32_t emit(Rewriter *rewriter, Instruction instruction, DType dtype, Shape shape) {
    Module *module = rewriter->module;
    if (rewriter->failed) {
        return 0;
    }
    const Type *type = type_tensor(&module->types, dtype, shape.rank, shape.dims);
    instruction.result = (uint32_t)rewriter->types.count;
    instruction.site = rewriter->site;
    instruction.operands = arena_copy(&module->arena, instruction.operands,
                                      instruction.operand_count, sizeof(uint32_t));
    rewriter->failed = !type || !instruction.operands ||
                       !ARRAY_PUSH(&rewriter->survey->arena, &rewriter->types, type);
    append(rewriter, instruction);
    return instruction.result;
}

static Instruction operation(Rewriter *rewriter, OpId id, const NamedAttr *attrs,
                             const uint32_t *operands, uint32_t count) {
    Module *module = rewriter->module;
    const Op *op = op_with_id(module->ops, id);
    OperatorUse use = {op, rewriter->failed ? NULL : op_attrs(&module->arena, op, attrs)};
    uint32_t index = (uint32_t)module->operators.count;
    rewriter->failed = !use.attrs || !ARRAY_PUSH(&module->arena, &module->operators, use);
    return (Instruction){OPCODE_OPERATOR, .index = index, .operand_count = count,
                         .operands = operands};
}

static uint32_t emit_cast(Rewriter *rewriter, uint32_t from, DType dtype, Shape shape) {
    return emit(rewriter,
                operation(rewriter, OP_CAST, NAMED({"dtype", DTYPE_VALUE(dtype)}), &from, 1), dtype,
                shape);
}

static uint32_t emit_binary(Rewriter *rewriter, OpId id, uint32_t left, uint32_t right,
                            Shape shape) {
    return emit(rewriter, operation(rewriter, id, NULL, (uint32_t[]){left, right}, 2),
                DTYPE_FLOAT32, shape);
}

static const Tensor *stored_part(const Rewriter *rewriter, WeightView rows, uint32_t part) {
    return &rewriter->module->constants.items[rows.weight->codes[rows.is_transposed] + part]
                ->tensor;
}

static uint32_t emit_part(Rewriter *rewriter, WeightView rows, uint32_t part) {
    const Tensor *stored = stored_part(rewriter, rows, part);
    Instruction load = {OPCODE_CONSTANT, .index = rows.weight->codes[rows.is_transposed] + part};
    return emit(rewriter, load, stored->dtype, tensor_shape(stored));
}

static int64_t row_length(const Rewriter *rewriter, WeightView rows) {
    const Tensor *floats = &rewriter->module->constants.items[rows.weight->constant]->tensor;
    return matrix_size(floats, !rows.is_transposed);
}

// The codes tell only how many blocks a row has, so data of unknown length is checked.
static uint32_t emit_data(Rewriter *rewriter, uint32_t data, int64_t length) {
    const Tensor *given = &rewriter->types.items[data]->tensor;
    Shape shape = tensor_shape(given);
    if (!dim_is_known(shape.dims[shape.rank - 1])) {
        for (int i = 0; i < shape.rank; i++) {
            shape.dims[i] = dim_is_known(shape.dims[i]) ? shape.dims[i] : DIM_ANY;
        }
        shape.dims[shape.rank - 1] = length;
        data = emit(rewriter, (Instruction){OPCODE_CHECK, .operand_count = 1, .operands = &data},
                    given->dtype, shape);
    }
    return given->dtype == DTYPE_FLOAT32 ? data : emit_cast(rewriter, data, DTYPE_FLOAT32, shape);
}

static uint32_t emit_block_product(Rewriter *rewriter, uint32_t data, WeightView rows,
                                   Shape result) {
    uint32_t operands[1 + BLOCK_PARTS] = {data};
    for (uint32_t part = 0; part < BLOCK_PARTS; part++) {
        operands[1 + part] = emit_part(rewriter, rows, part);
    }
    const NamedAttr *attrs = NAMED({"bits", INT_VALUE(rows.weight->bits)},
                                   {"int8_data", BOOL_VALUE(rows.weight->has_int8_data)});
    return emit(rewriter,
                operation(rewriter, OP_BLOCK_PRODUCT, attrs, operands, COUNT_OF(operands)),
                DTYPE_FLOAT32, result);
}

static uint32_t emit_product(Rewriter *rewriter, const Instruction *product, WeightView rows,
                             Shape result) {
    uint32_t data = emit_data(rewriter, product->operands[0], row_length(rewriter, rows));
    if (!rows.weight->is_standardised[rows.is_transposed]) {
        return emit_block_product(rewriter, data, rows, result);
    }
    // The spreads move to the data, and the centres add one number to each row of the result.
    Shape shape = tensor_shape(&rewriter->types.items[data]->tensor);
    uint32_t scaled =
        emit_binary(rewriter, OP_MULTIPLY, data, emit_part(rewriter, rows, SPREADS), shape);
    uint32_t terms =
        emit_binary(rewriter, OP_MULTIPLY, data, emit_part(rewriter, rows, CENTRES), shape);
    const NamedAttr *attrs = NAMED({"axis", INTS_VALUE(-1)}, {"keepdims", BOOL_VALUE(true)});
    shape.dims[shape.rank - 1] = 1;
    uint32_t offsets =
        emit(rewriter, operation(rewriter, OP_SUM, attrs, &terms, 1), DTYPE_FLOAT32, shape);
    return emit_binary(rewriter, OP_ADD, emit_block_product(rewriter, scaled, rows, result),
                       offsets, result);
}

static uint32_t emit_lookup(Rewriter *rewriter, const Instruction *take, WeightView rows,
                            Shape result) {
    const OperatorUse *use = &rewriter->module->operators.items[take->index];
    const NamedAttr *attrs =
        NAMED({"axis", INT_VALUE(0)},
              {"mode", *attr_get(&(OpCall){.op = use->op, .attrs = use->attrs}, "mode")});
    uint32_t taken[BLOCK_PARTS];
    for (uint32_t part = 0; part < BLOCK_PARTS; part++) {
        const Tensor *stored = stored_part(rewriter, rows, part);
        uint32_t operands[] = {emit_part(rewriter, rows, part), take->operands[1]};
        Shape shape = result;
        shape.rank--;
        shape_extend(&shape, stored->dims + 1, stored->rank - 1);
        taken[part] =
            emit(rewriter, operation(rewriter, OP_TAKE, attrs, operands, 2), stored->dtype, shape);
    }
    attrs = NAMED({"bits", INT_VALUE(rows.weight->bits)},
                  {"length", INT_VALUE(row_length(rewriter, rows))});
    uint32_t floats =
        emit(rewriter, operation(rewriter, OP_BLOCK_DEQUANTIZE, attrs, taken, COUNT_OF(taken)),
             DTYPE_FLOAT32, result);
    if (!rows.weight->is_standardised[rows.is_transposed]) {
        return floats;
    }
    floats = emit_binary(rewriter, OP_MULTIPLY, floats, emit_part(rewriter, rows, SPREADS), result);
    return emit_binary(rewriter, OP_ADD, floats, emit_part(rewriter, rows, CENTRES), result);
}

static void replace(Rewriter *rewriter, const Instruction *instruction, WeightView rows) {
    const Tensor *result = &rewriter->types.items[instruction->result]->tensor;
    Shape shape = tensor_shape(result);
    bool is_product = rewriter->module->operators.items[instruction->index].op->id == OP_PRODUCT;
    rewriter->site = instruction->site;
    uint32_t floats = (is_product ? emit_product : emit_lookup)(rewriter, instruction, rows, shape);
    if (result->dtype != DTYPE_FLOAT32) {
        emit_cast(rewriter, floats, result->dtype, shape);
    }
    if (!rewriter->failed) {
        // The last result goes to the register that the rest of the code reads.
        rewriter->code.items[rewriter->code.count - 1].result = instruction->result;
        rewriter->types.count--;
    }
}

static void rewrite_instruction(Rewriter *rewriter, const Instruction *instruction) {
    const WeightView *views = rewriter->survey->views[rewriter->function];
    WeightView rows = rows_read_by(rewriter->survey, rewriter->function, instruction);
    WeightView made =
        opcode_has_result(instruction->opcode) ? views[instruction->result] : (WeightView){0};
    if (is_quantized(rows)) {
        replace(rewriter, instruction, rows);
    } else if (!is_quantized(made)) {
        append(rewriter, *instruction);
    } else {
        append(rewriter, (Instruction){OPCODE_CONSTANT, instruction->result, made.weight->constant,
                                       .site = instruction->site});
    }
}

static void rewrite_code(Rewriter *rewriter, const Function *old) {
    uint32_t *moved_to =
        arena_new(&rewriter->survey->arena, old->instruction_count, sizeof *moved_to);
    rewriter->failed |= !moved_to;
    for (uint32_t i = 0; !rewriter->failed && i < old->instruction_count; i++) {
        moved_to[i] = (uint32_t)rewriter->code.count;
        rewrite_instruction(rewriter, &old->instructions[i]);
    }
    for (size_t i = 0; !rewriter->failed && i < rewriter->code.count; i++) {
        Instruction *instruction = &rewriter->code.items[i];
        if (OPCODE_FORMS[instruction->opcode].index == INDEX_INSTRUCTION) {
            instruction->index = moved_to[instruction->index];
        }
    }
}

static bool retype_registers(Rewriter *rewriter, const Function *old) {
    const WeightView *views = rewriter->survey->views[rewriter->function];
    const Type *placeholder =
        type_tensor(&rewriter->module->types, DTYPE_FLOAT32, 1, (int64_t[]){0});
    bool done = placeholder;
    for (uint32_t i = 0; done && i < old->register_count; i++) {
        done = ARRAY_PUSH(&rewriter->survey->arena, &rewriter->types,
                          is_quantized(views[i]) ? placeholder : old->register_types[i]);
    }
    return done;
}

static const Type *retype_signature(const Rewriter *rewriter, const Function *old) {
    const Type **items =
        arena_copy(&rewriter->survey->arena, old->type->items, old->type->count, sizeof(Type *));
    for (uint32_t i = 0; items && i < function_arity(old); i++) {
        if (is_quantized(rewriter->survey->views[rewriter->function][i])) {
            items[i] = rewriter->types.items[i];
        }
    }
    return items ? type_compound(&rewriter->module->types, TYPE_FUNCTION, items, old->type->count)
                 : NULL;
}

bool quantize_function(Survey *survey, uint32_t function, Function *out_function) {
    Module *module = survey->module;
    const Function *old = &module->functions.items[function];

    *out_function = *old;
    bool is_affected = false;
    for (uint32_t i = 0; i < old->register_count; i++) {
        is_affected |= is_quantized(survey->views[function][i]);
    }
    if (!is_affected) {
        return true;
    }
    Rewriter rewriter = {survey, module, function};
    if (!retype_registers(&rewriter, old)) {
        return false;
    }
    rewrite_code(&rewriter, old);
    if (rewriter.failed) {
        return false;
    }
    out_function->type = retype_signature(&rewriter, old);
    out_function->register_count = (uint32_t)rewriter.types.count;
    out_function->register_types =
        arena_copy(&module->arena, rewriter.types.items, rewriter.types.count, sizeof(Type *));
    out_function->instruction_count = (uint32_t)rewriter.code.count;
    out_function->instructions =
        arena_copy(&module->arena, rewriter.code.items, rewriter.code.count, sizeof(Instruction));
    return out_function->type && out_function->register_types && out_function->instructions;
}
