#include <inttypes.h>
#include <sndfile.h>
#include <stdlib.h>
#include <string.h>

#include "cli/media/codecs.h"
#include "cli/media/library.h"

// clang-format off
#define FUNCTIONS(X) \
    X(sf_close) X(sf_command) X(sf_error) X(sf_open_virtual) X(sf_readf_float) X(sf_seek) \
    X(sf_strerror) X(sf_writef_float) X(sf_writef_short)
// clang-format on

static struct { FUNCTIONS(IMPORT_MEMBER) } lib;

static bool open_library(Media *media) {
    static const Import IMPORTS[] = {FUNCTIONS(IMPORT_ROW){NULL}};
    return library_open(media, "libsndfile.so.1", "libsndfile1", IMPORTS);
}

// A file in memory, for libsndfile.
typedef struct Buffer {
    uint8_t *bytes;
    sf_count_t size;
    sf_count_t capacity;
    sf_count_t position;
} Buffer;

static sf_count_t buffer_size(void *buffer) { return ((Buffer *)buffer)->size; }
static sf_count_t buffer_tell(void *buffer) { return ((Buffer *)buffer)->position; }

static sf_count_t buffer_seek(sf_count_t offset, int whence, void *user) {
    Buffer *buffer = user;
    sf_count_t base = whence == SF_SEEK_END   ? buffer->size
                      : whence == SF_SEEK_CUR ? buffer->position
                                              : 0;
    if (offset < -base || offset > SF_COUNT_MAX - base) {
        return -1;
    }
    return buffer->position = base + offset;
}

static sf_count_t buffer_read(void *to, sf_count_t size, void *user) {
    Buffer *buffer = user;
    size = size < buffer->size - buffer->position ? size : buffer->size - buffer->position;
    if (size <= 0) {
        return 0;
    }
    memcpy(to, buffer->bytes + buffer->position, (size_t)size);
    buffer->position += size;
    return size;
}

static sf_count_t buffer_write(const void *from, sf_count_t size, void *user) {
    Buffer *buffer = user;
    if (size > buffer->capacity - buffer->position) {
        return 0;
    }
    memcpy(buffer->bytes + buffer->position, from, (size_t)size);
    buffer->position += size;
    buffer->size = buffer->position > buffer->size ? buffer->position : buffer->size;
    return size;
}

static SNDFILE *open_buffer(Buffer *buffer, int mode, SF_INFO *info) {
    SF_VIRTUAL_IO calls = {buffer_size, buffer_seek, buffer_read, buffer_write, buffer_tell};
    return lib.sf_open_virtual(&calls, mode, info, buffer);
}

// A FLAC file that was written to a pipe does not state its length. This stops past the limit.
static int64_t count_samples(SNDFILE *sound, int channels) {
    enum { BLOCK = 4096 };
    float block[BLOCK];
    int64_t total = 0;
    int64_t count;
    do {
        count = lib.sf_readf_float(sound, block, BLOCK / channels);
        total += count;
    } while (count > 0 && !lib.sf_error(sound) && total <= MAX_SAMPLES / channels);
    return total;
}

static bool check_sound(SNDFILE *sound, const char *format, Media *media) {
    return !lib.sf_error(sound) ||
           media_fail(media, "a damaged %s file: %s", format, lib.sf_strerror(sound));
}

static bool read_samples(SNDFILE *sound, const SF_INFO *info, const char *format, Media *media) {
    bool is_streamed = info->frames == SF_COUNT_MAX;
    int64_t length = is_streamed ? count_samples(sound, info->channels) : info->frames;
    if (!check_sound(sound, format, media) ||
        !media_allocate_recording(media, length, info->channels)) {
        return false;
    }
    media->rate = info->samplerate;
    bool is_at_start = !is_streamed || lib.sf_seek(sound, 0, SF_SEEK_SET) == 0;
    int64_t count = is_at_start ? lib.sf_readf_float(sound, media->data, length) : 0;
    return check_sound(sound, format, media) &&
           (count == length ||
            media_fail(media, "a damaged %s file: it ends after %" PRId64 " of %" PRId64 " samples",
                       format, count, length));
}

static bool decode(Span file, const char *format, Media *media) {
    if (!open_library(media)) {
        return false;
    }
    Buffer buffer = {(uint8_t *)file.data, (sf_count_t)file.size};
    SF_INFO info = {0};
    SNDFILE *sound = open_buffer(&buffer, SFM_READ, &info);
    bool done = sound ? read_samples(sound, &info, format, media)
                      : media_fail(media, "a damaged or unsupported %s file: %s", format,
                                   lib.sf_strerror(NULL));
    if (sound) {
        lib.sf_close(sound);
    }
    return done;
}

// No checksum covers the length in the header, and libsndfile stops there. In a copy that states
// none, there must be no sample at that position.
static bool check_flac_ends(Span file, Media *media) {
    enum { LENGTH_AT = 21, LENGTH_SIZE = 5, MAX_CHANNELS = 8 }; // from the first byte's low half
    uint8_t *copy = malloc(file.size); // which has a whole header, as it was decoded
    if (!copy) {
        return media_fail_for_memory(media);
    }
    memcpy(copy, file.data, file.size);
    copy[LENGTH_AT] &= 0xf0;
    memset(copy + LENGTH_AT + 1, 0, LENGTH_SIZE - 1);
    Buffer buffer = {copy, (sf_count_t)file.size};
    SNDFILE *sound = open_buffer(&buffer, SFM_READ, &(SF_INFO){0});
    int64_t length = media->dims[0];
    bool has_more = sound && lib.sf_seek(sound, length, SF_SEEK_SET) == length &&
                    lib.sf_readf_float(sound, (float[MAX_CHANNELS]){0}, 1) == 1;
    if (sound) {
        lib.sf_close(sound);
    }
    free(copy);
    return !has_more || media_fail(media,
                                   "a damaged FLAC file: it has more than the %" PRId64
                                   " samples that it declares",
                                   length);
}

bool decode_flac(Span file, Media *media) {
    return decode(file, "FLAC", media) && check_flac_ends(file, media);
}

// What FFmpeg, arecord, and SoX and eSpeak declare when they write to a pipe. SoX rounds its size
// down to whole frames.
static bool means_unknown(size_t size) {
    enum { SOX_SIZE = 0x7ffff000, LARGEST_FRAME = 4096 };
    return size == 0xffffffff || size == 0x80000000 ||
           (size <= SOX_SIZE && size > SOX_SIZE - LARGEST_FRAME);
}

// libsndfile takes a file that is cut short for a shorter recording, and one whose header was never
// completed for an empty one.
bool decode_wav(Span file, Media *media) {
    enum { HEADER_SIZE = 8 };
    bool is_big_endian = span_has(file, 0, "RIFX", 4);
    for (size_t at = SIGNATURE_SIZE; at + HEADER_SIZE <= file.size;) {
        size_t size = span_number(file, at + 4, 4, is_big_endian);
        size_t left = file.size - at - HEADER_SIZE;
        if (span_has(file, at, "data", 4)) {
            return (size <= left && (size || !left)) || means_unknown(size)
                       ? decode(file, "WAV", media)
                       : media_fail(media,
                                    "a damaged WAV file: it declares %zu bytes of samples, but "
                                    "has %zu",
                                    size, left);
        }
        at += HEADER_SIZE + size + size % 2;
    }
    return media_fail(media, "a damaged WAV file: it ends before its samples");
}

static bool write_samples(Media *recording, Buffer *buffer) {
    bool is_float = recording->dtype == TL_FLOAT32;
    SF_INFO info = {.samplerate = recording->rate,
                    .channels = (int)recording->dims[1],
                    .format = SF_FORMAT_WAV | (is_float ? SF_FORMAT_FLOAT : SF_FORMAT_PCM_16)};
    SNDFILE *sound = open_buffer(buffer, SFM_WRITE, &info);
    if (!sound) {
        return media_fail(recording, "%s", lib.sf_strerror(NULL));
    }
    // It holds the time, so no two runs would write the same file.
    lib.sf_command(sound, SFC_SET_ADD_PEAK_CHUNK, NULL, SF_FALSE);
    int64_t samples = recording->dims[0];
    int64_t count = is_float ? lib.sf_writef_float(sound, recording->data, samples)
                             : lib.sf_writef_short(sound, recording->data, samples);
    return (lib.sf_close(sound) == 0 && count == samples) ||
           media_fail(recording, "libsndfile wrote %" PRId64 " of %" PRId64 " samples", count,
                      samples);
}

bool encode_wav(Media *recording, Span *out_file) {
    enum { HEADER_ROOM = 1 << 16 };
    if (!open_library(recording)) {
        return false;
    }
    size_t capacity = HEADER_ROOM + (size_t)(recording->dims[0] * recording->dims[1]) *
                                        tl_dtype_size(recording->dtype);
    Buffer buffer = {calloc(capacity, 1), .capacity = (sf_count_t)capacity};
    bool done = buffer.bytes ? write_samples(recording, &buffer) : media_fail_for_memory(recording);
    *out_file = (Span){buffer.bytes, (size_t)buffer.size};
    return done;
}
