// Detectors suppress boxes without a limit, and then keep the first few hundred survivors. This
// makes that number the limit. One backward walk meets every use of a value before the value, and
// leaves in its `number` how many of its leading rows are read. A tuple's stands for all its
// fields.
#include "assembler/passes/passes.h"
#include "vm/op/authoring.h"

static const uint32_t ALL_ROWS = UINT32_MAX;

enum { LIMIT_OPERAND = 2 };

static bool is_first_axis(int64_t axis, const Tensor *tensor) {
    return axis == 0 || axis == -tensor->rank;
}

static uint32_t rows_read_by_slice(const IrValue *slice, const Tensor *data) {
    const OpCall *call = CALL_OF(slice);
    const Ints begin = attr_ints(call, "begin");
    const Ints end = attr_ints(call, "end");
    const Ints strides = attr_ints(call, "strides");
    const Ints axes = attr_ints(call, "axes");
    const int count = attr_is_set(call, "axes") ? axes.count : 1;
    for (int i = 0; i < count; i++) {
        if (axes.count == 0 || is_first_axis(axes.items[i], data)) {
            bool is_bounded = attr_is(call, "slice_mode", "end") && i < begin.count &&
                              begin.items[i] >= 0 && i < end.count && end.items[i] > 0 &&
                              (i >= strides.count || strides.items[i] > 0);
            return is_bounded ? (uint32_t)min_int(end.items[i], ALL_ROWS) : ALL_ROWS;
        }
    }
    return slice->number;
}

// Whether its type allows any number of rows.
static bool has_free_rows(const Tensor *tensor) {
    return tensor->rank > 0 && tensor->dims[0] == DIM_ANY;
}

static bool is_column(const Tensor *tensor) {
    return has_free_rows(tensor) && dims_product(tensor->dims + 1, tensor->rank - 1) == 1;
}

static uint32_t rows_read_by_operator(const IrValue *value) {
    const OpCall *call = CALL_OF(value);
    const Tensor data = ir_tensor(value->operands[0]);
    if (!has_free_rows(&data)) {
        return ALL_ROWS;
    }
    if (is_op(value, OP_STRIDED_SLICE) && value->count == 1) {
        return rows_read_by_slice(value, &data);
    }
    bool keeps_rows = is_op(value, OP_CAST);
    if (is_op(value, OP_TAKE)) {
        keeps_rows = attr_is_set(call, "axis") && !is_first_axis(attr_int(call, "axis"), &data) &&
                     attr_int(call, "batch_dims") == 0;
    } else if (is_op(value, OP_SQUEEZE) || is_op(value, OP_RESHAPE)) {
        const Tensor result = ir_tensor(value);
        keeps_rows = is_column(&data) && is_column(&result);
    }
    return keeps_rows ? value->number : ALL_ROWS;
}

static void read_rows(IrValue *value, uint32_t rows) {
    if (value->block && value->kind != IR_PARAMETER && rows > value->number) {
        value->number = rows;
    }
}

// Each class's survivors come in turn, so the first rows are the same if no class has more.
static bool limit_survivors(IrProgram *program, IrValue *selection) {
    const Tensor limit = ir_tensor(selection->operands[LIMIT_OPERAND]);
    int64_t rows = selection->number;
    if (rows == 0 || rows == ALL_ROWS || !limit.data ||
        element_as_int(limit.data, limit.dtype, 0) <= rows) {
        return true;
    }
    const Tensor lower = tensor_view(DTYPE_INT64, 0, NULL, &rows);
    IrValue *constant = ir_constant(program, &lower);
    selection->operands[LIMIT_OPERAND] = constant ? constant : selection->operands[LIMIT_OPERAND];
    return constant;
}

static void read_operands(const IrValue *value) {
    for (uint32_t i = 0; i < value->count; i++) {
        uint32_t rows = ALL_ROWS;
        if (value->kind == IR_TUPLE || value->kind == IR_PROJECT) {
            rows = value->number;
        } else if (value->kind == IR_OPERATOR && i == 0) {
            rows = rows_read_by_operator(value);
        }
        read_rows(value->operands[i], rows);
    }
}

static bool walk(IrProgram *program, const IrBlock *block, uint32_t result_rows) {
    if (!context_enter(program->context)) {
        return false;
    }
    for (size_t i = 0; i < block->values.count; i++) {
        block->values.items[i]->number = 0;
    }
    read_rows(block->result, result_rows);
    bool done = true;
    for (size_t i = block->values.count; done && i-- > 0;) {
        IrValue *value = block->values.items[i];
        read_operands(value);
        done = !is_op(value, OP_SELECT_BOXES) || limit_survivors(program, value);
        for (int j = 0; done && j < ir_block_count(value); j++) {
            done =
                walk(program, ir_block(value, j), value->kind == IR_IF ? value->number : ALL_ROWS);
        }
    }
    context_leave(program->context);
    return done;
}

bool limit_suppression(IrProgram *program) {
    bool done = true;
    for (size_t i = 0; done && i < program->globals.count; i++) {
        const IrBlock *body = program->globals.items[i]->body;
        done = !body || walk(program, body, ALL_ROWS);
    }
    return done;
}
