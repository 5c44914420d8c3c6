// Copies types from other tables into one, with the data types that they mention.
#pragma once

#include "vm/value/type.h"

typedef struct CopiedDeclaration {
    const DataDeclaration *original;
    DataDeclaration *copy;
} CopiedDeclaration;

// Set the first five, and zero the rest.
typedef struct TypeCopier {
    TypeTable *table;
    Arena *arena; // for the copier's own records
    // The table's data types by name, in the arena. One that is copied becomes the one of its name,
    // and must have the same constructors. NULL keeps them all apart.
    Map *shared;
    StatusCode blame; // if it has not
    bool drops_names; // named dimensions become `?`
    Map copies;       // of types and declarations, by address
    ARRAY(CopiedDeclaration) unfinished;
} TypeCopier;

const Type *type_copy(TypeCopier *copier, const Type *type);
const DataDeclaration *declaration_copy(TypeCopier *copier, const DataDeclaration *declaration);

// Puts the data types that the table already has into `shared`: the first of each name.
bool type_copier_share_all(TypeCopier *copier);
