#include "cli/media/media.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TypeText tensor_type_text(const tl_tensor *tensor) {
    TypeText type;
    char *end = stpcpy(type.text, "Tensor[(");
    for (int axis = 0; axis < tensor->rank; axis++) {
        end += sprintf(end, "%s%" PRId64, axis ? ", " : "", tensor->dims[axis]);
    }
    sprintf(end, "), %s]", tl_dtype_name(tensor->dtype));
    return type;
}

void media_report(Media *media, const char *format, ...) {
    if (!*media->error) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(media->error, sizeof media->error, format, arguments);
        va_end(arguments);
    }
}

bool media_fail_for_memory(Media *media) {
    media->lacks_memory = true;
    return media_fail(media, "out of memory");
}

static bool allocate(Media *media, int64_t count) {
    size_t size = (size_t)count * tl_dtype_size(media->dtype);
    if ((double)size > media->memory_limit) {
        media->lacks_memory = true;
        return media_fail(media, "it needs %zu bytes, which is over the memory limit of %.0f", size,
                          media->memory_limit);
    }
    media->data = calloc(size ? size : 1, 1);
    return media->data || media_fail_for_memory(media);
}

bool media_allocate_picture(Media *media, int64_t height, int64_t width, int channels) {
    if (height > MAX_SIDE || width > MAX_SIDE || height * width > MAX_PIXELS) {
        return media_fail(media,
                          "it declares %" PRId64 " by %" PRId64
                          " pixels, but the limit is %d in all, and %d on a side",
                          width, height, MAX_PIXELS, MAX_SIDE);
    }
    media->dtype = TL_UINT8;
    media->rank = 3;
    media->dims[0] = height;
    media->dims[1] = width;
    media->dims[2] = channels;
    return allocate(media, height * width * channels);
}

bool media_allocate_recording(Media *media, int64_t samples, int channels) {
    if (samples > MAX_SAMPLES / channels) {
        return media_fail(
            media, "it declares %" PRId64 " samples in each channel, but the limit is %d in all",
            samples, MAX_SAMPLES);
    }
    media->dtype = TL_FLOAT32;
    media->rank = 2;
    media->dims[0] = samples;
    media->dims[1] = channels;
    return allocate(media, samples * channels);
}

static bool span_reaches(Span span, size_t offset, size_t size) {
    return offset <= span.size && size <= span.size - offset;
}

bool span_has(Span span, size_t offset, const char *bytes, size_t size) {
    return span_reaches(span, offset, size) && memcmp(span.data + offset, bytes, size) == 0;
}

uint32_t span_number(Span span, size_t offset, size_t size, bool is_big_endian) {
    uint32_t number = 0;
    for (size_t i = 0; i < size && span_reaches(span, offset, size); i++) {
        number = number << 8 | span.data[offset + (is_big_endian ? i : size - 1 - i)];
    }
    return number;
}
