// The items of an input that is a sequence, while they are being read.
#pragma once

#include "cli/inputs/slots.h"

// What the slot's items are like. It has no value.
Slot item_slot(const Slot *sequence);

// Gives the slot an item at a position, converted as `slot_assign` does. Takes over the value.
bool slot_assign_item(Session *session, Slot *slot, size_t position, tl_value *value);

// Makes the items that the slot has been given its value. There must be no gap among them.
bool slot_finish_items(Session *session, Slot *slot);
