// Infers the expressions that are neither functions, calls nor matches.
#include "assembler/infer/inference.h"
#include "assembler/syntax/constants.h"

// Against the budget, in which looking at one part of a type is one step.
enum { STEPS_PER_EXPRESSION = 16 };

IrValue **infer_items(Inference *inference, const Expr *expr, uint32_t first) {
    IrValue **values = arena_new(&inference->program->code, expr->count - first, sizeof(IrValue *));
    for (uint32_t i = first; values && i < expr->count; i++) {
        values[i - first] = infer_expression(inference, expr->items[i]);
        values = values[i - first] ? values : NULL;
    }
    return values;
}

bool refresh_all(Inference *inference, IrValue **values, size_t count, bool *out_complete) {
    *out_complete = true;
    for (size_t i = 0; i < count; i++) {
        if (!refresh(inference, values[i])) {
            return false;
        }
        *out_complete &= is_complete(values[i]);
    }
    return true;
}

static IrValue *pending(Inference *inference, const Expr *expr) {
    return placeholder(inference, node_hole(inference, expr, 0, HOLE_RESULT));
}

// Asks the operator for the types of weights and biases that have none.
static bool guess_operands(Inference *inference, const IrOperation *operation, IrValue **operands,
                           uint32_t count) {
    const Op *op = operation->op;
    if (!op->guess || !count || count > (uint32_t)op_operand_count(op) ||
        operands[0]->type->kind != TYPE_TENSOR) {
        return true;
    }
    Tensor first = ir_tensor(operands[0]);
    OpCall call = {inference->context, op, operation->attrs, &first, 1, .blame = STATUS_PROGRAM};
    Arena mark = inference->context->scratch;
    bool done = true;
    for (uint32_t i = 1; done && i < count; i++) {
        DType dtype;
        Shape shape = {0};
        if (operands[i]->type->kind == TYPE_PARAMETER && op->guess(&call, (int)i, &dtype, &shape)) {
            const Type *type =
                type_tensor(&inference->program->types, dtype, shape.rank, shape.dims);
            done = expect_type(inference, operands[i], type, op->name, "for its argument %s",
                               op->operands[i].name);
        }
    }
    arena_rewind(&inference->context->scratch, mark);
    return done;
}

// Adds to an operator's refusal where, as in `%x * 2` on floats, a literal has the wrong dtype.
static void *explain_literal(Context *context, const Expr *expr, IrValue *const *operands) {
    const Op *op = expr->operation->op;
    bool wants_one_dtype = context->status.code == STATUS_PROGRAM && expr->count == 2 &&
                           op_operand_count(op) == 2 && op->operands[1].flags & OPERAND_LIKE_FIRST;
    for (int i = 0; wants_one_dtype && i < 2; i++) {
        const Type *other = operands[1 - i]->type;
        DType dtype = other->tensor.dtype;
        if (expr->items[i]->kind == EXPR_CONSTANT && other->kind == TYPE_TENSOR &&
            dtype != DTYPE_BOOL && dtype != operands[i]->type->tensor.dtype) {
            context_explain(context, "nothing converts by itself: a literal %s is written like 2%s",
                            dtype_name(dtype), literal_suffix(dtype));
            break;
        }
    }
    return NULL;
}

// Kept out of line, so that each level of nested calls takes little stack.
__attribute__((noinline)) static IrValue *apply_operator(Inference *inference, const Expr *expr,
                                                         IrValue **operands) {
    bool complete;
    if (!refresh_all(inference, operands, expr->count, &complete)) {
        return NULL;
    }
    if (!complete && !(guess_operands(inference, expr->operation, operands, expr->count) &&
                       refresh_all(inference, operands, expr->count, &complete))) {
        return NULL;
    }
    if (!complete) {
        return pending(inference, expr);
    }
    IrValue *value = ir_operator(&inference->builder, expr->operation, operands, expr->count);
    return value ? value : explain_literal(inference->program->context, expr, operands);
}

static IrValue *construct(Inference *inference, const Expr *expr, IrValue **fields) {
    const Constructor *constructor = expr->symbol->constructor;
    const DataDeclaration *declaration = constructor->declaration;
    if (expr->count != constructor->field_count) {
        return ir_refuse(&inference->builder, "%s expected %u argument%s, but found %u",
                         constructor->name, constructor->field_count,
                         constructor->field_count == 1 ? "" : "s", expr->count);
    }
    const Type *type =
        open_type(inference, expr, TYPE_DATA, declaration->parameter_count, declaration);
    for (uint32_t i = 0; type && i < expr->count; i++) {
        const Type *field = type_of_field(&inference->program->types, type, constructor, i);
        if (!expect_type(inference, fields[i], field, constructor->name, "for argument %u",
                         i + 1)) {
            return NULL;
        }
    }
    bool complete;
    type = holes_resolve(&inference->holes, type);
    if (!type || !refresh_all(inference, fields, expr->count, &complete)) {
        return NULL;
    }
    return complete && !type->has_parameters
               ? ir_construct(&inference->builder, type, constructor, fields)
               : placeholder(inference, type);
}

static IrValue *use_reference(Inference *inference, const Expr *expr, IrValue **operands) {
    IrValue *reference = operands[0];
    const char *name = expr->kind == EXPR_REF_READ ? "ref_read" : "ref_write";
    if (reference->type->kind != TYPE_REFERENCE &&
        !expect_type(inference, reference, open_type(inference, expr, TYPE_REFERENCE, 1, NULL),
                     name, "for its first argument")) {
        return NULL;
    }
    if (expr->kind == EXPR_REF_READ) {
        return ir_ref_read(&inference->builder, reference);
    }
    bool complete;
    if (!expect_type(inference, operands[1], reference->type->items[0], name,
                     "as the new content") ||
        !refresh_all(inference, operands, 2, &complete)) {
        return NULL;
    }
    return complete ? ir_ref_write(&inference->builder, reference, operands[1])
                    : ir_tuple(&inference->builder, NULL, 0);
}

// For the expressions that evaluate all of their items first.
static IrValue *infer_strict(Inference *inference, const Expr *expr) {
    IrValue **operands = infer_items(inference, expr, 0);
    if (!operands) {
        return NULL;
    }
    switch (expr->kind) {
    case EXPR_OPERATOR:
        return apply_operator(inference, expr, operands);
    case EXPR_CONSTRUCT:
        return construct(inference, expr, operands);
    case EXPR_TUPLE:
        return ir_tuple(&inference->builder, operands, expr->count);
    case EXPR_PROJECT:
        return operands[0]->type->kind == TYPE_PARAMETER
                   ? pending(inference, expr)
                   : ir_project(&inference->builder, operands[0], expr->index);
    case EXPR_REF_NEW:
        return ir_ref_new(&inference->builder, operands[0]);
    default:
        return use_reference(inference, expr, operands);
    }
}

static IrValue *infer_block(Inference *inference, const Expr *expr) {
    for (size_t i = 0; i < expr->statements->count; i++) {
        Statement statement = expr->statements->items[i];
        // A generic function is specialised where it is used.
        if (statement.value->kind == EXPR_FUNCTION && generic_of(statement.value)) {
            continue;
        }
        IrValue *value = infer_expression(inference, statement.value);
        if (!value ||
            (statement.variable && !bind_variable(inference, statement.variable, value))) {
            return NULL;
        }
    }
    return infer_expression(inference, expr->items[0]);
}

IrValue *finish_if(Inference *inference, IrValue *condition, IrBlock *if_true, IrBlock *if_false,
                   const Type *joined) {
    bool complete;
    if (!refresh_all(inference, IR_VALUES(condition, if_true->result, if_false->result),
                     &complete)) {
        return NULL;
    }
    return complete ? ir_if(&inference->builder, condition, if_true, if_false)
                    : placeholder(inference, joined);
}

// As a second branch, `match? (%x) {}` is how a failed match is printed.
static IrBlock *infer_branch(Inference *inference, const Expr *expr, const Type **joined) {
    IrBuilder outer = inference->builder;
    size_t assignments = inference->trail.count;
    if (!ir_branch(&outer, &inference->builder)) {
        return NULL;
    }
    IrBlock *block = inference->builder.block;
    inference->builder.span = expr->kind == EXPR_BLOCK ? expr->items[0]->span : expr->span;
    bool only_fails = *joined && expr->kind == EXPR_PARTIAL_MATCH && expr->count == 1;
    block->result = only_fails
                        ? ir_fail(&inference->builder, infer_expression(inference, expr->items[0]))
                        : infer_expression(inference, expr);
    bool done = block->result && (only_fails || join_branch(inference, joined, block->result));
    undo_assignments(inference, assignments);
    inference->builder = outer;
    return done ? block : NULL;
}

static IrValue *infer_condition(Inference *inference, const Expr *expr) {
    IrValue *condition = infer_expression(inference, expr);
    Span outer = inference->builder.span;
    inference->builder.span = expr->span;
    const Type *scalar_bool = type_tensor(&inference->program->types, DTYPE_BOOL, 0, NULL);
    bool fits = expect_type(inference, condition, scalar_bool, "if", "(a scalar) as its condition");
    inference->builder.span = outer;
    return fits ? condition : NULL;
}

static IrValue *infer_if(Inference *inference, const Expr *expr) {
    IrValue *condition = infer_condition(inference, expr->items[0]);
    if (!condition) {
        return NULL;
    }
    // The branch that shapes rule out may well be wrong for those shapes.
    bool truth;
    if (ir_is_decided(condition, &truth) && condition->is_from_shapes) {
        size_t assignments = inference->trail.count;
        IrValue *result = infer_expression(inference, expr->items[truth ? 1 : 2]);
        undo_assignments(inference, assignments);
        return result;
    }
    const Type *joined = NULL;
    IrBlock *if_true = infer_branch(inference, expr->items[1], &joined);
    IrBlock *if_false = if_true ? infer_branch(inference, expr->items[2], &joined) : NULL;
    return if_false ? finish_if(inference, condition, if_true, if_false, joined) : NULL;
}

static IrValue *infer_variable(Inference *inference, const Expr *expr) {
    if (generic_of(expr)) {
        return infer_function(inference, expr);
    }
    IrValue *value = inference->slots[expr->variable->slot].value;
    return value ? value
                 : ir_refuse(&inference->builder, "%%%s is used before it has a value",
                             expr->variable->name);
}

static IrValue *dispatch(Inference *inference, const Expr *expr) {
    switch (expr->kind) {
    case EXPR_CONSTANT:
        return expr->constant;
    case EXPR_VARIABLE:
        return infer_variable(inference, expr);
    case EXPR_GLOBAL:
    case EXPR_FUNCTION:
        return infer_function(inference, expr);
    case EXPR_CALL:
        return infer_call(inference, expr);
    case EXPR_BLOCK:
        return infer_block(inference, expr);
    case EXPR_IF:
        return infer_if(inference, expr);
    case EXPR_MATCH:
    case EXPR_PARTIAL_MATCH:
        return infer_match(inference, expr);
    default:
        return infer_strict(inference, expr);
    }
}

IrValue *infer_expression(Inference *inference, const Expr *expr) {
    Span outer = inference->builder.span;
    inference->builder.span = expr->span;
    IrValue *value = NULL;
    if (holes_spend(&inference->holes, STEPS_PER_EXPRESSION) && context_enter(inference->context)) {
        value = refresh(inference, dispatch(inference, expr));
        context_leave(inference->context);
    }
    if (!value) {
        ir_failed(&inference->builder);
    }
    inference->builder.span = outer;
    return value;
}
