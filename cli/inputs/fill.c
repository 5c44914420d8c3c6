#include "cli/inputs/fill.h"

#include <stdlib.h>
#include <string.h>

#include "cli/inputs/items.h"
#include "cli/inputs/literal.h"
#include "cli/inputs/shapes.h"

// Random floats lie in [0, 1), and other elements are 0 or 1: valid as variances and as indices.
// Strings stay empty.
static void write_elements(const tl_tensor *tensor, Fill fill, uint32_t seed) {
    unsigned short state[3] = {0x330e, (unsigned short)seed, (unsigned short)(seed >> 16)};
    for (int64_t i = 0; fill != FILL_ZEROS && tensor->dtype != TL_UTF8 && i < tensor->count; i++) {
        float fraction = fill == FILL_ONES ? 1 : (float)(nrand48(state) >> 7) * 0x1p-24F;
        if (tensor->dtype == TL_BOOL) {
            ((uint8_t *)tensor->data)[i] = fraction >= 0.5F;
        } else {
            ((float *)tensor->data)[i] = fraction;
        }
    }
}

static int64_t size_of_name(const Slots *slots, const char *name) {
    for (const Slot *slot = slots->items; name && slot < slots->items + slots->count; slot++) {
        const tl_shape *shape = shapes_find(slots->session, slot->name);
        tl_tensor given = {.rank = shape ? shape->rank : 0, .dims = shape ? shape->dims : NULL};
        if (tl_value_kind(slot->value) == TL_TENSOR) {
            tl_tensor_view(slots->session->vm, slot->value, &given);
        }
        for (int axis = 0; axis < given.rank; axis++) {
            const char *other = tl_type_dim_name(slot->type, axis);
            if (other && strcmp(other, name) == 0 && given.dims[axis] >= 0) {
                return given.dims[axis];
            }
        }
    }
    return 1;
}

static bool fill_tensor(const Slots *slots, Slot *slot, uint32_t seed) {
    Session *session = slots->session;
    tl_vm *vm = session->vm;
    tl_tensor wanted;
    if (!slot_view(session, slot, &wanted)) {
        return false;
    }
    const tl_shape *shape = shapes_find(session, slot->name);
    if (wanted.rank < 0 && !shape) {
        return fail(session, EXIT_INPUT,
                    "cannot make up %%%s, whose rank is not stated; give its shape, as in --shape "
                    "%s=1x3",
                    slot->name, slot->name);
    }
    const int64_t *stated = wanted.dims;
    int byte_axes = wanted.dtype == TL_UTF8;
    bool has_shape = shape && (!stated || shape->rank + byte_axes == wanted.rank);
    wanted.rank = has_shape ? shape->rank + byte_axes : wanted.rank;
    int64_t *dims = session_allocate(session, (size_t)wanted.rank, sizeof *dims);
    for (int i = 0; dims && i < wanted.rank; i++) {
        dims[i] = has_shape && i < shape->rank && shape->dims[i] >= 0 ? shape->dims[i]
                  : stated && stated[i] >= 0                          ? stated[i]
                                             : size_of_name(slots, tl_type_dim_name(slot->type, i));
    }
    tl_tensor draft = {wanted.dtype == TL_UTF8        ? TL_UTF8
                       : dtype_is_float(wanted.dtype) ? TL_FLOAT32
                                                      : TL_BOOL,
                       wanted.rank, dims};
    tl_value *value = NULL;
    bool done = dims && succeeded(session, tl_tensor_create(vm, &draft, &value)) &&
                succeeded(session, tl_tensor_view(vm, value, &draft));
    if (done) {
        write_elements(&draft, session->options.fill, seed);
        done = succeeded(session, tl_tensor_convert(vm, value, wanted.dtype, &slot->value));
    }
    tl_value_release(value);
    free(dims);
    return done || fail_within("in the input %%%s", slot->name);
}

// A sequence gets one item.
bool fill_slot(const Slots *slots, Slot *slot) {
    uint32_t seed = (uint32_t)(slot - slots->items);
    if (tl_type_kind(slot->type) != TL_SEQUENCE) {
        return fill_tensor(slots, slot, seed);
    }
    Slot item = item_slot(slot);
    return fill_tensor(slots, &item, seed) &&
           slot_assign_item(slots->session, slot, 0, item.value) &&
           slot_finish_items(slots->session, slot);
}
