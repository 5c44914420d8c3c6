// The tensors that the entry function takes: its parameters, with tuples flattened depth first.
#pragma once

#include "cli/session.h"

typedef struct Slot {
    char *name;          // `x`, or `x.1.0` inside a tuple
    const tl_type *type; // NULL for a default input that can only be a constant
    size_t parameter;
    tl_value *value;
    bool is_weight;
    bool has_default;
    // Of a sequence, until they become its value.
    tl_value **items;
    size_t item_count;
    size_t item_capacity;
} Slot;

// The slots of a parameter, or of one field of it.
typedef struct SlotRange {
    const char *name;
    size_t first;
    size_t count;
} SlotRange;

typedef struct Slots {
    Session *session;
    Slot *items;
    size_t count;
    size_t declared_count; // the rest are default inputs, which have names but no positions
    SlotRange *ranges;     // in the order of their names
    size_t range_count;
} Slots;

// Release the slots either way.
bool slots_create(Slots *slots, Session *session);
void slots_release(Slots *slots);
void slot_release_items(Slot *slot);

// NULL if nothing has this name, which may start with `%`.
const SlotRange *slots_find(const Slots *slots, const char *name);

// Whether the program holds its value, and whether a call still needs one.
bool slot_is_stored(const Slots *slots, const Slot *slot);
bool slot_is_missing(const Slots *slots, const Slot *slot);

// The slot's dtype and shape. Fails if it is a function, a reference or a data type.
bool slot_view(Session *session, const Slot *slot, tl_tensor *out_tensor);

// Gives the slot a tensor, converted if the command's rule allows. Takes over the value.
bool slot_assign(Session *session, Slot *slot, tl_value *value, bool is_weight);

// Moves the values of the slots from `*next` on into a value of this type.
bool slots_take(Slots *slots, size_t *next, const tl_type *type, tl_value **out_value);
