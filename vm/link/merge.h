// Makes one module of a program and those that are linked to it.
#pragma once

#include "vm/bytecode/module.h"

// A module that has just been loaded.
typedef struct Unit {
    Module *module;
    uint32_t entry;
    Map providers; // the unit that stands for each linked extern function, by name

    // Once it is merged: its entry, and that one's type as `write_thunk` takes it.
    uint32_t merged_entry;
    const Type *signature;
} Unit;

// NULL unless the function is extern and has a link.
const Unit *unit_provider(const Unit *unit, const Function *function);

// Makes a model use the constants of an earlier import of the same file, where they are equal.
bool module_share_constants(Module *module, const Module *earlier);

// Adds to the root's module all that the units' entries can reach, as private functions, and gives
// the linked extern functions their code. Constants are shared, not copied. Each unit comes after
// its providers. The module is left to be verified, or after a failure only to be released.
bool merge_units(Context *context, Unit *root, Unit *const *units, size_t count);
