// Text that a program carries about itself, by key. It never changes what the program computes.
// docs/bytecode.md lists the keys.
#pragma once

#include "vm/core/map.h"
#include "vm/core/status.h"

typedef struct Property {
    const char *key;
    const char *value;
} Property;

// In the order in which the keys were first set. Empty when zeroed.
typedef struct Properties {
    ARRAY(Property) list;
    Map indices; // from 1
} Properties;

// Copies both strings, and replaces the key's earlier value.
bool properties_set(Properties *properties, Arena *arena, const char *key, const char *value);

bool properties_copy(Properties *to, Arena *arena, const Properties *from);

// NULL if the key has no value.
const char *properties_get(const Properties *properties, const char *key);

// The key of the name of one of @main's results.
Label result_name_key(size_t index);
