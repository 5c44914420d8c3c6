// A context, and an empty working folder.
#pragma once

#include "vm/core/context.h"

extern Context context;

// Closing fails the test if any memory is left.
void fixture_open(void);
void fixture_close(void);

// The whole file, for `heap_free`.
char *read_file(const char *path, size_t *out_size);

int count_files(void);
void expect_failure(StatusCode code, const char *mentions);
