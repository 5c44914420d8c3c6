#include "formats/npz.h"

#include <inttypes.h>
#include <zip.h>

#include "formats/npy.h"

static const char EXTENSION[] = ".npy";
static const char EMPTY_ARCHIVE[22] = "PK\5\6";

enum {
    BEST_DEFLATE_RATIO = 1032,
    DOS_EPOCH = 1 << 5 | 1, // 1 January 1980, as NumPy dates its members
};

// Lets libzip work on a Reader or a Writer.
typedef struct Archive {
    Reader *reader;
    Writer *writer;
    uint64_t write_position;
    zip_error_t error;
    zip_t *zip;
} Archive;

static zip_int64_t answer(Archive *archive, bool succeeded, uint64_t result) {
    if (!succeeded) {
        zip_error_set(&archive->error, ZIP_ER_INTERNAL, 0); // the cause is on the status stack
    }
    return succeeded ? (zip_int64_t)result : -1;
}

static zip_int64_t seek(Archive *archive, uint64_t *position, uint64_t size, void *arguments,
                        uint64_t length) {
    zip_int64_t target =
        zip_source_seek_compute_offset(*position, size, arguments, length, &archive->error);
    *position = target < 0 ? *position : (uint64_t)target;
    return target < 0 ? -1 : 0;
}

// libzip goes back to rewrite a member's header once it knows the checksum.
static zip_int64_t write_bytes(Archive *archive, const char *bytes, uint64_t size) {
    Writer *writer = archive->writer;
    size_t old = (size_t)min_int(size, writer_size(writer) - archive->write_position);
    bool is_written = (!old || writer_patch(writer, archive->write_position, bytes, old)) &&
                      writer_put(writer, bytes + old, size - old);
    archive->write_position += size;
    return answer(archive, is_written, size);
}

static zip_int64_t serve(void *user, void *data, zip_uint64_t size, zip_source_cmd_t command) {
    Archive *archive = user;
    Reader *reader = archive->reader;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return archive->writer ? ZIP_SOURCE_SUPPORTS_WRITABLE : ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_STAT:
        ((zip_stat_t *)data)->size = reader->size;
        ((zip_stat_t *)data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_READ:
        size = size < reader_left(reader) ? size : reader_left(reader);
        return answer(archive, reader_read(reader, data, size), size);
    case ZIP_SOURCE_SEEK:
        return seek(archive, &reader->position, reader->size, data, size);
    case ZIP_SOURCE_TELL:
        return (zip_int64_t)reader->position;
    case ZIP_SOURCE_WRITE:
        return write_bytes(archive, data, size);
    case ZIP_SOURCE_SEEK_WRITE:
        return seek(archive, &archive->write_position, writer_size(archive->writer), data, size);
    case ZIP_SOURCE_TELL_WRITE:
        return (zip_int64_t)archive->write_position;
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&archive->error, data, size);
    default: // opening, closing and committing are the caller's
        return 0;
    }
}

static bool open_archive(Archive *archive, int flags) {
    zip_source_t *source = zip_source_function_create(serve, archive, &archive->error);
    archive->zip = source ? zip_open_from_source(source, flags, &archive->error) : NULL;
    if (!archive->zip) {
        zip_source_free(source);
    }
    return archive->zip;
}

static bool fail_to_unzip(Reader *reader, zip_error_t *error) {
    if (zip_error_code_zip(error) == ZIP_ER_NOZIP) {
        return reader_fail(reader,
                           "is truncated: the directory that ends a zip archive is missing");
    }
    return reader_fail(reader, "is damaged and cannot be unzipped: %s", zip_error_strerror(error));
}

typedef struct Member {
    Archive *archive;
    zip_file_t *file;
} Member;

static bool unzip(Reader *reader, void *to, size_t size, size_t expected) {
    Member *member = reader->source;
    zip_int64_t got = zip_fread(member->file, to, size);
    reader->failed |= member->archive->reader->failed;
    if (got < 0) {
        return fail_to_unzip(reader, zip_file_get_error(member->file));
    }
    return (size_t)got == expected ||
           reader_fail(reader, "is damaged: its size is not the one that the archive declares");
}

static bool fetch_member(Reader *reader, uint64_t offset, void *to, size_t size) {
    // libzip compares the checksum only when a read finds the end.
    char beyond;
    return unzip(reader, to, size, size) &&
           (offset + size < reader->size || unzip(reader, &beyond, 1, 0));
}

static TensorObject *read_member(Archive *archive, const zip_stat_t *entry,
                                 bool *out_is_unsupported) {
    Member member = {archive, zip_fopen_index(archive->zip, entry->index, 0)};
    if (!member.file) {
        fail_to_unzip(archive->reader, zip_get_error(archive->zip));
        return NULL;
    }
    Label name = {""};
    label_append(&name, "%s in %s", entry->name, archive->reader->name);
    Reader reader;
    bool is_array =
        reader_open_source(&reader, archive->reader->context, name.text, entry->size, fetch_member,
                           &member) &&
        (npy_recognise(reader_start(&reader)) || reader_fail(&reader, "is not a .npy array"));
    TensorObject *tensor = is_array ? npy_read_tensor(&reader, out_is_unsupported) : NULL;
    reader_close(&reader);
    zip_fclose(member.file);
    return tensor;
}

// The length of the name without this ending, or all of it if it has another.
static size_t stem_length(const char *name, const char *ending) {
    size_t length = strlen(name);
    size_t stem = length - strlen(ending);
    return stem <= length && strcmp(name + stem, ending) == 0 ? stem : length;
}

static bool ends_with(const char *name, const char *ending) {
    return name[stem_length(name, ending)];
}

// `unclaimed` is what earlier members leave of the file, so members that overlap cannot make a
// small file large.
static bool check_entry(Reader *reader, const zip_stat_t *entry, uint64_t *unclaimed) {
    if (ends_with(entry->name, ".pkl")) {
        return reader_fail(reader, "is a PyTorch checkpoint, which is a Python pickle and is never "
                                   "loaded: save its tensors as .safetensors");
    }
    bool is_stored = entry->comp_method == ZIP_CM_STORE;
    if (entry->encryption_method != ZIP_EM_NONE ||
        (!is_stored && entry->comp_method != ZIP_CM_DEFLATE)) {
        return reader_fail(reader, "is encrypted, or compressed by a method other than deflate");
    }
    if (entry->comp_size > *unclaimed ||
        (is_stored ? entry->size != entry->comp_size
                   : entry->size / BEST_DEFLATE_RATIO > entry->comp_size)) {
        return reader_fail(reader,
                           "is damaged: %s declares %" PRIu64 " bytes, more than the file can hold",
                           entry->name, entry->size);
    }
    *unclaimed -= entry->comp_size;
    return true;
}

static bool add_member(Archive *archive, const zip_stat_t *entry, TensorList *list) {
    // Archives that were packed by hand list their folders, and on macOS their resource forks.
    if (ends_with(entry->name, "/") ||
        strncmp(entry->name, "__MACOSX/", strlen("__MACOSX/")) == 0) {
        return true;
    }
    const char *name = arena_string(&list->arena, entry->name, stem_length(entry->name, EXTENSION));
    bool is_unsupported = false;
    TensorObject *tensor = name ? read_member(archive, entry, &is_unsupported) : NULL;
    return is_unsupported ? tensor_list_pass_over(list, archive->reader, name)
                          : tensor_list_adopt(list, archive->reader, name, tensor);
}

bool npz_recognise(Bytes start) {
    return bytes_start_with(start, "PK\3\4") || bytes_start_with(start, EMPTY_ARCHIVE);
}

bool npz_read(Reader *reader, TensorList *list) {
    Archive archive = {reader};
    zip_error_init(&archive.error);
    bool going = open_archive(&archive, ZIP_RDONLY) || fail_to_unzip(reader, &archive.error);
    uint64_t unclaimed = reader->size;
    for (zip_int64_t i = 0; going && i < zip_get_num_entries(archive.zip, 0); i++) {
        zip_stat_t entry;
        going = (zip_stat_index(archive.zip, (zip_uint64_t)i, 0, &entry) == 0 ||
                 fail_to_unzip(reader, zip_get_error(archive.zip))) &&
                check_entry(reader, &entry, &unclaimed) && add_member(&archive, &entry, list);
    }
    zip_discard(archive.zip);
    zip_error_fini(&archive.error);
    return going;
}

static bool fail_to_zip(Writer *writer, zip_error_t *error) {
    return !writer->failed && fail(writer->context, STATUS_INPUT, "cannot make a zip archive: %s",
                                   zip_error_strerror(error));
}

// The elements are read only when the archive is closed.
static bool queue_member(Archive *archive, Arena *arena, const NamedTensor *member) {
    size_t length = strlen(member->name);
    char *name = arena_new(arena, length + sizeof EXTENSION, 1);
    NpyImage image;
    if (!name || !npy_encode(arena, &member->tensor->tensor, &image)) {
        return false;
    }
    memcpy(mempcpy(name, member->name, length), EXTENSION, sizeof EXTENSION);
    zip_buffer_fragment_t parts[] = {{(zip_uint8_t *)image.header.data, image.header.size},
                                     {(zip_uint8_t *)image.elements.data, image.elements.size}};
    zip_t *zip = archive->zip;
    zip_source_t *source = zip_source_buffer_fragment(zip, parts, COUNT_OF(parts), 0);
    zip_int64_t index = source ? zip_file_add(zip, name, source, ZIP_FL_ENC_GUESS) : -1;
    if (index < 0) {
        zip_source_free(source);
    }
    return (index >= 0 && zip_set_file_compression(zip, index, ZIP_CM_STORE, 0) == 0 &&
            zip_file_set_dostime(zip, index, 0, DOS_EPOCH, 0) == 0) ||
           fail_to_zip(archive->writer, zip_get_error(zip));
}

bool npz_write(Writer *writer, const NamedTensor *tensors, size_t count) {
    if (!count) { // libzip would write nothing at all
        return writer_put(writer, EMPTY_ARCHIVE, sizeof EMPTY_ARCHIVE);
    }
    Reader nothing = reader_of_bytes(writer->context, "", NULL, 0);
    Archive archive = {&nothing, writer};
    zip_error_init(&archive.error);
    Arena arena = {.context = writer->context};
    bool going = open_archive(&archive, ZIP_TRUNCATE) || fail_to_zip(writer, &archive.error);
    for (size_t i = 0; going && i < count; i++) {
        going = queue_member(&archive, &arena, &tensors[i]);
    }
    going =
        going && (zip_close(archive.zip) == 0 || fail_to_zip(writer, zip_get_error(archive.zip)));
    if (!going) {
        zip_discard(archive.zip);
    }
    zip_error_fini(&archive.error);
    arena_release(&arena);
    return going;
}
