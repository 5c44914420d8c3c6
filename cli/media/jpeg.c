#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <turbojpeg.h>

#include "cli/media/codecs.h"
#include "cli/media/library.h"
#include "cli/media/pixels.h"

// clang-format off
#define FUNCTIONS(X) \
    X(tjDecompress2) X(tjDestroy) X(tjGetErrorCode) X(tjGetErrorStr2) X(tjInitDecompress)
// clang-format on

static struct { FUNCTIONS(IMPORT_MEMBER) } lib;

static bool open_library(Media *media) {
    static const Import IMPORTS[] = {FUNCTIONS(IMPORT_ROW){NULL}};
    return library_open(media, "libturbojpeg.so.0", "libturbojpeg0", IMPORTS);
}

enum {
    MARKER_SOF0 = 0xc0,
    MARKER_DHT = 0xc4,
    MARKER_DAC = 0xcc,
    MARKER_SOF15 = 0xcf,
    MARKER_RST0 = 0xd0,
    MARKER_SOI = 0xd8,
    MARKER_EOI = 0xd9,
    MARKER_SOS = 0xda,
    MARKER_APP1 = 0xe1,
};

// A scan of a few bytes can make the decoder visit every pixel.
enum { MAX_SCANS = 100 };
static const int64_t MAX_SCANNED_PIXELS = INT64_C(1) << 32;

// What TurboJPEG does not tell, or only after the work.
typedef struct Outline {
    int64_t height;
    int64_t width;
    int components;
    int64_t scans;
    Span exif;
} Outline;

static void note_segment(Outline *outline, int marker, Span segment) {
    bool is_frame = marker >= MARKER_SOF0 && marker <= MARKER_SOF15 && marker != MARKER_DHT &&
                    marker != MARKER_DAC;
    if (is_frame && !outline->components) {
        outline->height = span_number(segment, 1, 2, true);
        outline->width = span_number(segment, 3, 2, true);
        outline->components = (int)span_number(segment, 5, 1, true);
    }
    if (marker == MARKER_APP1 && !outline->exif.data && span_has(segment, 0, "Exif\0\0", 6)) {
        outline->exif = (Span){segment.data + 6, segment.size - 6};
    }
    outline->scans += marker == MARKER_SOS;
}

// False if the file ends before its last marker.
static bool read_outline(Span file, Outline *outline) {
    const uint8_t *found;
    for (size_t at = 0; (found = memchr(file.data + at, 0xff, file.size - at));) {
        at = (size_t)(found + 1 - file.data);
        int marker = (int)span_number(file, at, 1, true);
        if (marker == MARKER_EOI) {
            return true;
        }
        // Stuffed bytes, padding and restarts have no segment.
        if (marker < MARKER_SOF0 || marker == 0xff ||
            (marker >= MARKER_RST0 && marker <= MARKER_SOI)) {
            continue;
        }
        size_t size = span_number(file, ++at, 2, true);
        if (size > file.size - at) {
            return false;
        }
        note_segment(outline, marker, size < 2 ? (Span){0} : (Span){file.data + at + 2, size - 2});
        at += size;
    }
    return false;
}

static bool check_scans(const Outline *outline, Media *media) {
    int64_t most = MAX_SCANNED_PIXELS / (outline->height * outline->width);
    most = most < MAX_SCANS ? most : MAX_SCANS;
    return outline->scans <= most ||
           media_fail(media, "it has %" PRId64 " scans, but the limit at its size is %" PRId64,
                      outline->scans, most);
}

// Some phones and webcams write these faults into every file.
static bool is_tolerated(const char *warning) {
    return strstr(warning, "Invalid SOS parameters") || strstr(warning, "extraneous bytes") ||
           strstr(warning, "unknown JFIF revision");
}

// Any other warning means that pixels were made up, or may have been.
static bool decompress(Span file, Media *media, int format, int flags) {
    tjhandle decoder = lib.tjInitDecompress();
    if (!decoder) {
        return media_fail_for_memory(media);
    }
    bool done = lib.tjDecompress2(decoder, file.data, file.size, media->data, (int)media->dims[1],
                                  0, (int)media->dims[0], format, flags) == 0;
    const char *message = lib.tjGetErrorStr2(decoder);
    if (!done && lib.tjGetErrorCode(decoder) == TJERR_WARNING && is_tolerated(message)) {
        snprintf(media->warning, sizeof media->warning, "%s", message);
        done = !flags || decompress(file, media, format, 0);
    }
    done = done || media_fail(media, "a damaged or unsupported JPEG file: %s", message);
    lib.tjDestroy(decoder);
    return done;
}

// Files hold their inks inverted, as Photoshop wrote them.
static void convert_cmyk(Media *media) {
    uint8_t *bytes = media->data;
    for (int64_t i = 0; i < media->dims[0] * media->dims[1]; i++) {
        int white = bytes[4 * i + 3];
        for (int c = 0; c < 3; c++) {
            bytes[3 * i + c] = (uint8_t)((bytes[4 * i + c] * white + 127) / 255);
        }
    }
    media->dims[2] = 3;
}

bool decode_jpeg(Span file, Media *media) {
    Outline outline = {0};
    if (!read_outline(file, &outline)) {
        return media_fail(media, "a damaged JPEG file: it is cut short");
    }
    int components = outline.components;
    if (!outline.height || !outline.width ||
        (components != 1 && components != 3 && components != 4)) {
        return media_fail(media, "a damaged JPEG file: expected a frame with a size, and with "
                                 "1, 3 or 4 components");
    }
    int format = components == 1 ? TJPF_GRAY : components == 3 ? TJPF_RGB : TJPF_CMYK;
    if (!media_allocate_picture(media, outline.height, outline.width, components) ||
        !check_scans(&outline, media) || !open_library(media) ||
        !decompress(file, media, format, TJFLAG_STOPONWARNING)) {
        return false;
    }
    if (format == TJPF_CMYK) {
        convert_cmyk(media);
    }
    return picture_turn_upright(media, outline.exif);
}
