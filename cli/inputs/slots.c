#include "cli/inputs/slots.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/inputs/literal.h"

static size_t count_slots(const tl_type *type) {
    size_t count = tl_type_kind(type) != TL_TUPLE;
    for (size_t i = 0; tl_type_kind(type) == TL_TUPLE && tl_type_item(type, i); i++) {
        count += count_slots(tl_type_item(type, i));
    }
    return count;
}

// Takes over the name, which is NULL if memory ran out.
static bool add_slots(Slots *slots, size_t parameter, const tl_type *type, char *name) {
    if (!name) {
        return fail(slots->session, EXIT_RUNTIME, "out of memory");
    }
    if (tl_type_kind(type) != TL_TUPLE) {
        slots->items[slots->count++] = (Slot){name, type, parameter};
        return true;
    }
    bool done = true;
    for (size_t i = 0; done && tl_type_item(type, i); i++) {
        char *field;
        field = asprintf(&field, "%s.%zu", name, i) < 0 ? NULL : field;
        done = add_slots(slots, parameter, tl_type_item(type, i), field);
    }
    free(name);
    return done;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const SlotRange *)a)->name, ((const SlotRange *)b)->name);
}

// Bytecode that was built with a value for one of them has them among its parameters already.
static bool add_defaults(Slots *slots) {
    const tl_function *entry = slots->session->entry;
    slots->declared_count = slots->count;
    size_t range_count = slots->range_count;
    const char *name;
    for (size_t i = 0; (name = tl_default_name(entry, i)); i++) {
        const SlotRange *declared = bsearch(&(SlotRange){name}, slots->ranges, range_count,
                                            sizeof *declared, compare_names);
        const tl_type *type = tl_default_type(entry, i);
        if (!declared) {
            slots->ranges[slots->range_count++] = (SlotRange){name, slots->count, 1};
        } else if (declared->count == 1) {
            slots->items[declared->first].has_default = type;
        }
        char *copy = strdup(name);
        if (!copy) {
            return fail(slots->session, EXIT_RUNTIME, "out of memory");
        }
        slots->items[slots->count++] =
            (Slot){copy, type, tl_parameter_count(entry) + i, .has_default = true};
    }
    qsort(slots->ranges, slots->range_count, sizeof *slots->ranges, compare_names);
    return true;
}

bool slots_create(Slots *slots, Session *session) {
    const tl_function *entry = session->entry;
    size_t parameter_count = tl_parameter_count(entry);
    size_t total = 0;
    while (tl_default_name(entry, total)) {
        total++;
    }
    for (size_t i = 0; i < parameter_count; i++) {
        total += count_slots(tl_parameter_type(entry, i));
    }
    Slot *items = session_allocate(session, total, sizeof *items);
    SlotRange *ranges =
        items ? session_allocate(session, total + parameter_count, sizeof *ranges) : NULL;
    *slots = (Slots){.session = session, .items = items, .ranges = ranges};
    if (!ranges) {
        return false;
    }
    for (size_t i = 0; i < parameter_count; i++) {
        const char *name = tl_parameter_name(entry, i);
        const tl_type *type = tl_parameter_type(entry, i);
        size_t first = slots->count;
        if (!add_slots(slots, i, type, strdup(name))) {
            return false;
        }
        slots->ranges[slots->range_count++] = (SlotRange){name, first, slots->count - first};
        for (size_t j = first; tl_type_kind(type) == TL_TUPLE && j < slots->count; j++) {
            slots->ranges[slots->range_count++] = (SlotRange){slots->items[j].name, j, 1};
        }
    }
    qsort(ranges, slots->range_count, sizeof *ranges, compare_names);
    return add_defaults(slots);
}

void slot_release_items(Slot *slot) {
    for (size_t i = 0; i < slot->item_count; i++) {
        tl_value_release(slot->items[i]);
    }
    free(slot->items);
    slot->items = NULL;
    slot->item_count = slot->item_capacity = 0;
}

void slots_release(Slots *slots) {
    for (size_t i = 0; i < slots->count; i++) {
        free(slots->items[i].name);
        slot_release_items(&slots->items[i]);
        tl_value_release(slots->items[i].value);
    }
    free(slots->items);
    free(slots->ranges);
}

const SlotRange *slots_find(const Slots *slots, const char *name) {
    SlotRange key = {name};
    const SlotRange *found =
        bsearch(&key, slots->ranges, slots->range_count, sizeof key, compare_names);
    key.name++;
    return found || *name != '%'
               ? found
               : bsearch(&key, slots->ranges, slots->range_count, sizeof key, compare_names);
}

bool slot_is_stored(const Slots *slots, const Slot *slot) {
    return tl_parameter_is_bound(slots->session->entry, slot->parameter);
}

bool slot_is_missing(const Slots *slots, const Slot *slot) {
    return slot < slots->items + slots->declared_count && !slot->value &&
           !slot_is_stored(slots, slot) && !tl_type_is_optional(slot->type);
}

bool slot_view(Session *session, const Slot *slot, tl_tensor *out_tensor) {
    if (!slot->type) {
        // The library says why.
        succeeded(session, tl_default_expose(session->vm, session->entry, slot->name));
        return false;
    }
    if (tl_type_kind(slot->type) == TL_SEQUENCE) {
        return fail(session, EXIT_INPUT,
                    "%%%s is %s; pass it with -i %s=FILE.npz, or as tensors named %s.0, %s.1...",
                    slot->name, session_type_text(session, slot->type), slot->name, slot->name,
                    slot->name);
    }
    if (tl_type_kind(slot->type) != TL_TENSOR) {
        return fail(session, EXIT_INPUT,
                    "%%%s is %s, but the command can pass only tensors and tuples of them",
                    slot->name, session_type_text(session, slot->type));
    }
    return succeeded(session, tl_type_view(session->vm, slot->type, out_tensor));
}

static bool convert(Session *session, const Slot *slot, tl_value *value, tl_value **out_value) {
    tl_tensor wanted;
    tl_tensor found;
    if (!slot_view(session, slot, &wanted) ||
        !succeeded(session, tl_tensor_view(session->vm, value, &found))) {
        return false;
    }
    if (wanted.dtype != TL_UTF8 && found.dtype != TL_UTF8 &&
        (dtype_is_float(wanted.dtype) != dtype_is_float(found.dtype) ||
         (wanted.dtype == TL_BOOL) != (found.dtype == TL_BOOL))) {
        return fail(session, EXIT_INPUT,
                    "expected %%%s to have the dtype %s, but found %s; only floats are converted "
                    "to floats, and integers to integers",
                    slot->name, tl_dtype_name(wanted.dtype), tl_dtype_name(found.dtype));
    }
    return succeeded(session, tl_tensor_convert(session->vm, value, wanted.dtype, out_value)) ||
           fail_within("in the input %%%s", slot->name);
}

bool slot_assign(Session *session, Slot *slot, tl_value *value, bool is_weight) {
    tl_value_release(slot->value);
    slot->value = NULL;
    slot->is_weight = is_weight;
    bool done = convert(session, slot, value, &slot->value);
    tl_value_release(value);
    return done;
}

bool slots_take(Slots *slots, size_t *next, const tl_type *type, tl_value **out_value) {
    Session *session = slots->session;
    if (tl_type_kind(type) != TL_TUPLE) {
        *out_value = slots->items[*next].value;
        slots->items[(*next)++].value = NULL;
        return true;
    }
    size_t count = 0;
    while (tl_type_item(type, count)) {
        count++;
    }
    tl_value **fields = session_allocate(session, count, sizeof *fields);
    bool done = fields;
    for (size_t i = 0; done && i < count; i++) {
        done = slots_take(slots, next, tl_type_item(type, i), &fields[i]);
    }
    done = done && succeeded(session, tl_tuple_create(session->vm, fields, count, out_value));
    for (size_t i = 0; fields && i < count; i++) {
        tl_value_release(fields[i]);
    }
    free(fields);
    return done;
}
