// What :load and :save do with files.
#pragma once

#include "cli/repl/compose.h"

// A program gives its definitions, and a tensor file, picture or recording gives variables. If
// `variable` is not NULL, it names the file's one tensor.
bool load_file(Scope *scope, const char *path, const Name *variable);

// Loads a model whose @main also takes these default inputs, which are written as `%a %b`.
bool load_model_with_inputs(Scope *scope, const char *path, const char *inputs);

// Writes every definition to a .tir file, or every variable that is a tensor to a tensor file.
bool save_scope(Scope *scope, const char *path);
