// `--quantize`: rewrites a module's bytecode so that its products and tables have block-quantised
// weights, and frees the float ones.
#pragma once

#include "vm/bytecode/module.h"

// The caller has the module's turn, and it is not planned. After a failure, some of the weights may
// be quantised, and another call does the rest. A module with none left is only read.
bool module_quantize(Context *context, Module *module, int bits);

// A parameter that was bound to a quantised weight keeps its place, with this type.
static inline bool is_placeholder(const Type *type) {
    return type->kind == TYPE_TENSOR && type->tensor.dtype == DTYPE_FLOAT32 &&
           type->tensor.rank == 1 && type->tensor.count == 0;
}
