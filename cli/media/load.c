#include "cli/media/load.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "cli/media/codecs.h"

// Looking into a pipe would take bytes from the reader of tensor files.
bool is_media_file(const char *path) {
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "r") : NULL;
    if (!file) {
        return false;
    }
    uint8_t start[SIGNATURE_SIZE];
    size_t size = fread(start, 1, sizeof start, file);
    fclose(file);
    return find_decoder((Span){start, size});
}

void note_media_formats(const char *path) {
    static const char *const EXTENSIONS[] = {
        ".png", ".jpg",  ".jpeg", ".gif",  ".webp", ".heic", ".avif", ".bmp",
        ".tif", ".tiff", ".wav",  ".flac", ".mp3",  ".ogg",  ".opus", ".m4a",
    };
    const char *dot = strrchr(path, '.');
    struct stat status;
    for (size_t i = 0; dot && i < sizeof EXTENSIONS / sizeof *EXTENSIONS; i++) {
        if (strcasecmp(dot, EXTENSIONS[i]) == 0 && stat(path, &status) == 0) {
            session_note(
                "a picture must be a PNG or JPEG file, and a recording a WAV or FLAC file");
        }
    }
}

bool media_succeeded(Session *session, const char *path, const Media *media, bool done) {
    return done || fail(session, media->lacks_memory ? EXIT_RUNTIME : EXIT_INPUT,
                        "cannot read %s: %s", path, media->error);
}

static bool read_and_decode(FILE *file, size_t size, Media *media) {
    uint8_t *bytes = (double)size <= media->memory_limit ? malloc(size + 1) : NULL;
    if (!bytes) {
        return media_fail_for_memory(media);
    }
    Span contents = {bytes, fread(bytes, 1, size, file)};
    Decoder *decode = find_decoder(contents);
    bool done = ferror(file) ? media_fail(media, "%s", strerror(errno))
                : decode     ? decode(contents, media)
                             : media_fail(media, "it changed while it was being read");
    free(bytes);
    return done;
}

bool media_load(Session *session, const char *path, Media *out_media) {
    *out_media = (Media){.memory_limit = tl_get(session->vm, TL_MEMORY_LIMIT)};
    struct stat status;
    FILE *file = stat(path, &status) == 0 ? fopen(path, "r") : NULL;
    if (!file) {
        return fail(session, EXIT_INPUT, "cannot read %s: %s", path, strerror(errno));
    }
    bool done = read_and_decode(file, (size_t)status.st_size, out_media);
    fclose(file);
    if (done && *out_media->warning) {
        session_warn("%s may be damaged: %s", path, out_media->warning);
    }
    if (done && !is_picture(out_media)) {
        bool differs = session->sample_rate && session->sample_rate != out_media->rate;
        session->sample_rate = differs ? SEVERAL_RATES : out_media->rate;
    }
    return media_succeeded(session, path, out_media, done);
}

bool media_to_tensor(Session *session, Media *media, tl_value **out_tensor) {
    tl_tensor tensor = media_view(media);
    if (!succeeded(session, tl_tensor_wrap(session->vm, &tensor, free, media->data, out_tensor))) {
        return false;
    }
    media->data = NULL;
    return true;
}

bool find_stated_rate(Session *session, int *out_rate) {
    const char *text = tl_property(session->module, "sample_rate");
    text = text ? text : tl_property(session->module, "metadata.sample_rate");
    char *end = NULL;
    long rate = text ? strtol(text, &end, 10) : 0;
    *out_rate = (int)rate;
    return !text || (rate > 0 && rate <= INT_MAX && !*end) ||
           fail(
               session, EXIT_REFUSED,
               "expected the property sample_rate to be a positive whole number, but found '%.40s'",
               text);
}

int64_t value_as_rate(Session *session, tl_value *value) {
    tl_value *integer = NULL;
    tl_tensor tensor;
    bool is_one = tl_tensor_convert(session->vm, value, TL_INT64, &integer) == TL_OK &&
                  tl_tensor_view(session->vm, integer, &tensor) == TL_OK &&
                  (tensor.rank == 0 || (tensor.rank == 1 && tensor.dims[0] == 1));
    int64_t rate = is_one ? *(const int64_t *)tensor.data : 0;
    tl_value_release(integer);
    return rate;
}
