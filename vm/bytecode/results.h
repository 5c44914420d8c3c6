// The results that the host asks of @main, in place of those that a program states.
#pragma once

#include "vm/bytecode/module.h"

// Empty for the program's own.
typedef ARRAY(const char *) ResultNames;

// The position of the result that the properties give this name, or NO_INDEX.
uint32_t result_position(const Properties *properties, const char *name);

// `others` is what the name could have been besides a result, such as "or inner value ".
bool fail_to_find_result(Context *context, const Properties *properties, const char *name,
                         const char *others);

bool fail_for_called_main(Context *context);

// Makes the properties describe the selected results.
bool properties_select_results(Properties *properties, Arena *arena, const ResultNames *names);

// For a module that has just been loaded, whose inner values have no names. Verifies it again.
bool module_select_results(Context *context, Module *module, const ResultNames *names);
