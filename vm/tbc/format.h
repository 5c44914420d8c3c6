// What the loader and the saver of bytecode files share.
#pragma once

// Inlining lets the hash's state live on the stack.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "vm/bytecode/opcode.h"
#include "vm/tbc/tbc.h"

// As in PNG, the tail shows whether a transfer changed line endings.
#define TBC_SIGNATURE "\x89TBC"
#define TBC_MAGIC TBC_SIGNATURE "\r\n\x1a\n"

// Version 2 adds the properties and the linked sources.
enum { OLDEST_TBC_VERSION = 1, TBC_VERSION = 2 };

typedef struct TbcHeader {
    char magic[sizeof TBC_MAGIC - 1];
    uint64_t version;
    uint64_t body_size;
    uint64_t checksum; // XXH3, 64 bits, of the body
} TbcHeader;

enum ModuleFlags {
    FLAG_NAMES_ARE_HINTS = 1,
    FLAG_SOURCE_IS_LISTING = 2,
    FLAG_HAS_DEFAULTS = 4,
    FLAG_HAS_PROPERTIES = 8,
    FLAG_HAS_LINKED_SOURCES = 16,
    ALL_MODULE_FLAGS = 31,
    ALL_SOURCE_FLAGS = FLAG_NAMES_ARE_HINTS | FLAG_SOURCE_IS_LISTING,
};
enum FunctionFlags { FLAG_PUBLIC = 1, FLAG_EXTERN = 2, ALL_FUNCTION_FLAGS = 3 };
enum SiteFlags { FLAG_NAME_FOLLOWS = 1 };

// Reads the body into an empty module. It checks only what it needs in order to build the module,
// and leaves the rest to the verifier.
bool tbc_decode(Reader *body, Module *module);
