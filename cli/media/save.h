// Writes a value to the kind of file that a path's extension names.
#pragma once

#include "cli/session.h"

// Fails unless the extension is that of a tensor file, or .png or .wav.
bool check_output_format(Session *session, const char *path);

// Whole or not at all. `names` is for a tensor file's members, and may be NULL.
bool save_output(Session *session, const char *path, tl_value *value, const char *const *names);
