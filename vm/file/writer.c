#include "vm/file/writer.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "vm/file/transfer.h"

enum { MAX_LINKS = 40 };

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
    return strncmp(path, "/proc/", strlen("/proc/")) == 0 ||
           strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0;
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
