#include "cli/links.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

tl_link *links_find(const Options *options, const char *name, size_t name_length) {
    for (size_t i = 0; i < options->link_count; i++) {
        tl_link *link = &options->links[i];
        if (strlen(link->name) == name_length && memcmp(link->name, name, name_length) == 0) {
            return link;
        }
    }
    return NULL;
}

// A link's name and path are one block.
bool links_put(Session *session, const char *name, size_t name_length, const char *path) {
    Options *options = &session->options;
    tl_link *links = realloc(options->links, (options->link_count + 1) * sizeof *links);
    options->links = links ? links : options->links;
    char *strings = links ? calloc(name_length + strlen(path) + 2, 1) : NULL;
    if (!strings) {
        return fail(session, EXIT_RUNTIME, "out of memory");
    }
    memcpy(strings, name, name_length);
    memcpy(strings + name_length + 1, path, strlen(path) + 1);
    tl_link *link = links_find(options, name, name_length);
    if (link) {
        free((char *)link->name);
    } else {
        link = &links[options->link_count++];
    }
    *link = (tl_link){strings, strings + name_length + 1};
    return true;
}

static bool is_program(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot &&
           (strcmp(dot, ".onnx") == 0 || strcmp(dot, ".tir") == 0 || strcmp(dot, ".tbc") == 0);
}

bool links_parse(Session *session, const char *text) {
    Options *options = &session->options;
    // A library's path may hold an equals sign too.
    const char *end = text + strcspn(text, "=/");
    if (*end != '=' || access(text, F_OK) == 0) {
        options->libraries[options->library_count++] = text;
        return !is_program(text) ||
               fail(session, EXIT_USAGE,
                    "expected the extern function's name first: --link NAME=%s", text);
    }
    const char *name = text + (*text == '@');
    size_t length = (size_t)(end - name);
    if (!length || !end[1]) {
        return fail(session, EXIT_USAGE,
                    "expected NAME=FILE or a library for --link, but found '%s'", text);
    }
    return links_find(options, name, length)
               ? fail(session, EXIT_USAGE, "@%.*s is linked to two files", (int)length, name)
               : links_put(session, name, length, end + 1);
}

void links_release(Options *options) {
    for (size_t i = 0; i < options->link_count; i++) {
        free((char *)options->links[i].name);
    }
    free(options->links);
    free(options->libraries);
}
