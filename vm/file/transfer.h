// What reading and writing files share: the sizes of their pieces, and the system's errors.
#pragma once

#include <errno.h>
#include <string.h>

#include "vm/core/context.h"
#include "vm/system/system.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers cross without swapping bytes");

enum {
    BUFFER_SIZE = 16 << 10,
    TRANSFER_SIZE = 4 << 20, // between looks at whether to stop
};

static inline size_t smaller(uint64_t a, uint64_t b) { return (size_t)(a < b ? a : b); }

static inline bool fail_with_errno(Context *context, const char *verb, const char *name) {
    char buffer[128];
    return fail(context, STATUS_INPUT, "cannot %s %s: %s", verb, name,
                system_error_text(buffer, sizeof buffer));
}

// Whether a read or write that returned `result` may be followed by another.
static inline bool may_go_on(Context *context, int64_t result, const char *verb, const char *name) {
    return (result >= 0 || errno == EINTR || fail_with_errno(context, verb, name)) &&
           context_poll(context);
}
