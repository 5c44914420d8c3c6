#include "cli/media/pixels.h"

#include <stdlib.h>

enum { TAG_ORIENTATION = 0x112, TYPE_SHORT = 3, TYPE_LONG = 4, ENTRY_SIZE = 12 };

// EXIF data is a TIFF file: a byte order, 42, and the offset of a counted list of entries.
static uint32_t exif_orientation(Span exif) {
    bool is_big = span_has(exif, 0, "MM", 2);
    size_t list = span_number(exif, 4, 4, is_big);
    size_t count = span_number(exif, 2, 2, is_big) == 42 ? span_number(exif, list, 2, is_big) : 0;
    for (size_t i = 0; i < count; i++) {
        size_t entry = list + 2 + i * ENTRY_SIZE;
        uint32_t type = span_number(exif, entry + 2, 2, is_big);
        if (span_number(exif, entry, 2, is_big) == TAG_ORIENTATION &&
            (type == TYPE_SHORT || type == TYPE_LONG)) {
            return span_number(exif, entry + 8, type == TYPE_SHORT ? 2 : 4, is_big);
        }
    }
    return 0;
}

// Where each byte of a new picture is in the old one.
typedef struct Walk {
    const uint8_t *start;
    int64_t row_step;
    int64_t column_step;
    int channels[4]; // negative for an opaque alpha
} Walk;

// Strips of columns keep the rows that a transposition reads in cache.
static void copy_pixels(Walk walk, uint8_t *to, int64_t height, int64_t width, int channels) {
    enum { STRIP = 64 };
    for (int64_t left = 0; left < width; left += STRIP) {
        int64_t right = left + STRIP < width ? left + STRIP : width;
        for (int64_t y = 0; y < height; y++) {
            for (int c = 0; c < channels; c++) {
                const uint8_t *from = walk.start + y * walk.row_step;
                uint8_t *row = to + y * width * channels + c;
                int channel = walk.channels[c];
                for (int64_t x = left; x < right; x++) {
                    row[x * channels] =
                        channel < 0 ? UINT8_MAX : from[x * walk.column_step + channel];
                }
            }
        }
    }
}

static bool rearrange(Media *picture, Walk walk, int64_t height, int64_t width, int channels) {
    void *old = picture->data;
    picture->data = NULL;
    bool done = media_allocate_picture(picture, height, width, channels);
    if (done) {
        copy_pixels(walk, picture->data, height, width, channels);
    }
    free(old);
    return done;
}

bool picture_turn_upright(Media *picture, Span exif) {
    static const struct {
        bool flips_rows, flips_columns, transposes;
    } TURNS[] = {[2] = {0, 1, 0}, [3] = {1, 1, 0}, [4] = {1, 0, 0}, [5] = {0, 0, 1},
                 [6] = {1, 0, 1}, [7] = {1, 1, 1}, [8] = {0, 1, 1}};
    uint32_t orientation = exif_orientation(exif);
    if (orientation < 2 || orientation > 8) {
        return true;
    }
    int64_t height = picture->dims[0];
    int64_t width = picture->dims[1];
    int channels = (int)picture->dims[2];
    const uint8_t *start = picture->data;
    int64_t down = width * channels;
    int64_t across = channels;
    if (TURNS[orientation].flips_rows) {
        start += (height - 1) * down;
        down = -down;
    }
    if (TURNS[orientation].flips_columns) {
        start += (width - 1) * across;
        across = -across;
    }
    return TURNS[orientation].transposes
               // NOLINTNEXTLINE(readability-suspicious-call-argument)
               ? rearrange(picture, (Walk){start, across, down, {0, 1, 2, 3}}, width, height,
                           channels)
               : rearrange(picture, (Walk){start, down, across, {0, 1, 2, 3}}, height, width,
                           channels);
}

static bool has_colour(int64_t channels) { return channels >= 3; }
static bool has_alpha(int64_t channels) { return channels % 2 == 0; }

bool picture_can_have_channels(const Media *picture, int64_t channels) {
    return channels >= 1 && channels <= 4 &&
           (has_colour(channels) || !has_colour(picture->dims[2]));
}

bool picture_has_transparency(const Media *picture) {
    int64_t channels = picture->dims[2];
    int64_t size = has_alpha(channels) ? picture->dims[0] * picture->dims[1] * channels : 0;
    const uint8_t *bytes = picture->data;
    for (int64_t i = channels - 1; i < size; i += channels) {
        if (bytes[i] != UINT8_MAX) {
            return true;
        }
    }
    return false;
}

bool picture_set_channels(Media *picture, int channels) {
    int old = (int)picture->dims[2];
    Walk walk = {picture->data, picture->dims[1] * old, old};
    for (int c = 0; c < channels; c++) {
        walk.channels[c] = has_colour(old) ? c : 0;
    }
    if (has_alpha(channels)) {
        walk.channels[channels - 1] = has_alpha(old) ? old - 1 : -1;
    }
    return channels == old ||
           rearrange(picture, walk, picture->dims[0], picture->dims[1], channels);
}
