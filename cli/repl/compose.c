#include "cli/repl/compose.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/repl/compiled.h"

#define ENTRY_NAME "<input>"

enum { WIDEST_INDENT = 200 };

bool draft_open(Draft *draft, Session *session) {
    draft->stream = open_memstream(&draft->text, &draft->size);
    return draft->stream || fail(session, EXIT_RUNTIME, "out of memory");
}

char *draft_finish(Draft *draft) {
    bool has_failed = ferror(draft->stream);
    if (fclose(draft->stream) != 0 || has_failed) {
        free(draft->text);
        return NULL;
    }
    return draft->text;
}

static void write_tensor_type(FILE *stream, const tl_tensor *tensor) {
    for (int axis = 0; axis < tensor->rank; axis++) {
        fputs(axis ? ", " : "Tensor[(", stream);
        fprintf(stream, tensor->dims[axis] < 0 ? "?" : "%" PRId64, tensor->dims[axis]);
    }
    fprintf(stream, tensor->rank ? "), %s]" : "%s", tl_dtype_name(tensor->dtype));
}

static bool write_tuple_type(Session *session, FILE *stream, const tl_type *type,
                             const tl_value *value) {
    bool going = true;
    size_t count = 0;
    for (fputc('(', stream); going && tl_type_item(type, count); count++) {
        tl_value *field = NULL;
        fputs(count ? ", " : "", stream);
        going = (!value || succeeded(session, tl_field_get(session->vm, value, count, &field))) &&
                write_type(session, stream, tl_type_item(type, count), field);
        tl_value_release(field);
    }
    fputs(count == 1 ? ",)" : ")", stream);
    return going;
}

bool write_type(Session *session, FILE *stream, const tl_type *type, const tl_value *value) {
    tl_vm *vm = session->vm;
    tl_kind kind = type ? tl_type_kind(type) : TL_TENSOR;
    if (kind == TL_TUPLE) {
        return write_tuple_type(session, stream, type, value);
    }
    if (kind != TL_TENSOR) {
        const char *text;
        return succeeded(session, tl_type_format(vm, type, &text)) && fputs(text, stream) != EOF;
    }
    tl_tensor tensor;
    if (!succeeded(session,
                   value ? tl_tensor_view(vm, value, &tensor) : tl_type_view(vm, type, &tensor))) {
        return false;
    }
    write_tensor_type(stream, &tensor);
    return true;
}

static void move_to(Origin *origin, const char *at) {
    for (const char *end;
         (end = memchr(origin->line_start, '\n', (size_t)(at - origin->line_start)));) {
        origin->line_start = end + 1;
        origin->line++;
    }
}

static void write_origin(FILE *stream, const Origin *origin) {
    fprintf(stream, "//#line %zu %.*s\n", origin->line, (int)strcspn(origin->file, "\r\n"),
            origin->file);
}

// The comment and the indent make errors cite the place where the statement was written.
static void write_statement(FILE *stream, const Statement *statement, Origin *origin) {
    move_to(origin, statement->start);
    ptrdiff_t indent = statement->start - origin->line_start;
    write_origin(stream, origin);
    fprintf(stream, "%*s", indent <= WIDEST_INDENT ? (int)indent : 0, "");
    fwrite(statement->start, 1, (size_t)(statement->end - statement->start), stream);
    fputc('\n', stream);
}

static void write_needed_definitions(FILE *stream, const Scope *scope) {
    for (const Entry *entry = scope->needed; entry; entry = entry->next_needed) {
        if (entry->name.kind == NAME_FUNCTION || entry->name.kind == NAME_TYPE) {
            fputs(entry->meaning.text, stream);
        }
    }
}

static bool compile(Session *session, Draft *draft, tl_module **out_module) {
    char *text = draft_finish(draft);
    bool compiled = text ? succeeded(session, tl_load_bytes(session->vm, "<repl>", text,
                                                            draft->size, out_module))
                         : fail(session, EXIT_RUNTIME, "out of memory");
    free(text);
    return compiled;
}

static void write_entry(FILE *stream, const Scope *scope, const Statement *statement,
                        Origin *origin) {
    const char *separator = "";
    fputs("def @\"" ENTRY_NAME "\"(", stream);
    for (const Entry *entry = scope->needed; entry; entry = entry->next_needed) {
        if (entry->name.kind == NAME_VARIABLE) {
            fprintf(stream, "%s%s: %s", separator, entry->name.text, entry->meaning.text);
            separator = ", ";
        }
    }
    fputs(") {\n", stream);
    write_statement(stream, statement, origin);
    write_origin(stream, origin);
    if (statement->kind == STATEMENT_BINDING) {
        Name name = name_of(statement->name);
        fprintf(stream, "%s%.*s ", statement->has_semicolon ? "" : "; ", (int)name.length,
                name.text);
    }
    fputs("}\n", stream);
}

bool compose_statement(Scope *scope, const Statement *statement, Origin *origin,
                       tl_module **out_module, const tl_function **out_function) {
    Session *session = scope->session;
    // The assembler would blame the brace that is added after it.
    if (statement->is_cut_short) {
        move_to(origin, statement->end);
        return fail(session, EXIT_REFUSED, "expected more, but the input ends at %s:%zu:%td",
                    origin->file, origin->line, statement->end - origin->line_start + 1);
    }
    Draft draft;
    if (!draft_open(&draft, session)) {
        return false;
    }
    scope_start_search(scope);
    scope_search(scope, statement);
    write_needed_definitions(draft.stream, scope);
    write_entry(draft.stream, scope, statement, origin);
    return compile(session, &draft, out_module) &&
           succeeded(session, tl_function_find(session->vm, *out_module, ENTRY_NAME, out_function));
}

bool compose_uses(Scope *scope, const Statement *statement, tl_module **out_module) {
    Draft draft;
    if (!draft_open(&draft, scope->session)) {
        return false;
    }
    scope_start_search(scope);
    scope_search(scope, statement);
    write_needed_definitions(draft.stream, scope);
    return compile(scope->session, &draft, out_module);
}

bool compose_alone(Scope *scope, const Statement *definition, Origin *origin,
                   tl_module **out_module) {
    Draft draft;
    if (!draft_open(&draft, scope->session)) {
        return false;
    }
    write_statement(draft.stream, definition, origin);
    return compile(scope->session, &draft, out_module);
}

#define EACH_DEFINITION(statement, text)                                                           \
    for (Statement statement = next_statement(text); (statement).kind == STATEMENT_DEFINITION;     \
         (statement) = next_statement((statement).end))

// These come first, since the other definitions need their types.
static bool declare_all_linked(Scope *scope, const char *text, Origin origin) {
    bool going = true;
    EACH_DEFINITION(statement, text) {
        going =
            going && (!is_linked(scope, &statement) || declare_linked(scope, &statement, &origin));
    }
    return going;
}

static bool check_definitions(Scope *scope, const char *text, Origin origin) {
    Draft draft;
    if (!draft_open(&draft, scope->session)) {
        return false;
    }
    scope_start_search(scope);
    EACH_DEFINITION(statement, text) {
        if (!is_linked(scope, &statement)) {
            scope_hide(scope, name_of(statement.name));
        }
    }
    EACH_DEFINITION(statement, text) { scope_search(scope, &statement); }
    write_needed_definitions(draft.stream, scope);
    EACH_DEFINITION(statement, text) {
        if (!is_linked(scope, &statement)) {
            write_statement(draft.stream, &statement, &origin);
        }
    }
    tl_module *module = NULL;
    bool is_sound = compile(scope->session, &draft, &module);
    tl_module_release(module);
    return is_sound;
}

// They are the words that stand directly inside the braces.
static bool define_constructors(Scope *scope, const Statement *type) {
    Name type_name = name_of(type->name);
    bool going = true;
    int depth = 0;
    bool is_in_braces = false;
    for (Token token = next_token(type->name.end); going && token.start < type->end;
         token = next_token(token.end)) {
        depth += token_nesting(token);
        is_in_braces |= token_is(token, "{");
        if (is_in_braces && depth == 1 && token.kind == TOKEN_WORD) {
            Name name = name_of(token);
            name.kind = NAME_CONSTRUCTOR;
            going = scope_define(scope, name, (Meaning){strndup(type_name.text, type_name.length)});
        }
    }
    return going;
}

static bool define(Scope *scope, const Statement *statement, Origin *origin) {
    Draft draft;
    if (!draft_open(&draft, scope->session)) {
        return false;
    }
    write_statement(draft.stream, statement, origin);
    return scope_define(scope, name_of(statement->name), (Meaning){draft_finish(&draft)}) &&
           (statement->name.kind != TOKEN_WORD || define_constructors(scope, statement));
}

bool compose_definitions(Scope *scope, const char **text, Origin *origin) {
    bool going =
        declare_all_linked(scope, *text, *origin) && check_definitions(scope, *text, *origin);
    EACH_DEFINITION(statement, *text) {
        going = going && (is_linked(scope, &statement) || define(scope, &statement, origin));
        *text = statement.end;
    }
    return going;
}
