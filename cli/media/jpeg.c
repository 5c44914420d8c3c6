#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <turbojpeg.h>

#include "cli/media/codecs.h"
#include "cli/media/library.h"
#include "cli/media/pixels.h"

// clang-format off
#define FUNCTIONS(X) \
    X(tjDecompress2) X(tjDestroy) X(tjGetErrorStr2) X(tjInitDecompress)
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
    MARKER_APP0 = 0xe0,
    MARKER_APP1 = 0xe1,
    FILL = 0xff, // starts a marker, and may be repeated
};

// A scan of a few bytes can make the decoder visit every pixel.
enum { MAX_SCANS = 100 };
static const int64_t MAX_SCANNED_PIXELS = INT64_C(1) << 32;

// A marker and its data, as offsets in the file. The coded pixels lie between segments.
typedef struct Segment {
    int marker;
    size_t start;
    size_t data;
    size_t end;
} Segment;

static bool is_restart(int marker) { return marker >= MARKER_RST0 && marker < MARKER_SOI; }

// False after the last one, or if the file is cut short.
static bool next_segment(Span file, Segment *segment) {
    size_t at = segment->end;
    const uint8_t *found;
    while (segment->marker != MARKER_EOI &&
           (found = memchr(file.data + at, FILL, file.size - at))) {
        at = (size_t)(found + 1 - file.data);
        int marker = (int)span_number(file, at, 1, true);
        if (marker >= MARKER_SOF0 && marker != FILL) {
            bool has_data = marker < MARKER_RST0 || marker > MARKER_EOI;
            size_t size = has_data ? span_number(file, at + 1, 2, true) : 0;
            *segment = (Segment){marker, at - 1, at + 1 + (size < 2 ? size : 2), at + 1 + size};
            return segment->end <= file.size;
        }
    }
    return false;
}

// What TurboJPEG does not tell, or only after the work.
typedef struct Outline {
    int64_t height;
    int64_t width;
    int components;
    bool is_progressive;
    int64_t scans;
    Span exif;
} Outline;

// False if the file ends before its last marker.
static bool read_outline(Span file, Outline *outline) {
    Segment segment = {0};
    while (next_segment(file, &segment)) {
        int marker = segment.marker;
        Span data = {file.data + segment.data, segment.end - segment.data};
        bool is_frame = marker <= MARKER_SOF15 && marker != MARKER_DHT && marker != MARKER_DAC;
        if (is_frame && !outline->components) {
            outline->height = span_number(data, 1, 2, true);
            outline->width = span_number(data, 3, 2, true);
            outline->components = (int)span_number(data, 5, 1, true);
            outline->is_progressive = marker % 4 == 2;
        }
        if (marker == MARKER_APP1 && !outline->exif.data && span_has(data, 0, "Exif\0\0", 6)) {
            outline->exif = (Span){data.data + 6, data.size - 6};
        }
        outline->scans += marker == MARKER_SOS;
    }
    return segment.marker == MARKER_EOI;
}

static bool check_scans(const Outline *outline, Media *media) {
    int64_t most = MAX_SCANNED_PIXELS / (outline->height * outline->width);
    most = most < MAX_SCANS ? most : MAX_SCANS;
    return outline->scans <= most ||
           media_fail(media, "it has %" PRId64 " scans, but the limit at its size is %" PRId64,
                      outline->scans, most);
}

// These two and the `mend` functions give false if there was nothing to change.
static bool replace(uint8_t *to, const void *from, size_t size) {
    bool differs = memcmp(to, from, size) != 0;
    memcpy(to, from, size);
    return differs;
}

static bool fill(uint8_t *bytes, size_t start, size_t end) {
    memset(bytes + start, FILL, end - start);
    return start < end;
}

static bool precedes_pixels(int marker) { return marker == MARKER_SOS || is_restart(marker); }

static size_t find_trailing_zeros(const uint8_t *bytes, size_t start, size_t end) {
    // The zero after FILL says that it is no marker.
    while (end > start && !bytes[end - 1] && bytes[end - 2] != FILL) {
        end--;
    }
    return end;
}

// Zeros between segments, or too few stray bytes to be a lost one; a wrong JFIF version; and
// parameters that only a progressive scan has.
static bool mend_headers(uint8_t *bytes, size_t size, const Outline *outline) {
    enum { SMALLEST_SEGMENT = 4 };
    static const uint8_t WHOLE_SCAN[] = {0, 63, 0};
    Span file = {bytes, size};
    bool changes = false;
    for (Segment last = {0}, next = {0}; next_segment(file, &next); last = next) {
        if (!precedes_pixels(last.marker)) {
            size_t padding = next.start - last.end < SMALLEST_SEGMENT
                                 ? last.end
                                 : find_trailing_zeros(bytes, last.end, next.start);
            changes |= fill(bytes, padding, next.start);
        }
        size_t version = next.data + sizeof "JFIF";
        if (next.marker == MARKER_APP0 && version < next.end &&
            span_has(file, next.data, "JFIF", sizeof "JFIF")) {
            changes |= replace(bytes + version, "\1", 1);
        }
        if (next.marker == MARKER_SOS && !outline->is_progressive &&
            next.end - next.data > sizeof WHOLE_SCAN) {
            changes |= replace(bytes + next.end - sizeof WHOLE_SCAN, WHOLE_SCAN, sizeof WHOLE_SCAN);
        }
    }
    return changes;
}

// Zeros after coded pixels. This comes last, because the pixels themselves can end with some.
static bool mend_scans(uint8_t *bytes, size_t size) {
    bool changes = false;
    for (Segment last = {0}, next = {0}; next_segment((Span){bytes, size}, &next); last = next) {
        if (precedes_pixels(last.marker)) {
            changes |= fill(bytes, find_trailing_zeros(bytes, last.end, next.start), next.start);
        }
    }
    return changes;
}

// Gives false for a warning too, since pixels may have been made up. The reason becomes the
// media's warning.
static bool decompress(Span file, int format, Media *media) {
    tjhandle decoder = lib.tjInitDecompress();
    if (!decoder) {
        return media_fail_for_memory(media);
    }
    bool done = lib.tjDecompress2(decoder, file.data, file.size, media->data, (int)media->dims[1],
                                  0, (int)media->dims[0], format, TJFLAG_STOPONWARNING) == 0;
    if (!done) {
        snprintf(media->warning, sizeof media->warning, "%s", lib.tjGetErrorStr2(decoder));
    }
    lib.tjDestroy(decoder);
    return done;
}

// Some phones and webcams write harmless faults into every file. They are mended in a copy, because
// libjpeg reports only its first warning, and to pass over that would hide any damage.
static bool decompress_mended(Span file, const Outline *outline, int format, Media *media) {
    uint8_t *bytes = malloc(file.size);
    if (!bytes) {
        return media_fail_for_memory(media);
    }
    Span copy = {memcpy(bytes, file.data, file.size), file.size};
    bool done = (mend_headers(bytes, copy.size, outline) && decompress(copy, format, media)) ||
                (mend_scans(bytes, copy.size) && decompress(copy, format, media));
    free(bytes);
    return done || media_fail(media, "a damaged or unsupported JPEG file: %s", media->warning);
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
        !(decompress(file, format, media) || decompress_mended(file, &outline, format, media))) {
        return false;
    }
    if (format == TJPF_CMYK) {
        convert_cmyk(media);
    }
    return picture_turn_upright(media, outline.exif);
}
