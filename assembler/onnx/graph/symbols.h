// Keeps the symbols of assembler/ir/sizes.h in the types of a model while it is translated, so a
// translation can compare dimensions directly. At the end, the model's own names replace them.
#pragma once

#include "assembler/ir/sizes.h"

// `(Symbols){{program, {.context = context}}}` is empty. The owner releases the arena of `sizes`.
typedef struct Symbols {
    Sizes sizes;
    ARRAY(int64_t) hints; // for each of the first symbols, the model's name for it, or `?`
} Symbols;

// A new symbol. `hint` may be empty.
bool symbols_add(Symbols *symbols, const char *hint, int64_t *out_dim);

// Gives the dimension a hint, if it is a symbol that has none.
bool symbols_hint(Symbols *symbols, int64_t dim, const char *hint);

// Writes what is known of a new value's sizes into its type and elements.
bool symbols_name(Symbols *symbols, IrValue *value);

// The first value that is certain to hold the same sizes, which may be this one. NULL on failure.
IrValue *symbols_share(Symbols *symbols, IrValue *value);

// Replaces every symbol in a finished function with its hint.
bool symbols_remove(Symbols *symbols, IrFunction *function);
