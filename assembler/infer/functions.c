// Infers functions and calls, and specialises generic functions.
#include "assembler/infer/inference.h"
#include "assembler/ir/types.h"
#include "vm/value/open_types.h"

enum { MAX_INSTANCES = 20000 };

// A generic function with one set of type arguments.
struct Instance {
    struct InstanceKey {
        const FunctionSyntax *syntax;
        const Type *arguments; // a tuple of them
        size_t within;         // the instance that a generic `fn` is used in
    } key;
    uint32_t number;
    uint32_t round; // in which `value` was made
    IrValue *value;
    const Instance *outer; // while it is active
};

const FunctionSyntax *generic_of(const Expr *expr) {
    if (expr->kind == EXPR_VARIABLE && expr->variable->value) {
        expr = expr->variable->value;
        return expr->kind == EXPR_FUNCTION && is_generic(expr->function) ? expr->function : NULL;
    }
    const FunctionSyntax *syntax = expr->kind == EXPR_GLOBAL     ? expr->symbol->function
                                   : expr->kind == EXPR_FUNCTION ? expr->function
                                                                 : NULL;
    return syntax && is_generic(syntax) ? syntax : NULL;
}

// A result that has no annotation is the hole of `node`.
static const Type *signature_from(Inference *inference, const FunctionSyntax *syntax,
                                  const void *node) {
    size_t count = syntax->parameters.count;
    const Type **items = arena_new(&inference->program->code, count + 1, sizeof(const Type *));
    Span outer = inference->builder.span;
    for (size_t i = 0; items && i < count; i++) {
        inference->builder.span = syntax->parameters.items[i]->span;
        items[i] = annotated_type(inference, syntax->parameters.items[i]->annotation);
        items = items[i] ? items : NULL;
    }
    inference->builder.span = syntax->span;
    if (items) {
        items[count] = syntax->result ? annotated_type(inference, syntax->result)
                                      : node_hole(inference, node, 0, HOLE_RESULT);
    }
    inference->builder.span = outer;
    return items && items[count]
               ? type_compound(&inference->program->types, TYPE_FUNCTION, items, count + 1)
               : NULL;
}

// The type of a function value with its holes still in it, so that calls can fill or widen them.
static const Type *signature_of(const Inference *inference, const IrValue *callee) {
    const MapEntry *entry = map_find(&inference->signatures, &callee, sizeof callee);
    return entry ? entry->constant : callee->type;
}

bool start_function(Inference *inference, const FunctionSyntax *syntax, IrBuilder *out_body) {
    IrBuilder at = inference->builder;
    at.span = syntax->span;
    IrFunction *function = syntax->is_global ? ir_global(&at, syntax->name, out_body)
                                             : ir_closure(&at, syntax->name, out_body);
    const Type *signature = function ? signature_from(inference, syntax, syntax) : NULL;
    if (!signature) {
        return ir_failed(&at);
    }
    function->is_public = syntax->is_global && syntax->body && !is_generic(syntax);
    function->value->type = signature;
    if (!signature->has_parameters) {
        return true;
    }
    MapEntry *entry = map_insert(&inference->program->code, &inference->signatures,
                                 &function->value, sizeof function->value);
    return entry && (entry->constant = signature);
}

static bool infer_body(Inference *inference, const FunctionSyntax *syntax) {
    IrBuilder *body = &inference->builder;
    IrFunction *function = body->block->function;
    const Type *signature = signature_of(inference, function->value);
    for (size_t i = 0; i < syntax->parameters.count; i++) {
        const Variable *variable = syntax->parameters.items[i];
        const Type *type = holes_resolve(&inference->holes, signature->items[i]);
        if (!assign(inference, variable->slot, (Slot){ir_parameter(body, variable->name, type)})) {
            return false;
        }
    }
    if (!syntax->body) {
        function->body = NULL;
        return true;
    }
    if (syntax->self && !assign(inference, syntax->self->slot, (Slot){function->value})) {
        return false;
    }
    IrValue *result = infer_expression(inference, syntax->body);
    body->span = (syntax->body->kind == EXPR_BLOCK ? syntax->body->items[0] : syntax->body)->span;
    if (!expect_type(inference, result, type_result(signature), function->frame.function,
                     "as its result") ||
        !refresh(inference, function->value)) {
        return false;
    }
    return !is_complete(result) || !is_complete(function->value) || ir_return(body, result);
}

bool finish_function(Inference *inference, const FunctionSyntax *syntax, const IrBuilder *body) {
    IrBuilder outer = inference->builder;
    size_t assignments = inference->trail.count;
    inference->builder = *body;
    bool done = infer_body(inference, syntax) || ir_failed(&inference->builder);
    undo_assignments(inference, assignments);
    inference->builder = outer;
    return done || (syntax->is_global && fail_within(inference->context, "in @%s", syntax->name));
}

static bool assign_type_arguments(Inference *inference, const FunctionSyntax *syntax,
                                  const Type *arguments) {
    bool done = arguments;
    for (uint32_t i = 0; done && i < arguments->count; i++) {
        done = assign(inference, syntax->type_slots.items[i], (Slot){.type = arguments->items[i]});
    }
    return done;
}

static IrValue *build_instance(Inference *inference, Instance *instance) {
    const FunctionSyntax *syntax = instance->key.syntax;
    size_t assignments = inference->trail.count;
    uint32_t outer = inference->instance;
    instance->outer = inference->active;
    inference->active = instance;
    inference->instance = instance->number;
    IrBuilder body;
    bool done = assign_type_arguments(inference, syntax, instance->key.arguments) &&
                start_function(inference, syntax, &body);
    if (done) {
        instance->round = inference->holes.round;
        instance->value = body.block->function->value;
        done = finish_function(inference, syntax, &body);
    }
    inference->instance = outer;
    inference->active = instance->outer;
    undo_assignments(inference, assignments);
    return done ? instance->value : NULL;
}

static Instance *find_instance(Inference *inference, struct InstanceKey key) {
    MapEntry *entry = key.arguments
                          ? map_insert(inference->arena, &inference->instances, &key, sizeof key)
                          : NULL;
    if (inference->instances.count > MAX_INSTANCES) {
        return ir_refuse(&inference->builder,
                         "generic functions are used with more sets of types than the limit of %d",
                         MAX_INSTANCES);
    }
    if (entry && !entry->pointer) {
        Instance draft = {key, (uint32_t)inference->instances.count};
        entry->pointer = arena_copy(inference->arena, &draft, 1, sizeof draft);
    }
    return entry ? entry->pointer : NULL;
}

// The instance that a recursive use comes from, if their type arguments differ only in shape.
static const Instance *recursing_from(const Inference *inference, struct InstanceKey key) {
    for (const Instance *active = inference->active; active; active = active->outer) {
        if (active->key.syntax == key.syntax && types_alike(active->key.arguments, key.arguments)) {
            return active;
        }
        if (active->key.syntax->is_global && !key.syntax->is_global) {
            break;
        }
    }
    return NULL;
}

// Kept out of line, so that its label takes no room in each level of a recursion.
__attribute__((noinline)) static void *blame_use(Inference *inference, const Type *arguments) {
    context_explain(inference->context, "used with the types %s", type_label(arguments).text);
    status_locate(&inference->context->status, &inference->program->source,
                  inference->builder.span);
    return NULL;
}

static IrValue *instantiate(Inference *inference, const FunctionSyntax *syntax,
                            const Type *arguments) {
    TypeTable *types = &inference->program->types;
    // The caller's names for dimensions would clash with the function's own.
    struct InstanceKey key = {syntax, type_without_names(types, arguments),
                              syntax->is_global ? 0 : inference->instance};
    const Instance *recursing = key.arguments ? recursing_from(inference, key) : NULL;
    if (recursing) {
        key.arguments = type_join(types, key.arguments, recursing->key.arguments);
        if (key.arguments == recursing->key.arguments) {
            return recursing->value;
        }
    }
    Instance *instance = find_instance(inference, key);
    if (!instance || !syntax->is_global) {
        return instance ? build_instance(inference, instance) : NULL;
    }
    inference->is_specialised[syntax->index] = true;
    if (instance->round != inference->holes.round && !build_instance(inference, instance)) {
        return blame_use(inference, key.arguments);
    }
    return instance->value;
}

// How errors name what a call calls.
static Label callee_label(const Expr *callee) {
    Label label = {""};
    if (callee->kind == EXPR_GLOBAL) {
        label_append(&label, "@%s", callee->symbol->name);
    } else if (callee->kind == EXPR_VARIABLE) {
        label_append(&label, "%%%s", callee->variable->name);
    } else {
        label_append(&label, "the function");
    }
    return label;
}

// A declaration that leaves its types out does not show what a call must pass. Returns false.
static bool explain_parameters(Inference *inference, const Expr *callee) {
    const FunctionSyntax *syntax = callee->kind == EXPR_GLOBAL ? callee->symbol->function : NULL;
    if (!syntax || syntax->body) {
        return false;
    }
    Label list = {""};
    bool is_open = false;
    for (size_t i = 0; i < syntax->parameters.count; i++) {
        const Variable *parameter = syntax->parameters.items[i];
        label_append(&list, "%s%%%s: %s", i ? ", " : "", parameter->name,
                     type_label(parameter->annotation).text);
        is_open |= type_is_open(parameter->annotation, OPEN_UNION);
    }
    context_explain(inference->context, "@%s takes (%s)", syntax->name, list.text);
    return is_open &&
           fail_within(inference->context,
                       "where the model leaves a type open, declare the one that you pass");
}

__attribute__((noinline)) static bool pass_arguments(Inference *inference, const Expr *call,
                                                     const Type *signature, IrValue **arguments) {
    Label callee = callee_label(call->items[0]);
    uint32_t expected = signature->count - 1;
    if (expected != call->count - 1) {
        ir_refuse(&inference->builder, "%s expected %u argument%s, but found %u", callee.text,
                  expected, expected == 1 ? "" : "s", call->count - 1);
        return explain_parameters(inference, call->items[0]);
    }
    bool done = !signature->has_names || holes_spend(&inference->holes, signature->size);
    for (uint32_t i = 0; done && i < expected; i++) {
        const Type *parameter = type_without_names(&inference->program->types, signature->items[i]);
        inference->builder.span = call->items[i + 1]->span;
        done =
            expect_type(inference, arguments[i], parameter, callee.text, "for argument %u", i + 1);
    }
    inference->builder.span = call->span;
    return done || explain_parameters(inference, call->items[0]);
}

// Where a result has no annotation, only the body tells how it depends on the type arguments.
static bool can_speculate(const Inference *inference, const FunctionSyntax *syntax) {
    const Instance *active = inference->active;
    while (active && active->key.syntax != syntax) {
        active = active->outer;
    }
    return inference->speculates && !syntax->result && !active;
}

// `call` and its arguments are NULL where the function is only mentioned.
static IrValue *specialise(Inference *inference, const Expr *use, const Expr *call,
                           IrValue **arguments) {
    const FunctionSyntax *syntax = generic_of(use);
    const Type *types = open_type(inference, use, TYPE_TUPLE, syntax->type_slots.count, NULL);
    size_t assignments = inference->trail.count;
    const Type *signature = assign_type_arguments(inference, syntax, types)
                                ? signature_from(inference, syntax, use)
                                : NULL;
    undo_assignments(inference, assignments);
    if (!signature || (call && !pass_arguments(inference, call, signature, arguments)) ||
        !(types = holes_resolve(&inference->holes, types))) {
        return NULL;
    }
    if (types->has_parameters && !can_speculate(inference, syntax)) {
        return placeholder(inference, signature);
    }
    return holes_spend(&inference->holes, types->size) ? instantiate(inference, syntax, types)
                                                       : NULL;
}

bool check_generic(Inference *inference, const FunctionSyntax *syntax) {
    const Type *holes = open_type(inference, syntax, TYPE_TUPLE, syntax->type_slots.count, NULL);
    Instance *instance = find_instance(inference, (struct InstanceKey){syntax, holes});
    return instance && build_instance(inference, instance);
}

IrValue *infer_function(Inference *inference, const Expr *expr) {
    if (generic_of(expr)) {
        return specialise(inference, expr, NULL, NULL);
    }
    if (expr->kind == EXPR_GLOBAL) {
        return inference->bodies[expr->symbol->function->index].block->function->value;
    }
    IrBuilder body;
    return start_function(inference, expr->function, &body) &&
                   finish_function(inference, expr->function, &body)
               ? body.block->function->value
               : NULL;
}

static IrValue *apply(Inference *inference, const Expr *expr, IrValue *callee,
                      IrValue **arguments) {
    if (callee->type->kind == TYPE_PARAMETER &&
        !expect_type(inference, callee,
                     open_type(inference, expr, TYPE_FUNCTION, expr->count, NULL), "", "to call")) {
        return NULL;
    }
    if (callee->type->kind != TYPE_FUNCTION) {
        return ir_refuse_kind(&inference->builder, "a function to call", callee->type);
    }
    bool complete;
    if (!pass_arguments(inference, expr, signature_of(inference, callee), arguments) ||
        !refresh(inference, callee) ||
        !refresh_all(inference, arguments, expr->count - 1, &complete)) {
        return NULL;
    }
    if (complete && is_complete(callee)) {
        return ir_call(&inference->builder, callee, arguments, expr->count - 1);
    }
    return placeholder(inference,
                       type_without_names(&inference->program->types, type_result(callee->type)));
}

IrValue *infer_call(Inference *inference, const Expr *expr) {
    const Expr *use = expr->items[0];
    bool generic = generic_of(use);
    IrValue *callee = generic ? NULL : infer_expression(inference, use);
    IrValue **arguments = generic || callee ? infer_items(inference, expr, 1) : NULL;
    if (arguments && generic) {
        callee = specialise(inference, use, expr, arguments);
    }
    return arguments && refresh(inference, callee) ? apply(inference, expr, callee, arguments)
                                                   : NULL;
}
