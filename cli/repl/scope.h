// What a REPL session has defined, and which part of that a new line needs.
#pragma once

#include "cli/outputs.h"
#include "cli/repl/scan.h"

typedef enum NameKind { NAME_VARIABLE, NAME_FUNCTION, NAME_TYPE, NAME_CONSTRUCTOR } NameKind;

typedef struct Name {
    NameKind kind;
    const char *text; // as it is written, with its `%` or `@`
    size_t length;
} Name;

// What a name stands for. The scope owns all of it.
typedef struct Meaning {
    // A variable's type, a definition's source under a //#line comment, or a constructor's type.
    char *text;
    tl_value *value;
    // For an extern function that stands for one in a loaded module.
    const tl_function *function;
    tl_module *module; // the scope's, but shared between entries
} Meaning;

typedef struct Entry {
    Name name;
    Meaning meaning;
    struct Entry *newer;       // by first definition
    struct Entry *next_needed; // in the last search that reached it
    size_t search;
} Entry;

typedef struct LoadedModule {
    tl_module *module;
    struct LoadedModule *next;
} LoadedModule;

// Empty when zeroed, apart from the session.
typedef struct Scope {
    Session *session;
    void *tree;
    Entry *oldest;
    Entry *newest;
    LoadedModule *modules;
    Source *sources; // the files that have been loaded
    size_t search;
    Entry *needed;
    Entry *last_needed;
} Scope;

// A word names a type.
Name name_of(Token token);

Entry *scope_find(const Scope *scope, Name name);

// Takes over the meaning, even if it fails. A NULL text counts as a lack of memory.
bool scope_define(Scope *scope, Name name, Meaning meaning);

// Takes over the module, even if it fails, and lets go of earlier ones that no name stands for.
bool scope_keep_module(Scope *scope, tl_module *module);

// A search fills `needed`. It passes over the names that are hidden, and those that it has seen.
void scope_start_search(Scope *scope);
void scope_hide(Scope *scope, Name name);

// Adds what a statement uses, and all that this uses in turn.
void scope_search(Scope *scope, const Statement *statement);

void scope_close(Scope *scope);
