// Opens a codec's library when a file first needs it. With the seven that libsndfile brings, they
// would slow the start of every run.
#pragma once

#include "cli/media/media.h"

typedef struct Import {
    const char *name;
    void *pointer; // to the function pointer that is to be set
} Import;

// The imports end with a NULL name. `package` is Debian's, for the error.
bool library_open(Media *media, const char *file, const char *package, const Import *imports);

// Given a list of functions, these make the members of a struct `lib`, and the imports that set
// them.
#define IMPORT_MEMBER(name) __typeof__(name) *(name);
#define IMPORT_ROW(name) {#name, &lib.name},
