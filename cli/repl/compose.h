// Makes a small program of each statement, with only the definitions that it needs. The variables
// that it uses become parameters, so nothing is ever evaluated twice.
#pragma once

#include <stdio.h>

#include "cli/repl/scope.h"

// Where some text came from. Its statements must be taken in order, since this moves along.
typedef struct Origin {
    const char *file;
    size_t line;
    const char *line_start;
} Origin;

// Text that is written through a stream.
typedef struct Draft {
    FILE *stream;
    char *text;
    size_t size;
} Draft;

bool draft_open(Draft *draft, Session *session);

// The text, for `free`. NULL, with no report, if memory ran out.
char *draft_finish(Draft *draft);

// Writes the type, with the value's dimensions, or with `?` for names if the value is NULL.
// The type may be NULL if the value is a tensor.
bool write_type(Session *session, FILE *stream, const tl_type *type, const tl_value *value);

// Gives a module with a function that evaluates the statement on the variables in `scope->needed`.
bool compose_statement(Scope *scope, const Statement *statement, Origin *origin,
                       tl_module **out_module, const tl_function **out_function);

// Gives a module of the definitions that the statement uses.
bool compose_uses(Scope *scope, const Statement *statement, tl_module **out_module);

// Gives a module of one definition that uses no other.
bool compose_alone(Scope *scope, const Statement *definition, Origin *origin,
                   tl_module **out_module);

// Checks the run of definitions at `*text` together, and only then defines them. Moves past them.
bool compose_definitions(Scope *scope, const char **text, Origin *origin);
