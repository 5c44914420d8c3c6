// Rearranges the pixels of a decoded picture.
#pragma once

#include "cli/media/media.h"

// Turns and mirrors the picture as its EXIF data says. Like viewers, it passes over damaged data.
bool picture_turn_upright(Media *picture, Span exif);

// Whether the picture can have so many channels without losing its colour.
bool picture_can_have_channels(const Media *picture, int64_t channels);

bool picture_has_transparency(const Media *picture);

// Repeats grey as red, green and blue, and drops alpha or adds an opaque one.
bool picture_set_channels(Media *picture, int channels);
