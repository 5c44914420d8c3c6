#include "assembler/syntax/results.h"

typedef struct Selection {
    IrProgram *program;
    Arena *arena;
    const FunctionSyntax *main;
    Statements statements; // of its body. The last binds what it used to return.
    bool returns_tuple;
} Selection;

// The items may be NULL after a failure.
static const Expr *make(const Selection *selection, Expr expr) {
    for (uint32_t i = 0; i < expr.count; i++) {
        if (!expr.items[i]) {
            return NULL;
        }
    }
    expr.span = selection->main->span;
    expr.items = arena_copy(selection->arena, expr.items, expr.count, sizeof(Expr *));
    return expr.items ? arena_copy(selection->arena, &expr, 1, sizeof expr) : NULL;
}

static const Variable *find_variable(const Selection *selection, const char *name) {
    for (size_t i = selection->statements.count - 1; i-- > 0;) {
        const Variable *variable = selection->statements.items[i].variable;
        if (variable && strcmp(variable->name, name) == 0) {
            return variable;
        }
    }
    for (size_t i = 0; i < selection->main->parameters.count; i++) {
        if (strcmp(selection->main->parameters.items[i]->name, name) == 0) {
            return selection->main->parameters.items[i];
        }
    }
    return NULL;
}

static const Expr *select_one(const Selection *selection, const char *name) {
    IrProgram *program = selection->program;
    uint32_t position = result_position(&program->properties, name);
    const Variable *variable =
        position == NO_INDEX
            ? find_variable(selection, name)
            : selection->statements.items[selection->statements.count - 1].variable;
    if (!variable) {
        fail_to_find_result(program->context, &program->properties, name, "or variable ");
        return NULL;
    }
    const Expr *value = make(selection, (Expr){EXPR_VARIABLE, .variable = variable});
    return position != NO_INDEX && selection->returns_tuple
               ? make(selection, (Expr){EXPR_PROJECT, 1, &value, .index = position})
               : value;
}

static bool bind_old_result(Selection *selection, Tree *tree) {
    const FunctionSyntax *main = selection->main;
    const Expr *result = main->body;
    bool done = true;
    for (; result->kind == EXPR_BLOCK; result = result->items[0]) {
        for (size_t i = 0; done && i < result->statements->count; i++) {
            done =
                ARRAY_PUSH(selection->arena, &selection->statements, result->statements->items[i]);
        }
    }
    selection->returns_tuple =
        main->result ? main->result->kind == TYPE_TUPLE
                     : result->kind == EXPR_TUPLE ||
                           properties_get(&selection->program->properties, result_name_key(1).text);
    Variable old = {"result", main->span, tree->slot_count++, main->result, result};
    Statement last = {done ? arena_copy(selection->arena, &old, 1, sizeof old) : NULL, result};
    return last.variable && ARRAY_PUSH(selection->arena, &selection->statements, last);
}

static bool is_called(const Tree *tree, uint32_t index) {
    bool found = false;
    for (size_t i = 0; i < tree->calls.count; i++) {
        const CallNode *node = &tree->calls.items[i];
        for (size_t k = 0; k < node->callees.count; k++) {
            found |= node->callees.items[k] == index;
        }
    }
    return found;
}

bool tree_select_results(IrProgram *program, Arena *arena, Tree *tree, const ResultNames *names) {
    FunctionSyntax *main = NULL;
    for (size_t i = 0; i < tree->definitions.count; i++) {
        const FunctionSyntax *function = tree->definitions.items[i];
        main = strcmp(function->name, "main") == 0 ? (FunctionSyntax *)function : main;
    }
    if (!main || !main->body) {
        return fail(program->context, STATUS_INPUT, "there is no @main to choose results from");
    }
    Selection selection = {program, arena, main};
    const Expr **fields = arena_new(arena, names->count, sizeof(Expr *));
    bool done = fields &&
                (!is_called(tree, main->index) || fail_for_called_main(program->context)) &&
                bind_old_result(&selection, tree);
    for (size_t i = 0; done && i < names->count; i++) {
        fields[i] = context_poll(program->context) ? select_one(&selection, names->items[i]) : NULL;
        done = fields[i];
    }
    const Statements *statements =
        done ? arena_copy(arena, &selection.statements, 1, sizeof *statements) : NULL;
    if (!statements) {
        return false;
    }
    const Expr *result = make(&selection, (Expr){EXPR_TUPLE, (uint32_t)names->count, fields});
    main->body = make(&selection, (Expr){EXPR_BLOCK, 1, &result, .statements = statements});
    main->result = NULL;
    return main->body && properties_select_results(&program->properties, &program->arena, names);
}
