// A bounded reader that all binary formats share. Numbers are little-endian.
//
// Nothing is mapped into memory, so a file that shrinks while it is read is an error, not a SIGBUS.
#pragma once

#include "vm/core/text.h"

typedef struct Bytes {
    const unsigned char *data;
    size_t size;
} Bytes;

// Reads the rest of an open stream, which errors call `name`, into a heap block with a zero byte
// after its `*out_size`.
char *file_read_stream(Context *context, int descriptor, const char *name, size_t *out_size);

typedef struct Reader Reader;

// Copies bytes that are within the reader's size, or fails the reader.
typedef bool ReaderFetch(Reader *reader, uint64_t offset, void *to, size_t size);

// A cursor over a known number of bytes. The first failure is reported and sets `failed`, after
// which reading gives zeros, so a parser need only check before it relies on what it read.
struct Reader {
    Context *context;
    const char *name; // what errors call it; not copied
    StatusCode blame; // for bad contents; STATUS_INPUT at first
    bool failed;
    uint64_t size;
    uint64_t position;
    Bytes window; // the part that is in memory
    uint64_t window_offset;
    ReaderFetch *fetch; // for the rest
    void *source;       // the fetcher's own
    int descriptor;
    unsigned char *buffer;
};

Reader reader_of_bytes(Context *context, const char *name, const void *bytes, size_t size);

// A regular file is read piece by piece, and a pipe whole. Close the reader either way.
bool reader_open(Reader *reader, Context *context, const char *path);

// The same for a path that another file gives: a pipe or a device could keep it waiting for ever.
bool reader_open_regular(Reader *reader, Context *context, const char *path);

// Reads through `fetch`, which is asked for bytes in order unless the position is moved.
bool reader_open_source(Reader *reader, Context *context, const char *name, uint64_t size,
                        ReaderFetch *fetch, void *source);

void reader_close(Reader *reader);

// Fails with the reader's name in front, unless it has failed already:
// reader_fail(reader, "has no header").
#define reader_fail(reader, ...) (reader_report(reader, __VA_ARGS__), false)
void reader_report(Reader *reader, const char *format, ...) PRINTF_LIKE(2);

static inline uint64_t reader_left(const Reader *reader) { return reader->size - reader->position; }

// Fails unless so many items are left. Call it before allocating for a count that a file states.
bool reader_expect(Reader *reader, uint64_t count, size_t item_size, const char *what);

// Fails unless nothing is left.
bool reader_expect_end(Reader *reader);

// Large reads go straight from the file to `to`, and notice a stop.
bool reader_read(Reader *reader, void *to, size_t size);

// An unsigned number of 1 to 8 bytes.
uint64_t reader_number(Reader *reader, size_t size);

// A terminated copy of the next `size` bytes, or NULL.
char *reader_string(Reader *reader, Arena *arena, uint64_t size, const char *what);

// The first few thousand bytes of a reader that has only just been opened, to recognise it by.
static inline Bytes reader_start(const Reader *reader) { return reader->window; }

bool bytes_start_with(Bytes bytes, const char *prefix);

// Fails if the reader holds what is often taken for a binary file: nothing, a Git LFS pointer, a
// web page, a pickle or a compressed file.
bool reader_refuse_lookalike(Reader *reader);
