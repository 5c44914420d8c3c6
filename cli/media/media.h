// A decoded picture or recording, and what the codecs share. They work in memory and print nothing.
#pragma once

#include "include/tvmlite.h"

enum { MAX_SIDE = 1000000, MAX_PIXELS = 1 << 28, MAX_SAMPLES = 1 << 29 };

typedef struct Span {
    const uint8_t *data;
    size_t size;
} Span;

typedef struct Media {
    tl_dtype dtype;
    int rank;        // 3 for a picture, 2 for a recording
    int64_t dims[3]; // (height, width, channels) or (samples, channels)
    void *data;      // for `free`
    int rate;        // a recording's samples in a second
    double memory_limit;
    bool lacks_memory;
    char error[256];
    char warning[128]; // of a fault that did not stop the decoder
} Media;

static inline bool is_picture(const Media *media) { return media->rank == 3; }

// Such as "Tensor[(480, 640, 3), uint8]".
typedef struct TypeText {
    char text[400];
} TypeText;
TypeText tensor_type_text(const tl_tensor *tensor);

static inline tl_tensor media_view(const Media *media) {
    return (tl_tensor){media->dtype, media->rank, media->dims, media->data};
}

// Keeps the first error.
void media_report(Media *media, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define media_fail(media, ...) (media_report(media, __VA_ARGS__), false)
bool media_fail_for_memory(Media *media);

// These refuse what is past the limits. The memory is untouched, so that a file which only claims
// to be large costs little.
bool media_allocate_picture(Media *media, int64_t height, int64_t width, int channels);
bool media_allocate_recording(Media *media, int64_t samples, int channels);

// Past the span's end, the first is false and the second is 0.
bool span_has(Span span, size_t offset, const char *bytes, size_t size);
uint32_t span_number(Span span, size_t offset, size_t size, bool is_big_endian);
