#include "vm/core/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "vm/core/thread_pool.h"

enum {
    BUFFER_SIZE = 16 << 10,
    HUGE_PAGE = 2 << 20,
    TRANSFER_SIZE = 4 << 20, // between looks at whether to stop
    MAX_LINKS = 40,
};

static size_t smaller(uint64_t a, uint64_t b) { return (size_t)(a < b ? a : b); }

static bool fail_with_errno(Context *context, const char *verb, const char *name) {
    char buffer[128];
    return fail(context, STATUS_INPUT, "cannot %s %s: %s", verb, name,
                strerror_r(errno, buffer, sizeof buffer));
}

// Whether a read or write that returned `result` may be followed by another.
static bool may_go_on(Context *context, ssize_t result, const char *verb, const char *name) {
    return (result >= 0 || errno == EINTR || fail_with_errno(context, verb, name)) &&
           context_poll(context);
}

char *file_read_stream(Context *context, int descriptor, const char *name, size_t *out_size) {
    struct stat file;
    bool has_size = fstat(descriptor, &file) == 0 && S_ISREG(file.st_mode);
    Text text = {.context = context};
    // A byte to spare lets the read that finds the end go ahead without growing the text.
    bool going = text_reserve(&text, has_size ? (size_t)file.st_size + 1 : BUFFER_SIZE);
    for (ssize_t got = 1; going && got != 0;) {
        size_t room = smaller(text.capacity - text.size - 1, TRANSFER_SIZE);
        got = read(descriptor, text.data + text.size, room);
        text.size += got > 0 ? (size_t)got : 0;
        going = may_go_on(context, got, "read", name) && text_reserve(&text, 1);
    }
    if (!going) {
        text_release(&text);
        return NULL;
    }
    text.data[text.size] = '\0';
    *out_size = text.size;
    return text.data;
}

Reader reader_of_bytes(Context *context, const char *name, const void *bytes, size_t size) {
    return (Reader){.context = context,
                    .name = name,
                    .blame = STATUS_INPUT,
                    .size = size,
                    .window = {bytes, size},
                    .descriptor = -1};
}

enum { ENDED_EARLY = -1 };

typedef struct FileRead {
    int descriptor;
    uint64_t offset;
    char *to;
    size_t size;
    size_t lead;      // of `to` within its huge page
    atomic_int fault; // an errno, or ENDED_EARLY
} FileRead;

// An item is a huge page of the destination, so that no two threads clear the same one.
static void read_pages(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    FileRead *job = data;
    size_t done = begin ? (size_t)begin * HUGE_PAGE - job->lead : 0;
    size_t last = smaller((size_t)end * HUGE_PAGE - job->lead, job->size);
    while (done < last && !job->fault) {
        ssize_t got =
            pread(job->descriptor, job->to + done, last - done, (off_t)(job->offset + done));
        if (got > 0) {
            done += (size_t)got;
        } else if (got == 0 || errno != EINTR) {
            job->fault = got ? errno : ENDED_EARLY;
        }
    }
}

static bool fetch_from_file(Reader *reader, uint64_t offset, void *to, size_t size) {
    FileRead job = {reader->descriptor, offset, to, size, (uintptr_t)to % HUGE_PAGE};
    int64_t pages = (int64_t)((job.lead + size + HUGE_PAGE - 1) / HUGE_PAGE);
    if (size < HUGE_PAGE) {
        read_pages(&job, 0, pages, 0);
    } else if (!parallel_for(reader->context, pages, HUGE_PAGE, read_pages, &job)) {
        reader->failed = true;
    }
    if (job.fault == ENDED_EARLY) {
        return reader_fail(reader, "was truncated while it was being read");
    }
    errno = job.fault;
    reader->failed =
        reader->failed || !may_go_on(reader->context, job.fault ? -1 : 0, "read", reader->name);
    return !reader->failed;
}

static bool move_window(Reader *reader) {
    size_t size = smaller(reader_left(reader), BUFFER_SIZE);
    bool fetched = reader->fetch(reader, reader->position, reader->buffer, size);
    reader->window = (Bytes){reader->buffer, fetched ? size : 0};
    reader->window_offset = reader->position;
    return fetched;
}

static bool start_fetching(Reader *reader, uint64_t size, ReaderFetch *fetch) {
    reader->size = size;
    reader->fetch = fetch;
    reader->buffer = context_allocate(reader->context, BUFFER_SIZE);
    reader->failed = !reader->buffer || !move_window(reader);
    return !reader->failed;
}

bool reader_open_source(Reader *reader, Context *context, const char *name, uint64_t size,
                        ReaderFetch *fetch, void *source) {
    *reader = reader_of_bytes(context, name, NULL, 0);
    reader->source = source;
    return start_fetching(reader, size, fetch);
}

bool reader_open(Reader *reader, Context *context, const char *path) {
    *reader = reader_of_bytes(context, path, NULL, 0);
    reader->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat file;
    if (reader->descriptor < 0) {
        reader->failed = !fail_with_errno(context, "read", path);
    } else if (fstat(reader->descriptor, &file) == 0 && S_ISREG(file.st_mode)) {
        start_fetching(reader, (uint64_t)file.st_size, fetch_from_file);
    } else {
        size_t size = 0;
        reader->buffer = (void *)file_read_stream(context, reader->descriptor, path, &size);
        reader->size = size;
        reader->window = (Bytes){reader->buffer, size};
        reader->failed = !reader->buffer;
    }
    return !reader->failed;
}

void reader_close(Reader *reader) {
    if (reader->descriptor >= 0) {
        close(reader->descriptor);
    }
    heap_free(reader->buffer);
}

void reader_report(Reader *reader, const char *format, ...) {
    if (reader->failed) {
        return;
    }
    char message[STATUS_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    context_report(reader->context, reader->blame, "%s %s", reader->name, message);
    reader->failed = true;
}

bool reader_expect(Reader *reader, uint64_t count, size_t item_size, const char *what) {
    uint64_t size;
    if (__builtin_mul_overflow(count, item_size, &size)) {
        size = UINT64_MAX;
    }
    if (size > reader_left(reader)) {
        return reader_fail(reader,
                           "is truncated or damaged: expected %" PRIu64
                           " bytes for %s, but only %" PRIu64 " are left",
                           size, what, reader_left(reader));
    }
    return !reader->failed;
}

bool reader_expect_end(Reader *reader) {
    return reader_left(reader)
               ? reader_fail(reader, "is damaged: it holds %" PRIu64 " bytes more than it declares",
                             reader_left(reader))
               : !reader->failed;
}

// Reads as much as one source can give, and returns how much that was.
static size_t read_piece(Reader *reader, unsigned char *to, size_t size) {
    uint64_t skip = reader->position - reader->window_offset;
    if (skip < reader->window.size) {
        size = smaller(size, reader->window.size - skip);
        memcpy(to, reader->window.data + skip, size);
        return size;
    }
    if (size < BUFFER_SIZE) {
        reader->failed = !move_window(reader);
        return 0;
    }
    reader->failed = !reader->fetch(reader, reader->position, to, size);
    return size;
}

bool reader_read(Reader *reader, void *to, size_t size) {
    reader_expect(reader, size, 1, "what comes next");
    size_t most = reader->fetch == fetch_from_file ? size : TRANSFER_SIZE;
    for (size_t done = 0; done < size && !reader->failed;) {
        size_t piece = read_piece(reader, (unsigned char *)to + done, smaller(size - done, most));
        done += piece;
        reader->position += piece;
        reader->failed = reader->failed || (piece >= BUFFER_SIZE && !context_poll(reader->context));
    }
    return !reader->failed;
}

uint64_t reader_number(Reader *reader, size_t size) {
    uint64_t number = 0;
    return reader_read(reader, &number, size) ? number : 0;
}

char *reader_string(Reader *reader, Arena *arena, uint64_t size, const char *what) {
    char *string = reader_expect(reader, size, 1, what) ? arena_new(arena, size + 1, 1) : NULL;
    reader->failed = !string || !reader_read(reader, string, size);
    return reader->failed ? NULL : string;
}

bool bytes_start_with(Bytes bytes, const char *prefix) {
    size_t size = strlen(prefix);
    return bytes.size >= size && memcmp(bytes.data, prefix, size) == 0;
}

bool reader_refuse_lookalike(Reader *reader) {
    static const char PICKLE[] = "is a Python pickle, which is never loaded: save its arrays with "
                                 "numpy.savez or as .safetensors";
    static const struct {
        const char *prefix;
        const char *message;
    } LOOKALIKES[] = {
        {"version https://git-lfs",
         "is a Git LFS pointer, not the file itself: run `git lfs pull` to download it"},
        {"<", "is an HTML or XML page, probably the error page of a failed download"},
        {"\x80\x02", PICKLE},
        {"\x80\x03", PICKLE},
        {"\x80\x04", PICKLE},
        {"\x80\x05", PICKLE},
        {"\x1f\x8b", "is compressed with gzip: unpack it first"},
    };
    Bytes start = reader_start(reader);
    while (start.size && *start.data && strchr(" \t\r\n\xef\xbb\xbf", *start.data)) {
        start = (Bytes){start.data + 1, start.size - 1};
    }
    for (size_t i = 0; i < COUNT_OF(LOOKALIKES); i++) {
        if (bytes_start_with(start, LOOKALIKES[i].prefix)) {
            return reader_fail(reader, "%s", LOOKALIKES[i].message);
        }
    }
    return reader->size || reader_fail(reader, "is empty");
}

Writer writer_to_memory(Context *context) {
    Text empty = {.context = context};
    return (Writer){.context = context,
                    .pending = empty,
                    .target = empty,
                    .temporary = empty,
                    .descriptor = -1};
}

static bool check_call(Writer *writer, bool succeeded) {
    if (!succeeded && !writer->failed) {
        writer->failed = !fail_with_errno(writer->context, "write", writer->path);
    }
    return !writer->failed;
}

static size_t folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash + 1 - path) : 0;
}

// Where /dev/stdout leads. It may name a regular file, but one that the shell holds open.
static bool names_a_descriptor(const char *path) {
    Bytes bytes = {(const unsigned char *)path, strlen(path)};
    return bytes_start_with(bytes, "/proc/") || bytes_start_with(bytes, "/dev/fd/");
}

// Unlike realpath, this also follows a link to a file that does not exist yet.
static bool follow_links(Text *path) {
    char link[PATH_MAX];
    for (int i = 0; i < MAX_LINKS && !path->failed && !names_a_descriptor(path->data); i++) {
        ssize_t length = readlink(path->data, link, sizeof link);
        if (length <= 0) {
            break;
        }
        path->size = link[0] == '/' ? 0 : folder_length(path->data);
        text_append(path, link, (size_t)length);
    }
    return !path->failed;
}

static bool create_temporary(Writer *writer, mode_t mode) {
    for (unsigned attempt = 0; writer->descriptor < 0 && !writer->failed; attempt++) {
        writer->temporary.size = 0;
        text_format(&writer->temporary, "%.*s.tvmlite-%d-%u.tmp",
                    (int)folder_length(writer->target.data), writer->target.data, (int)getpid(),
                    attempt);
        writer->failed = writer->temporary.failed;
        if (!writer->failed) {
            writer->descriptor =
                open(writer->temporary.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
            check_call(writer, writer->descriptor >= 0 || errno == EEXIST);
        }
    }
    return !writer->failed;
}

bool writer_open(Writer *writer, Context *context, const char *path) {
    *writer = writer_to_memory(context);
    writer->path = path;
    text_append(&writer->target, path, strlen(path));
    if (!follow_links(&writer->target)) {
        writer->failed = true;
        return false;
    }
    struct stat old;
    if (stat(path, &old) != 0) {
        return check_call(writer, errno == ENOENT) && create_temporary(writer, DEFFILEMODE);
    }
    if (!S_ISREG(old.st_mode) || names_a_descriptor(writer->target.data)) {
        return true;
    }
    mode_t mode = old.st_mode & ACCESSPERMS;
    if (!check_call(writer, access(path, W_OK) == 0) || !create_temporary(writer, mode)) {
        return false;
    }
    // Not every user may give a file away, and not every file system has permissions.
    (void)!fchown(writer->descriptor, old.st_uid, old.st_gid);
    (void)fchmod(writer->descriptor, mode);
    return true;
}

// Writes at an offset, or with a negative one at the descriptor's position.
static bool write_out(Writer *writer, int descriptor, off_t offset, const char *bytes,
                      size_t size) {
    for (size_t done = 0; done < size && !writer->failed;) {
        size_t piece = smaller(size - done, TRANSFER_SIZE);
        ssize_t put = offset < 0 ? write(descriptor, bytes + done, piece)
                                 : pwrite(descriptor, bytes + done, piece, offset + (off_t)done);
        done += put > 0 ? (size_t)put : 0;
        writer->failed = !may_go_on(writer->context, put, "write", writer->path);
    }
    return !writer->failed;
}

static bool append_to_temporary(Writer *writer, const void *bytes, size_t size) {
    writer->pending_offset += size;
    return write_out(writer, writer->descriptor, -1, bytes, size);
}

static bool flush(Writer *writer) {
    size_t size = writer->pending.size;
    writer->pending.size = 0;
    return append_to_temporary(writer, writer->pending.data, size);
}

bool writer_put(Writer *writer, const void *bytes, size_t size) {
    if (writer->descriptor >= 0 && writer->pending.size + size > BUFFER_SIZE && flush(writer) &&
        size >= BUFFER_SIZE) {
        return append_to_temporary(writer, bytes, size);
    }
    if (!writer->failed) {
        text_append(&writer->pending, bytes, size);
        writer->failed = writer->pending.failed;
    }
    return !writer->failed;
}

bool writer_number(Writer *writer, uint64_t number, size_t size) {
    return writer_put(writer, &number, size);
}

bool writer_patch(Writer *writer, uint64_t offset, const void *bytes, size_t size) {
    if (writer->descriptor >= 0) {
        return flush(writer) && write_out(writer, writer->descriptor, (off_t)offset, bytes, size);
    }
    if (!writer->failed && size) {
        memcpy(writer->pending.data + offset, bytes, size);
    }
    return !writer->failed;
}

static void finish_temporary(Writer *writer) {
    flush(writer);
    if (!check_call(writer, close(writer->descriptor) == 0) ||
        !check_call(writer, rename(writer->temporary.data, writer->target.data) == 0)) {
        unlink(writer->temporary.data);
    }
}

static void finish_stream(Writer *writer) {
    int descriptor = open(writer->path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
    if (check_call(writer, descriptor >= 0)) {
        write_out(writer, descriptor, -1, writer->pending.data, writer->pending.size);
        check_call(writer, close(descriptor) == 0);
    }
}

bool writer_finish(Writer *writer, bool is_complete) {
    writer->failed |= !is_complete;
    if (writer->descriptor >= 0) {
        finish_temporary(writer);
    } else if (writer->path && !writer->failed) {
        finish_stream(writer);
    }
    text_release(&writer->pending);
    text_release(&writer->target);
    text_release(&writer->temporary);
    return !writer->failed;
}

bool file_write(Context *context, const char *path, const void *bytes, size_t size) {
    Writer writer;
    bool written = writer_open(&writer, context, path) && writer_put(&writer, bytes, size);
    return writer_finish(&writer, written);
}
