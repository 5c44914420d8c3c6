// The code that a linked `extern def` gets: it converts and checks its arguments, adds the weights
// that are bound, calls the linked function, and converts and checks the result.
#pragma once

#include "vm/bytecode/module.h"

// `signature` is that of the callee without its bound parameters, and has no named dimensions. The
// declared types convert to and from it.
bool write_thunk(Module *module, uint32_t declared, uint32_t callee, const Type *signature);
