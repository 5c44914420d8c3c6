// The portable rewrites. None changes a function's type or adds an error.
#pragma once

#include "assembler/ir/ir.h"

// Runs all the passes, in order.
bool optimise_program(IrProgram *program);

// Replaces calls of small or once-used functions and closures with their bodies.
bool inline_calls(IrProgram *program);

// Computes equal operations once.
bool share_subexpressions(IrProgram *program);

// Removes identities, and reshapes, transposes and arithmetic on shapes that are not needed.
bool simplify_program(IrProgram *program);

// Likewise, and replaces decomposed activations, norms, rotary embedding and attention with their
// operators. It expects equal operations to be shared, and no dead code.
bool recognise_layers(IrProgram *program);

// Removes values that nothing uses and that have no effects.
bool remove_dead_code(IrProgram *program);

// Stops non-maximum suppression at the last survivor that is read.
bool limit_suppression(IrProgram *program);
