#include "vm/file/reader.h"

#include <inttypes.h>
#include <stdio.h>

#include "vm/core/thread_pool.h"
#include "vm/file/transfer.h"

char *file_read_stream(Context *context, int descriptor, const char *name, size_t *out_size) {
    FileInfo file;
    bool has_size = system_describe_file(descriptor, &file) && file.is_regular;
    Text text = {.context = context};
    // A byte to spare lets the read that finds the end go ahead without growing the text.
    bool going = text_reserve(&text, has_size ? (size_t)file.size + 1 : BUFFER_SIZE);
    for (int64_t got = 1; going && got != 0;) {
        size_t room = smaller(text.capacity - text.size - 1, TRANSFER_SIZE);
        got = system_read(descriptor, text.data + text.size, room, -1);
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
        int64_t got = system_read(job->descriptor, job->to + done, last - done,
                                  (int64_t)(job->offset + done));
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
    reader->descriptor = system_open_to_read(path);
    FileInfo file;
    if (reader->descriptor < 0) {
        reader->failed = !fail_with_errno(context, "read", path);
    } else if (system_describe_file(reader->descriptor, &file) && file.is_regular) {
        start_fetching(reader, file.size, fetch_from_file);
    } else {
        size_t size = 0;
        reader->buffer = (void *)file_read_stream(context, reader->descriptor, path, &size);
        reader->size = size;
        reader->window = (Bytes){reader->buffer, size};
        reader->failed = !reader->buffer;
    }
    return !reader->failed;
}

bool reader_open_regular(Reader *reader, Context *context, const char *path) {
    FileInfo file;
    if (system_describe_path(path, &file) && !file.is_regular) {
        *reader = reader_of_bytes(context, path, NULL, 0);
        return reader_fail(reader, "is not a regular file");
    }
    return reader_open(reader, context, path);
}

void reader_close(Reader *reader) {
    if (reader->descriptor >= 0) {
        system_close(reader->descriptor);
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
        reader->failed = !move_window(reader) || !context_poll(reader->context);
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

// A zip file whose first entry has the padding field "FB", by which PyTorch aligns its tensors.
static bool is_pytorch_archive(Bytes start) {
    enum { NAME_LENGTH = 26, NAME = 30 };
    if (start.size < NAME || !bytes_start_with(start, "PK\3\4")) {
        return false;
    }
    size_t extra = NAME + (size_t)(start.data[NAME_LENGTH] | start.data[NAME_LENGTH + 1] << 8);
    return extra < start.size &&
           bytes_start_with((Bytes){start.data + extra, start.size - extra}, "FB");
}

bool reader_refuse_lookalike(Reader *reader) {
    static const char PICKLE[] = "is a Python pickle, which is never loaded: save its arrays with "
                                 "numpy.savez or as .safetensors";
    static const char PYTORCH[] =
        "is a PyTorch file, which needs Python and is never loaded: export the model with "
        "torch.onnx.export, or save its tensors as .safetensors";
    static const struct {
        const char *prefix;
        const char *message;
        size_t offset;
    } LOOKALIKES[] = {
        {"version https://git-lfs",
         "is a Git LFS pointer, not the file itself: run `git lfs pull` to download it"},
        {"<", "is an HTML or XML page, probably the error page of a failed download"},
        {"GGUF", "is a GGUF file, which has weights for llama.cpp and no program: use the model's "
                 "ONNX export"},
        {"ORTM", "is in ONNX Runtime's .ort format: use the .onnx file that it was made from", 4},
        {"TFL3", "is a TensorFlow Lite model: convert it to ONNX with tf2onnx", 4},
        {"{\"",
         "is a .safetensors file, which has weights and no program: use the model's ONNX export",
         8},
        {"\x89HDF", "is an HDF5 file: if it holds a Keras model, convert that to ONNX"},
        {"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", PYTORCH},
        {"\x80\x02", PICKLE},
        {"\x80\x03", PICKLE},
        {"\x80\x04", PICKLE},
        {"\x80\x05", PICKLE},
        {"\x1f\x8b", "is compressed with gzip: unpack it first"},
    };
    Bytes whole = reader_start(reader);
    if (is_pytorch_archive(whole)) {
        return reader_fail(reader, "%s", PYTORCH);
    }
    Bytes start = whole;
    while (start.size && *start.data && strchr(" \t\r\n\xef\xbb\xbf", *start.data)) {
        start = (Bytes){start.data + 1, start.size - 1};
    }
    for (size_t i = 0; i < COUNT_OF(LOOKALIKES); i++) {
        // Some formats begin with a size, whose last byte no text has.
        size_t offset = LOOKALIKES[i].offset;
        bool has_offset = offset && whole.size > offset && !whole.data[offset - 1];
        if ((has_offset || !offset) &&
            bytes_start_with(offset ? (Bytes){whole.data + offset, whole.size - offset} : start,
                             LOOKALIKES[i].prefix)) {
            return reader_fail(reader, "%s", LOOKALIKES[i].message);
        }
    }
    return reader->size || reader_fail(reader, "is empty");
}
