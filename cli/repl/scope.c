#include "cli/repl/scope.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_AMBIGUOUS_NAME = 1024 };

Name name_of(Token token) {
    NameKind kind = token.kind == TOKEN_VARIABLE   ? NAME_VARIABLE
                    : token.kind == TOKEN_FUNCTION ? NAME_FUNCTION
                                                   : NAME_TYPE;
    return (Name){kind, token.start, (size_t)(token.end - token.start)};
}

static int compare_names(const void *first, const void *second) {
    const Name *a = first;
    const Name *b = second;
    if (a->kind != b->kind) {
        return (int)a->kind - (int)b->kind;
    }
    if (a->length != b->length) {
        return a->length < b->length ? -1 : 1;
    }
    return memcmp(a->text, b->text, a->length);
}

Entry *scope_find(const Scope *scope, Name name) {
    Entry **found = tfind(&name, &scope->tree, compare_names);
    return found ? *found : NULL;
}

static void release_meaning(const Meaning *meaning) {
    free(meaning->text);
    tl_value_release(meaning->value);
}

static Entry *add_entry(Scope *scope, Name name) {
    Entry *entry = calloc(1, sizeof *entry + name.length + 1);
    if (!entry) {
        return NULL;
    }
    entry->name = (Name){name.kind, memcpy(entry + 1, name.text, name.length), name.length};
    if (!tsearch(entry, &scope->tree, compare_names)) {
        free(entry);
        return NULL;
    }
    *(scope->newest ? &scope->newest->newer : &scope->oldest) = entry;
    return scope->newest = entry;
}

bool scope_define(Scope *scope, Name name, Meaning meaning) {
    Entry *entry = scope_find(scope, name);
    entry = entry || !meaning.text ? entry : add_entry(scope, name);
    if (!entry || !meaning.text) {
        release_meaning(&meaning);
        return fail(scope->session, EXIT_RUNTIME, "out of memory");
    }
    release_meaning(&entry->meaning);
    entry->meaning = meaning;
    return true;
}

static void drop_unused_modules(Scope *scope) {
    for (LoadedModule **link = &scope->modules; *link;) {
        LoadedModule *loaded = *link;
        const Entry *user = scope->oldest;
        while (user && user->meaning.module != loaded->module) {
            user = user->newer;
        }
        if (user) {
            link = &loaded->next;
        } else {
            *link = loaded->next;
            tl_module_release(loaded->module);
            free(loaded);
        }
    }
}

bool scope_keep_module(Scope *scope, tl_module *module) {
    drop_unused_modules(scope);
    LoadedModule *loaded = session_allocate(scope->session, 1, sizeof *loaded);
    if (!loaded) {
        tl_module_release(module);
        return false;
    }
    *loaded = (LoadedModule){module, scope->modules};
    scope->modules = loaded;
    return true;
}

void scope_start_search(Scope *scope) {
    scope->search++;
    scope->needed = scope->last_needed = NULL;
}

void scope_hide(Scope *scope, Name name) {
    Entry *entry = scope_find(scope, name);
    if (entry) {
        entry->search = scope->search;
    }
}

// Whether the name is defined.
static bool need(Scope *scope, Name name) {
    Entry *entry = scope_find(scope, name);
    if (entry && entry->search != scope->search) {
        entry->search = scope->search;
        entry->next_needed = NULL;
        *(scope->last_needed ? &scope->last_needed->next_needed : &scope->needed) = entry;
        scope->last_needed = entry;
    }
    return entry;
}

// `%a.1` may be that variable, or a field of `%a`.
static void need_variable(Scope *scope, Name name) {
    size_t length = name.length < LONGEST_AMBIGUOUS_NAME ? name.length : LONGEST_AMBIGUOUS_NAME;
    for (bool found = need(scope, name); !found && --length > 1;) {
        found = strchr(".-/", name.text[length]) &&
                need(scope, (Name){NAME_VARIABLE, name.text, length});
    }
}

static void need_global(Scope *scope, Token token) {
    Name name = name_of(token);
    if (token.kind == TOKEN_FUNCTION || token.kind == TOKEN_WORD) {
        need(scope, name);
    }
    name.kind = NAME_CONSTRUCTOR;
    if (token.kind == TOKEN_WORD) {
        need(scope, name);
    }
}

void scope_search(Scope *scope, const Statement *statement) {
    Entry *done = scope->last_needed;
    for (Token token = next_token(statement->start); token.start < statement->end;
         token = next_token(token.end)) {
        if (token.kind != TOKEN_VARIABLE) {
            need_global(scope, token);
        } else if (statement->kind != STATEMENT_DEFINITION &&
                   token.start != statement->name.start) {
            need_variable(scope, name_of(token));
        }
    }
    for (Entry *at = done ? done->next_needed : scope->needed; at; at = at->next_needed) {
        for (Token token = next_token(at->meaning.text); token.kind != TOKEN_END;
             token = next_token(token.end)) {
            need_global(scope, token);
        }
    }
}

static void free_entry(void *entry) {
    release_meaning(&((Entry *)entry)->meaning);
    free(entry);
}

void scope_close(Scope *scope) {
    sources_release(scope->sources);
    tdestroy(scope->tree, free_entry);
    scope->oldest = NULL;
    drop_unused_modules(scope);
}
