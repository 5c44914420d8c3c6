#include "assembler/syntax/externs.h"

static const Type *if_written(const Type *annotation) {
    return annotation && !annotation->has_parameters ? annotation : NULL;
}

static bool describe(Arena *arena, const FunctionSyntax *function, Declaration *declaration) {
    size_t count = function->parameters.count;
    const char **names = arena_new(arena, count, sizeof *names);
    const Type **types = names ? arena_new(arena, count, sizeof(const Type *)) : NULL;
    for (size_t i = 0; types && i < count; i++) {
        names[i] = function->parameters.items[i]->name;
        types[i] = if_written(function->parameters.items[i]->annotation);
    }
    declaration->lists_parameters = !function->omits_parameters;
    declaration->count = (uint32_t)count;
    declaration->names = names;
    declaration->parameters = types;
    declaration->result = if_written(function->result);
    return types;
}

static bool check_complete(Context *context, const Declaration *declaration) {
    bool is_complete = declaration->lists_parameters && declaration->result;
    for (uint32_t i = 0; i < declaration->count; i++) {
        is_complete &= declaration->parameters[i] != NULL;
    }
    if (is_complete) {
        return true;
    }
    context_report(context, STATUS_PROGRAM,
                   "expected the extern function @%s to have a type for each parameter and for its "
                   "result, or a linked program to take them from",
                   declaration->name);
    status_locate(&context->status, declaration->source, declaration->span);
    return fail_within(context, "link one with --link %s=FILE, or from the host",
                       declaration->name);
}

static bool take_types(Arena *arena, Tree *tree, const Declaration *declaration,
                       FunctionSyntax *function) {
    Variable *parameters = arena_new(arena, declaration->count, sizeof *parameters);
    bool done = parameters;
    function->result = declaration->result;
    function->parameters.count = 0;
    for (uint32_t i = 0; done && i < declaration->count; i++) {
        parameters[i] = (Variable){declaration->names[i], function->span, tree->slot_count++,
                                   declaration->parameters[i]};
        done = ARRAY_PUSH(arena, &function->parameters, &parameters[i]);
    }
    return done;
}

bool tree_resolve_externs(IrProgram *program, Arena *arena, Tree *tree, Resolver *resolver) {
    bool done = true;
    for (size_t i = 0; done && i < tree->definitions.count; i++) {
        FunctionSyntax *function = (FunctionSyntax *)tree->definitions.items[i];
        Declaration declaration = {function->name, &program->source, function->span,
                                   &program->types};
        done = function->body || (describe(arena, function, &declaration) &&
                                  (!resolver || resolver->resolve(resolver, &declaration)) &&
                                  check_complete(program->context, &declaration) &&
                                  take_types(arena, tree, &declaration, function));
    }
    return done;
}
