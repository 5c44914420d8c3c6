// Helpers for loops that move elements of any size.
#pragma once

#include <stdint.h>
#include <string.h>

#include "vm/core/processor.h"

// memcpy of at least one byte, without a call for short runs.
ALWAYS_INLINE void copy_run(char *to, const char *from, int64_t size) {
    if (__builtin_constant_p(size) || size > 32) {
        memcpy(to, from, (size_t)size);
    } else if (size >= 16) {
        memcpy(to, from, 16);
        memcpy(to + size - 16, from + size - 16, 16);
    } else if (size >= 8) {
        memcpy(to, from, 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else if (size >= 4) {
        memcpy(to, from, 4);
        memcpy(to + size - 4, from + size - 4, 4);
    } else {
        to[0] = from[0];
        to[size / 2] = from[size / 2];
        to[size - 1] = from[size - 1];
    }
}

// Calls an inline function whose last argument is a size, as a constant if that is an element's.
#define SPECIALISE_BY_SIZE(size, function, ...)                                                    \
    ((size) == 4   ? function(__VA_ARGS__, 4)                                                      \
     : (size) == 8 ? function(__VA_ARGS__, 8)                                                      \
     : (size) == 1 ? function(__VA_ARGS__, 1)                                                      \
     : (size) == 2 ? function(__VA_ARGS__, 2)                                                      \
                   : function(__VA_ARGS__, size))

// The same for a size that is 1, 2, 4 or 8.
#define SPECIALISE_BY_ELEMENT(size, function, ...)                                                 \
    ((size) == 4   ? function(__VA_ARGS__, 4)                                                      \
     : (size) == 8 ? function(__VA_ARGS__, 8)                                                      \
     : (size) == 1 ? function(__VA_ARGS__, 1)                                                      \
                   : function(__VA_ARGS__, 2))
