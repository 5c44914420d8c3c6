// --results, and saving results under their names.
#pragma once

#include "cli/session.h"

bool results_parse(Session *session, const char *text);
void results_release(Options *options);

// Writes the file that -o names.
bool results_save(Session *session, tl_value *result);
