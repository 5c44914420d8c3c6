#include "cli/repl/files.h"

#include <stdlib.h>
#include <string.h>

#include "cli/media/load.h"
#include "cli/repl/compiled.h"
#include "cli/repl/evaluate.h"
#include "cli/terminal.h"

static bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcmp(dot, extension) == 0;
}

static bool is_tensor_file(const char *path) {
    return has_extension(path, ".npy") || has_extension(path, ".npz") ||
           has_extension(path, ".safetensors") || has_extension(path, ".params");
}

static bool bind_and_show(Scope *scope, Name name, tl_value *tensor) {
    if (!bind_variable(scope, name, NULL, tensor)) {
        return false;
    }
    const Entry *entry = scope_find(scope, name);
    print_text(entry->name.text);
    printf(" : %s\n", entry->meaning.text);
    return true;
}

// What cannot be in a variable's name becomes `_`. For `free`.
static char *variable_for(Session *session, const char *member, size_t length) {
    char *name = session_allocate(session, length + sizeof "%_", 1);
    if (!name) {
        return NULL;
    }
    memcpy(stpcpy(name, length ? "%" : "%_"), member, length);
    Token token;
    while ((token = next_token(name)).kind != TOKEN_VARIABLE || *token.end || name[1] == '"') {
        name[token.kind != TOKEN_VARIABLE || name[1] == '"' ? 1 : token.end - name] = '_';
    }
    return name;
}

// The names that this file has given out are hidden from the current search. One that is among
// them gets the member's position as a suffix.
static bool bind_member(Scope *scope, const char *name, size_t position, tl_value *tensor) {
    char *longer = NULL;
    const Entry *entry;
    while ((entry = scope_find(scope, name_of(next_token(name)))) &&
           entry->search == scope->search) {
        free(longer);
        if (asprintf(&longer, "%s_%zu", entry->name.text, position) < 0) {
            return fail(scope->session, EXIT_RUNTIME, "out of memory");
        }
        name = longer;
    }
    bool done = bind_and_show(scope, name_of(next_token(name)), tensor);
    scope_hide(scope, name_of(next_token(name)));
    free(longer);
    return done;
}

// The members that can keep their names go first, so that no other takes one.
static bool bind_members(Scope *scope, const char *path, tl_value *tensors,
                         const char *const *members) {
    Session *session = scope->session;
    size_t count = tl_field_count(tensors);
    bool is_unnamed = has_extension(path, ".npy");
    bool going = true;
    scope_start_search(scope);
    for (size_t turn = 0; going && turn < 2 * count; turn++) {
        size_t i = turn < count ? turn : turn - count;
        const char *member = is_unnamed ? basename(path) : members[i];
        char *name =
            variable_for(session, member, strlen(member) - (is_unnamed ? strlen(".npy") : 0));
        tl_value *tensor = NULL;
        going = name;
        if (name && (strcmp(name + 1, member) == 0) == (turn < count)) {
            // A member of an unsupported type is reported, and the others are still bound.
            tl_status status = tl_field_get(session->vm, tensors, i, &tensor);
            going = succeeded(session, status) ? bind_member(scope, name, i, tensor)
                                               : status == TL_INPUT_ERROR;
        }
        tl_value_release(tensor);
        free(name);
    }
    return going;
}

static bool load_tensors(Scope *scope, const char *path, const Name *variable) {
    Session *session = scope->session;
    tl_value *tensors;
    const char *const *members;
    if (!succeeded(session, tl_tensors_load(session->vm, path, &tensors, &members))) {
        note_media_formats(path);
        return false;
    }
    size_t count = tl_field_count(tensors);
    bool going = !variable || count == 1 ||
                 fail(session, EXIT_INPUT, "expected one tensor for %.*s, but %s has %zu",
                      (int)variable->length, variable->text, path, count);
    tl_value *tensor = NULL;
    going =
        going && (variable ? succeeded(session, tl_field_get(session->vm, tensors, 0, &tensor)) &&
                                 bind_and_show(scope, *variable, tensor)
                           : bind_members(scope, path, tensors, members));
    tl_value_release(tensor);
    tl_value_release(tensors);
    return going && sources_add(session, &scope->sources, SOURCE_TENSORS, path);
}

static bool bind_rate(Scope *scope, const char *recording, int32_t rate) {
    Session *session = scope->session;
    char *name = session_allocate(session, strlen(recording) + sizeof "_rate", 1);
    if (!name) {
        return false;
    }
    bool is_quoted = recording[1] == '"';
    sprintf(name, "%.*s_rate%s", (int)strlen(recording) - is_quoted, recording,
            is_quoted ? "\"" : "");
    tl_value *scalar = NULL;
    tl_tensor tensor = {TL_INT32, .data = &rate};
    bool done = succeeded(session, tl_tensor_create(session->vm, &tensor, &scalar)) &&
                bind_and_show(scope, name_of(next_token(name)), scalar);
    tl_value_release(scalar);
    free(name);
    return done;
}

static bool load_media(Scope *scope, const char *path, const Name *variable) {
    Session *session = scope->session;
    const char *file = basename(path);
    const char *dot = strrchr(file, '.');
    char *text = variable_for(session, file, dot ? (size_t)(dot - file) : strlen(file));
    if (!text) {
        return false;
    }
    Name name = variable ? *variable : name_of(next_token(text));
    Media media;
    tl_value *tensor = NULL;
    bool done =
        media_load(session, path, &media) && media_to_tensor(session, &media, &tensor) &&
        bind_and_show(scope, name, tensor) &&
        (is_picture(&media) || bind_rate(scope, scope_find(scope, name)->name.text, media.rate));
    tl_value_release(tensor);
    free(media.data);
    free(text);
    return done && sources_add(session, &scope->sources, SOURCE_TENSORS, path);
}

// Where the definitions start, or NULL if the text has more than that, such as metadata.
static const char *find_definitions(const char *text) {
    const char *version_end = token_is(next_token(text), "#") ? strchr(text, ']') : NULL;
    text = version_end ? version_end + 1 : text;
    Statement statement = next_statement(text);
    bool has_any = statement.kind == STATEMENT_DEFINITION;
    while (statement.kind == STATEMENT_DEFINITION) {
        statement = next_statement(statement.end);
    }
    return has_any && statement.kind == STATEMENT_NONE ? text : NULL;
}

static bool starts_with_comment(const char *text) {
    return text + strspn(text, " \t\r\n") != next_token(text).start;
}

// Saving gives the definitions back, but not the comments between them.
static SourceKind kind_of_text(const char *text, const char *definitions) {
    bool has_comments = starts_with_comment(text) || starts_with_comment(definitions);
    for (Statement statement = next_statement(definitions); statement.kind != STATEMENT_NONE;
         statement = next_statement(statement.end)) {
        has_comments |= starts_with_comment(statement.end);
    }
    return has_comments ? SOURCE_PROGRAM : SOURCE_DEFINITIONS;
}

static bool load_definitions(Scope *scope, const char *path, const char *text,
                             const char *definitions) {
    SourceKind kind = kind_of_text(text, definitions);
    bool done = compose_definitions(scope, &definitions, &(Origin){path, 1, text});
    return sources_add(scope->session, &scope->sources, done ? kind : SOURCE_PROGRAM, path) && done;
}

static bool load_program(Scope *scope, const char *path) {
    FILE *file = has_extension(path, ".tir") ? fopen(path, "r") : NULL;
    char *text = NULL;
    bool is_text = file && getdelim(&text, &(size_t){0}, '\0', file) > 0 && feof(file);
    const char *definitions = is_text ? find_definitions(text) : NULL;
    bool done = definitions ? load_definitions(scope, path, text, definitions)
                            : load_compiled(scope, path, "");
    free(text);
    if (file) {
        fclose(file);
    }
    return done;
}

bool load_file(Scope *scope, const char *path, const Name *variable) {
    progress_show("loading");
    bool done = is_media_file(path)                ? load_media(scope, path, variable)
                : variable || is_tensor_file(path) ? load_tensors(scope, path, variable)
                                                   : load_program(scope, path);
    progress_hide();
    return done;
}

bool load_model_with_inputs(Scope *scope, const char *path, const char *inputs) {
    progress_show("loading");
    bool done = load_compiled(scope, path, inputs);
    progress_hide();
    return done;
}

static bool save_definitions(const Scope *scope, const char *path) {
    Session *session = scope->session;
    Draft draft;
    if (!draft_open(&draft, session)) {
        return false;
    }
    for (const Entry *entry = scope->oldest; entry; entry = entry->newer) {
        if (entry->name.kind == NAME_FUNCTION || entry->name.kind == NAME_TYPE) {
            fputs(next_token(entry->meaning.text).start, draft.stream);
        }
    }
    char *text = draft_finish(&draft);
    bool done = text ? succeeded(session, tl_text_save(session->vm, path, text))
                     : fail(session, EXIT_RUNTIME, "out of memory");
    free(text);
    return done;
}

static bool save_variables(const Scope *scope, const char *path) {
    Session *session = scope->session;
    size_t count = 0;
    for (const Entry *entry = scope->oldest; entry; entry = entry->newer) {
        count += tl_value_kind(entry->meaning.value) == TL_TENSOR;
    }
    const char **names = session_allocate(session, count + 1, sizeof *names);
    tl_value **tensors = names ? session_allocate(session, count, sizeof(tl_value *)) : NULL;
    size_t filled = 0;
    for (const Entry *entry = scope->oldest; tensors && entry; entry = entry->newer) {
        if (tl_value_kind(entry->meaning.value) == TL_TENSOR) {
            names[filled] = entry->name.text + strlen("%");
            tensors[filled++] = entry->meaning.value;
        }
    }
    tl_value *tuple = NULL;
    bool done = tensors &&
                succeeded(session, tl_tuple_create(session->vm, tensors, count, &tuple)) &&
                succeeded(session, tl_tensors_save(session->vm, path, tuple, names));
    tl_value_release(tuple);
    free(tensors);
    free(names);
    return done;
}

bool save_scope(Scope *scope, const char *path) {
    return has_extension(path, ".tir") ? save_definitions(scope, path)
                                       : save_variables(scope, path);
}
