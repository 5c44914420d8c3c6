// --link: programs and C libraries for extern functions.
#pragma once

#include "cli/session.h"

// Reads NAME=FILE, or the name of a library.
bool links_parse(Session *session, const char *text);

// Adds a link, in place of any that has the name. Copies both strings.
bool links_put(Session *session, const char *name, size_t name_length, const char *path);

// NULL if there is none.
tl_link *links_find(const Options *options, const char *name, size_t name_length);

void links_release(Options *options);
