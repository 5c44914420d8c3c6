// Gives @main the results that the host asks for.
#pragma once

#include "assembler/syntax/tree.h"
#include "vm/bytecode/results.h"

// A name is a result's, or else that of a parameter or of a variable in @main's outermost block.
// Even one result comes in a tuple, which `module_select_results` can undo once its type is known.
bool tree_select_results(IrProgram *program, Arena *arena, Tree *tree, const ResultNames *names);
