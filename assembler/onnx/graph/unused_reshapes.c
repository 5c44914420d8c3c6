#include "assembler/onnx/graph/unused_reshapes.h"

#include "assembler/ir/builder.h"
#include "assembler/ir/reshapes.h"

static IrValue *count_of(const IrBuilder *builder, IrValue *tensor) {
    return ir_apply(builder, "ndarray_size", &tensor, 1,
                    NAMED({"dtype", DTYPE_VALUE(DTYPE_INT64)}));
}

// The result's count either needs the reshape to run, or is known to be what it was asked for.
static bool add_check(IrProgram *program, IrValue *reshape) {
    IrBuilder builder = {program, reshape->block, reshape->frame, reshape->span};
    IrValue *fits = ir_apply(
        &builder, "equal",
        IR_VALUES(count_of(&builder, reshape->operands[0]), count_of(&builder, reshape)), NULL);
    const char *message = "Reshape expected a shape with as many elements as its data";
    return ir_keep_requirement(&builder, ir_apply(&builder, "require", &fits, 1,
                                                  NAMED({"message", STRING_VALUE(message)})));
}

static void mark_operands(const IrValue *value) {
    for (uint32_t i = 0; i < value->count; i++) {
        value->operands[i]->is_live |=
            value->kind != IR_OPERATOR ||
            !(op_operand_spec(value->operation->op, (int)value->count, (int)i)->flags &
              OPERAND_SHAPE_ONLY);
    }
}

// The importer has bounded the depth of blocks.
static bool check_block(Sizes *sizes, IrBlock *block) {
    IrValues values = block->values;
    bool done = true;
    block->result->is_live = true;
    for (size_t i = values.count; done && i-- > 0;) {
        IrValue *value = values.items[i];
        if (value->is_live || ir_has_effects(value)) {
            mark_operands(value);
        }
        for (int j = 0; done && j < ir_block_count(value); j++) {
            done = check_block(sizes, ir_block(value, j));
        }
    }
    block->values = (IrValues){0};
    for (size_t i = 0; done && i < values.count; i++) {
        IrValue *value = values.items[i];
        bool needs_check = !value->is_live &&
                           (is_op(value, OP_RESHAPE) || is_op(value, OP_DYN_RESHAPE)) &&
                           !view_always_fits(sizes, value);
        value->is_live = false;
        done = ARRAY_PUSH(&sizes->program->code, &block->values, value) &&
               (!needs_check || add_check(sizes->program, value));
    }
    return done && !sizes->failed;
}

bool check_unused_reshapes(Sizes *sizes, IrFunction *function) {
    return check_block(sizes, function->body);
}
