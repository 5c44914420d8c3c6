// libpng's simplified API only writes here. In reading, it applies gamma, and Debian 12's scrambles
// an interlaced picture of 16 bits.
#include <png.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/media/codecs.h"
#include "cli/media/library.h"
#include "cli/media/pixels.h"

// clang-format off
#define FUNCTIONS(X) \
    X(png_create_info_struct) X(png_create_read_struct) X(png_destroy_read_struct) X(png_error) \
    X(png_get_color_type) X(png_get_eXIf_1) X(png_get_error_ptr) X(png_get_image_height) \
    X(png_get_image_width) X(png_get_io_ptr) X(png_get_rowbytes) X(png_get_valid) \
    X(png_image_write_to_memory) X(png_longjmp) X(png_read_end) X(png_read_info) X(png_read_row) \
    X(png_read_update_info) X(png_set_crc_action) X(png_set_expand) X(png_set_interlace_handling) \
    X(png_set_keep_unknown_chunks) X(png_set_longjmp_fn) X(png_set_read_fn) X(png_set_strip_16) \
    X(png_set_user_limits) X(png_set_chunk_malloc_max)
// clang-format on

static struct { FUNCTIONS(IMPORT_MEMBER) } lib;

static bool open_library(Media *media) {
    static const Import IMPORTS[] = {FUNCTIONS(IMPORT_ROW){NULL}};
    return library_open(media, "libpng16.so.16", "libpng16-16", IMPORTS);
}

static void on_error(png_structp png, const char *message) {
    media_report(lib.png_get_error_ptr(png), "a damaged PNG file: %s", message);
    lib.png_longjmp(png, 1);
}

// libpng only warns of a wrong checksum that it meets after the last row.
static void on_warning(png_structp png, const char *message) {
    if (strstr(message, "incorrect data check")) {
        on_error(png, message);
    }
    Media *picture = lib.png_get_error_ptr(png);
    snprintf(picture->warning, sizeof picture->warning, "%s", message);
}

static void read_bytes(png_structp png, png_bytep to, size_t size) {
    Span *rest = lib.png_get_io_ptr(png);
    if (size > rest->size) {
        lib.png_error(png, "it is cut short");
    }
    memcpy(to, rest->data, size);
    *rest = (Span){rest->data + size, rest->size - size};
}

static bool read_picture(png_structp png, png_infop info, Media *picture) {
    size_t file_size = ((const Span *)lib.png_get_io_ptr(png))->size;
    // Texts and colour profiles are not even inflated.
    lib.png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    lib.png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    lib.png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
    lib.png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    lib.png_set_chunk_malloc_max(png, file_size);
    lib.png_read_info(png, info);
    int type = lib.png_get_color_type(png, info);
    bool has_alpha = type & PNG_COLOR_MASK_ALPHA || lib.png_get_valid(png, info, PNG_INFO_tRNS);
    int channels = (type & PNG_COLOR_MASK_COLOR ? 3 : 1) + has_alpha;
    if (!media_allocate_picture(picture, lib.png_get_image_height(png, info),
                                lib.png_get_image_width(png, info), channels)) {
        return false;
    }
    lib.png_set_expand(png);
    lib.png_set_strip_16(png);
    int passes = lib.png_set_interlace_handling(png);
    lib.png_read_update_info(png, info);
    int64_t row_size = picture->dims[1] * channels;
    if ((int64_t)lib.png_get_rowbytes(png, info) != row_size) {
        lib.png_error(png, "its transparency does not suit its colours");
    }
    for (int64_t row = 0; row < passes * picture->dims[0]; row++) {
        lib.png_read_row(png, (png_bytep)picture->data + row % picture->dims[0] * row_size, NULL);
    }
    lib.png_read_end(png, info);
    png_bytep exif = NULL;
    png_uint_32 exif_size = 0;
    lib.png_get_eXIf_1(png, info, &exif_size, &exif);
    return picture_turn_upright(picture, (Span){exif, exif_size});
}

static bool catch_errors(png_structp png, png_infop info, Media *picture) {
    if (setjmp(*lib.png_set_longjmp_fn(png, longjmp, sizeof(jmp_buf)))) {
        return false;
    }
    return read_picture(png, info, picture);
}

bool decode_png(Span file, Media *media) {
    if (!open_library(media)) {
        return false;
    }
    png_structp png =
        lib.png_create_read_struct(PNG_LIBPNG_VER_STRING, media, on_error, on_warning);
    png_infop info = lib.png_create_info_struct(png);
    lib.png_set_read_fn(png, &file, read_bytes);
    bool done = info ? catch_errors(png, info, media) : media_fail_for_memory(media);
    lib.png_destroy_read_struct(&png, &info, NULL);
    return done;
}

bool encode_png(Media *picture, Span *out_file) {
    static const png_uint_32 FORMATS[] = {PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB,
                                          PNG_FORMAT_RGBA};
    if (!open_library(picture)) {
        return false;
    }
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .height = (png_uint_32)picture->dims[0],
                       .width = (png_uint_32)picture->dims[1],
                       .format = FORMATS[picture->dims[2] - 1]};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    uint8_t *bytes = malloc(size);
    bool done =
        bytes ? lib.png_image_write_to_memory(&image, bytes, &size, 0, picture->data, 0, NULL) ||
                    media_fail(picture, "%s", image.message)
              : media_fail_for_memory(picture);
    *out_file = (Span){bytes, size};
    return done;
}
