// Writes a file whole or not at all. Numbers are little-endian.
#pragma once

#include "vm/core/text.h"

typedef enum WriterStage {
    WRITER_HOLDS_NO_FILE, // it writes to memory, a pipe or a device, or could not be opened
    WRITER_HOLDS_TEMPORARY,
    WRITER_HAS_CREATED,
    WRITER_HAS_REPLACED,
} WriterStage;

// Collects a file's contents under a temporary name, which `writer_finish` syncs and renames. A
// replaced file keeps its permissions, a symbolic link is followed, and a device or pipe is written
// to at the end. The first failure is reported and sets `failed`.
typedef struct Writer {
    Context *context;
    const char *path; // NULL for a writer to memory
    Text pending;     // the contents that have not been written out
    uint64_t pending_offset;
    Text target; // the path after symbolic links
    Text folder; // the target's
    Text temporary;
    Text backup;    // the replaced file's name while it may have to come back
    int descriptor; // of the temporary file, or -1
    WriterStage stage;
    bool is_descriptor; // the target stands for a file that is open already
    bool has_backup;
    bool failed;
} Writer;

// Keeps the contents in `pending`, for the caller to take before `writer_finish`.
Writer writer_to_memory(Context *context);

// Finish the writer either way.
bool writer_open(Writer *writer, Context *context, const char *path);

// Puts the file in place if `is_complete` and nothing failed. Otherwise it leaves no trace, and
// returns false.
bool writer_finish(Writer *writer, bool is_complete);

// The same for files that belong together: all are put in place, in this order, or none.
bool writers_finish(Writer *writers, size_t count, bool is_complete);

// Whether two open writers would put their files in one place.
bool writers_collide(const Writer *a, const Writer *b);

static inline uint64_t writer_size(const Writer *writer) {
    return writer->pending_offset + writer->pending.size;
}

bool writer_put(Writer *writer, const void *bytes, size_t size);
bool writer_number(Writer *writer, uint64_t number, size_t size);

// Replaces bytes that were put earlier.
bool writer_patch(Writer *writer, uint64_t offset, const void *bytes, size_t size);

// Writes a file through a Writer.
bool file_write(Context *context, const char *path, const void *bytes, size_t size);
