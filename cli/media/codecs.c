#include "cli/media/codecs.h"

Decoder *find_decoder(Span start) {
    bool is_riff = span_has(start, 0, "RIFF", 4) || span_has(start, 0, "RIFX", 4);
    return span_has(start, 0, "\x89PNG", 4)           ? decode_png
           : span_has(start, 0, "\xff\xd8\xff", 3)    ? decode_jpeg
           : is_riff && span_has(start, 8, "WAVE", 4) ? decode_wav
           : span_has(start, 0, "fLaC", 4)            ? decode_flac
                                                      : NULL;
}
