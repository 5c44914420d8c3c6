// Parses operands, calls and infix arithmetic.
#include "assembler/syntax/attributes/attributes.h"
#include "vm/core/suggestion.h"

static const struct Infix {
    int token;
    int precedence;
    const char *op_name;
} INFIXES[] = {
    {TOKEN_OR, 1, "logical_or"},
    {TOKEN_AND, 2, "logical_and"},
    {TOKEN_EQUAL, 3, "equal"},
    {TOKEN_NOT_EQUAL, 3, "not_equal"},
    {'<', 4, "less"},
    {TOKEN_LESS_EQUAL, 4, "less_equal"},
    {'>', 4, "greater"},
    {TOKEN_GREATER_EQUAL, 4, "greater_equal"},
    {'+', 5, "add"},
    {'-', 5, "subtract"},
    {'*', 6, "multiply"},
    {'/', 6, "divide"},
};

enum { PREFIX_PRECEDENCE = 7 };

Expr *new_expr(Parser *parser, ExprKind kind, Span span, const Expr *const *items, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!items[i]) {
            return NULL;
        }
    }
    Expr draft = {kind, (uint32_t)count, .span = parser_since(parser, span)};
    draft.items = arena_copy(parser->arena, items, count, sizeof(const Expr *));
    return draft.items ? arena_copy(parser->arena, &draft, 1, sizeof draft) : NULL;
}

void *refuse_unknown_operator(Parser *parser, const char *name, Span span) {
    const OpTable *ops = parser->program->ops;
    for (const char *const *refused = ops->refused; refused && *refused; refused++) {
        if (strcmp(*refused, name) == 0) {
            return parser_fail(parser, span,
                               "the operator %s is not supported: only TVM's own compiler or "
                               "random generator gives it a meaning",
                               name);
        }
    }
    // The table keeps a variable's name after its scope has ended.
    bool is_variable = map_find(&parser->variables, name, strlen(name));
    if (is_variable || map_find(&parser->globals.by_name, name, strlen(name))) {
        return parser_fail(parser, span, "unknown name %s; did you mean %c%s?", name,
                           is_variable ? '%' : '@', name);
    }
    Suggestion nearest = {name, strlen(name)};
    for (size_t i = 0; i < parser->constructors.all.count; i++) {
        if (parser->constructors.all.items[i]->is_defined) {
            suggestion_offer(&nearest, parser->constructors.all.items[i]->name);
        }
    }
    for (size_t i = 0; op_at(ops, i); i++) {
        suggestion_offer(&nearest, op_at(ops, i)->name);
    }
    return parser_fail(parser, span, "unknown %s %s%s",
                       *name >= 'A' && *name <= 'Z' ? "constructor" : "operator", name,
                       suggestion_label(&nearest, "").text);
}

bool wrap_in_function(Parser *parser, Expr *expr, size_t arity) {
    FunctionSyntax *function = arena_new(parser->arena, 1, sizeof *function);
    Expr *body = function ? arena_copy(parser->arena, expr, 1, sizeof *expr) : NULL;
    const Expr **arguments = body ? arena_new(parser->arena, arity, sizeof(const Expr *)) : NULL;
    if (!arguments) {
        return false;
    }
    for (size_t i = 0; i < arity; i++) {
        Variable *parameter = new_variable(parser, "argument", expr->span);
        if (!parameter || !ARRAY_PUSH(parser->arena, &function->parameters, parameter)) {
            return false;
        }
        Expr use = {EXPR_VARIABLE, .span = expr->span, .variable = parameter};
        parameter->annotation = omitted_type(parser);
        arguments[i] = arena_copy(parser->arena, &use, 1, sizeof use);
        if (!parameter->annotation || !arguments[i]) {
            return false;
        }
    }
    body->items = arguments;
    body->count = (uint32_t)arity;
    function->span = expr->span;
    function->body = body;
    *expr = (Expr){EXPR_FUNCTION, .span = expr->span, .function = function};
    return true;
}

// Reads to the closing bracket, or to the first attribute.
static bool parse_arguments(Parser *parser, List *list, Exprs *arguments) {
    while (list_next(parser, list)) {
        if (at_attribute(parser)) {
            return true;
        }
        const Expr *argument = parse_bindings(parser);
        if (!argument || !ARRAY_PUSH(parser->arena, arguments, argument)) {
            return false;
        }
    }
    return list->is_closed;
}

static bool parse_plain_arguments(Parser *parser, List *list, Exprs *arguments) {
    return parse_arguments(parser, list, arguments) &&
           (list->is_closed ||
            parser_expected(parser, "an expression, since only operators have attributes"));
}

// `list` is NULL if there are no attributes to read.
static Expr *operator_expr(Parser *parser, const Op *op, Span span, Exprs operands, List *list) {
    const IrOperation *operation = parse_attributes(parser, op, span, list);
    Expr *expr =
        operation ? new_expr(parser, EXPR_OPERATOR, span, operands.items, operands.count) : NULL;
    if (expr) {
        expr->operation = operation;
    }
    return expr;
}

static const Expr *parse_operator(Parser *parser, const Op *op) {
    Span span = parser->token.span;
    Exprs operands = {0};
    parser_advance(parser);
    if (!parser_accept(parser, '(')) {
        Expr *expr = operator_expr(parser, op, span, operands, NULL);
        return expr && wrap_in_function(parser, expr, (size_t)op_operand_count(op)) ? expr : NULL;
    }
    List list = {')'};
    return parse_arguments(parser, &list, &operands)
               ? operator_expr(parser, op, span, operands, list.is_closed ? NULL : &list)
               : NULL;
}

// Any other word is taken for a constructor, which may be declared further on.
static const Expr *parse_construction(Parser *parser) {
    Span span = parser->token.span;
    const Symbol *symbol = parse_symbol(parser, &parser->constructors);
    bool is_applied = parser_accept(parser, '(');
    Exprs fields = {0};
    List list = {')'};
    if (!symbol || (is_applied && !parse_arguments(parser, &list, &fields))) {
        return NULL;
    }
    if (is_applied && !list.is_closed) {
        return symbol->is_defined ? parser_expected(parser, "a field")
                                  : refuse_unknown_operator(parser, symbol->name, span);
    }
    Expr *expr = new_expr(parser, EXPR_CONSTRUCT, span, fields.items, fields.count);
    if (!expr || !(is_applied || ARRAY_PUSH(parser->arena, &parser->bare_constructors, expr))) {
        return NULL;
    }
    expr->symbol = symbol;
    return expr;
}

static const Expr *parse_reference_operation(Parser *parser, ExprKind kind) {
    Span span = parser->token.span;
    size_t arity = kind == EXPR_REF_WRITE ? 2 : 1;
    Exprs operands = {0};
    parser_advance(parser);
    if (!parser_expect(parser, '(') || !parse_plain_arguments(parser, &(List){')'}, &operands)) {
        return NULL;
    }
    if (operands.count != arity) {
        return parser_fail(parser, parser_since(parser, span),
                           "%.*s expected %zu argument%s, but found %zu", (int)span.length,
                           parser_text(parser, span), arity, arity == 1 ? "" : "s", operands.count);
    }
    return new_expr(parser, kind, span, operands.items, arity);
}

static const Expr *parse_anonymous_function(Parser *parser) {
    Span span = parser->token.span;
    FunctionSyntax *function = arena_new(parser->arena, 1, sizeof *function);
    if (!function) {
        return NULL;
    }
    function->span = span;
    parser_advance(parser);
    Expr *expr = parse_function(parser, function, true)
                     ? new_expr(parser, EXPR_FUNCTION, span, NULL, 0)
                     : NULL;
    if (expr) {
        expr->function = function;
    }
    return expr;
}

static const Expr *parse_constant(Parser *parser, IrValue *read(Parser *)) {
    Span span = parser->token.span;
    IrValue *constant = read(parser);
    Expr *expr = constant ? new_expr(parser, EXPR_CONSTANT, span, NULL, 0) : NULL;
    if (expr) {
        expr->constant = constant;
    }
    return expr;
}

static const Expr *parse_word(Parser *parser) {
    static const char *const REFERENCE_WORDS[] = {"ref", "ref_read", "ref_write"};
    static const char *const RESERVED_WORDS[] = {"def", "else", "extern", "let", "type"};
    if (parser_at_word(parser, "if")) {
        return parse_if(parser);
    }
    if (parser_at_word(parser, "match")) {
        return parse_match(parser);
    }
    if (parser_at_word(parser, "fn")) {
        return parse_anonymous_function(parser);
    }
    if (at_meta_reference(parser)) {
        return parse_constant(parser, parse_meta_constant);
    }
    for (size_t i = 0; i < COUNT_OF(REFERENCE_WORDS); i++) {
        if (parser_at_word(parser, REFERENCE_WORDS[i])) {
            return parse_reference_operation(parser, EXPR_REF_NEW + i);
        }
    }
    for (size_t i = 0; i < COUNT_OF(RESERVED_WORDS); i++) {
        if (parser_at_word(parser, RESERVED_WORDS[i])) {
            return parser_expected(parser, "an expression");
        }
    }
    Span span = parser->token.span;
    const char *name = parser_text(parser, span);
    const Op *op = map_find(&parser->constructors.by_name, name, span.length)
                       ? NULL
                       : ir_find_op(parser->program, name, span.length);
    return op ? parse_operator(parser, op) : parse_construction(parser);
}

static const Expr *parse_local(Parser *parser) {
    Span span = parser->token.span;
    const Variable *variable = parse_variable_use(parser);
    Expr *expr = variable ? new_expr(parser, EXPR_VARIABLE, span, NULL, 0) : NULL;
    if (expr) {
        expr->variable = variable;
    }
    return expr;
}

static const Expr *parse_global(Parser *parser) {
    Span span = parser->token.span;
    const Symbol *symbol = parse_symbol(parser, &parser->globals);
    Expr *expr = symbol ? new_expr(parser, EXPR_GLOBAL, span, NULL, 0) : NULL;
    CallNode *caller = &parser->tree->calls.items[parser->tree->calls.count - 1];
    if (!expr || !ARRAY_PUSH(parser->arena, &caller->callees, symbol->index)) {
        return NULL;
    }
    expr->symbol = symbol;
    return expr;
}

static const Expr *parse_bracketed(Parser *parser) {
    Span span = parser->token.span;
    Exprs fields = {0};
    List list = {')'};
    parser_advance(parser);
    if (!parse_plain_arguments(parser, &list, &fields)) {
        return NULL;
    }
    return fields.count == 1 && !list.ends_with_comma
               ? fields.items[0]
               : new_expr(parser, EXPR_TUPLE, span, fields.items, fields.count);
}

static const Expr *parse_primary(Parser *parser) {
    if (at_number(parser) || parser->token.kind == '[') {
        return parse_constant(parser, parse_literal);
    }
    switch (parser->token.kind) {
    case TOKEN_LOCAL:
        return parse_local(parser);
    case TOKEN_GLOBAL:
        return parse_global(parser);
    case TOKEN_WORD:
        return parse_word(parser);
    case '(':
        return parse_bracketed(parser);
    case '{':
        return parse_braced(parser);
    default:
        return parser_expected(parser, "an expression");
    }
}

static const Expr *parse_projection(Parser *parser, Span start, const Expr *tuple) {
    Span field = parser->token.span;
    size_t index = 0;
    for (uint32_t i = 1; i < field.length; i++) {
        index =
            (size_t)min_int((int64_t)index * 10 + parser_text(parser, field)[i] - '0', UINT32_MAX);
    }
    parser_advance(parser);
    Expr *expr = new_expr(parser, EXPR_PROJECT, start, &tuple, 1);
    if (expr) {
        expr->index = index;
    }
    return expr;
}

static const Expr *parse_call(Parser *parser, Span start, const Expr *callee) {
    Exprs items = {0};
    parser_advance(parser);
    bool done = ARRAY_PUSH(parser->arena, &items, callee) &&
                parse_plain_arguments(parser, &(List){')'}, &items);
    return done ? new_expr(parser, EXPR_CALL, start, items.items, items.count) : NULL;
}

static const Expr *parse_postfix(Parser *parser) {
    Span start = parser->token.span;
    const Expr *expr = parse_primary(parser);
    while (expr && (parser->token.kind == '(' || parser->token.kind == TOKEN_FIELD)) {
        expr = parser->token.kind == '(' ? parse_call(parser, start, expr)
                                         : parse_projection(parser, start, expr);
    }
    if (expr && parser->token.kind == '[') {
        return parser_fail(parser, parser->token.span,
                           "`[` cannot index: use take or strided_slice for a tensor's elements, "
                           "and `.0` for a tuple's field");
    }
    if (expr && parser->token.kind == '.') {
        return parser_fail(parser, parser->token.span,
                           "expected a field's number after `.`; an operator comes before its "
                           "arguments, as in shape_of(%%x)");
    }
    return expr;
}

static const Expr *apply_sign(Parser *parser, const char *op_name, Span start,
                              const Expr **operands, size_t count) {
    const Op *op = ir_find_op(parser->program, op_name, strlen(op_name));
    if (!operands[count - 1]) {
        return NULL;
    }
    return op ? operator_expr(parser, op, start, (Exprs){operands, count}, NULL)
              : refuse_unknown_operator(parser, op_name, start);
}

static const struct Infix *infix_above(const Parser *parser, int precedence) {
    for (size_t i = 0; i < COUNT_OF(INFIXES); i++) {
        if (INFIXES[i].token == parser->token.kind && INFIXES[i].precedence > precedence) {
            return &INFIXES[i];
        }
    }
    return NULL;
}

// Reads an expression whose infix signs all bind tighter than `precedence`.
static const Expr *parse_above(Parser *parser, int precedence) {
    if (!parser_enter(parser)) {
        return NULL;
    }
    Token start = parser->token;
    const Expr *operands[2];
    if ((start.kind == '-' && !at_number(parser)) || start.kind == '!') {
        parser_advance(parser);
        operands[0] = parse_above(parser, PREFIX_PRECEDENCE);
        operands[0] = apply_sign(parser, start.kind == '-' ? "negative" : "logical_not", start.span,
                                 operands, 1);
    } else {
        operands[0] = parse_postfix(parser);
    }
    for (const struct Infix *infix; operands[0] && (infix = infix_above(parser, precedence));) {
        parser_advance(parser);
        operands[1] = parse_above(parser, infix->precedence);
        operands[0] = apply_sign(parser, infix->op_name, start.span, operands, 2);
    }
    context_leave(parser->context);
    return operands[0];
}

const Expr *parse_expression(Parser *parser) { return parse_above(parser, 0); }
