// Declaring and resolving names.
//
// A graph binding such as `%7 = ...` names a shared expression. TVM prints it where it is first
// used, and may use it again after that branch or function has ended. It is then evaluated again.
#include "assembler/syntax/attributes/attributes.h"
#include "vm/core/suggestion.h"

enum { LONGEST_AMBIGUOUS_NAME = 1024, MAX_REPEATED_USES = 1 << 22 };

struct Binding {
    Variable variable;
    Map *names;
    Binding *shadowed;
    bool is_visible;
    // For a graph binding: its value's part of `parser->uses`, and the first slot declared in it.
    bool is_graph;
    uint32_t first_use;
    uint32_t end_use;
    uint32_t first_inner_slot;
    // While it is being repeated.
    uint32_t next_use;
    Binding *needed_by;
};

Symbol *find_symbol(Parser *parser, Symbols *symbols, const char *name, Span span) {
    MapEntry *entry =
        name ? map_insert(parser->arena, &symbols->by_name, name, strlen(name)) : NULL;
    if (entry && !entry->pointer) {
        Symbol draft = {name, span, (uint32_t)symbols->all.count};
        Symbol *symbol = arena_copy(parser->arena, &draft, 1, sizeof draft);
        entry->pointer = symbol && ARRAY_PUSH(parser->arena, &symbols->all, symbol) ? symbol : NULL;
    }
    return entry ? entry->pointer : NULL;
}

Symbol *parse_symbol(Parser *parser, Symbols *symbols) {
    Span span = parser->token.span;
    return find_symbol(parser, symbols, parser_take_name(parser), span);
}

bool define_symbol(Parser *parser, Symbol *symbol, const char *what, Span span) {
    if (symbol->is_defined) {
        return parser_fail(parser, span, "%s%s is defined twice", what, symbol->name);
    }
    symbol->is_defined = true;
    return true;
}

Variable *new_variable(Parser *parser, const char *name, Span span) {
    Binding *binding = name ? arena_new(parser->arena, 1, sizeof *binding) : NULL;
    if (binding) {
        binding->variable = (Variable){name, span, parser->tree->slot_count++};
    }
    return (Variable *)binding;
}

Variable *parse_variable(Parser *parser) {
    Span span = parser->token.span;
    if (parser->token.kind != TOKEN_LOCAL) {
        return parser_expected(parser, "a variable such as %x");
    }
    Variable *variable = new_variable(parser, parser_take_name(parser), span);
    if (!variable ||
        (parser_accept(parser, '{') && !(skip_attribute(parser) && parser_expect(parser, '}')))) {
        return NULL;
    }
    if (parser_accept(parser, ':')) {
        variable->annotation = parse_type(parser);
        return variable->annotation ? variable : NULL;
    }
    return variable;
}

static bool make_visible(Parser *parser, Map *names, Binding *binding) {
    const char *name = binding->variable.name;
    MapEntry *entry = map_insert(parser->arena, names, name, strlen(name));
    if (entry) {
        binding->names = names;
        binding->shadowed = entry->pointer;
        binding->is_visible = true;
        entry->pointer = binding;
    }
    return entry;
}

bool declare(Parser *parser, Map *names, Variable *variable) {
    Binding *binding = (Binding *)variable;
    return make_visible(parser, names, binding) &&
           ARRAY_PUSH(parser->arena, &parser->lexical, binding);
}

bool declare_for_good(Parser *parser, Variable *variable) {
    return make_visible(parser, &parser->variables, (Binding *)variable);
}

const Variable *parse_graph_binding(Parser *parser, const Expr *read_value(Parser *)) {
    Span span = parser->token.span;
    uint32_t first_use = (uint32_t)parser->uses.count;
    uint32_t first_inner_slot = parser->tree->slot_count;
    const char *name = parser_take_name(parser);
    const Expr *value = name && parser_expect(parser, '=') ? read_value(parser) : NULL;
    Variable *variable = value ? new_variable(parser, name, span) : NULL;
    if (!variable) {
        return NULL;
    }
    variable->value = value;
    if (!is_digit(*name)) {
        return declare(parser, &parser->variables, variable) ? variable : NULL;
    }
    Binding *binding = (Binding *)variable;
    binding->is_graph = true;
    binding->first_use = first_use;
    binding->end_use = (uint32_t)parser->uses.count;
    binding->first_inner_slot = first_inner_slot;
    bool done =
        declare_for_good(parser, variable) && ARRAY_PUSH(parser->arena, &parser->graph, binding);
    return done ? variable : NULL;
}

ScopeMark scope_mark(const Parser *parser) {
    return (ScopeMark){parser->lexical.count, parser->graph.count};
}

static void hide(Binding *binding) {
    binding->is_visible = false;
    if (!binding->is_graph || (binding->shadowed && binding->shadowed->is_visible)) {
        const char *name = binding->variable.name;
        MapEntry *entry = map_find(binding->names, name, strlen(name));
        entry->pointer = entry->pointer == binding ? binding->shadowed : entry->pointer;
    }
}

void close_block(Parser *parser, ScopeMark mark) {
    while (parser->lexical.count > mark.lexical) {
        hide(parser->lexical.items[--parser->lexical.count]);
    }
}

void close_region(Parser *parser, ScopeMark mark) {
    while (parser->graph.count > mark.graph) {
        hide(parser->graph.items[--parser->graph.count]);
    }
    close_block(parser, mark);
}

static bool evaluate_again(Parser *parser, Binding *binding) {
    binding->is_visible = true;
    Statement statement = {&binding->variable, binding->variable.value};
    return ARRAY_PUSH(parser->arena, &parser->graph, binding) &&
           ARRAY_PUSH(parser->arena, parser->statements, statement);
}

// Adds statements for a graph binding that is out of sight, after those for what it depends on.
static bool repeat(Parser *parser, Binding *wanted, Span span) {
    wanted->needed_by = NULL;
    wanted->next_use = wanted->first_use;
    for (Binding *at = wanted; at;) {
        if (at->next_use == at->end_use) {
            if (!evaluate_again(parser, at)) {
                return false;
            }
            at = at->needed_by;
            continue;
        }
        if (++parser->repeated > MAX_REPEATED_USES) {
            return parser_fail(parser, span,
                               "graph bindings are used outside their blocks more than the limit "
                               "of %d times",
                               MAX_REPEATED_USES);
        }
        Binding *used = parser->uses.items[at->next_use++];
        if (used->variable.slot >= at->first_inner_slot) {
            continue;
        }
        if (!ARRAY_PUSH(parser->arena, &parser->uses, used)) {
            return false;
        }
        if (!used->is_visible && !used->is_graph) {
            return parser_fail(parser, span, "%%%s depends on %%%s, which is not in scope here",
                               wanted->variable.name, used->variable.name);
        }
        if (!used->is_visible) {
            used->needed_by = at;
            used->next_use = used->first_use;
            at = used;
        }
    }
    return true;
}

static Binding *find_variable(const Parser *parser, const char *name, size_t length) {
    const MapEntry *entry = map_find(&parser->variables, name, length);
    return entry ? entry->pointer : NULL;
}

static void *refuse_unknown(Parser *parser, const char *name, size_t length, Span span) {
    Suggestion nearest = {name, length};
    for (size_t i = parser->lexical.count; i-- > 0;) {
        const Binding *binding = parser->lexical.items[i];
        if (binding->names == &parser->variables) {
            suggestion_offer(&nearest, binding->variable.name);
        }
    }
    return parser_fail(parser, span, "unknown variable %%%.*s%s",
                       (int)min_int((int64_t)length, 200), name,
                       suggestion_label(&nearest, "%").text);
}

// `%a.1` is that variable if there is one, and otherwise a field of `%a`.
static Binding *read_longest_name(Parser *parser) {
    Span span = parser->token.span;
    const char *name = parser_text(parser, span) + 1;
    if (*name == '"') {
        name = parser_take_name(parser);
        Binding *binding = name ? find_variable(parser, name, strlen(name)) : NULL;
        return binding || !name ? binding : refuse_unknown(parser, name, strlen(name), span);
    }
    uint32_t length = span.length - 1;
    Binding *binding = find_variable(parser, name, length);
    for (uint32_t i = (uint32_t)min_int(length, LONGEST_AMBIGUOUS_NAME); !binding && --i > 0;) {
        if (strchr(".-/", name[i])) {
            binding = find_variable(parser, name, i);
            length = binding ? i : length;
        }
    }
    parser_resume_at(parser, span.offset + 1 + length);
    return binding ? binding : refuse_unknown(parser, name, length, span);
}

const Variable *parse_variable_use(Parser *parser) {
    Span span = parser->token.span;
    Binding *binding = read_longest_name(parser);
    bool done = binding && (binding->is_visible || repeat(parser, binding, span)) &&
                ARRAY_PUSH(parser->arena, &parser->uses, binding);
    return done ? &binding->variable : NULL;
}
