#include "assembler/passes/rewriter.h"

#include "assembler/ir/types.h"

// The call whose callee is being copied.
typedef struct Inlining {
    IrBuilder call;
    Arena arena;
    Map frames; // from the callee's to the caller's
} Inlining;

// A value that is not being copied stands for itself.
static IrValue *image_of(IrValue *value) { return value->image ? value->image : value; }

static const IrFrame *frame_within(Inlining *inlining, const IrFrame *old) {
    MapEntry *entry = map_find(&inlining->frames, &old, sizeof old);
    if (entry) {
        return entry->constant;
    }
    const IrBuilder *call = &inlining->call;
    IrFrame frame = {old->function, call->span, call->frame};
    if (old->caller) {
        frame.call = old->call;
        frame.caller = frame_within(inlining, old->caller);
    }
    entry = frame.caller ? map_insert(&inlining->arena, &inlining->frames, &old, sizeof old) : NULL;
    // A frame costs about as much as a value, each time that its function is inlined.
    call->block->function->size++;
    return entry ? (entry->constant = arena_copy(&call->program->code, &frame, 1, sizeof frame))
                 : NULL;
}

static bool move_to(Rewriter *rewriter, Span span, const IrFrame *frame) {
    rewriter->builder.span = span;
    rewriter->builder.frame = rewriter->inlining ? frame_within(rewriter->inlining, frame) : frame;
    return rewriter->builder.frame;
}

static bool rewrite_value(Rewriter *rewriter, IrValue *old) {
    Arena *scratch = &rewriter->builder.program->context->scratch;
    Arena mark = *scratch;
    IrValue **operands = arena_new(scratch, old->count, sizeof(IrValue *));
    for (uint32_t i = 0; operands && i < old->count; i++) {
        operands[i] = image_of(old->operands[i]);
    }
    IrValue *value = operands && move_to(rewriter, old->span, old->frame)
                         ? rewriter->rule(rewriter, old, operands)
                         : NULL;
    arena_rewind(scratch, mark);
    old->image = value && value->kind == IR_CONSTANT ? image_of(value) : value;
    return value;
}

// Adds the block's values where the builder is, and gives its result.
static IrValue *rewrite_block(Rewriter *rewriter, const IrBlock *block) {
    Context *context = rewriter->builder.program->context;
    if (!context_enter(context)) {
        return ir_failed(&rewriter->builder);
    }
    IrBuilder start = rewriter->builder;
    bool done = true;
    for (size_t i = 0; done && i < block->values.count; i++) {
        done = context_poll(context) && rewrite_value(rewriter, block->values.items[i]);
    }
    rewriter->builder = start;
    context_leave(context);
    return done ? image_of(block->result) : NULL;
}

// The rewriter's builder is at the start of the new body.
static bool rewrite_body(Rewriter *rewriter, IrValues parameters, const IrBlock *body,
                         const Type *type) {
    const IrBuilder *builder = &rewriter->builder;
    bool done = true;
    for (size_t i = 0; done && i < parameters.count; i++) {
        IrValue *old = parameters.items[i];
        old->image = ir_parameter(builder, old->name, old->type);
        done = old->image;
    }
    return done && ir_declare_result(builder, type_result(type)) &&
           ir_return(builder, rewrite_block(rewriter, body));
}

static IrValue *copy_closure(const Rewriter *outer, IrValue *old) {
    const IrFunction *source = old->function;
    Rewriter inner = {outer->rule, outer->state, .replaces_code = outer->replaces_code};

    IrFunction *copy =
        ir_closure(&outer->builder, ir_is_named(source) ? source->name : NULL, &inner.builder);
    if (!copy) {
        return NULL;
    }
    copy->uses = source->uses;
    old->image = copy->value;
    return rewrite_body(&inner, source->parameters, source->body, old->type) ? copy->value : NULL;
}

static IrValue *copy_if(Rewriter *rewriter, const IrValue *old, IrValue *condition) {
    bool truth;
    if (ir_is_decided(condition, &truth) && old->branches[!truth]->result->kind != IR_FAIL) {
        return rewrite_block(rewriter, old->branches[!truth]);
    }
    IrBuilder outer = rewriter->builder;
    IrBlock *branches[2];
    for (int i = 0; i < 2; i++) {
        if (!ir_branch(&outer, &rewriter->builder)) {
            return NULL;
        }
        branches[i] = rewriter->builder.block;
        branches[i]->result = rewrite_block(rewriter, old->branches[i]);
        if (!branches[i]->result) {
            return NULL;
        }
    }
    rewriter->builder = outer;
    return ir_if(&outer, condition, branches[0], branches[1]);
}

// A sharper type may stand in for a looser one, unless a reference could be written through it.
static IrValue *pass_as(const IrBuilder *builder, IrValue *value, const Type *type) {
    return type->is_plain || type->kind == TYPE_FUNCTION ? ir_coerce(builder, value, type)
                                                         : ir_ascribe(builder, value, type);
}

static IrValue *rebuild(const IrBuilder *builder, const IrValue *old, IrValue *const *operands) {
    switch (old->kind) {
    case IR_OPERATOR:
        return ir_flat_operator(builder, old->operation, operands, old->count);
    case IR_TUPLE:
        return ir_tuple(builder, operands, old->count);
    case IR_PROJECT:
        return ir_project(builder, operands[0], old->index);
    case IR_CONSTRUCT:
        return ir_construct(builder, old->type, old->constructor, operands);
    case IR_REF_WRITE:
        return ir_ref_write(builder, operands[0], operands[1]);
    case IR_CHECK:
        return pass_as(builder, operands[0], old->type);
    case IR_CALL:
        return ir_call(builder, operands[0], operands + 1, old->count - 1);
    default:
        return ir_append(builder, old, operands, old->count);
    }
}

static bool knows_more(const IrValue *now, const IrValue *old) {
    return now->type != old->type || now->elements != old->elements ||
           (now->kind == IR_CONSTANT) != (old->kind == IR_CONSTANT);
}

// What is now known shows that the value is bound to fail. It may never be reached, so it must fail
// at run time only: hide the news from the verifier.
static IrValue *keep_failing(const IrBuilder *builder, const IrValue *old, IrValue **operands) {
    status_clear(&builder->program->context->status);
    for (uint32_t i = 0; i < old->count; i++) {
        if (knows_more(operands[i], old->operands[i])) {
            IrValue check = {.kind = IR_CHECK, .type = old->operands[i]->type};
            operands[i] = ir_append(builder, &check, &operands[i], 1);
        }
    }
    return ir_append(builder, old, operands, old->count);
}

IrValue *rewrite_as_is(Rewriter *rewriter, IrValue *old, IrValue **operands) {
    if (old->kind == IR_FUNCTION) {
        return copy_closure(rewriter, old);
    }
    if (old->kind == IR_IF) {
        return copy_if(rewriter, old, operands[0]);
    }
    const IrBuilder *builder = &rewriter->builder;
    bool has_news = old->kind != IR_OPERATOR;
    for (uint32_t i = 0; i < old->count; i++) {
        has_news |= knows_more(operands[i], old->operands[i]);
    }
    if (!has_news) {
        return rewriter->replaces_code ? ir_move(builder, old, operands)
                                       : ir_append(builder, old, operands, old->count);
    }
    IrValue *value = rebuild(builder, old, operands);
    return value || builder->program->context->status.code != STATUS_PROGRAM
               ? value
               : keep_failing(builder, old, operands);
}

// Like `pass_as`, but a value that is known not to fit fails at run time.
static IrValue *hand_over(const IrBuilder *builder, IrValue *value, const Type *type) {
    if (value && !types_agree(value->type, type)) {
        value = ir_ascribe(builder, value, type_join(&builder->program->types, value->type, type));
    }
    return pass_as(builder, value, type);
}

IrValue *rewrite_inline(Rewriter *rewriter, IrFunction *callee, IrValue *const *arguments) {
    const IrBuilder *call = &rewriter->builder;
    for (size_t i = 0; i < callee->parameters.count; i++) {
        IrValue *parameter = callee->parameters.items[i];
        parameter->image = hand_over(call, arguments[i], parameter->type);
        if (!parameter->image) {
            return NULL;
        }
    }
    IrFunction *caller = call->block->function;
    caller->depth = (uint32_t)max_int(caller->depth, call->block->depth + callee->depth + 1);

    Inlining inlining = {*call, {.context = call->program->context}};
    Rewriter inner = {rewriter->rule, rewriter->state, *call, &inlining};
    const IrValue *last = callee->body->result;
    callee->is_being_copied = true;
    IrValue *result = rewrite_block(&inner, callee->body);
    callee->is_being_copied = false;
    bool done = result && move_to(&inner, last->block ? last->span : callee->span, &callee->frame);
    arena_release(&inlining.arena);
    return done ? hand_over(&inner.builder, result, type_result(callee->value->type)) : NULL;
}

bool rewrite_function(Rewriter rewriter, IrProgram *program, IrFunction *function) {
    IrValues parameters = function->parameters;
    const IrBlock *body = function->body;
    rewriter.replaces_code = true;
    return !body || (ir_restart(program, function, &rewriter.builder) &&
                     rewrite_body(&rewriter, parameters, body, function->value->type));
}
