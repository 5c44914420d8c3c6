#include "vm/file/writer.h"

#include <inttypes.h>
#include <stdlib.h>

#include "vm/file/path.h"
#include "vm/file/transfer.h"

enum { MAX_LINKS = 40 };

// Small pieces are collected, since each write costs as much as copying several pages.
enum { PENDING_SIZE = 64 << 10, WRITEBACK_SIZE = 2 << 20 };

Writer writer_to_memory(Context *context) {
    Text empty = {.context = context};
    return (Writer){.context = context,
                    .pending = empty,
                    .target = empty,
                    .folder = empty,
                    .temporary = empty,
                    .backup = empty,
                    .descriptor = -1};
}

static bool check_call(Writer *writer, bool succeeded) {
    if (!succeeded && !writer->failed) {
        writer->failed = !fail_with_errno(writer->context, "write", writer->path);
    }
    return !writer->failed;
}

// Unlike realpath, this also follows a link to a file that does not exist yet. It stops at a
// descriptor, where /dev/stdout leads: that may be a regular file, but one that the shell holds
// open.
static bool follow_links(Writer *writer) {
    Text *target = &writer->target;
    Text *folder = &writer->folder;
    char link[SYSTEM_PATH_SIZE];
    text_append(target, writer->path, strlen(writer->path));
    for (int links = 0; !target->failed && links <= MAX_LINKS; links++) {
        size_t folder_length = path_folder_length(target->data);
        folder->size = 0;
        text_format(folder, "%.*s.", (int)folder_length, target->data);
        writer->is_descriptor = !folder->failed && system_lists_descriptors(folder->data);
        int64_t length = writer->is_descriptor ? 0 : system_read_link(target->data, link);
        if (length <= 0) {
            break;
        }
        target->size = link[0] == '/' ? 0 : folder_length;
        text_append(target, link, (size_t)length);
    }
    writer->failed = target->failed || folder->failed;
    return !writer->failed;
}

static bool create_temporary(Writer *writer, const FileInfo *like) {
    for (unsigned attempt = 0; writer->descriptor < 0 && !writer->failed; attempt++) {
        writer->temporary.size = 0;
        text_format(&writer->temporary, "%s/.tvmlite-%d-%u.tmp", writer->folder.data,
                    system_process_id(), attempt);
        writer->failed = writer->temporary.failed;
        if (!writer->failed) {
            writer->descriptor = system_create(writer->temporary.data, like);
            check_call(writer, writer->descriptor >= 0 || errno == EEXIST);
        }
    }
    writer->stage = writer->failed ? WRITER_HOLDS_NO_FILE : WRITER_HOLDS_TEMPORARY;
    return !writer->failed;
}

bool writer_open(Writer *writer, Context *context, const char *path) {
    *writer = writer_to_memory(context);
    writer->path = path;
    if (!follow_links(writer)) {
        return false;
    }
    FileInfo old;
    if (!system_describe_path(path, &old)) {
        return check_call(writer, errno == ENOENT) && create_temporary(writer, NULL);
    }
    if (!old.is_regular || writer->is_descriptor) {
        return true;
    }
    return check_call(writer, system_may_write(path)) && create_temporary(writer, &old);
}

bool writers_collide(const Writer *a, const Writer *b) {
    FileInfo folders[2];
    return a->descriptor >= 0 && b->descriptor >= 0 &&
           strcmp(a->target.data + path_folder_length(a->target.data),
                  b->target.data + path_folder_length(b->target.data)) == 0 &&
           system_describe_path(a->folder.data, &folders[0]) &&
           system_describe_path(b->folder.data, &folders[1]) &&
           is_same_file(&folders[0], &folders[1]);
}

// Writes at an offset, or with a negative one at the descriptor's position.
static bool write_out(Writer *writer, int descriptor, int64_t offset, const char *bytes,
                      size_t size) {
    for (size_t done = 0; done < size && !writer->failed;) {
        int64_t put = system_write(descriptor, bytes + done, smaller(size - done, TRANSFER_SIZE),
                                   offset < 0 ? offset : offset + (int64_t)done);
        done += put > 0 ? (size_t)put : 0;
        writer->failed = !may_go_on(writer->context, put, "write", writer->path);
    }
    return !writer->failed;
}

// The disk takes each whole part while the next is written, which leaves little for the sync.
static bool append_to_temporary(Writer *writer, const char *bytes, size_t size) {
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = smaller(size - done, WRITEBACK_SIZE - writer->pending_offset % WRITEBACK_SIZE);
        writer->pending_offset += piece;
        if (write_out(writer, writer->descriptor, -1, bytes + done, piece) &&
            writer->pending_offset % WRITEBACK_SIZE == 0) {
            system_start_writeback(writer->descriptor, writer->pending_offset - WRITEBACK_SIZE,
                                   WRITEBACK_SIZE);
        }
    }
    return !writer->failed;
}

static bool flush(Writer *writer) {
    size_t size = writer->pending.size;
    writer->pending.size = 0;
    return append_to_temporary(writer, writer->pending.data, size);
}

bool writer_put(Writer *writer, const void *bytes, size_t size) {
    const bool is_large = size >= BUFFER_SIZE;
    if (writer->descriptor >= 0 && (is_large || writer->pending.size + size >= PENDING_SIZE) &&
        flush(writer) && is_large) {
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
        return flush(writer) && write_out(writer, writer->descriptor, (int64_t)offset, bytes, size);
    }
    if (!writer->failed && size) {
        memcpy(writer->pending.data + offset, bytes, size);
    }
    return !writer->failed;
}

static bool close_temporary(Writer *writer) {
    if (flush(writer)) {
        check_call(writer, system_sync_file(writer->descriptor));
    }
    return check_call(writer, system_close(writer->descriptor));
}

static bool write_stream(Writer *writer) {
    const char *name = writer->target.data + path_folder_length(writer->target.data);
    int number = writer->is_descriptor ? (int)strtol(name, NULL, 10) : -1;
    int descriptor = -1;
    while (descriptor < 0 && !writer->failed) {
        descriptor = system_open_to_append(writer->path, number);
        writer->failed = !may_go_on(writer->context, descriptor, "write", writer->path);
    }
    if (descriptor >= 0) {
        write_out(writer, descriptor, -1, writer->pending.data, writer->pending.size);
        check_call(writer, system_close(descriptor));
    }
    return !writer->failed;
}

// Does all that can be done without touching the file that is to be replaced.
static bool complete_contents(Writer *writer) {
    if (writer->descriptor >= 0) {
        return close_temporary(writer);
    }
    return !writer->failed && (!writer->path || write_stream(writer));
}

// A second name keeps the old file until nothing more can fail, if the file system has hard links.
// It is made of the new file's number, which no other writer can have.
static bool put_in_place(Writer *writer) {
    FileInfo file;
    if (!check_call(writer, system_describe_path(writer->temporary.data, &file))) {
        return false;
    }
    text_format(&writer->backup, "%s/.tvmlite-%" PRIu64 ".old", writer->folder.data, file.inode);
    if (writer->backup.failed) {
        return false;
    }
    writer->has_backup = system_link(writer->target.data, writer->backup.data);
    bool is_new = !system_describe_path(writer->target.data, &file) && errno == ENOENT;
    if (!check_call(writer, system_rename(writer->temporary.data, writer->target.data))) {
        return false;
    }
    writer->stage = is_new ? WRITER_HAS_CREATED : WRITER_HAS_REPLACED;
    return check_call(writer, system_sync_folder(writer->folder.data));
}

static void tidy_up(Writer *writer, bool succeeded) {
    if (writer->stage == WRITER_HOLDS_TEMPORARY) {
        system_remove(writer->temporary.data);
    } else if (writer->stage == WRITER_HAS_CREATED && !succeeded) {
        system_remove(writer->target.data);
    }
    if (writer->has_backup && writer->stage == WRITER_HAS_REPLACED && !succeeded) {
        system_rename(writer->backup.data, writer->target.data);
    } else if (writer->has_backup) {
        system_remove(writer->backup.data);
    }
    text_release(&writer->pending);
    text_release(&writer->target);
    text_release(&writer->folder);
    text_release(&writer->temporary);
    text_release(&writer->backup);
}

bool writers_finish(Writer *writers, size_t count, bool is_complete) {
    bool going = is_complete;
    for (Writer *writer = writers; writer < writers + count; writer++) {
        writer->failed |= !going;
        going = complete_contents(writer);
    }
    for (Writer *writer = writers; going && writer < writers + count; writer++) {
        going = writer->stage != WRITER_HOLDS_TEMPORARY || put_in_place(writer);
    }
    for (Writer *writer = writers; writer < writers + count; writer++) {
        tidy_up(writer, going);
    }
    return going;
}

bool writer_finish(Writer *writer, bool is_complete) {
    return writers_finish(writer, 1, is_complete);
}

bool file_write(Context *context, const char *path, const void *bytes, size_t size) {
    Writer writer;
    bool written = writer_open(&writer, context, path) && writer_put(&writer, bytes, size);
    return writer_finish(&writer, written);
}
