#include "vm/bytecode/properties.h"

#include <string.h>

bool properties_set(Properties *properties, Arena *arena, const char *key, const char *value) {
    MapEntry *entry = map_insert(arena, &properties->indices, key, strlen(key) + 1);
    const char *kept = entry ? arena_string(arena, value, strlen(value)) : NULL;
    if (!kept) {
        return false;
    }
    if (!entry->index) {
        if (!ARRAY_PUSH(arena, &properties->list, (Property){entry->key})) {
            return false;
        }
        entry->index = properties->list.count;
    }
    properties->list.items[entry->index - 1].value = kept;
    return true;
}

bool properties_copy(Properties *to, Arena *arena, const Properties *from) {
    bool done = true;
    for (size_t i = 0; done && i < from->list.count; i++) {
        done = properties_set(to, arena, from->list.items[i].key, from->list.items[i].value);
    }
    return done;
}

const char *properties_get(const Properties *properties, const char *key) {
    const MapEntry *entry = map_find(&properties->indices, key, strlen(key) + 1);
    return entry ? properties->list.items[entry->index - 1].value : NULL;
}

Label result_name_key(size_t index) {
    Label key = {""};
    label_append(&key, "result.%zu", index);
    return key;
}
