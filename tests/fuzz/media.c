// Fuzzes the command's readers of pictures and recordings.
#include <stdlib.h>

#include "cli/media/codecs.h"
#include "cli/media/pixels.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    Span file = {bytes, size};
    Decoder *decode = find_decoder(file);
    Media media = {.memory_limit = 1 << 20};
    bool is_read = decode && decode(file, &media);
    if (decode && !is_read && !*media.error) {
        abort();
    }
    // Copying shows the sanitizer whether the picture is as large as it says.
    if (is_read && is_picture(&media)) {
        picture_set_channels(&media, 3 + (int)(size % 2));
    }
    free(media.data);
    return 0;
}
