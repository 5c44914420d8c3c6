#include "cli/inputs/media.h"

#include <stdlib.h>
#include <string.h>

#include "cli/inputs/literal.h"
#include "cli/inputs/recipe.h"
#include "cli/media/load.h"
#include "cli/media/pixels.h"
#include "cli/terminal.h"

static const char *kind_of(const Media *media) {
    return is_picture(media) ? "picture" : "recording";
}

static bool is_rate(const Slot *slot) { return strcmp(slot->name, "sample_rate") == 0; }

// A picture may take other channels to fit.
static bool fits(const Session *session, const Media *media, const tl_tensor *wanted) {
    bool is_number = wanted->dtype != TL_BOOL && wanted->dtype != TL_UTF8;
    if (!is_number || dtype_is_float(wanted->dtype) != dtype_is_float(media->dtype) ||
        wanted->rank != media->rank) {
        return false;
    }
    for (int axis = 0; axis < media->rank; axis++) {
        int64_t size = wanted->dims[axis];
        if (size >= 0 && size != media->dims[axis] &&
            !(axis == 2 && picture_can_have_channels(media, size))) {
            return false;
        }
    }
    // An ONNX model's (?, ?) is a batch, and would take each sample for a recording.
    return is_picture(media) || wanted->dims[1] >= 0 || !tl_property(session->module, "graph_name");
}

// 0 if it cannot be meant. A higher score counts as the better guess.
static int score(const Slots *slots, const Slot *slot, const Media *media) {
    tl_tensor wanted;
    if (!slot_is_missing(slots, slot) || is_rate(slot) || tl_type_kind(slot->type) != TL_TENSOR ||
        tl_type_view(slots->session->vm, slot->type, &wanted) != TL_OK) {
        return 0;
    }
    return fits(slots->session, media, &wanted) ? 3 : wanted.rank >= media->rank ? 2 : 1;
}

static Slot *choose_slot(Slots *slots, const Media *media, const char *path) {
    Slot *best = NULL;
    const Slot *rival = NULL;
    int best_score = 0;
    for (Slot *slot = slots->items; slot < slots->items + slots->count; slot++) {
        int points = score(slots, slot, media);
        if (points > best_score) {
            best = slot;
            best_score = points;
            rival = NULL;
        } else if (points == best_score && best && !rival) {
            rival = slot;
        }
    }
    if (!best) {
        session_report(slots->session, EXIT_INPUT, "@%s has no parameter left for the %s %s",
                       tl_function_name(slots->session->entry), kind_of(media), path);
    } else if (rival) {
        session_report(slots->session, EXIT_INPUT,
                       "%s could be for %%%s or %%%s; name its parameter, as in -i %s=%s", path,
                       best->name, rival->name, best->name, path);
    }
    return rival ? NULL : best;
}

static bool check_fit(const Slots *slots, const Slot *slot, const Media *media, const char *path,
                      const tl_tensor *wanted) {
    Session *session = slots->session;
    if (wanted->rank < 0 || fits(session, media, wanted)) {
        return true;
    }
    tl_tensor found = media_view(media);
    session_report(session, EXIT_INPUT, "expected %%%s to be %s, but the %s %s is %s", slot->name,
                   session_type_text(session, slot->type), kind_of(media), path,
                   tensor_type_text(&found).text);
    print_recipe(slots, slot, media, wanted);
    return false;
}

static bool match_channels(Session *session, const Slot *slot, Media *picture, const char *path,
                           const tl_tensor *wanted) {
    int channels = (int)(wanted->rank < 0 || wanted->dims[2] < 0 ? picture->dims : wanted->dims)[2];
    if (channels % 2 && picture_has_transparency(picture)) {
        session_warn("%s has transparent pixels, but %%%s takes only their colours", path,
                     slot->name);
    }
    return media_succeeded(session, path, picture, picture_set_channels(picture, channels));
}

static bool assign_rate(Session *session, Slot *slot, int32_t rate, bool is_weight) {
    tl_tensor wanted;
    tl_tensor tensor = {TL_INT32, .data = &rate};
    tl_value *integer = NULL;
    tl_value *value;
    bool done = slot_view(session, slot, &wanted) &&
                succeeded(session, tl_tensor_create(session->vm, &tensor, &integer)) &&
                succeeded(session, tl_tensor_convert(session->vm, integer, wanted.dtype, &value)) &&
                slot_assign(session, slot, value, is_weight);
    tl_value_release(integer);
    return done;
}

// A program either states its rate, or is told the recording's.
static bool settle_rate(Slots *slots, const Media *recording, const char *path, bool is_weight) {
    Session *session = slots->session;
    int stated;
    if (!find_stated_rate(session, &stated)) {
        return false;
    }
    if (session->sample_rate == SEVERAL_RATES || (stated && stated != recording->rate)) {
        session_report(session, EXIT_INPUT, "%s has %d samples a second, unlike %s", path,
                       recording->rate, stated ? "the program" : "the recording before it");
        return stated && fail_within("it expects %d; to convert: ffmpeg -i %s -ar %d converted.wav",
                                     stated, shell_word(path).text, stated);
    }
    const SlotRange *range = slots_find(slots, "sample_rate");
    Slot *slot = range && range->count == 1 ? &slots->items[range->first] : NULL;
    if (!slot || slot_is_stored(slots, slot)) {
        if (!stated) {
            session_warn(
                "%s has %d samples a second, and the program does not say what it expects; "
                "it can, with #[property \"sample_rate\" = \"%d\"]",
                path, recording->rate, recording->rate);
        }
        return true;
    }
    if (slot->value) {
        return value_as_rate(session, slot->value) == recording->rate ||
               fail(session, EXIT_INPUT,
                    "%s has %d samples a second, unlike the %%sample_rate that is given", path,
                    recording->rate);
    }
    return assign_rate(session, slot, recording->rate, is_weight) ||
           fail_within("in the input %%sample_rate, which %s gives", path);
}

static bool assign_decoded(Slots *slots, Slot *slot, Media *media, const char *path,
                           bool is_weight) {
    Session *session = slots->session;
    tl_tensor wanted;
    tl_value *tensor;
    return slot && slot_view(session, slot, &wanted) &&
           check_fit(slots, slot, media, path, &wanted) &&
           (is_picture(media) ? match_channels(session, slot, media, path, &wanted)
                              : settle_rate(slots, media, path, is_weight)) &&
           media_to_tensor(session, media, &tensor) &&
           slot_assign(session, slot, tensor, is_weight);
}

bool assign_media(Slots *slots, const SlotRange *range, const char *path, bool is_weight) {
    if (range && range->count != 1) {
        return fail(slots->session, EXIT_INPUT, "expected %zu tensors for %%%s, but %s has 1",
                    range->count, range->name, path);
    }
    Media media;
    bool done = media_load(slots->session, path, &media) &&
                assign_decoded(
                    slots, range ? &slots->items[range->first] : choose_slot(slots, &media, path),
                    &media, path, is_weight);
    free(media.data);
    return done;
}
