// How an `extern def` must relate to the entry function of the program that it is linked to.
#pragma once

#include "vm/bytecode/module.h"
#include "vm/value/type_copier.h"

// An `extern def`, as far as it is written.
typedef struct Declaration {
    const char *name;
    const Source *source;
    Span span;
    TypeTable *table;
    bool lists_parameters;
    uint32_t count;
    const char *const *names;
    const Type *const *parameters; // NULL for each that is left out
    const Type *result;            // likewise
} Declaration;

// What the assembler asks of the linker. `resolve` completes a declaration that has a link, and
// leaves any other as it is.
typedef struct Resolver {
    bool (*resolve)(struct Resolver *resolver, Declaration *declaration);
} Resolver;

// The type of a function without its bound parameters, in the copier's table.
const Type *signature_copy(TypeCopier *copier, const Function *function);

// Where just one of the types is a union: the position of the other among its alternatives.
// Otherwise NO_INDEX.
uint32_t matching_alternative(const Type *from, const Type *to);

// Checks what is written against the entry of `linked`, and takes what is left out from it. New
// lists go into the arena.
bool declaration_complete(Declaration *declaration, Arena *arena, const Module *linked,
                          const Function *entry);
