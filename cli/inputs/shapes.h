// The option --shape NAME=1x3x224x224.
#pragma once

#include "cli/session.h"

// Adds it to the session's options, and to its VM's settings.
bool shapes_parse(Session *session, const char *text);

// NULL if the input has not been given one.
const tl_shape *shapes_find(const Session *session, const char *name);

void shapes_release(Options *options);
