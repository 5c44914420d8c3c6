// The parts of a file's path.
#pragma once

#include <string.h>

// Counts the last slash too, and is 0 for a bare name.
static inline size_t path_folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash + 1 - path) : 0;
}
