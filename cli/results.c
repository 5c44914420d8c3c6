#include "cli/results.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/media/save.h"

enum { MAX_PARTS = 1 << 22 };

static void free_names(Names *names) {
    for (size_t i = 0; i < names->count; i++) {
        free(names->items[i]);
    }
    free(names->items);
}

void results_release(Options *options) { free_names(&options->results); }

// Takes the name over, which is NULL if memory ran out. The items end with NULL.
static bool add_name(Session *session, Names *names, char *name) {
    // The room doubles whenever the count reaches a power of two.
    bool is_full = !(names->count & (names->count - 1));
    char **items = name && is_full ? reallocarray(names->items, 2 * names->count + 2, sizeof *items)
                                   : names->items;
    if (!name || !items) {
        free(name);
        return fail(session, EXIT_RUNTIME, "out of memory");
    }
    items[names->count++] = name;
    items[names->count] = NULL;
    names->items = items;
    return true;
}

// Reads up to a comma that has no backslash before it.
static char *read_name(const char **text) {
    char *name = calloc(strlen(*text) + 1, 1);
    for (char *to = name; name && **text && **text != ',';) {
        *text += strncmp(*text, "\\,", 2) == 0;
        *to++ = *(*text)++;
    }
    return name;
}

bool results_parse(Session *session, const char *text) {
    Names *names = &session->options.results;
    session->options.names_results = true;
    if (strcmp(text, "all") == 0) {
        return true;
    }
    do {
        if (!add_name(session, names, read_name(&text))) {
            return false;
        }
        const char *name = names->items[names->count - 1];
        if (!*name) {
            return fail(session, EXIT_USAGE, "expected NAME,... or all for --results");
        }
        for (size_t i = 0; i + 1 < names->count; i++) {
            if (strcmp(names->items[i], name) == 0) {
                return fail(session, EXIT_USAGE, "--results names '%s' twice", name);
            }
        }
    } while (*text++);
    return succeeded(session,
                     tl_set_results(session->vm, (const char *const *)names->items, names->count));
}

typedef struct Pending {
    tl_value *value;
    struct Pending *next;
} Pending;

static bool push_field(Session *session, Pending **top, const tl_value *value, size_t index) {
    Pending *pending = session_allocate(session, 1, sizeof *pending);
    if (!pending) {
        return false;
    }
    pending->next = *top;
    *top = pending;
    return succeeded(session, tl_field_get(session->vm, value, index, &pending->value));
}

// Names the tensors inside a tuple, sequence or data value NAME.0, NAME.1 and so on.
static bool name_parts(Session *session, Names *names, const char *name, tl_value *whole) {
    Pending *top = NULL;
    size_t count = 0;
    bool done = true;
    for (tl_value *value = tl_value_retain(whole); value || top;) {
        char *part = NULL;
        if (done && tl_value_kind(value) == TL_TENSOR) {
            done = count < MAX_PARTS
                       ? add_name(session, names,
                                  asprintf(&part, "%s.%zu", name, count++) < 0 ? NULL : part)
                       : fail(session, EXIT_INPUT, "%s has more tensors than the limit of %d", name,
                              MAX_PARTS);
        }
        for (size_t i = 0; done && i < tl_field_count(value); i++) {
            done = push_field(session, &top, value, i);
        }
        tl_value_release(value);
        Pending *taken = top;
        value = taken ? taken->value : NULL;
        top = taken ? taken->next : NULL;
        free(taken);
    }
    return done;
}

static bool name_result(Session *session, Names *names, size_t index, tl_value *result) {
    char unnamed[32];
    snprintf(unnamed, sizeof unnamed, "arr_%zu", index);
    const char *name = tl_result_name(session->entry, index);
    name = name ? name : unnamed;
    return tl_value_kind(result) == TL_TENSOR ? add_name(session, names, strdup(name))
                                              : name_parts(session, names, name, result);
}

bool results_save(Session *session, tl_value *result) {
    const Options *options = &session->options;
    bool is_tuple = tl_value_kind(result) == TL_TUPLE;
    size_t count = !options->names_results ? 0 : is_tuple ? tl_field_count(result) : 1;
    Names names = {0};
    bool done = true;
    for (size_t i = 0; done && i < count; i++) {
        tl_value *field = NULL;
        done = (!is_tuple || succeeded(session, tl_field_get(session->vm, result, i, &field))) &&
               name_result(session, &names, i, is_tuple ? field : result);
        tl_value_release(field);
    }
    done = done && save_output(session, options->output, result, (const char *const *)names.items);
    free_names(&names);
    return done;
}
