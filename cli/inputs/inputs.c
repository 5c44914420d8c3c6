#include "cli/inputs/inputs.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/inputs/fill.h"
#include "cli/inputs/items.h"
#include "cli/inputs/literal.h"
#include "cli/inputs/media.h"
#include "cli/media/load.h"
#include "cli/terminal.h"

// The tensors of one file.
typedef struct Members {
    const char *path;
    bool are_weights;
    tl_value *tuple;
    const char *const *names;
    size_t count;
} Members;

static const char *entry_name(const Slots *slots) {
    return tl_function_name(slots->session->entry);
}

static void note_parameters(const Slots *slots) {
    const char *signature;
    if (tl_function_signature(slots->session->vm, slots->session->entry, &signature) == TL_OK) {
        session_note("%.300s%s", signature, strlen(signature) > 300 ? "..." : "");
    }
}

static bool assign_member(Slots *slots, const Members *members, size_t member, size_t slot) {
    Session *session = slots->session;
    tl_value *value;
    return (succeeded(session, tl_field_get(session->vm, members->tuple, member, &value)) &&
            slot_assign(session, &slots->items[slot], value, members->are_weights)) ||
           fail_within("in %s", members->path);
}

static bool is_sequence(const Slot *slot) { return tl_type_kind(slot->type) == TL_SEQUENCE; }

static bool assign_item(Slots *slots, const Members *members, size_t member, Slot *slot,
                        size_t position) {
    Session *session = slots->session;
    tl_value *value;
    bool done =
        (position < members->count || fail(session, EXIT_INPUT, "%%%s lacks items before '%s'",
                                           slot->name, members->names[member])) &&
        succeeded(session, tl_field_get(session->vm, members->tuple, member, &value)) &&
        slot_assign_item(session, slot, position, value);
    return done || fail_within("in %s", members->path);
}

// The N of NumPy's default name arr_N, or SIZE_MAX.
static size_t position_of(const char *name) {
    if (strncmp(name, "arr_", strlen("arr_")) != 0 || !isdigit((unsigned char)name[4])) {
        return SIZE_MAX;
    }
    char *end;
    size_t position = strtoull(name + strlen("arr_"), &end, 10);
    return *end ? SIZE_MAX : position;
}

// The sequence of which the member is an item, or NULL. `xs.2` is one of `xs`, and a sequence that
// comes last takes all the positions from its own on.
static Slot *sequence_of_member(const Slots *slots, const char *name, size_t *out_position) {
    size_t position = position_of(name);
    size_t last = slots->declared_count - 1;
    if (position != SIZE_MAX && position >= last && is_sequence(&slots->items[last])) {
        *out_position = position - last;
        return &slots->items[last];
    }
    const char *dot = strrchr(name, '.');
    if (!dot || !dot[1] || dot[1 + strspn(dot + 1, "0123456789")]) {
        return NULL;
    }
    *out_position = strtoull(dot + 1, NULL, 10);
    char *stem = strndup(name, (size_t)(dot - name));
    const SlotRange *range = stem ? slots_find(slots, stem) : NULL;
    free(stem);
    Slot *slot = range && range->count == 1 ? &slots->items[range->first] : NULL;
    return slot && is_sequence(slot) ? slot : NULL;
}

static bool finish_sequences(Slots *slots) {
    bool done = true;
    for (Slot *slot = slots->items; done && slot < slots->items + slots->count; slot++) {
        done = !slot->item_count || slot_finish_items(slots->session, slot);
    }
    return done;
}

// Checkpoints often hold more than a program uses, so names that match nothing are passed over.
static bool assign_by_member(Slots *slots, const Members *members) {
    Session *session = slots->session;
    bool any_matches = members->count == 0;
    for (size_t i = 0; i < members->count; i++) {
        const SlotRange *range = slots_find(slots, members->names[i]);
        bool is_named = range && range->count == 1;
        size_t position;
        Slot *sequence = is_named || members->are_weights
                             ? NULL
                             : sequence_of_member(slots, members->names[i], &position);
        if (sequence) {
            if (!assign_item(slots, members, i, sequence, position)) {
                return false;
            }
            any_matches = true;
            continue;
        }
        size_t slot = is_named ? range->first : position_of(members->names[i]);
        if (slot == SIZE_MAX) {
            continue;
        }
        if (!is_named && slot >= slots->declared_count) {
            return fail(session, EXIT_INPUT, "%s has %s, but @%s takes only %zu tensor%s",
                        members->path, members->names[i], entry_name(slots), slots->declared_count,
                        slots->declared_count == 1 ? "" : "s");
        }
        // A checkpoint must not undo an input, wherever it stands on the command line.
        bool is_input = slots->items[slot].value && !slots->items[slot].is_weight;
        if (!(is_input && members->are_weights) && !assign_member(slots, members, i, slot)) {
            return false;
        }
        any_matches = true;
    }
    if (!any_matches) {
        session_report(session, EXIT_INPUT,
                       "no tensor in %s is named after a parameter of @%s: the first is '%s'",
                       members->path, entry_name(slots), members->names[0]);
        note_parameters(slots);
    }
    return any_matches && finish_sequences(slots);
}

static bool assign_to_sequence(Slots *slots, const Members *members, Slot *slot) {
    slot->is_weight = members->are_weights;
    bool done = true;
    for (size_t i = 0; done && i < members->count; i++) {
        done = assign_item(slots, members, i, slot, i);
    }
    return done && slot_finish_items(slots->session, slot);
}

static bool assign_to_range(Slots *slots, const Members *members, const SlotRange *range) {
    if (range->count == 1 && is_sequence(&slots->items[range->first])) {
        return assign_to_sequence(slots, members, &slots->items[range->first]);
    }
    for (size_t i = 0; range->count == 1 && i < members->count; i++) {
        if (strcmp(members->names[i], range->name) == 0) {
            return assign_member(slots, members, i, range->first);
        }
    }
    if (members->count != range->count) {
        return fail(slots->session, EXIT_INPUT, "expected %zu tensor%s for %%%s, but %s has %zu",
                    range->count, range->count == 1 ? "" : "s", range->name, members->path,
                    members->count);
    }
    bool done = true;
    for (size_t i = 0; done && i < range->count; i++) {
        done = assign_member(slots, members, i, range->first + i);
    }
    return done;
}

// Without a range, the file's own names decide.
static bool assign_file(Slots *slots, const SlotRange *range, const char *path, bool is_weight) {
    Session *session = slots->session;
    Members members = {path, is_weight};
    progress_show(is_weight ? "reading the weights" : "reading the inputs");
    if (is_media_file(path)) {
        return assign_media(slots, range, path, is_weight);
    }
    if (!succeeded(session, tl_tensors_load(session->vm, path, &members.tuple, &members.names))) {
        note_media_formats(path);
        return range && fail_within("in the input %%%s", range->name);
    }
    members.count = tl_field_count(members.tuple);
    bool done = range ? assign_to_range(slots, &members, range) : assign_by_member(slots, &members);
    tl_value_release(members.tuple);
    return done;
}

// The brackets and commas of a tuple or a sequence only separate its tensors.
static const char SEPARATORS[] = "(), \t\r\n";

static bool assign_sequence_literal(Session *session, Slot *slot, const char *text) {
    Slot item = item_slot(slot);
    tl_tensor wanted;
    bool done = slot_view(session, &item, &wanted);
    while (done && *(text += strspn(text, SEPARATORS))) {
        tl_value *value;
        done = literal_read(session, &text, wanted.dtype, &value) &&
               slot_assign_item(session, slot, slot->item_count, value);
    }
    return done ? slot_finish_items(session, slot) : fail_within("in the input %%%s", slot->name);
}

static bool assign_literal(Slots *slots, const SlotRange *range, const char *text, bool is_weight) {
    if (range->count == 1 && is_sequence(&slots->items[range->first])) {
        slots->items[range->first].is_weight = is_weight;
        return assign_sequence_literal(slots->session, &slots->items[range->first], text);
    }
    Session *session = slots->session;
    for (Slot *slot = slots->items + range->first;
         slot < slots->items + range->first + range->count; slot++) {
        text += strspn(text, SEPARATORS);
        tl_tensor wanted;
        tl_value *value;
        if (!slot_view(session, slot, &wanted)) {
            return false;
        }
        if (!literal_read(session, &text, wanted.dtype, &value) ||
            !slot_assign(session, slot, value, is_weight)) {
            return fail_within("in the input %%%s: %s", slot->name,
                               session_type_text(session, slot->type));
        }
    }
    text += strspn(text, SEPARATORS);
    return !*text || fail(session, EXIT_INPUT,
                          "expected the literal for %%%s to end, but found '%.40s'; a tensor is "
                          "written in square brackets, as in '%s=[1, 2]'",
                          range->name, text, range->name);
}

static bool assign_given(Slots *slots, const Given *given) {
    Session *session = slots->session;
    const char *equals = strchr(given->text, '=');
    // Folders such as runs/lr=0.1 are common.
    if (access(given->text, F_OK) == 0 || (!equals && !is_literal(given->text))) {
        return assign_file(slots, NULL, given->text, given->is_weight);
    }
    if (!equals) {
        session_report(session, EXIT_INPUT, "expected NAME=%.40s, which names the parameter",
                       given->text);
        note_parameters(slots);
        return false;
    }
    char *name = session_allocate(session, strlen(given->text), 1);
    if (!name) {
        return false;
    }
    // An imported model's names may hold an equals sign too.
    const SlotRange *range = NULL;
    for (const char *end = equals; end && !range; end = strchr(end + 1, '=')) {
        memcpy(name, given->text, (size_t)(end - given->text));
        range = slots_find(slots, name);
        equals = range ? end : equals;
    }
    if (!range) {
        session_report(session, EXIT_INPUT, "@%s has no parameter %%%.*s%s", entry_name(slots),
                       (int)(equals - given->text), given->text,
                       equals > given->text && equals[-1] == ' ' ? "(with a space at its end)"
                                                                 : "");
        note_parameters(slots);
    }
    free(name);
    const char *value = equals + 1;
    return range &&
           (is_literal(value) || !*value ? assign_literal(slots, range, value, given->is_weight)
                                         : assign_file(slots, range, value, given->is_weight));
}

static bool is_in_tuple(const Slots *slots, const Slot *slot) {
    return tl_type_kind(tl_parameter_type(slots->session->entry, slot->parameter)) == TL_TUPLE;
}

// Only tensor parameters can be constants. If there is a call, a tuple's weights go in with it.
static bool bind_slot(Slots *slots, Slot *slot, bool will_call) {
    Session *session = slots->session;
    if (!slot->is_weight && slot->has_default) {
        return succeeded(session, tl_default_expose(session->vm, session->entry, slot->name));
    }
    if (!slot->is_weight) {
        return !slot_is_stored(slots, slot) ||
               fail(session, EXIT_INPUT,
                    "%%%s is a weight that is stored in the program; -w can replace it, but -i "
                    "cannot",
                    slot->name);
    }
    if (is_in_tuple(slots, slot)) {
        return will_call || fail(session, EXIT_INPUT,
                                 "cannot store %%%s, which is a field of a tuple", slot->name);
    }
    tl_status status = tl_bind(session->vm, session->entry, slot->name, slot->value);
    tl_value_release(slot->value);
    slot->value = NULL;
    return succeeded(session, status);
}

// A recording is compared with the rate that is given, and a picture or recording without a name
// goes to the parameter that the others leave.
typedef enum Turn { TURN_TENSORS, TURN_NAMED_MEDIA, TURN_UNNAMED_MEDIA, TURN_COUNT } Turn;

static Turn turn_of(const char *text) {
    if (is_media_file(text)) {
        return TURN_UNNAMED_MEDIA;
    }
    for (const char *equals = strchr(text, '='); equals; equals = strchr(equals + 1, '=')) {
        if (is_media_file(equals + 1)) {
            return TURN_NAMED_MEDIA;
        }
    }
    return TURN_TENSORS;
}

static bool read_given(Slots *slots, Session *session, bool will_call) {
    bool done = slots_create(slots, session);
    for (Turn turn = 0; turn < TURN_COUNT; turn++) {
        for (int i = 0; done && i < session->options.given_count; i++) {
            const Given *given = &session->options.given[i];
            done = !(given->is_weight || will_call) || turn_of(given->text) != turn ||
                   assign_given(slots, given);
        }
    }
    return done;
}

static bool bind_weights(Slots *slots, bool will_call) {
    bool done = true;
    for (size_t i = 0; done && i < slots->count; i++) {
        done = !slots->items[i].value || bind_slot(slots, &slots->items[i], will_call);
    }
    return done;
}

bool inputs_bind_weights(Session *session) {
    Slots slots;
    bool done = read_given(&slots, session, false) && bind_weights(&slots, false);
    slots_release(&slots);
    return done;
}

static bool fail_for_missing(const Slots *slots, const Slot *slot) {
    Session *session = slots->session;
    tl_tensor wanted;
    if (!slot_view(session, slot, &wanted)) {
        return false;
    }
    session_report(session, EXIT_INPUT, "the input %%%s: %s of @%s is missing", slot->name,
                   session_type_text(session, slot->type), entry_name(slots));
    size_t others = 0;
    for (const Slot *other = slot + 1; other < slots->items + slots->count; other++) {
        others += slot_is_missing(slots, other);
    }
    session_note("pass it with -i %s=FILE.npy or -i '%s=%s', or try --fill random", slot->name,
                 slot->name, wanted.rank ? "[...]" : "1");
    return others && fail_within("%zu more %s missing; -w FILE passes a file of weights", others,
                                 others == 1 ? "is" : "are");
}

static bool supply_missing(Slots *slots) {
    Session *session = slots->session;
    bool done = true;
    for (size_t i = 0; done && i < slots->count; i++) {
        Slot *slot = &slots->items[i];
        if (slot_is_missing(slots, slot)) {
            done = session->options.fill ? fill_slot(slots, slot) : fail_for_missing(slots, slot);
        }
    }
    return done;
}

static bool take_arguments(Slots *slots, Arguments *arguments) {
    const tl_function *entry = slots->session->entry;
    arguments->values =
        session_allocate(slots->session, tl_parameter_count(entry), sizeof *arguments->values);
    bool done = arguments->values;
    for (size_t i = 0, next = 0; done && i < tl_parameter_count(entry); i++) {
        if (tl_parameter_is_bound(entry, i)) {
            next++;
        } else {
            done = slots_take(slots, &next, tl_parameter_type(entry, i),
                              &arguments->values[arguments->count++]);
        }
    }
    return done;
}

bool inputs_prepare_call(Session *session, Arguments *arguments) {
    Slots slots;
    bool done = read_given(&slots, session, true) && supply_missing(&slots) &&
                bind_weights(&slots, true) && take_arguments(&slots, arguments);
    slots_release(&slots);
    if (done) {
        progress_show("planning");
    }
    return done && succeeded(session, tl_plan(session->vm, session->module));
}

void arguments_release(Arguments *arguments) {
    for (size_t i = 0; i < arguments->count; i++) {
        tl_value_release(arguments->values[i]);
    }
    free(arguments->values);
}
