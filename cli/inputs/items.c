#include "cli/inputs/items.h"

#include <stdlib.h>
#include <string.h>

Slot item_slot(const Slot *sequence) {
    return (Slot){sequence->name, tl_type_item(sequence->type, 0), sequence->parameter};
}

static bool make_room(Session *session, Slot *slot, size_t position) {
    if (position >= slot->item_capacity) {
        tl_value **items = session_allocate(session, position + 1, 2 * sizeof *items);
        if (!items) {
            return false;
        }
        for (size_t i = 0; i < slot->item_count; i++) {
            items[i] = slot->items[i];
        }
        free(slot->items);
        slot->items = items;
        slot->item_capacity = 2 * (position + 1);
    }
    slot->item_count = position < slot->item_count ? slot->item_count : position + 1;
    return true;
}

bool slot_assign_item(Session *session, Slot *slot, size_t position, tl_value *value) {
    Slot item = item_slot(slot);
    if (!slot_assign(session, &item, value, false) || !make_room(session, slot, position)) {
        tl_value_release(item.value);
        return false;
    }
    tl_value_release(slot->items[position]);
    slot->items[position] = item.value;
    return true;
}

bool slot_finish_items(Session *session, Slot *slot) {
    for (size_t i = 0; i < slot->item_count; i++) {
        if (!slot->items[i]) {
            return fail(session, EXIT_INPUT, "item %zu of the sequence %%%s is missing", i,
                        slot->name);
        }
    }
    tl_value_release(slot->value);
    bool done = succeeded(
        session, tl_sequence_create(session->vm, slot->items, slot->item_count, &slot->value));
    slot_release_items(slot);
    return done;
}
