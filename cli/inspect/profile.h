// --profile: time by operator and by source line, as tables or as a trace for Perfetto.
#pragma once

#include "cli/session.h"

typedef struct Profile Profile;

// With a path, the steps go to that file. Without, they are summed for the tables.
Profile *profile_open(Session *session, const char *path);

// An observer's answer: NULL, or why the run must stop.
const char *profile_add(Profile *profile, const tl_step *step);

// Prints the tables, as means over `call_count` calls, or writes the file. Frees the profile.
bool profile_close(Session *session, Profile *profile, size_t call_count);
