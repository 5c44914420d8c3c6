#include "formats/shards.h"

#include <cJSON.h>
#include <ctype.h>

#include "formats/tensor_file.h"
#include "vm/file/path.h"

enum { LONGEST_INDEX = 100000000, LENGTH_SIZE = 8 };

typedef struct Shard {
    const char *path;
    TensorList tensors;
} Shard;

typedef struct Index {
    Reader *reader;
    Arena arena;
    cJSON *json;
    const cJSON *entries; // the first of the weight map's
    ARRAY(Shard *) shards;
    Map shards_by_name;
} Index;

// A safetensors file may start with a brace too, but the length that it starts with has a zero
// byte.
bool shards_recognise(Bytes start) {
    size_t at = 0;
    while (at < start.size && isspace(start.data[at])) {
        at++;
    }
    return at < start.size && start.data[at] == '{' &&
           !memchr(start.data, 0, (size_t)min_int((int64_t)start.size, LENGTH_SIZE));
}

static bool add_shard(Index *index, const cJSON *entry) {
    Reader *reader = index->reader;
    const char *name = cJSON_GetStringValue(entry);
    if (!name || !name[0] || strchr(name, '/')) {
        return reader_fail(reader, "is damaged: expected the name of a file beside it for %s",
                           entry->string);
    }
    MapEntry *known = map_insert(&index->arena, &index->shards_by_name, name, strlen(name));
    if (!known || known->pointer) {
        return known;
    }
    size_t folder_length = path_folder_length(reader->name);
    char *path = arena_new(&index->arena, folder_length + strlen(name) + 1, 1);
    Shard *shard = path ? arena_new(&index->arena, 1, sizeof *shard) : NULL;
    if (!shard) {
        return false;
    }
    memcpy(mempcpy(path, reader->name, folder_length), name, strlen(name) + 1);
    *shard = (Shard){path, {.arena.context = reader->context}};
    known->pointer = shard;
    return ARRAY_PUSH(&index->arena, &index->shards, shard);
}

// Close the index either way.
static bool open_index(Index *index, Reader *reader) {
    *index = (Index){reader, {.context = reader->context}};
    if (reader->size > LONGEST_INDEX) {
        return reader_fail(reader, "has more than the %d bytes that an index of shards may have",
                           LONGEST_INDEX);
    }
    const char *text = reader_string(reader, &index->arena, reader->size, "the index");
    index->json = text ? cJSON_ParseWithOpts(text, NULL, true) : NULL;
    const cJSON *map = cJSON_GetObjectItemCaseSensitive(index->json, "weight_map");
    if (!text || !cJSON_IsObject(map)) {
        return text && reader_fail(reader, "is not a tensor file: expected JSON to be an index of "
                                           "shards, with a \"weight_map\"");
    }
    bool going = reader->descriptor >= 0 ||
                 reader_fail(reader, "is an index of shards, so it must be read by its path");
    index->entries = map->child;
    for (const cJSON *entry = map->child; going && entry; entry = entry->next) {
        going = add_shard(index, entry);
    }
    return going;
}

static void close_index(Index *index) {
    for (size_t i = 0; i < index->shards.count; i++) {
        tensor_list_release(&index->shards.items[i]->tensors);
    }
    cJSON_Delete(index->json);
    arena_release(&index->arena);
}

static bool read_shard(const Index *index, Shard *shard) {
    Context *context = index->reader->context;
    Reader reader;
    bool is_read = reader_open_regular(&reader, context, shard->path) &&
                   (!shards_recognise(reader_start(&reader)) ||
                    reader_fail(&reader, "holds JSON, and not tensors")) &&
                   tensor_file_read(&reader, &shard->tensors);
    reader_close(&reader);
    return is_read || fail_within(context, "which is a shard of %s", index->reader->name);
}

static bool take_member(const Index *index, const cJSON *entry, TensorList *list) {
    const char *file = entry->valuestring;
    const Shard *shard = map_find(&index->shards_by_name, file, strlen(file))->pointer;
    const NamedTensor *member = tensor_list_find(&shard->tensors, entry->string);
    return member ? tensor_list_share(list, index->reader, member)
                  : reader_fail(index->reader, "puts %s in %s, which has no such tensor",
                                entry->string, file);
}

bool shards_read(Reader *index, TensorList *list) {
    Index opened;
    bool going = open_index(&opened, index);
    for (size_t i = 0; going && i < opened.shards.count; i++) {
        going = read_shard(&opened, opened.shards.items[i]);
    }
    for (const cJSON *entry = opened.entries; going && entry; entry = entry->next) {
        going = take_member(&opened, entry, list);
    }
    close_index(&opened);
    return going;
}

bool shards_visit(Reader *index, bool (*visit)(void *user, const char *path), void *user) {
    Index opened;
    bool going = open_index(&opened, index);
    for (size_t i = 0; going && i < opened.shards.count; i++) {
        going = visit(user, opened.shards.items[i]->path);
    }
    close_index(&opened);
    return going;
}
