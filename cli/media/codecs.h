// PNG, JPEG, WAV and FLAC files, in memory.
#pragma once

#include "cli/media/media.h"

// Fills a Media that has only its memory limit. Free its data either way.
typedef bool Decoder(Span file, Media *media);

enum { SIGNATURE_SIZE = 12 };

// The decoder of a file that starts so, or NULL.
Decoder *find_decoder(Span start);

Decoder decode_png, decode_jpeg, decode_wav, decode_flac;

// These may give a file for `free`, either way. A recording is float32 or int16.
bool encode_png(Media *picture, Span *out_file);
bool encode_wav(Media *recording, Span *out_file);
