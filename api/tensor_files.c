// Tensor files, as tuples of values.
#include <stdio.h>

#include "api/values/values.h"
#include "formats/tensor_file.h"
#include "vm/system/system.h"

// Keeps the names of a file's tensors alive, as the owner of their tuple.
typedef struct Names {
    Resource resource;
    Arena arena;
} Names;

static void dispose_names(Resource *resource) { arena_release(&((Names *)resource)->arena); }

static const char **copy_names(Arena *arena, const TensorList *list) {
    const char **names = arena_new(arena, list->members.count + 1, sizeof *names);
    for (size_t i = 0; names && i < list->members.count; i++) {
        const char *name = list->members.items[i].name;
        names[i] = arena_string(arena, name, strlen(name));
        if (!names[i]) {
            return NULL;
        }
    }
    return names;
}

static Record *tuple_of_list(Context *context, const TensorList *list,
                             const char *const **out_names) {
    Names *owner = resource_create(context, sizeof *owner, dispose_names);
    if (!owner) {
        return NULL;
    }
    owner->arena.context = context;
    const char **names = copy_names(&owner->arena, list);
    size_t count = list->members.count;
    Record *tuple = names ? record_create(context, VALUE_TUPLE, count, (Object *)owner) : NULL;
    object_release((Object *)owner);
    for (size_t i = 0; tuple && i < count; i++) {
        const NamedTensor *member = &list->members.items[i];
        Object *field = member->tensor ? object_retain(&member->tensor->object)
                                       : (Object *)refused_field_create(context, member->refusal);
        if (!field) {
            object_release(&tuple->object);
            return NULL;
        }
        tuple->fields[i] = value_adopt(field);
    }
    if (tuple && out_names) {
        *out_names = names;
    }
    return tuple;
}

static Record *load(Context *context, const char *path, const char *const **out_names) {
    // A small file is likely to be one input of many, and fresh pages cost more than reading it. A
    // large one holds weights, whose memory should go back to the system once they are packed.
    enum { SMALL_FILE = 16 << 20 };
    FileInfo file;
    heap_set_caching(context->heap, system_describe_path(path, &file) && file.is_regular &&
                                        file.size <= SMALL_FILE);
    TensorList list = {.arena.context = context};
    Record *tuple =
        tensor_file_load(context, path, &list) ? tuple_of_list(context, &list, out_names) : NULL;
    tensor_list_release(&list);
    return tuple;
}

tl_status tl_tensors_load(tl_vm *vm, const char *path, tl_value **out_tuple,
                          const char *const **out_names) {
    if (out_names) {
        *out_names = NULL;
    }
    API_GIVE(vm, out_tuple, REQUIRE(path) ? load(context, path, out_names) : NULL);
}

// A value that shares its parts can hold more tensors than any file could.
enum { MAX_SAVED_TENSORS = 1 << 22 };

typedef struct Flattening {
    Walk walk;
    ARRAY(NamedTensor) members; // owns their tensors
} Flattening;

static bool collect(Walk *walk, Value *value) {
    Flattening *flattening = (Flattening *)walk;
    Context *context = walk->arena->context;
    if (value->kind == VALUE_TUPLE || value->kind == VALUE_DATA) {
        return true;
    }
    if (value->kind != VALUE_TENSOR && value->kind != VALUE_SCALAR) {
        return fail(context, STATUS_INPUT, "a file holds only tensors, but the value has %s",
                    value_label(*value).text);
    }
    size_t index = flattening->members.count;
    if (index == MAX_SAVED_TENSORS) {
        return fail(context, STATUS_INPUT, "the value has more tensors than the limit of %d",
                    MAX_SAVED_TENSORS);
    }
    char name[32];
    int length = snprintf(name, sizeof name, "arr_%zu", index);
    NamedTensor member = {.name = arena_string(walk->arena, name, (size_t)length)};
    member.tensor = member.name ? (TensorObject *)value_box(context, *value) : NULL;
    if (!member.tensor || !ARRAY_PUSH(walk->arena, &flattening->members, member)) {
        tensor_release(member.tensor);
        return false;
    }
    return true;
}

static bool rename_members(Context *context, NamedTensor *members, size_t count,
                           const char *const *names) {
    size_t given = 0;
    for (; names[given]; given++) {
        if (given < count) {
            members[given].name = names[given];
        }
    }
    return given == count ||
           fail(context, STATUS_USAGE, "expected a name for each of %zu tensors, but found %zu",
                count, given);
}

static bool save(tl_vm *vm, const char *path, Value value, const char *const *names) {
    Context *context = &vm->machine.context;
    Flattening flat = {.walk = {.arena = &vm->temporary, .visit = collect}};
    bool saved =
        walk_value(&flat.walk, value) &&
        (!names || rename_members(context, flat.members.items, flat.members.count, names)) &&
        tensor_file_save(context, path, flat.members.items, flat.members.count);
    for (size_t i = 0; i < flat.members.count; i++) {
        tensor_release(flat.members.items[i].tensor);
    }
    return saved;
}

tl_status tl_tensors_save(tl_vm *vm, const char *path, tl_value *value, const char *const *names) {
    API_RUN(vm, REQUIRE(path) && REQUIRE(value) &&
                    save(vm, path, value_borrow(object_of(value)), names));
}

tl_status tl_tensors_check_path(tl_vm *vm, const char *path) {
    API_RUN(vm, REQUIRE(path) && tensor_file_check_path(context, path));
}
