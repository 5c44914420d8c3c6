#include "cli/repl/directives.h"

#include <stdlib.h>
#include <string.h>

#include "cli/links.h"
#include "cli/media/save.h"
#include "cli/repl/compiled.h"
#include "cli/repl/evaluate.h"
#include "cli/repl/files.h"
#include "cli/terminal.h"

#define BLANKS " \t\r\n"

typedef struct Directive {
    const char *name;
    const char *usage;
    const char *summary;
    bool needs_argument;
    bool (*run)(Scope *scope, const char *argument, Origin *origin); // NULL ends the session
} Directive;

static bool read_expression(const Scope *scope, const char *text, Statement *out_expression) {
    *out_expression = next_statement(text);
    return (out_expression->kind == STATEMENT_EXPRESSION &&
            next_statement(out_expression->end).kind == STATEMENT_NONE) ||
           fail(scope->session, EXIT_USAGE, "expected one expression");
}

// The word that starts the text, or what it has in double quotes, for `free`. Moves past it.
static char *read_path(const Scope *scope, const char **text) {
    bool is_quoted = **text == '"';
    const char *start = *text + is_quoted;
    size_t length = strcspn(start, is_quoted ? "\"\n" : BLANKS);
    char *path = session_allocate(scope->session, length + 1, 1);
    *text = start + length + (start[length] == '"');
    *text += strspn(*text, BLANKS);
    return path ? memcpy(path, start, length) : NULL;
}

static bool show_type(Scope *scope, const char *argument, Origin *origin) {
    Session *session = scope->session;
    Statement expression;
    tl_module *module = NULL;
    const tl_function *function;
    bool done = read_expression(scope, argument, &expression) &&
                compose_statement(scope, &expression, origin, &module, &function);
    if (done) {
        printf("%s\n", session_type_text(session, tl_function_result(function)));
    }
    tl_module_release(module);
    return done;
}

static bool show_bytecode(Scope *scope, const char *argument, Origin *origin) {
    Session *session = scope->session;
    Statement expression;
    if (!read_expression(scope, argument, &expression)) {
        return false;
    }
    Token first = next_token(argument);
    bool is_name = first.kind == TOKEN_FUNCTION && first.end == expression.end;
    const Entry *entry = is_name ? scope_find(scope, name_of(first)) : NULL;
    const tl_module *loaded = entry ? entry->meaning.module : NULL;
    tl_module *composed = NULL;
    const tl_function *function;
    const char *text;
    bool done =
        (loaded || (entry ? compose_uses(scope, &expression, &composed)
                          : compose_statement(scope, &expression, origin, &composed, &function))) &&
        succeeded(session, tl_disassemble(session->vm, loaded ? loaded : composed, &text));
    if (done) {
        print_text(text);
    }
    tl_module_release(composed);
    return done;
}

static bool time_statements(Scope *scope, const char *argument, Origin *origin) {
    return evaluate_text(scope, argument, origin, true);
}

static bool load(Scope *scope, const char *argument, Origin *origin) {
    (void)origin;
    Token first = next_token(argument);
    Name variable = name_of(first);
    bool is_named = first.kind == TOKEN_VARIABLE;
    argument = is_named ? first.end + strspn(first.end, BLANKS) : argument;
    char *path = read_path(scope, &argument);
    bool has_inputs = !is_named && next_token(argument).kind == TOKEN_VARIABLE;
    bool done =
        path &&
        ((*path && (!*argument || has_inputs)) ||
         fail(scope->session, EXIT_USAGE, "expected one file, in quotes if it has spaces")) &&
        (has_inputs ? load_model_with_inputs(scope, path, argument)
                    : load_file(scope, path, is_named ? &variable : NULL));
    free(path);
    return done;
}

static bool link_program(Scope *scope, const char *argument, Origin *origin) {
    (void)origin;
    argument += *argument == '@';
    char *name = read_path(scope, &argument);
    char *path = name ? read_path(scope, &argument) : NULL;
    bool done = path &&
                ((*name && *path && !*argument) ||
                 fail(scope->session, EXIT_USAGE,
                      "expected :link @NAME FILE, with the file in quotes if it has spaces")) &&
                link_file(scope, name, path, true) &&
                links_put(scope->session, name, strlen(name), path);
    free(name);
    free(path);
    return done;
}

static bool save_value(Scope *scope, const char *path, const char *text, Origin *origin) {
    Session *session = scope->session;
    Statement expression;
    tl_value *value = NULL;
    bool done = check_output_format(session, path) && read_expression(scope, text, &expression) &&
                evaluate_expression(scope, &expression, origin, &value) &&
                save_output(session, path, value, NULL);
    tl_value_release(value);
    return done;
}

static bool save(Scope *scope, const char *argument, Origin *origin) {
    char *path = read_path(scope, &argument);
    bool done =
        path &&
        check_output(scope->session, scope->sources, path, SOURCE_TENSORS | SOURCE_DEFINITIONS) &&
        (*argument ? save_value(scope, path, argument, origin) : save_scope(scope, path));
    free(path);
    return done;
}

static bool help(Scope *scope, const char *argument, Origin *origin);

static const Directive DIRECTIVES[] = {
    {":type", "EXPRESSION", "show its type, without running it", true, show_type},
    {":dis", "EXPRESSION | @NAME", "list its bytecode", true, show_bytecode},
    {":time", "EXPRESSION", "run it once, and show how long the call took", true, time_statements},
    {":load", "[%NAME] FILE", "read a program, tensors, a picture or a recording", true, load},
    {":link", "@NAME FILE", "make a model, or a program's @main, that function", true,
     link_program},
    {":save", "FILE [EXPRESSION]", "write a value, all tensors, or (to .tir) all definitions", true,
     save},
    {":help", "[OPERATOR]", "show this, or describe an operator", false, help},
    {":quit", "", "leave, as Ctrl-D does", false, NULL},
    {0},
};

static bool help(Scope *scope, const char *argument, Origin *origin) {
    (void)origin;
    Session *session = scope->session;
    if (!*argument) {
        puts("Enter an expression, or a `let`, `def` or `type` to keep. Tab completes names.\n");
        for (const Directive *directive = DIRECTIVES; directive->name; directive++) {
            printf("  %-6s%-21s%s\n", directive->name, directive->usage, directive->summary);
        }
        return true;
    }
    char *name = read_path(scope, &argument);
    const char *text;
    bool done = name && succeeded(session, tl_operator_help(session->vm, name, &text));
    if (done) {
        print_text(text);
    }
    free(name);
    return done;
}

const char *directive_name(size_t index) {
    return index < sizeof DIRECTIVES / sizeof *DIRECTIVES ? DIRECTIVES[index].name : NULL;
}

// A directive can be shortened, and then stands for the first that fits: `:t`, `:q`.
bool run_directive(Scope *scope, const char *text, Origin *origin) {
    size_t length = strcspn(text, BLANKS);
    const char *argument = text + length + strspn(text + length, BLANKS);
    const Directive *directive = DIRECTIVES;
    while (directive->name && (length == 1 || strncmp(directive->name, text, length) != 0)) {
        directive++;
    }
    if (!directive->name) {
        session_report(scope->session, EXIT_USAGE, "there is no command %.*s; see :help",
                       (int)length, text);
    } else if (directive->needs_argument && !*argument) {
        session_report(scope->session, EXIT_USAGE, "expected %s %s", directive->name,
                       directive->usage);
    } else if (directive->run) {
        directive->run(scope, argument, origin);
    } else {
        return false;
    }
    return true;
}
