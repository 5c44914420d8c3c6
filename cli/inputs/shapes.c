#include "cli/inputs/shapes.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

// No sizes at all are a scalar's shape.
static bool parse_dims(const char *text, int64_t *dims, int *out_rank) {
    for (*out_rank = 0; *text; ++*out_rank) {
        if (*out_rank && *text++ != 'x') {
            return false;
        }
        char *end = (char *)text + 1;
        errno = 0;
        dims[*out_rank] = isdigit((unsigned char)*text) ? strtoll(text, &end, 10) : -1;
        if (errno || (dims[*out_rank] < 0 && *text != '?')) {
            return false;
        }
        text = end;
    }
    return true;
}

bool shapes_parse(Session *session, const char *text) {
    Options *options = &session->options;
    const char *equals = strrchr(text, '=');
    size_t length = strlen(text) + 1;
    // The name follows the sizes in one block.
    int64_t *dims = session_allocate(session, length, sizeof *dims + 1);
    if (!dims) {
        return false;
    }
    char *name = (char *)(dims + length);
    tl_shape *shape = &options->shapes[options->shape_count++];
    *shape = (tl_shape){name, 0, dims};
    if (!equals || !parse_dims(equals + 1, dims, &shape->rank)) {
        return fail(session, EXIT_USAGE,
                    "expected NAME=1x3x224x224 for --shape, with ? for a size that stays open, but "
                    "found '%s'",
                    text);
    }
    memcpy(name, text, (size_t)(equals - text));
    return succeeded(session, tl_set_shapes(session->vm, options->shapes, options->shape_count));
}

const tl_shape *shapes_find(const Session *session, const char *name) {
    for (size_t i = 0; i < session->options.shape_count; i++) {
        if (strcmp(session->options.shapes[i].name, name) == 0) {
            return &session->options.shapes[i];
        }
    }
    return NULL;
}

void shapes_release(Options *options) {
    for (size_t i = 0; i < options->shape_count; i++) {
        free((void *)options->shapes[i].dims);
    }
    free(options->shapes);
}
