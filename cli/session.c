#include "cli/session.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/terminal.h"

static void print_message(const char *prefix, const char *format, va_list arguments) {
    char message[2048];
    char line[sizeof message + 16];
    vsnprintf(message, sizeof message, format, arguments);
    snprintf(line, sizeof line, "%s%s\n", prefix, message);
    print_error(line);
}

void session_report(Session *session, int exit_status, const char *format, ...) {
    session->exit_status = exit_status;
    va_list arguments;
    va_start(arguments, format);
    print_message("error: ", format, arguments);
    va_end(arguments);
}

void session_note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message("  ", format, arguments);
    va_end(arguments);
}

void session_warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message("warning: ", format, arguments);
    va_end(arguments);
}

bool succeeded(Session *session, tl_status status) {
    if (status != TL_OK) {
        print_error(tl_error(session->vm));
        session->exit_status = status == TL_USAGE_ERROR     ? EXIT_USAGE
                               : status == TL_PROGRAM_ERROR ? EXIT_REFUSED
                               : status == TL_INPUT_ERROR   ? EXIT_INPUT
                                                            : EXIT_RUNTIME;
    }
    return status == TL_OK;
}

void *session_allocate(Session *session, size_t count, size_t item_size) {
    void *items = calloc(count ? count : 1, item_size);
    if (!items) {
        session_report(session, EXIT_RUNTIME, "out of memory");
    }
    return items;
}

static bool load_piped(Session *session) {
    tl_vm *vm = session->vm;
    if (session->piped) {
        tl_tensor file;
        return succeeded(session, tl_tensor_view(vm, session->piped, &file)) &&
               succeeded(session, tl_load_bytes(vm, "<stdin>", file.data, (size_t)file.count,
                                                &session->module));
    }
    return succeeded(session, tl_load_stream(vm, "<stdin>", STDIN_FILENO, &session->module)) &&
           (!session->loads_again ||
            succeeded(session, tl_module_save_bytes(vm, session->module, &session->piped)));
}

bool session_load(Session *session) {
    const Options *options = &session->options;
    const char *path = options->operands[0];
    // The bytecode of a piped program has its links in it already.
    size_t link_count = session->piped ? 0 : options->link_count;
    if (!succeeded(session, tl_set_links(session->vm, options->links, link_count))) {
        return false;
    }
    if (strcmp(path, "-") == 0) {
        return load_piped(session);
    }
    progress_show("loading the program");
    return succeeded(session, tl_load_file(session->vm, path, &session->module));
}

void session_unload(Session *session) {
    tl_module_release(session->module);
    session->module = NULL;
    session->entry = NULL;
}

bool session_link(Session *session, tl_module *module) {
    bool linked = true;
    for (int i = 0; linked && i < session->options.library_count; i++) {
        const char *name = session->options.libraries[i];
        // For a name without a slash, the system's search leaves out the current folder.
        char path[NAME_MAX + sizeof "./"];
        snprintf(path, sizeof path, "./%s", name);
        bool is_here = !strchr(name, '/') && access(name, F_OK) == 0;
        linked = succeeded(session, tl_link_library(session->vm, module, is_here ? path : name));
    }
    return linked;
}

bool session_load_entry(Session *session) {
    const char *name = session->options.entry;
    name += *name == '@';
    if (session->options.results.count && strcmp(name, "main") != 0) {
        return fail(session, EXIT_USAGE, "--results chooses from @main, but the entry is @%s",
                    name);
    }
    return session_load(session) && session_link(session, session->module) &&
           succeeded(session,
                     tl_function_find(session->vm, session->module, name, &session->entry));
}

const char *session_type_text(Session *session, const tl_type *type) {
    const char *text;
    return tl_type_format(session->vm, type, &text) == TL_OK ? text : "its type";
}
