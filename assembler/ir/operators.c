// The builder's operators: flattening their operands, running their shape rules, and folding.
#include "assembler/ir/builder.h"
#include "assembler/ir/fold.h"
#include "assembler/ir/sizes.h"
#include "vm/op/authoring.h"

static const Type *result_type(IrProgram *program, const OpCall *call) {
    const Type **types =
        arena_new(&program->context->scratch, (size_t)call->out_count, sizeof(const Type *));
    bool done = types;
    for (int i = 0; done && i < call->out_count; i++) {
        const Tensor *result = &call->out[i];
        types[i] = type_tensor(&program->types, result->dtype, result->rank, result->dims);
        done = types[i];
    }
    if (!done) {
        return NULL;
    }
    return call->yields_tuple
               ? type_compound(&program->types, TYPE_TUPLE, types, (size_t)call->out_count)
               : types[0];
}

// A folded result. It is marked if shapes went into it, and the pooled constant is then its image.
static IrValue *folded_constant(const IrBuilder *builder, const Tensor *result, bool from_shapes) {
    IrValue *pooled = ir_constant(builder->program, result);
    if (!pooled || !from_shapes) {
        return pooled;
    }
    IrValue *marked = arena_copy(&builder->program->code, pooled, 1, sizeof *pooled);
    if (marked) {
        marked->is_from_shapes = true;
        marked->image = pooled;
    }
    return marked;
}

static IrValue *folded_results(const IrBuilder *builder, const OpCall *call,
                               IrValue *const *operands, size_t operand_count) {
    bool from_shapes = false;
    for (size_t i = 0; i < operand_count; i++) {
        from_shapes |=
            operands[i]->kind != IR_CONSTANT || operands[i]->is_from_shapes ||
            op_operand_spec(call->op, call->in_count, (int)i)->flags & OPERAND_SHAPE_ONLY;
    }
    if (!call->yields_tuple) {
        return folded_constant(builder, call->out, from_shapes);
    }
    size_t count = (size_t)call->out_count;
    IrValue **fields = arena_new(&call->context->scratch, count, sizeof(IrValue *));
    for (size_t i = 0; fields && i < count; i++) {
        fields[i] = folded_constant(builder, &call->out[i], from_shapes);
    }
    return fields ? ir_tuple(builder, fields, count) : NULL;
}

// A reshape's rule works out a -1 by cancelling names. It must not do that with mere hints, nor
// with a name on another axis than the data has it on, if a 0 there would copy a dimension.
static bool forget_unsure_names(IrProgram *program, const OpCall *call, Tensor *shape) {
    bool infers = false;
    for (int64_t i = 0; shape->elements && i < shape->count; i++) {
        infers |= shape->elements[i] == -1;
    }
    if (!infers) {
        return true;
    }
    int64_t *elements = arena_copy(&program->context->scratch, shape->elements,
                                   (size_t)shape->count, sizeof *elements);
    for (int64_t i = 0; elements && i < shape->count; i++) {
        bool is_hint = program->names_are_hints && !is_symbol(elements[i]);
        bool may_copy =
            !attr_bool(call, "allowzero") && i < call->in->rank && elements[i] != call->in->dims[i];
        elements[i] = dim_is_named(elements[i]) && (is_hint || may_copy) ? DIM_ANY : elements[i];
    }
    shape->elements = elements;
    return elements;
}

static IrValue *add_operator(const IrBuilder *builder, const IrOperation *operation,
                             IrValue *const *operands, size_t count) {
    IrProgram *program = builder->program;
    Tensor *in = arena_new(&program->context->scratch, count, sizeof *in);
    if (!in) {
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        in[i] = ir_tensor(operands[i]);
    }
    OpCall call = {program->context, operation->op,          operation->attrs, in,
                   (int)count,       .blame = STATUS_PROGRAM};
    IrValue draft = {.kind = IR_OPERATOR, .operation = operation};
    bool is_ready = op_check(&call) &&
                    (call.op->id != OP_DYN_RESHAPE || forget_unsure_names(program, &call, &in[1]));
    draft.type = is_ready && op_infer(&call) ? result_type(program, &call) : NULL;
    if (!draft.type || !fold_call(&call)) {
        ir_failed(builder);
        op_fail_within(&call);
        return NULL;
    }
    if (call.out_count && call.out->data) {
        return folded_results(builder, &call, operands, count);
    }
    if (!call.yields_tuple && call.out->elements) {
        draft.elements = arena_copy(&program->code, call.out->elements, (size_t)call.out->count,
                                    sizeof *draft.elements);
        if (!draft.elements) {
            return NULL;
        }
    }
    return ir_append(builder, &draft, operands, count);
}

IrValue *ir_flat_operator(const IrBuilder *builder, const IrOperation *operation,
                          IrValue *const *tensors, size_t count) {
    Arena *scratch = &builder->program->context->scratch;
    Arena mark = *scratch;
    IrValue *value = add_operator(builder, operation, tensors, count);
    arena_rewind(scratch, mark);
    return value;
}

static bool operand_fits(const OperandSpec *spec, const Type *type) {
    if (!(spec->flags & OPERAND_TUPLE)) {
        return type->kind == TYPE_TENSOR;
    }
    bool fits = type->kind == TYPE_TUPLE;
    for (uint32_t i = 0; fits && i < type->count; i++) {
        fits = type->items[i]->kind == TYPE_TENSOR;
    }
    return fits;
}

static bool refuse_operand(const IrBuilder *builder, const Op *op, IrValue *const *operands,
                           size_t count, size_t index) {
    const OperandSpec *spec = &op->operands[index];
    const Type *found = operands[index]->type;
    ir_refuse(builder, "%s expected %s for its argument %s, but found %s: %s", op->name,
              spec->flags & OPERAND_TUPLE ? "a tuple of tensors" : "a tensor", spec->name,
              type_kind_phrase(found->kind), type_label(found).text);
    Label all = {""};
    for (size_t i = 0; i < count; i++) {
        label_append(&all, "%s%s", i ? ", " : "", type_label(operands[i]->type).text);
    }
    return fail_within(builder->program->context, "in %s(%s)", op->name, all.text);
}

static bool check_operands(const IrBuilder *builder, const Op *op, IrValue *const *operands,
                           size_t count) {
    size_t declared = (size_t)op_operand_count(op);
    bool too_few = count < declared && !(op->operands[count].flags & OPERAND_OPTIONAL);
    if (too_few || count > declared) {
        bool takes_tuple = declared && op->operands->flags & OPERAND_TUPLE;
        return ir_refuse(builder, "%s expected %zu argument%s, but found %zu%s", op->name, declared,
                         declared == 1 ? "" : "s", count,
                         takes_tuple ? "; its tensors go in a tuple, as in ((%a, %b))" : "");
    }
    const Type *tuple = NULL;
    for (size_t i = 0; i < count; i++) {
        const Type *type = operands[i] ? operands[i]->type : NULL;
        if (!type || !operand_fits(&op->operands[i], type)) {
            return type && refuse_operand(builder, op, operands, count, i);
        }
        if (type->kind == TYPE_TUPLE && tuple && tuple->count != type->count) {
            return ir_refuse(builder, "%s expected tuples of the same length, but found %u and %u",
                             op->name, tuple->count, type->count);
        }
        tuple = type->kind == TYPE_TUPLE ? type : tuple;
    }
    return true;
}

IrValue *ir_operator(const IrBuilder *builder, const IrOperation *operation,
                     IrValue *const *operands, size_t count) {
    if (!operation || !check_operands(builder, operation->op, operands, count)) {
        return ir_failed(builder);
    }
    Arena *scratch = &builder->program->context->scratch;
    Arena mark = *scratch;
    IrValues flat = {0};
    bool done = true;
    for (size_t i = 0; done && i < count; i++) {
        bool is_tuple = operands[i]->type->kind == TYPE_TUPLE;
        for (size_t j = 0; done && j < (is_tuple ? operands[i]->type->count : 1); j++) {
            IrValue *tensor = is_tuple ? ir_project(builder, operands[i], j) : operands[i];
            done = tensor && ARRAY_PUSH(scratch, &flat, tensor);
        }
    }
    IrValue *value = done ? add_operator(builder, operation, flat.items, flat.count) : NULL;
    arena_rewind(scratch, mark);
    return value;
}

IrValue *ir_apply(const IrBuilder *builder, const char *op_name, IrValue *const *operands,
                  size_t count, const NamedAttr *attrs) {
    IrProgram *program = builder->program;
    const Op *op = ir_find_op(program, op_name, strlen(op_name));
    if (!op) {
        return ir_refuse(builder, "unknown operator %s", op_name);
    }
    Arena *scratch = &program->context->scratch;
    Arena mark = *scratch;
    const Attr *all = op_attrs(scratch, op, attrs);
    const IrOperation *operation = all ? ir_operation(program, op, all) : NULL;
    arena_rewind(scratch, mark);
    return ir_operator(builder, operation, operands, count);
}
