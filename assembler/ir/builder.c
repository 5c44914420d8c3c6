// The builder's functions, control flow and structured values. Operators are in operators.c.
#include "assembler/ir/builder.h"

#include "assembler/ir/types.h"

void *ir_failed(const IrBuilder *builder) {
    Status *status = &builder->program->context->status;
    if (status->count == 1) {
        status_locate(status, &builder->program->source, builder->span);
    }
    return NULL;
}

void *ir_refuse(const IrBuilder *builder, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    status_set(&builder->program->context->status, STATUS_PROGRAM, format, arguments);
    va_end(arguments);
    return ir_failed(builder);
}

void *ir_refuse_kind(const IrBuilder *builder, const char *what, const Type *found) {
    return ir_refuse(builder, "expected %s, but found %s: %s", what, type_kind_phrase(found->kind),
                     type_label(found).text);
}

static void note_use(const IrValue *value) {
    if (value->kind == IR_FUNCTION && value->block && !value->function->body->result) {
        value->function->is_recursive = true;
    }
}

static IrValue *new_value(const IrBuilder *builder, const IrValue *draft) {
    IrValue *value = arena_copy(&builder->program->code, draft, 1, sizeof *draft);
    if (value) {
        value->block = builder->block;
        value->span = builder->span;
        value->frame = builder->frame;
        value->image = NULL;
        value->is_live = false;
    }
    return value;
}

static bool add_to_block(const IrBuilder *builder, IrValue *value) {
    builder->block->function->size++;
    return ARRAY_PUSH(&builder->program->code, &builder->block->values, value);
}

IrValue *ir_append(const IrBuilder *builder, const IrValue *draft, IrValue *const *operands,
                   size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!operands[i]) {
            return NULL;
        }
        note_use(operands[i]);
    }
    IrValue *value = draft->type ? new_value(builder, draft) : NULL;
    if (!value) {
        return ir_failed(builder);
    }
    value->count = (uint32_t)count;
    value->operands = arena_copy(&builder->program->code, operands, count, sizeof(IrValue *));
    if (!value->operands || !add_to_block(builder, value)) {
        return NULL;
    }
    builder->block->has_effects |= ir_has_effects(value);
    builder->block->function->has_names |= value->kind == IR_CHECK && value->type->has_names;
    return value;
}

IrValue *ir_move(const IrBuilder *builder, IrValue *operation, IrValue *const *operands) {
    for (uint32_t i = 0; i < operation->count; i++) {
        operation->operands[i] = operands[i];
    }
    operation->block = builder->block;
    builder->block->has_effects |= ir_has_effects(operation);
    return add_to_block(builder, operation) ? operation : NULL;
}

bool ir_restart(IrProgram *program, IrFunction *function, IrBuilder *out_body) {
    IrBlock *body = arena_new(&program->code, 1, sizeof *body);
    if (body) {
        body->function = function;
        function->body = body;
        function->parameters = (IrValues){0};
        function->size = 0;
        *out_body = (IrBuilder){program, body, &function->frame, function->span};
    }
    return body;
}

static IrFunction *new_function(const IrBuilder *builder, const char *sigil, const char *name,
                                IrBuilder *out_body) {
    Arena *code = &builder->program->code;
    size_t sigil_length = strlen(sigil);

    IrFunction *function = arena_new(code, 1, sizeof *function);
    char *title = function ? arena_new(code, sigil_length + strlen(name) + 1, 1) : NULL;
    IrValue *value =
        title ? new_value(builder, &(IrValue){.kind = IR_FUNCTION, .function = function}) : NULL;
    if (!value) {
        return NULL;
    }
    stpcpy(stpcpy(title, sigil), name);
    *function = (IrFunction){title + sigil_length, {.function = title}, builder->span, value};
    return ir_restart(builder->program, function, out_body) ? function : NULL;
}

IrFunction *ir_global(const IrBuilder *builder, const char *name, IrBuilder *out_body) {
    IrProgram *program = builder->program;
    IrBuilder outside = {.program = program, .span = builder->span};
    IrFunction *function = new_function(&outside, "@", name, out_body);
    if (!function) {
        return NULL;
    }
    function->index = (uint32_t)program->globals.count;
    return ARRAY_PUSH(&program->arena, &program->globals, function) ? function : NULL;
}

IrFunction *ir_closure(const IrBuilder *builder, const char *name, IrBuilder *out_body) {
    IrFunction *function = new_function(builder, name ? "%" : "", name ? name : "fn", out_body);
    if (!function) {
        return NULL;
    }
    function->parent = builder->block->function;
    return add_to_block(builder, function->value) ? function : NULL;
}

IrValue *ir_parameter(const IrBuilder *body, const char *name, const Type *type) {
    Arena *code = &body->program->code;
    IrValue draft = {.kind = IR_PARAMETER, .type = type};
    draft.name = type ? arena_string(code, name, strlen(name)) : NULL;
    IrValue *value = draft.name ? new_value(body, &draft) : NULL;
    return value && ARRAY_PUSH(code, &body->block->function->parameters, value) ? value : NULL;
}

// The type whose items are those of the values, followed by `last` if there is one.
static const Type *compound_of(IrProgram *program, TypeKind kind, IrValue *const *values,
                               size_t count, const Type *last) {
    Arena *scratch = &program->context->scratch;
    Arena mark = *scratch;
    const Type **items = arena_new(scratch, count + 1, sizeof(const Type *));
    bool done = items;
    for (size_t i = 0; done && i < count; i++) {
        done = values[i];
        items[i] = done ? values[i]->type : NULL;
    }
    const Type *type = NULL;
    if (done) {
        items[count] = last;
        type = type_compound(&program->types, kind, items, count + (last != NULL));
    }
    arena_rewind(scratch, mark);
    return type;
}

bool ir_declare_result(const IrBuilder *body, const Type *result) {
    IrFunction *function = body->block->function;
    const IrValues *parameters = &function->parameters;
    function->value->type = result ? compound_of(body->program, TYPE_FUNCTION, parameters->items,
                                                 parameters->count, result)
                                   : NULL;
    return function->value->type || ir_failed(body);
}

bool ir_return(const IrBuilder *body, IrValue *result) {
    IrFunction *function = body->block->function;
    if (!result || !(function->value->type || ir_declare_result(body, result->type))) {
        return false;
    }
    const Type *declared = type_result(function->value->type);
    if (!types_alike(result->type, declared)) {
        return ir_refuse(body, "expected %s to return %s, but found %s", function->frame.function,
                         type_label(declared).text, type_label(result->type).text);
    }
    note_use(result);
    body->block->result = result;
    function->has_names |= function->value->type->has_names;
    IrFunction *parent = function->parent;
    if (parent) {
        uint32_t depth = function->value->block->depth + function->depth + 1;
        parent->size += function->size;
        parent->depth = (uint32_t)max_int(parent->depth, depth);
    }
    return true;
}

bool ir_branch(const IrBuilder *builder, IrBuilder *out_branch) {
    IrFunction *function = builder->block->function;
    IrBlock draft = {.function = function, .depth = builder->block->depth + 1};
    function->depth = (uint32_t)max_int(function->depth, draft.depth);
    *out_branch = *builder;
    out_branch->block = arena_copy(&builder->program->code, &draft, 1, sizeof draft);
    return out_branch->block;
}

bool ir_splice(const IrBuilder *builder, const IrBlock *branch) {
    bool done = true;
    for (size_t i = 0; done && i < branch->values.count; i++) {
        IrValue *value = branch->values.items[i];
        value->block = builder->block;
        done = ARRAY_PUSH(&builder->program->code, &builder->block->values, value);
    }
    builder->block->has_effects |= branch->has_effects;
    return done;
}

static bool is_scalar_bool(const Type *type) {
    return type->kind == TYPE_TENSOR && type->tensor.dtype == DTYPE_BOOL && !type->tensor.rank;
}

bool ir_is_decided(const IrValue *condition, bool *out_truth) {
    bool decided = condition->kind == IR_CONSTANT && is_scalar_bool(condition->type);
    *out_truth = decided && *(const bool *)condition->tensor->tensor.data;
    return decided;
}

static bool only_gives(const IrBlock *block, bool truth) {
    bool found;
    return !block->has_effects && ir_is_decided(block->result, &found) && found == truth;
}

static void *refuse_branches(const IrBuilder *builder, const Type *first, const Type *second) {
    return ir_refuse(builder, "expected branches of one type, but found %s and %s",
                     type_label(first).text, type_label(second).text);
}

IrValue *ir_if(const IrBuilder *builder, IrValue *condition, IrBlock *if_true, IrBlock *if_false) {
    if (!condition || !if_true->result || !if_false->result) {
        return NULL;
    }
    if (!is_scalar_bool(condition->type)) {
        return ir_refuse_kind(builder, "a scalar bool as the condition", condition->type);
    }
    const Type *first = if_true->result->type;
    const Type *second = if_false->result->kind == IR_FAIL ? first : if_false->result->type;
    if (!types_alike(first, second)) {
        return refuse_branches(builder, first, second);
    }
    if (only_gives(if_true, true) && only_gives(if_false, false)) {
        return condition;
    }
    note_use(if_true->result);
    note_use(if_false->result);
    IrValue draft = {.kind = IR_IF, .type = type_join(&builder->program->types, first, second)};
    draft.branches =
        arena_copy(&builder->program->code, (IrBlock *[]){if_true, if_false}, 2, sizeof(IrBlock *));
    return draft.branches ? ir_append(builder, &draft, &condition, 1) : NULL;
}

static const Type *unit_type(const IrBuilder *builder) {
    return type_compound(&builder->program->types, TYPE_TUPLE, NULL, 0);
}

IrValue *ir_fail(const IrBuilder *branch, IrValue *unmatched) {
    return ir_append(branch, &(IrValue){.kind = IR_FAIL, .type = unit_type(branch)}, &unmatched, 1);
}

IrValue *ir_tuple(const IrBuilder *builder, IrValue *const *fields, size_t count) {
    const Type *type = compound_of(builder->program, TYPE_TUPLE, fields, count, NULL);
    return ir_append(builder, &(IrValue){.kind = IR_TUPLE, .type = type}, fields, count);
}

IrValue *ir_project(const IrBuilder *builder, IrValue *tuple, size_t index) {
    if (!tuple) {
        return NULL;
    }
    const Type *type = tuple->type;
    if (type->kind != TYPE_TUPLE) {
        return ir_refuse_kind(builder, "a tuple to take a field from", type);
    }
    if (index >= type->count) {
        return ir_refuse(builder,
                         "expected a field index below %u for the tuple %s, but found index %zu",
                         type->count, type_label(type).text, index);
    }
    if (tuple->kind == IR_TUPLE) {
        return tuple->operands[index];
    }
    IrValue draft = {.kind = IR_PROJECT, .type = type->items[index], .index = (uint32_t)index};
    return ir_append(builder, &draft, &tuple, 1);
}

static void *refuse_type(const IrBuilder *builder, const Type *expected, const Type *found) {
    return ir_refuse(builder, "expected %s, but found %s", type_label(expected).text,
                     type_label(found).text);
}

IrValue *ir_ascribe(const IrBuilder *builder, IrValue *value, const Type *type) {
    if (!value || !type || value->type == type) {
        return type ? value : NULL;
    }
    return types_agree(value->type, type)
               ? ir_append(builder, &(IrValue){.kind = IR_CHECK, .type = type}, &value, 1)
               : refuse_type(builder, type, value->type);
}

IrValue *ir_coerce(const IrBuilder *builder, IrValue *value, const Type *type) {
    bool fits = value && type && types_agree(value->type, type) && !type_narrows(value->type, type);
    return fits ? value : ir_ascribe(builder, value, type);
}

IrValue *ir_keep_requirement(const IrBuilder *builder, IrValue *requirement) {
    return ir_coerce(builder, requirement,
                     type_tensor(&builder->program->types, DTYPE_BOOL, 1, &(int64_t){1}));
}

// Fills `operands` with the checked arguments, and returns the type of the call.
static const Type *pass_arguments(const IrBuilder *builder, const Type *callee,
                                  IrValue *const *arguments, IrValue **operands) {
    TypeTable *types = &builder->program->types;
    NameBindings names = {0};
    for (uint32_t i = 0; i + 1 < callee->count; i++) {
        const Type *parameter = callee->items[i];
        operands[i] = ir_coerce(builder, arguments[i], type_without_names(types, parameter));
        if (!operands[i] || !names_bind(types, &names, parameter, arguments[i]->type)) {
            return NULL;
        }
    }
    return names_substitute(types, &names, type_result(callee));
}

IrValue *ir_call(const IrBuilder *builder, IrValue *callee, IrValue *const *arguments,
                 size_t count) {
    if (!callee) {
        return NULL;
    }
    if (callee->type->kind != TYPE_FUNCTION) {
        return ir_refuse_kind(builder, "a function to call", callee->type);
    }
    if (callee->type->count != count + 1) {
        return ir_refuse(builder, "expected %u arguments, but found %zu", callee->type->count - 1,
                         count);
    }
    Arena *scratch = &builder->program->context->scratch;
    Arena mark = *scratch;
    IrValue **operands = arena_new(scratch, count + 1, sizeof(IrValue *));
    const Type *type =
        operands ? pass_arguments(builder, callee->type, arguments, operands + 1) : NULL;
    IrValue *call = NULL;
    if (type) {
        operands[0] = callee;
        call = ir_append(builder, &(IrValue){.kind = IR_CALL, .type = type}, operands, count + 1);
    }
    arena_rewind(scratch, mark);
    return call ? call : ir_failed(builder);
}

IrValue *ir_construct(const IrBuilder *builder, const Type *type, const Constructor *constructor,
                      IrValue *const *fields) {
    IrProgram *program = builder->program;
    uint32_t count = constructor->field_count;
    IrValue **operands = arena_new(&program->code, count, sizeof(IrValue *));
    bool done = operands;
    for (uint32_t i = 0; done && i < count; i++) {
        const Type *field = type_of_field(&program->types, type, constructor, i);
        operands[i] = ir_coerce(builder, fields[i], field);
        done = operands[i];
    }
    IrValue draft = {.kind = IR_CONSTRUCT, .type = type, .constructor = constructor};
    return done ? ir_append(builder, &draft, operands, count) : NULL;
}

IrValue *ir_is(const IrBuilder *builder, IrValue *data, const Constructor *constructor) {
    const Type *type = type_tensor(&builder->program->types, DTYPE_BOOL, 0, NULL);
    IrValue draft = {.kind = IR_IS, .type = type, .constructor = constructor};
    return ir_append(builder, &draft, &data, 1);
}

IrValue *ir_field(const IrBuilder *builder, IrValue *data, const Constructor *constructor,
                  uint32_t index) {
    IrValue draft = {.kind = IR_FIELD, .constructor = constructor, .index = index};
    draft.type =
        data ? type_of_field(&builder->program->types, data->type, constructor, index) : NULL;
    return ir_append(builder, &draft, &data, 1);
}

IrValue *ir_ref_new(const IrBuilder *builder, IrValue *content) {
    const Type *type = compound_of(builder->program, TYPE_REFERENCE, &content, 1, NULL);
    return ir_append(builder, &(IrValue){.kind = IR_REF_NEW, .type = type}, &content, 1);
}

IrValue *ir_ref_read(const IrBuilder *builder, IrValue *reference) {
    IrValue draft = {.kind = IR_REF_READ, .type = reference ? reference->type->items[0] : NULL};
    return ir_append(builder, &draft, &reference, 1);
}

IrValue *ir_ref_write(const IrBuilder *builder, IrValue *reference, IrValue *content) {
    content = reference ? ir_coerce(builder, content, reference->type->items[0]) : NULL;
    IrValue draft = {.kind = IR_REF_WRITE, .type = unit_type(builder)};
    return ir_append(builder, &draft, IR_VALUES(reference, content));
}
