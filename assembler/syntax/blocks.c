// Parses bindings, and the constructs that hold them: functions, `if` and `match`.
#include "assembler/syntax/attributes/attributes.h"

static bool at_binding(const Parser *parser) {
    return parser_at_word(parser, "let") ||
           (parser->implicit_main && parser_at_word(parser, "free_var")) ||
           (parser->token.kind == TOKEN_LOCAL && parser_peek(parser).kind == '=');
}

// Gives a function that is bound to a variable the variable's name.
static void name_function(const Variable *variable, bool can_call_itself) {
    if (variable->value->kind == EXPR_FUNCTION && !variable->value->function->name) {
        FunctionSyntax *function = (FunctionSyntax *)variable->value->function;
        function->name = is_digit(*variable->name) ? NULL : variable->name;
        function->self = can_call_itself ? variable : function->self;
    }
}

static const Expr *read_nested(Parser *parser, const Expr *read(Parser *)) {
    if (!parser_enter(parser)) {
        return NULL;
    }
    const Expr *expr = read(parser);
    context_leave(parser->context);
    return expr;
}

// `let %a = let %b = 1; %b;` nests without brackets.
static const Expr *parse_bound_value(Parser *parser) {
    return at_binding(parser) ? read_nested(parser, parse_bindings) : parse_expression(parser);
}

static const Expr *read_chained_if(Parser *parser) { return read_nested(parser, parse_if); }

static const Variable *parse_let(Parser *parser) {
    Variable *variable = parse_variable(parser);
    if (!variable || !parser_expect(parser, '=')) {
        return NULL;
    }
    bool is_recursive = parser_at_word(parser, "fn");
    if (is_recursive && !declare(parser, &parser->variables, variable)) {
        return NULL;
    }
    variable->value = parse_bound_value(parser);
    if (!variable->value || !(is_recursive || declare(parser, &parser->variables, variable))) {
        return NULL;
    }
    name_function(variable, is_recursive);
    return variable;
}

static bool add_parameter(Parser *parser, FunctionSyntax *function, Variable *parameter) {
    if (parameter && !parameter->annotation) {
        parameter->annotation = omitted_type(parser);
    }
    return parameter && parameter->annotation &&
           ARRAY_PUSH(parser->arena, &function->parameters, parameter);
}

// TVM prints these before the first use of each input of a bare expression.
static bool parse_free_variable(Parser *parser) {
    Variable *parameter = parse_variable(parser);
    return add_parameter(parser, parser->implicit_main, parameter) &&
           declare_for_good(parser, parameter);
}

static bool parse_binding(Parser *parser) {
    if (parser_accept_word(parser, "free_var")) {
        return parse_free_variable(parser) && parser_expect(parser, ';');
    }
    const Variable *variable = parser_accept_word(parser, "let")
                                   ? parse_let(parser)
                                   : parse_graph_binding(parser, parse_bound_value);
    if (!variable) {
        return false;
    }
    name_function(variable, false);
    return parser_expect(parser, ';') &&
           ARRAY_PUSH(parser->arena, parser->statements, (Statement){variable, variable->value});
}

static const Expr *read_bindings(Parser *parser) {
    while (at_binding(parser)) {
        if (!context_poll(parser->context) || !parse_binding(parser)) {
            return NULL;
        }
    }
    return at_attribute(parser) ? parser_expected(parser, "a binding such as `let %x = 1;`")
                                : parse_expression(parser);
}

static const Expr *read_sequence(Parser *parser) {
    for (;;) {
        const Expr *expr = read_bindings(parser);
        if (!expr || !(parser_accept(parser, TOKEN_SEQUENCE) || parser_accept(parser, ';')) ||
            parser->token.kind == '}' || parser->token.kind == TOKEN_END) {
            return expr;
        }
        if (!ARRAY_PUSH(parser->arena, parser->statements, (Statement){NULL, expr})) {
            return NULL;
        }
    }
}

// `read` adds to the statements, and gives the result.
static const Expr *parse_block(Parser *parser, const Expr *read(Parser *)) {
    Span start = parser->token.span;
    ScopeMark mark = scope_mark(parser);
    Statements *outer = parser->statements;
    Statements statements = {0};
    parser->statements = &statements;
    const Expr *result = read(parser);
    parser->statements = outer;
    close_block(parser, mark);
    if (!result || !statements.count) {
        return result;
    }
    Expr *block = new_expr(parser, EXPR_BLOCK, start, &result, 1);
    if (block) {
        block->statements = arena_copy(parser->arena, &statements, 1, sizeof statements);
    }
    return block && block->statements ? block : NULL;
}

const Expr *parse_bindings(Parser *parser) {
    return at_binding(parser) ? parse_block(parser, read_bindings) : parse_expression(parser);
}

const Expr *parse_sequence(Parser *parser) { return parse_block(parser, read_sequence); }

const Expr *parse_braced(Parser *parser) {
    const Expr *expr = parser_expect(parser, '{') ? parse_sequence(parser) : NULL;
    return expr && parser_expect(parser, '}') ? expr : NULL;
}

static const Expr *parse_branch(Parser *parser, bool may_chain) {
    ScopeMark mark = scope_mark(parser);
    const Expr *branch = may_chain && parser_at_word(parser, "if")
                             ? parse_block(parser, read_chained_if)
                             : parse_braced(parser);
    close_region(parser, mark);
    return branch;
}

const Expr *parse_if(Parser *parser) {
    Span span = parser->token.span;
    parser_advance(parser);
    const Expr *items[3] = {parse_expression(parser)};
    items[1] = items[0] ? parse_branch(parser, false) : NULL;
    if (items[1] && (parser_accept_word(parser, "else") ||
                     parser_expected(parser, "`else`, which every `if` has"))) {
        items[2] = parse_branch(parser, true);
    }
    return new_expr(parser, EXPR_IF, span, items, 3);
}

static const Pattern *parse_pattern(Parser *parser);

static bool parse_subpatterns(Parser *parser, Pattern *pattern) {
    List list = {')'};
    while (list_next(parser, &list)) {
        const Pattern *item = parse_pattern(parser);
        if (!item || !ARRAY_PUSH(parser->arena, &pattern->items, item)) {
            return false;
        }
    }
    return list.is_closed;
}

static bool fill_pattern(Parser *parser, Pattern *pattern) {
    if (parser_accept_word(parser, "_")) {
        return true;
    }
    if (parser->token.kind == TOKEN_LOCAL) {
        Variable *variable = parse_variable(parser);
        pattern->variable = variable;
        return variable && declare(parser, &parser->variables, variable);
    }
    // TVM prints a pattern for a tuple of one field without its comma, so brackets never group.
    if (parser_accept(parser, '(')) {
        pattern->kind = PATTERN_TUPLE;
        return parse_subpatterns(parser, pattern);
    }
    if (parser->token.kind != TOKEN_WORD) {
        return parser_expected(parser, "a pattern");
    }
    pattern->kind = PATTERN_CONSTRUCTOR;
    pattern->symbol = parse_symbol(parser, &parser->constructors);
    return pattern->symbol && (!parser_accept(parser, '(') || parse_subpatterns(parser, pattern));
}

static const Pattern *parse_pattern(Parser *parser) {
    Span start = parser->token.span;
    Pattern *pattern = arena_new(parser->arena, 1, sizeof *pattern);
    if (!pattern || !parser_enter(parser)) {
        return NULL;
    }
    bool done = fill_pattern(parser, pattern);
    pattern->span = parser_since(parser, start);
    context_leave(parser->context);
    return done ? pattern : NULL;
}

const Expr *parse_match(Parser *parser) {
    Span span = parser->token.span;
    parser_advance(parser);
    ExprKind kind = parser_accept(parser, '?') ? EXPR_PARTIAL_MATCH : EXPR_MATCH;
    const Expr *subject = parse_expression(parser);
    Exprs items = {0};
    ARRAY(const Pattern *) patterns = {0};
    bool done = subject && ARRAY_PUSH(parser->arena, &items, subject) && parser_expect(parser, '{');
    List list = {'}'};
    while (done && list_next(parser, &list)) {
        ScopeMark mark = scope_mark(parser);
        const Pattern *pattern = parse_pattern(parser);
        done = pattern && (parser_accept(parser, TOKEN_THEN) || parser_expected(parser, "`=>`"));
        const Expr *arm = done ? parse_block(parser, read_bindings) : NULL;
        done = arm && ARRAY_PUSH(parser->arena, &items, arm) &&
               ARRAY_PUSH(parser->arena, &patterns, pattern);
        close_region(parser, mark);
    }
    Expr *expr = list.is_closed ? new_expr(parser, kind, span, items.items, items.count) : NULL;
    if (expr) {
        expr->patterns = patterns.items;
    }
    return expr;
}

static bool declare_parameter(Parser *parser, Variable *parameter, uint32_t first_slot) {
    const MapEntry *entry = map_find(&parser->variables, parameter->name, strlen(parameter->name));
    const Variable *earlier = entry ? entry->pointer : NULL;
    if (earlier && earlier->slot >= first_slot) {
        return parser_fail(parser, parameter->span, "there are two parameters named %%%s",
                           parameter->name);
    }
    return declare(parser, &parser->variables, parameter);
}

// Attributes such as `Primitive=1` are hints for TVM's compiler.
static bool parse_parameters(Parser *parser, FunctionSyntax *function, uint32_t first_slot) {
    List list = {')'};
    bool done = parser_expect(parser, '(');
    while (done && list_next(parser, &list)) {
        if (at_attribute(parser)) {
            done = skip_attribute(parser);
        } else {
            Variable *parameter = parse_variable(parser);
            done = add_parameter(parser, function, parameter) &&
                   declare_parameter(parser, parameter, first_slot);
        }
    }
    return list.is_closed;
}

bool parse_function(Parser *parser, FunctionSyntax *function, bool has_body) {
    ScopeMark mark = scope_mark(parser);
    uint32_t first_slot = parser->tree->slot_count;
    bool done = parse_type_parameters(parser);
    for (uint32_t slot = first_slot; done && slot < parser->tree->slot_count; slot++) {
        done = ARRAY_PUSH(parser->arena, &function->type_slots, slot);
    }
    parser->generic = function->type_slots.count ? function : NULL;
    function->omits_parameters = !has_body && parser->token.kind != '(';
    done = done && (function->omits_parameters || parse_parameters(parser, function, first_slot));
    parser->generic = NULL;
    if (done && parser_accept(parser, TOKEN_ARROW)) {
        function->result = parse_type(parser);
        done = function->result;
    }
    function->span = parser_since(parser, function->span);
    if (done && has_body) {
        function->body = parse_braced(parser);
        done = function->body;
    }
    close_region(parser, mark);
    return done;
}
