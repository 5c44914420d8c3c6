#include "cli/repl/compiled.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "cli/links.h"
#include "cli/terminal.h"

static bool is_plain(tl_vm *vm, const tl_type *type) {
    tl_tensor tensor;
    bool plain = tl_type_kind(type) == TL_TUPLE || (tl_type_view(vm, type, &tensor) == TL_OK &&
                                                    tensor.rank >= 0 && !tl_type_is_optional(type));
    for (size_t i = 0; plain && tl_type_item(type, i); i++) {
        plain = is_plain(vm, tl_type_item(type, i));
    }
    return plain;
}

static bool is_plain_name(const char *name) {
    while (isalnum((unsigned char)*name) || *name == '_') {
        name++;
    }
    return !*name;
}

static bool can_be_extern(tl_vm *vm, const tl_function *function) {
    bool can = is_plain(vm, tl_function_result(function));
    for (size_t i = 0; i < tl_parameter_count(function); i++) {
        can &= is_plain(vm, tl_parameter_type(function, i));
    }
    return can && is_plain_name(tl_function_name(function));
}

static bool declare_extern(Scope *scope, tl_module *module, const tl_function *function) {
    Session *session = scope->session;
    Draft draft;
    if (!draft_open(&draft, session)) {
        return false;
    }
    fprintf(draft.stream, "extern def @%s(", tl_function_name(function));
    bool going = true;
    for (size_t i = 0, given = 0; going && i < tl_parameter_count(function); i++) {
        if (!tl_parameter_is_bound(function, i)) {
            fprintf(draft.stream, given++ ? ", %%%zu: " : "%%%zu: ", i);
            going = write_type(session, draft.stream, tl_parameter_type(function, i), NULL);
        }
    }
    fputs(") -> ", draft.stream);
    going = going && write_type(session, draft.stream, tl_function_result(function), NULL);
    fputs(";\n", draft.stream);
    char *text = draft_finish(&draft);
    if (!going) {
        free(text);
        return false;
    }
    Name name = name_of(next_statement(text ? text : "").name);
    return scope_define(scope, name, (Meaning){text, NULL, function, module});
}

static bool expose_inputs(Session *session, const tl_module *module, const char *inputs) {
    const tl_function *entry = NULL;
    bool going =
        !*inputs || succeeded(session, tl_function_find(session->vm, module, "main", &entry));
    for (Token token; going && *(token = next_token(inputs)).start; inputs = token.end) {
        if (token.kind != TOKEN_VARIABLE) {
            return fail(session, EXIT_USAGE, "expected only inputs such as %%x after the file");
        }
        bool is_quoted = token.start[1] == '"' && token.end > token.start + 2;
        const char *start = token.start + 1 + is_quoted;
        char *name = strndup(start, (size_t)(token.end - is_quoted - start));
        going = name ? succeeded(session, tl_default_expose(session->vm, entry, name))
                     : fail(session, EXIT_RUNTIME, "out of memory");
        free(name);
    }
    return going;
}

// Sets the VM to link the session's files, and `first` in place of any of its name. It may be NULL.
static bool offer_links(Session *session, const tl_link *first) {
    const Options *options = &session->options;
    tl_link *links = session_allocate(session, options->link_count + 1, sizeof *links);
    size_t count = 0;
    if (links && first) {
        links[count++] = *first;
    }
    for (size_t i = 0; links && i < options->link_count; i++) {
        const tl_link *link = &options->links[i];
        if (!first || strcmp(link->name, first->name) != 0) {
            links[count++] = (tl_link){link->name, link->path, .is_optional = true};
        }
    }
    bool done = links && succeeded(session, tl_set_links(session->vm, links, count));
    free(links);
    return done;
}

// Otherwise each line would load the files again.
static void withdraw_links(Session *session) { tl_set_links(session->vm, NULL, 0); }

bool load_compiled(Scope *scope, const char *path, const char *inputs) {
    Session *session = scope->session;
    tl_module *module = NULL;
    bool going =
        offer_links(session, NULL) && succeeded(session, tl_load_file(session->vm, path, &module));
    withdraw_links(session);
    going = going && scope_keep_module(scope, module) &&
            sources_add_program(session, &scope->sources, path) && session_link(session, module) &&
            expose_inputs(session, module, inputs);
    const tl_function *function;
    for (size_t i = 0; going && (function = tl_function_at(module, i)); i++) {
        if (can_be_extern(scope->session->vm, function)) {
            going = declare_extern(scope, module, function);
        } else {
            session_note("@%s is left out: only functions of tensors and tuples, with plain names, "
                         "can be called in a compiled program",
                         tl_function_name(function));
        }
    }
    return going;
}

static const tl_link *link_of(const Scope *scope, const Statement *definition) {
    Name name = name_of(definition->name);
    bool is_extern =
        name.kind == NAME_FUNCTION && token_is(next_token(definition->start), "extern");
    return is_extern ? links_find(&scope->session->options, name.text + 1, name.length - 1) : NULL;
}

bool is_linked(const Scope *scope, const Statement *definition) {
    return link_of(scope, definition);
}

// Gives the function that the declaration becomes, in a module that the scope keeps.
static const tl_function *compile_declaration(Scope *scope, const tl_link *link,
                                              const Statement *declaration, Origin *origin,
                                              tl_module **out_module) {
    Session *session = scope->session;
    const tl_function *function = NULL;
    progress_show("loading");
    if (offer_links(session, link) && compose_alone(scope, declaration, origin, out_module) &&
        scope_keep_module(scope, *out_module) && session_link(session, *out_module)) {
        succeeded(session, tl_function_find(session->vm, *out_module, link->name, &function));
    }
    withdraw_links(session);
    progress_hide();
    return function;
}

#define NOT_PLAIN "lines can pass only tensors and tuples to @%s: declare it with those types"

bool declare_linked(Scope *scope, const Statement *declaration, Origin *origin) {
    Session *session = scope->session;
    const tl_link *link = link_of(scope, declaration);
    tl_module *module;
    const tl_function *function = compile_declaration(scope, link, declaration, origin, &module);
    return function && (can_be_extern(session->vm, function)
                            ? declare_extern(scope, module, function)
                            : fail(session, EXIT_REFUSED, NOT_PLAIN, link->name));
}

bool link_file(Scope *scope, const char *name, const char *path, bool shows_signature) {
    Session *session = scope->session;
    char *text;
    if (!is_plain_name(name)) {
        return fail(session, EXIT_USAGE,
                    "expected a name of letters, digits and _ to link, but found '%s'", name);
    }
    if (asprintf(&text, "extern def @%s;", name) < 0) {
        return fail(session, EXIT_RUNTIME, "out of memory");
    }
    Statement declaration = next_statement(text);
    tl_module *module;
    const tl_function *function = compile_declaration(scope, &(tl_link){name, path}, &declaration,
                                                      &(Origin){"<link>", 1, text}, &module);
    free(text);
    const char *signature;
    if (!function || !sources_add_linked(session, &scope->sources, path) ||
        !succeeded(session, tl_function_signature(session->vm, function, &signature))) {
        return false;
    }
    if (shows_signature) {
        print_text(signature);
        print_text("\n");
    }
    if (!can_be_extern(session->vm, function)) {
        session_note(NOT_PLAIN, name);
        return true;
    }
    return declare_extern(scope, module, function);
}
