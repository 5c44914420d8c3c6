// Checks a bytecode file's header and checksum around the decoding of its body.
#include <inttypes.h>

#include "vm/bytecode/verify.h"
#include "vm/tbc/format.h"

// The body is hashed as it is decoded, so that it is read only once and never held whole.
typedef struct HashedFile {
    XXH3_state_t hash;
    Reader *file;
} HashedFile;

static bool read_and_hash(HashedFile *source, void *to, size_t size) {
    return reader_read(source->file, to, size) &&
           XXH3_64bits_update(&source->hash, to, size) == XXH_OK;
}

static bool fetch_body(Reader *body, uint64_t offset, void *to, size_t size) {
    (void)offset;
    return read_and_hash(body->source, to, size);
}

static bool check_sum(HashedFile *source, uint64_t checksum) {
    char rest[4096];
    bool going = !source->file->failed;
    while (going && reader_left(source->file)) {
        going =
            context_poll(source->file->context) &&
            read_and_hash(source, rest, (size_t)min_int(reader_left(source->file), sizeof rest));
    }
    return going &&
           (XXH3_64bits_digest(&source->hash) == checksum ||
            reader_fail(source->file, "is damaged: its checksum does not match its bytes"));
}

static bool read_body(Reader *file, uint64_t checksum, Module *module) {
    HashedFile source = {.file = file};
    XXH3_64bits_reset(&source.hash);
    Reader body;
    bool is_decoded = reader_open_source(&body, file->context, file->name, reader_left(file),
                                         fetch_body, &source);
    body.blame = file->blame;
    is_decoded = is_decoded && tbc_decode(&body, module) && reader_expect_end(&body);
    reader_close(&body);
    // A wrong checksum explains a refusal better than whatever the decoder tripped over.
    bool may_be_damage = is_decoded || file->context->status.code == STATUS_PROGRAM;
    return may_be_damage && check_sum(&source, checksum) && is_decoded;
}

static bool read_header(Reader *file, TbcHeader *header) {
    if (!tbc_recognise(reader_start(file))) {
        return reader_refuse_lookalike(file) && reader_fail(file, "is not a tvmlite bytecode file");
    }
    if (!reader_expect(file, 1, sizeof *header, "the header") ||
        !reader_read(file, header, sizeof *header)) {
        return false;
    }
    if (memcmp(header->magic, TBC_MAGIC, sizeof header->magic) != 0) {
        return reader_fail(file, "is damaged, perhaps by being copied as text");
    }
    if (header->version < OLDEST_TBC_VERSION || header->version > TBC_VERSION) {
        return reader_fail(file,
                           "has bytecode format version %" PRIu64
                           ", but this tvmlite reads versions %d to %d: build it again, or upgrade",
                           header->version, OLDEST_TBC_VERSION, TBC_VERSION);
    }
    return header->body_size == reader_left(file) ||
           reader_fail(file,
                       "is truncated or damaged: expected %" PRIu64
                       " bytes after the header, but found %" PRIu64,
                       header->body_size, reader_left(file));
}

bool tbc_recognise(Bytes start) { return bytes_start_with(start, TBC_SIGNATURE); }

Module *tbc_load(Reader *reader, const OpTable *ops) {
    Context *context = reader->context;
    reader->blame = STATUS_PROGRAM;
    TbcHeader header;
    Module *module = read_header(reader, &header) ? module_create(context, ops) : NULL;
    if (module && read_body(reader, header.checksum, module) &&
        (module_verify(context, module) || fail_within(context, "in %s", reader->name))) {
        return module;
    }
    module_release(module);
    return NULL;
}
