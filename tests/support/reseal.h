// Gives altered bytecode the size and checksum that it should have, so that tests and fuzzers reach
// what lies behind those checks.
#pragma once

#include <string.h>

#include "vm/tbc/format.h"

static inline void tbc_reseal(void *bytes, size_t size) {
    TbcHeader header;
    if (size >= sizeof header) {
        memcpy(&header, bytes, sizeof header);
        header.body_size = size - sizeof header;
        header.checksum = XXH3_64bits((char *)bytes + sizeof header, header.body_size);
        memcpy(bytes, &header, sizeof header);
    }
}
