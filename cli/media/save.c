#include "cli/media/save.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/media/codecs.h"
#include "cli/media/load.h"

enum { MAX_USUAL_CHANNELS = 8 };

// With these, a WAV file's 32 bits hold its bytes in a second.
enum { MAX_CHANNELS = 1024, MAX_RATE = 1000000 };

static bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

bool check_output_format(Session *session, const char *path) {
    return has_extension(path, ".png") || has_extension(path, ".wav") ||
           succeeded(session, tl_tensors_check_path(session->vm, path)) ||
           fail_within("a picture is written to .png, and a recording to .wav");
}

// The last axis may be left out if there is one channel.
static bool view_as_media(Session *session, const tl_value *value, int rank, Media *media) {
    tl_tensor tensor;
    if (tl_tensor_view(session->vm, value, &tensor) != TL_OK || tensor.rank < rank - 1 ||
        tensor.rank > rank) {
        return false;
    }
    *media = (Media){tensor.dtype, rank, {1, 1, 1}, tensor.data};
    memcpy(media->dims, tensor.dims, (size_t)tensor.rank * sizeof *tensor.dims);
    return true;
}

static bool fail_for_type(Session *session, const char *path, const tl_value *value,
                          const char *expected) {
    tl_tensor tensor;
    bool is_tensor = tl_tensor_view(session->vm, value, &tensor) == TL_OK;
    return fail(session, EXIT_INPUT, "cannot write %s: expected %s, but found %s", path, expected,
                is_tensor                          ? tensor_type_text(&tensor).text
                : tl_value_kind(value) == TL_TUPLE ? "a tuple"
                                                   : "no tensor");
}

static bool view_picture(Session *session, const char *path, const tl_value *value, Media *media) {
    if (!view_as_media(session, value, 3, media) || media->dtype != TL_UINT8 || !media->dims[0] ||
        !media->dims[1] || !media->dims[2] || media->dims[2] > 4) {
        return fail_for_type(session, path, value,
                             "uint8 pixels (height, width) or (height, width, 1 to 4 channels)");
    }
    return (media->dims[0] <= MAX_SIDE && media->dims[1] <= MAX_SIDE &&
            media->dims[0] * media->dims[1] <= MAX_PIXELS) ||
           fail(session, EXIT_INPUT,
                "cannot write %s: the limit is %d pixels in all, and %d on a side", path,
                MAX_PIXELS, MAX_SIDE);
}

static bool read_rate(Session *session, const char *path, tl_value *value, int64_t *out_rate) {
    *out_rate = value_as_rate(session, value);
    return *out_rate > 0 ||
           fail(session, EXIT_INPUT,
                "cannot write %s: expected a pair's second value to be the sample rate, a positive "
                "whole number",
                path);
}

static bool view_recording(Session *session, const char *path, const tl_value *value, int64_t rate,
                           Media *media) {
    if (!view_as_media(session, value, 2, media) || !media->dims[1] ||
        media->dims[1] > MAX_CHANNELS || (media->dtype != TL_FLOAT32 && media->dtype != TL_INT16)) {
        return fail_for_type(session, path, value,
                             "float32 or int16 (samples) or (samples, 1 to 1024 channels)");
    }
    // Models give (1, samples), which would be written as one instant of many channels.
    if (media->dims[0] == 1 && media->dims[1] > MAX_USUAL_CHANNELS) {
        return fail_for_type(session, path, value, "the samples along the first axis");
    }
    if (rate <= 0) {
        session_report(session, EXIT_INPUT, "cannot write %s: %s", path,
                       rate ? "the recordings that were read have different sample rates"
                            : "nothing gives its sample rate");
        return fail_within("give a pair, such as (%%samples, 16000)");
    }
    media->rate = (int)rate;
    return (media->dims[0] * media->dims[1] <= MAX_SAMPLES && rate <= MAX_RATE) ||
           fail(session, EXIT_INPUT,
                "cannot write %s: the limit is %d samples in all, and %d in a second", path,
                MAX_SAMPLES, MAX_RATE);
}

static bool save_media(Session *session, const char *path, Media *media) {
    Span file = {0};
    bool done = (is_picture(media) ? encode_png : encode_wav)(media, &file)
                    ? succeeded(session, tl_bytes_save(session->vm, path, file.data, file.size))
                    : fail(session, media->lacks_memory ? EXIT_RUNTIME : EXIT_INPUT,
                           "cannot write %s: %s", path, media->error);
    free((void *)file.data);
    return done;
}

static bool save_pair(Session *session, const char *path, const tl_value *pair) {
    tl_value *samples = NULL;
    tl_value *rate_value = NULL;
    int64_t rate;
    Media media;
    bool done = succeeded(session, tl_field_get(session->vm, pair, 0, &samples)) &&
                succeeded(session, tl_field_get(session->vm, pair, 1, &rate_value)) &&
                read_rate(session, path, rate_value, &rate) &&
                view_recording(session, path, samples, rate, &media) &&
                save_media(session, path, &media);
    tl_value_release(samples);
    tl_value_release(rate_value);
    return done;
}

bool save_output(Session *session, const char *path, tl_value *value, const char *const *names) {
    Media media;
    int rate;
    if (has_extension(path, ".png")) {
        return view_picture(session, path, value, &media) && save_media(session, path, &media);
    }
    if (!has_extension(path, ".wav")) {
        return succeeded(session, tl_tensors_save(session->vm, path, value, names));
    }
    if (tl_value_kind(value) == TL_TUPLE && tl_field_count(value) == 2) {
        return save_pair(session, path, value);
    }
    return find_stated_rate(session, &rate) &&
           view_recording(session, path, value, rate ? rate : session->sample_rate, &media) &&
           save_media(session, path, &media);
}
