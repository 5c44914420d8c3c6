// Programs that stay compiled, so that their weights are packed once. Lines call into them through
// extern functions.
#pragma once

#include "cli/repl/compose.h"

// Defines each of the program's functions. Its @main also takes the default inputs that `inputs`
// lists, as `%a %b`.
bool load_compiled(Scope *scope, const char *path, const char *inputs);

// Defines @name as the file's @main, with the types that it has there.
bool link_file(Scope *scope, const char *name, const char *path, bool shows_signature);

// Whether a definition is an `extern def` of a name that has a link.
bool is_linked(const Scope *scope, const Statement *definition);

// Defines such a function again, as it is declared.
bool declare_linked(Scope *scope, const Statement *declaration, Origin *origin);
