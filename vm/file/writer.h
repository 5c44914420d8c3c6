// Writes a file whole or not at all. Numbers are little-endian.
#pragma once

#include "vm/core/text.h"

// Collects a file's contents under a temporary name, which `writer_finish` renames. A replaced file
// keeps its permissions, a symbolic link is followed, and a device or pipe is written to at the
// end. The first failure is reported and sets `failed`.
typedef struct Writer {
    Context *context;
    const char *path; // NULL for a writer to memory
    bool failed;
    Text pending; // the contents that have not been written out
    uint64_t pending_offset;
    Text target; // the path after symbolic links
    Text temporary;
    int descriptor; // of the temporary file, or -1
} Writer;

// Keeps the contents in `pending`, for the caller to take before `writer_finish`.
Writer writer_to_memory(Context *context);

// Finish the writer either way.
bool writer_open(Writer *writer, Context *context, const char *path);

// Puts the file in place if `is_complete` and nothing failed. Otherwise it leaves no trace, and
// returns false.
bool writer_finish(Writer *writer, bool is_complete);

static inline uint64_t writer_size(const Writer *writer) {
    return writer->pending_offset + writer->pending.size;
}

bool writer_put(Writer *writer, const void *bytes, size_t size);
bool writer_number(Writer *writer, uint64_t number, size_t size);

// Replaces bytes that were put earlier.
bool writer_patch(Writer *writer, uint64_t offset, const void *bytes, size_t size);

// Writes a file through a Writer.
bool file_write(Context *context, const char *path, const void *bytes, size_t size);
