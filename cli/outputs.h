// Keeps a command's outputs from destroying the files that it reads, or each other.
#pragma once

#include "cli/session.h"

typedef enum SourceKind {
    SOURCE_PROGRAM = 1,
    SOURCE_TENSORS = 2, // of -i, or loaded in the REPL
    SOURCE_WEIGHTS = 4,
    SOURCE_DEFINITIONS = 8, // text that the REPL has taken in whole
    SOURCE_LABELS = 16,
    SOURCE_LIBRARY = 32,
    SOURCE_OUTPUT = 64,
    SOURCE_LINKED = 128,
} SourceKind;

// A list of the files that are in use. NULL is empty.
typedef struct Source Source;

bool sources_add(Session *session, Source **sources, SourceKind kind, const char *path);

// Adds a program, with its external data.
bool sources_add_program(Session *session, Source **sources, const char *path);

// The same for a program that is linked to another, which no output may replace.
bool sources_add_linked(Session *session, Source **sources, const char *path);

// Adds the files that the command line names for reading, apart from the REPL's operands.
bool sources_add_options(Session *session, Source **sources);

void sources_release(Source *sources);

typedef struct Conflict {
    char text[512]; // empty if there is none
} Conflict;

// Why `path` must not be written. It may replace a source of the `updatable` kinds, if it names
// that file itself and not a link to it.
Conflict find_conflict(const Source *sources, const char *path, unsigned updatable);

// Fails if there is a conflict.
bool check_output(Session *session, const Source *sources, const char *path, unsigned updatable);

// Checks -o, which may replace the `updatable` kinds, and --profile, before the work that they are
// to hold is done. Adds them, and all that the command reads, to the sources.
bool claim_outputs(Session *session, Source **sources, unsigned updatable);
