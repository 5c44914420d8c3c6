// Completes `extern def`s from the programs that are linked to them.
#pragma once

#include "assembler/syntax/tree.h"
#include "vm/link/signature.h"

// Refuses a declaration that still lacks a type afterwards. The resolver may be NULL.
bool tree_resolve_externs(IrProgram *program, Arena *arena, Tree *tree, Resolver *resolver);
