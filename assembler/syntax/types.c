// Parses types, and the declarations of data types.
#include <inttypes.h>

#include "assembler/syntax/attributes/attributes.h"

typedef ARRAY(const Type *) Types;

static TypeTable *table_of(Parser *parser) { return &parser->program->types; }

static const Type *variable_type(Parser *parser, uint32_t slot) {
    uint32_t index = parser->declared ? slot - parser->declared_first_slot : slot;
    if (parser->declared && index >= parser->declared->parameter_count) {
        return parser_fail(parser, parser->token.span,
                           "expected a field whose type is complete and not generic itself");
    }
    return type_parameter(table_of(parser), index);
}

const Type *omitted_type(Parser *parser) {
    uint32_t slot = parser->tree->slot_count++;
    return !parser->generic || ARRAY_PUSH(parser->arena, &parser->generic->type_slots, slot)
               ? variable_type(parser, slot)
               : NULL;
}

bool parse_type_parameters(Parser *parser) {
    if (!parser_accept(parser, '[')) {
        return true;
    }
    List list = {']'};
    while (list_next(parser, &list)) {
        Span span = parser->token.span;
        if (parser->token.kind != TOKEN_WORD) {
            return parser_expected(parser, "the name of a type parameter");
        }
        Variable *variable = new_variable(parser, parser_take_name(parser), span);
        if (!variable || !declare(parser, &parser->type_variables, variable)) {
            return false;
        }
    }
    return list.is_closed;
}

static bool parse_types(Parser *parser, List *list, Types *types) {
    while (list_next(parser, list)) {
        const Type *type = parse_type(parser);
        if (!type || !ARRAY_PUSH(parser->arena, types, type)) {
            return false;
        }
    }
    return list->is_closed;
}

// TVM prints a symbolic dimension as a reference to its variable, or to an expression.
static bool parse_meta_dim(Parser *parser, int64_t *out_dim) {
    MetaReference reference;
    if (!parse_meta_reference(parser, &reference)) {
        return false;
    }
    bool is_size = strcmp(reference.kind, "tir.SizeVar") == 0;
    Label name = {""};
    label_append(&name, "%s%" PRId64, is_size ? "size" : "var", reference.index);
    *out_dim = DIM_ANY;
    return (!is_size && strcmp(reference.kind, "tir.Var") != 0) ||
           type_name_dim(table_of(parser), name.text, strlen(name.text), out_dim);
}

static bool parse_dim(Parser *parser, int64_t *out_dim) {
    Span span = parser->token.span;
    if (parser_accept(parser, '?')) {
        *out_dim = DIM_ANY;
        return true;
    }
    if (at_meta_reference(parser)) {
        return parse_meta_dim(parser, out_dim);
    }
    if (parser_accept(parser, TOKEN_WORD)) {
        return type_name_dim(table_of(parser), parser_text(parser, span), span.length, out_dim);
    }
    if (parser->token.kind == TOKEN_STRING) {
        const char *name = parser_take_name(parser);
        return name && type_name_dim(table_of(parser), name, strlen(name), out_dim);
    }
    Number number;
    if (!at_number(parser)) {
        return parser_expected(parser, "a dimension: a number, a name or `?`");
    }
    if (!parse_number(parser, &number)) {
        return false;
    }
    *out_dim = number.integer;
    span = parser_since(parser, span);
    return (dtype_in(number.dtype, INTEGERS) && number.integer >= 0) ||
           parser_fail(
               parser, span,
               "expected a dimension that is a whole number and not negative, but found %.*s",
               (int)span.length, parser_text(parser, span));
}

static bool parse_dtype(Parser *parser, DType *out_dtype) {
    Span span = parser->token.span;
    if (parser->token.kind != TOKEN_WORD && parser->token.kind != TOKEN_STRING) {
        return parser_expected(parser, "a dtype such as float32");
    }
    const char *name = parser_take_name(parser);
    return name && resolve_dtype(parser, name, span, out_dtype);
}

static const Type *parse_tensor_type(Parser *parser) {
    bool is_open = parser_expect(parser, '[') && parser_expect(parser, '(');
    Shape shape = {0};
    List list = {')'};
    for (int64_t dim = 0; is_open && list_next(parser, &list) && parse_dim(parser, &dim);) {
        shape_push(&shape, dim);
    }
    DType dtype = DTYPE_BOOL;
    bool done = list.is_closed && parser_expect(parser, ',') && parse_dtype(parser, &dtype) &&
                parser_expect(parser, ']');
    if (!done) {
        context_explain(parser->context,
                        "a tensor type is written like Tensor[(2, ?, n), float32]; this one is");
        return NULL;
    }
    return type_tensor(table_of(parser), dtype, shape.rank, shape.dims);
}

static const Type *parse_tuple_type(Parser *parser) {
    Types fields = {0};
    List list = {')'};
    if (!parse_types(parser, &list, &fields)) {
        return NULL;
    }
    return fields.count == 1 && !list.ends_with_comma
               ? fields.items[0]
               : type_compound(table_of(parser), TYPE_TUPLE, fields.items, fields.count);
}

// No function declares the type parameters of `fn [A](A) -> A`, so they count as left out.
static const Type *parse_function_type(Parser *parser) {
    ScopeMark mark = scope_mark(parser);
    Types items = {0};
    bool done = parse_type_parameters(parser) && parser_expect(parser, '(') &&
                parse_types(parser, &(List){')'}, &items) &&
                (parser_accept(parser, TOKEN_ARROW) || parser_expected(parser, "`->`"));
    const Type *result = done ? parse_type(parser) : NULL;
    close_block(parser, mark);
    return result && ARRAY_PUSH(parser->arena, &items, result)
               ? type_compound(table_of(parser), TYPE_FUNCTION, items.items, items.count)
               : NULL;
}

static const Type *parse_reference_type(Parser *parser) {
    const Type *content = parser_expect(parser, '(') ? parse_type(parser) : NULL;
    return content && parser_expect(parser, ')')
               ? type_compound(table_of(parser), TYPE_REFERENCE, &content, 1)
               : NULL;
}

// The first mention of a data type settles how many parameters it has. A declaration (with no
// `mention`) that comes later and disagrees shows that mention to be wrong.
static DataDeclaration *declaration_of(Parser *parser, Symbol *symbol, size_t count,
                                       const Span *mention) {
    if (!symbol->declaration) {
        symbol->declaration = type_declare(table_of(parser), symbol->name, (uint32_t)count);
    } else if (symbol->declaration->parameter_count != count) {
        size_t settled = symbol->declaration->parameter_count;
        size_t expected = mention ? settled : count;
        return parser_fail(parser, mention ? *mention : symbol->first_use,
                           "expected %s to have %zu type argument%s, but found %zu", symbol->name,
                           expected, expected == 1 ? "" : "s", mention ? count : settled);
    }
    return symbol->declaration;
}

static const Type *parse_named_type(Parser *parser) {
    Span span = parser->token.span;
    const char *name = parser_text(parser, span);
    const MapEntry *entry = map_find(&parser->type_variables, name, span.length);
    DType dtype;
    if (entry && entry->pointer) {
        parser_advance(parser);
        return variable_type(parser, ((const Variable *)entry->pointer)->slot);
    }
    if (dtype_from_name(name, span.length, &dtype)) {
        parser_advance(parser);
        return type_tensor(table_of(parser), dtype, 0, NULL);
    }
    Symbol *symbol = parse_symbol(parser, &parser->data_types);
    Types arguments = {0};
    if (!symbol || (parser_accept(parser, '[') && !parse_types(parser, &(List){']'}, &arguments))) {
        return NULL;
    }
    span = parser_since(parser, span);
    const DataDeclaration *declaration = declaration_of(parser, symbol, arguments.count, &span);
    return declaration ? type_data(table_of(parser), declaration, arguments.items) : NULL;
}

static const Type *parse_any_type(Parser *parser) {
    MetaReference incomplete;
    if (parser_accept(parser, '(')) {
        return parse_tuple_type(parser);
    }
    if (parser_accept_word(parser, "Tensor")) {
        return parse_tensor_type(parser);
    }
    if (parser_accept_word(parser, "fn")) {
        return parse_function_type(parser);
    }
    if (parser_accept_word(parser, "ref")) {
        return parse_reference_type(parser);
    }
    if (at_meta_reference(parser)) {
        return parse_meta_reference(parser, &incomplete) ? omitted_type(parser) : NULL;
    }
    return parser->token.kind == TOKEN_WORD ? parse_named_type(parser)
                                            : parser_expected(parser, "a type");
}

const Type *parse_type(Parser *parser) {
    Span start = parser->token.span;
    if (!parser_enter(parser)) {
        return NULL;
    }
    const Type *type = parse_any_type(parser);
    context_leave(parser->context);
    if (!type && parser->consumed > start.offset) {
        parser_failed(parser, parser_since(parser, start));
    }
    return type;
}

static Symbol *parse_constructor(Parser *parser, Constructor *constructor) {
    Arena *lasting = &parser->program->arena;
    Span span = parser->token.span;
    if (parser->token.kind != TOKEN_WORD) {
        return parser_expected(parser, "the name of a constructor");
    }
    Symbol *symbol = parse_symbol(parser, &parser->constructors);
    Types fields = {0};
    if (!symbol || !define_symbol(parser, symbol, "the constructor ", span) ||
        (parser_accept(parser, '(') && !parse_types(parser, &(List){')'}, &fields))) {
        return NULL;
    }
    constructor->name = arena_string(lasting, symbol->name, span.length);
    constructor->field_count = (uint32_t)fields.count;
    constructor->fields = arena_copy(lasting, fields.items, fields.count, sizeof(const Type *));
    return constructor->name && constructor->fields ? symbol : NULL;
}

static bool parse_constructors(Parser *parser, DataDeclaration *declaration) {
    ARRAY(Constructor) constructors = {0};
    ARRAY(Symbol *) symbols = {0};
    List list = {'}'};
    while (list_next(parser, &list)) {
        Constructor constructor = {declaration, .tag = (uint32_t)constructors.count};
        Symbol *symbol = parse_constructor(parser, &constructor);
        if (!symbol || !ARRAY_PUSH(parser->arena, &symbols, symbol) ||
            !ARRAY_PUSH(&parser->program->arena, &constructors, constructor)) {
            return false;
        }
    }
    declaration->constructors = constructors.items;
    declaration->constructor_count = (uint32_t)constructors.count;
    for (size_t i = 0; i < symbols.count; i++) {
        symbols.items[i]->constructor = &constructors.items[i];
    }
    return list.is_closed;
}

bool parse_data_declaration(Parser *parser, bool has_constructors) {
    Span span = parser->token.span;
    if (parser->token.kind != TOKEN_WORD) {
        return parser_expected(parser, "the name of a type");
    }
    ScopeMark mark = scope_mark(parser);
    uint32_t first_slot = parser->tree->slot_count;
    Symbol *symbol = parse_symbol(parser, &parser->data_types);
    if (!symbol || !define_symbol(parser, symbol, "the type ", span) ||
        !parse_type_parameters(parser)) {
        return false;
    }
    DataDeclaration *declaration =
        declaration_of(parser, symbol, parser->tree->slot_count - first_slot, NULL);
    parser->declared = declaration;
    parser->declared_first_slot = first_slot;
    bool done = declaration &&
                ARRAY_PUSH(&parser->program->arena, &parser->program->declarations, declaration) &&
                (!has_constructors ||
                 (parser_expect(parser, '{') && parse_constructors(parser, declaration)));
    parser->declared = NULL;
    close_block(parser, mark);
    return done;
}
