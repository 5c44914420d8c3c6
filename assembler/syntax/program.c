// Parses a whole program: its definitions, and then the names that were used before them.
#include "assembler/syntax/advice.h"
#include "assembler/syntax/attributes/attributes.h"
#include "vm/core/suggestion.h"

static FunctionSyntax *define_global(Parser *parser, Symbol *symbol, Span span) {
    Tree *tree = parser->tree;
    FunctionSyntax draft = {.span = span, .is_global = true, .index = (uint32_t)tree->calls.count};
    FunctionSyntax *function = symbol && define_symbol(parser, symbol, "@", span)
                                   ? arena_copy(parser->arena, &draft, 1, sizeof draft)
                                   : NULL;
    if (!function || !ARRAY_PUSH(parser->arena, &tree->definitions, function) ||
        !ARRAY_PUSH(parser->arena, &tree->calls, (CallNode){0})) {
        return NULL;
    }
    function->name = symbol->name;
    symbol->function = function;
    return function;
}

static bool parse_definition(Parser *parser, bool is_extern) {
    Span span = parser->token.span;
    if (parser->token.kind != TOKEN_GLOBAL) {
        return parser_expected(parser, "the name of a function, such as @main");
    }
    FunctionSyntax *function = define_global(parser, parse_symbol(parser, &parser->globals), span);
    return function && parse_function(parser, function, !is_extern) &&
           (!is_extern || !function->type_slots.count ||
            parser_fail(parser, function->span,
                        "expected the extern function @%s to have no type parameters",
                        function->name));
}

// An expression outside any definition is the body of @main. A `fn` there is @main itself.
static bool parse_bare_expression(Parser *parser) {
    Span span = parser->token.span;
    if (parser->token.kind == TOKEN_WORD && parser_peek(parser).kind == TOKEN_GLOBAL) {
        return parser_expected(parser, "`def`");
    }
    Symbol *symbol = find_symbol(parser, &parser->globals, "main", span);
    if (symbol && symbol->is_defined) {
        return parser_expected(parser, "`def`, `type` or the end of the program");
    }
    FunctionSyntax *function = define_global(parser, symbol, span);
    if (!function) {
        return false;
    }
    ScopeMark mark = scope_mark(parser);
    parser->implicit_main = function;
    function->body = parse_sequence(parser);
    parser->implicit_main = NULL;
    close_region(parser, mark);
    if (function->body && function->body->kind == EXPR_FUNCTION && !function->parameters.count) {
        uint32_t index = function->index;
        *function = *function->body->function;
        function->name = "main";
        function->is_global = true;
        function->index = index;
    }
    return function->body;
}

static bool parse_item(Parser *parser) {
    bool is_extern = parser_accept_word(parser, "extern");
    if (parser_accept_word(parser, "def")) {
        return parse_definition(parser, is_extern);
    }
    if (parser_accept_word(parser, "type")) {
        return parse_data_declaration(parser, !is_extern);
    }
    return is_extern ? parser_expected(parser, "`def` or `type`") != NULL
                     : parse_bare_expression(parser);
}

static const char *parse_string(Parser *parser) {
    return parser->token.kind == TOKEN_STRING ? parser_take_name(parser)
                                              : parser_expected(parser, "a string");
}

static bool parse_property(Parser *parser) {
    IrProgram *program = parser->program;
    const char *key = parse_string(parser);
    const char *value = key && parser_expect(parser, '=') ? parse_string(parser) : NULL;
    return value && properties_set(&program->properties, &program->arena, key, value);
}

static bool parse_directive(Parser *parser) {
    if (parser_accept_word(parser, "names_are_hints")) {
        parser->program->names_are_hints = true;
        return true;
    }
    if (parser_accept_word(parser, "property")) {
        return parse_property(parser);
    }
    bool is_version = parser_accept_word(parser, "version");
    if (!is_version && !parser_accept_word(parser, "fixed_input")) {
        return parser_expected(parser, "`version`, `property`, `names_are_hints` or `fixed_input`");
    }
    const char *name = parser_expect(parser, '=') ? parse_string(parser) : NULL;
    if (!name || is_version) {
        return name;
    }
    IrProgram *program = parser->program;
    name = arena_string(&program->arena, name, strlen(name));
    return name && ARRAY_PUSH(&program->arena, &program->defaults.fixed_names, name);
}

// Before it had `#[version]`, TVM began its text with a line such as `v0.0.4`.
static void skip_old_version(Parser *parser) {
    static const char START[] = "v0.0.";
    const Source *source = &parser->program->source;
    size_t end = parser->token.span.offset + strlen(START);
    if (end < source->size && is_digit(source->text[end]) &&
        memcmp(parser_text(parser, parser->token.span), START, strlen(START)) == 0) {
        parser_resume_at(parser, (uint32_t)end + 1);
    }
}

static bool parse_directives(Parser *parser) {
    skip_old_version(parser);
    bool done = true;
    while (done && parser_accept(parser, '#')) {
        done = (parser_accept(parser, '[') ||
                parser_expected(parser, "`[` after `#` (a comment starts with `//`)")) &&
               parse_directive(parser) && parser_expect(parser, ']');
    }
    return done;
}

static const Symbol *first_undefined(const Symbols *symbols) {
    for (size_t i = 0; i < symbols->all.count; i++) {
        if (!symbols->all.items[i]->is_defined) {
            return symbols->all.items[i];
        }
    }
    return NULL;
}

static bool check_defined(Parser *parser, const Symbols *symbols, const char *what,
                          const char *sigil) {
    const Symbol *missing = first_undefined(symbols);
    if (!missing) {
        return true;
    }
    Suggestion nearest = {missing->name, strlen(missing->name)};
    for (size_t i = 0; i < symbols->all.count; i++) {
        if (symbols->all.items[i]->is_defined) {
            suggestion_offer(&nearest, symbols->all.items[i]->name);
        }
    }
    if (symbols == &parser->data_types) {
        suggest_dtypes(&nearest);
        suggestion_offer(&nearest, "Tensor");
    }
    return parser_fail(parser, missing->first_use, "unknown %s %s%s%s", what, sigil, missing->name,
                       suggestion_label(&nearest, sigil).text);
}

// A word such as `return` is read as a name that may be declared further on, so the parser notices
// nothing until after it. If it was never declared, it is the better thing to blame.
static void blame_borrowed_word(Parser *parser, const Symbols *symbols) {
    for (size_t i = 0; i < symbols->all.count; i++) {
        const Symbol *symbol = symbols->all.items[i];
        Label advice = advice_label(symbol->name, strlen(symbol->name));
        if (!symbol->is_defined && *advice.text) {
            parser_fail(parser, symbol->first_use, "unknown name %s%s", symbol->name, advice.text);
            return;
        }
    }
}

static bool resolve_names(Parser *parser) {
    const Symbol *word = first_undefined(&parser->constructors);
    if (!check_defined(parser, &parser->data_types, "type", "") ||
        (word && !refuse_unknown_operator(parser, word->name, word->first_use)) ||
        !check_defined(parser, &parser->globals, "function", "@")) {
        return false;
    }
    for (size_t i = 0; i < parser->tree->calls.count; i++) {
        CallNode *node = &parser->tree->calls.items[i];
        for (size_t j = 0; j < node->callees.count; j++) {
            node->callees.items[j] =
                parser->globals.all.items[node->callees.items[j]]->function->index;
        }
    }
    bool done = true;
    for (size_t i = 0; done && i < parser->bare_constructors.count; i++) {
        Expr *expr = parser->bare_constructors.items[i];
        uint32_t arity = expr->symbol->constructor->field_count;
        done = !arity || wrap_in_function(parser, expr, arity);
    }
    return done;
}

bool parse_program(IrProgram *program, Arena *arena, Tree *out_tree) {
    *out_tree = (Tree){0};
    Parser parser = {program->context, program, arena, out_tree};
    bool done = open_metadata(&parser);
    parser_resume_at(&parser, 0);
    done = done && parse_directives(&parser);
    while (done && parser.token.kind != TOKEN_END) {
        done = context_poll(program->context) && parse_item(&parser);
        parser_accept(&parser, ';');
    }
    close_metadata(&parser);
    if (done && !out_tree->definitions.count && !parser.data_types.all.count) {
        return parser_expected(&parser, "a definition such as `def @main() { ... }`");
    }
    done = done && resolve_names(&parser);
    if (!done && program->context->status.code == STATUS_PROGRAM) {
        blame_borrowed_word(&parser, &parser.constructors);
        blame_borrowed_word(&parser, &parser.data_types);
    }
    return done;
}
