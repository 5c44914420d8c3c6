// Reads pictures and recordings from files.
#pragma once

#include "cli/media/media.h"
#include "cli/session.h"

// Whether this is a regular file that starts as a picture or a recording does.
bool is_media_file(const char *path);

// Adds to the error for a file that turned out to hold no tensors, if its name promises media.
void note_media_formats(const char *path);

// Notes a recording's rate in the session. Free the data either way.
bool media_load(Session *session, const char *path, Media *out_media);

// Prints the media's error, unless `done`.
bool media_succeeded(Session *session, const char *path, const Media *media, bool done);

// Moves the data into a tensor.
bool media_to_tensor(Session *session, Media *media, tl_value **out_tensor);

// The sample rate that the session's program states as a property, or 0.
bool find_stated_rate(Session *session, int *out_rate);

// The whole number in a tensor of one element, or 0.
int64_t value_as_rate(Session *session, tl_value *value);
