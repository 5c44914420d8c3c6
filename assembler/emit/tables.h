// Fills a module's tables on demand, so that it holds only what its code refers to.
#pragma once

#include "assembler/ir/ir.h"
#include "vm/bytecode/module.h"
#include "vm/value/type_copier.h"

// Each map leads from a thing in the program to its counterpart in the module.
typedef struct Tables {
    IrProgram *program;
    Module *module;
    Arena arena;
    TypeCopier types;
    Map operations;
    Map constants;
    Map frames;
} Tables;

const Type *tables_type(Tables *tables, const Type *type);
bool tables_operation(Tables *tables, const IrOperation *operation, uint32_t *out_index);
bool tables_constant(Tables *tables, TensorObject *tensor, uint32_t *out_index);
bool tables_site(Tables *tables, const IrFrame *frame, Span span, uint32_t *out_index);
const char *tables_string(Tables *tables, const char *string);

// Adds the source and the properties.
bool tables_finish(Tables *tables);
