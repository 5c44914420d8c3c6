#include "formats/tensor_list.h"

const NamedTensor *tensor_list_find(const TensorList *list, const char *name) {
    const MapEntry *entry = map_find(&list->names, name, strlen(name) + 1);
    return entry ? &list->members.items[entry->index] : NULL;
}

bool tensor_list_share(TensorList *list, Reader *reader, const NamedTensor *member) {
    if (tensor_list_find(list, member->name)) {
        return reader_fail(reader, "has two tensors called \"%s\"", member->name);
    }
    MapEntry *entry =
        map_insert(&list->arena, &list->names, member->name, strlen(member->name) + 1);
    if (!entry) {
        return false;
    }
    entry->index = list->members.count;
    NamedTensor copy = {entry->key, member->tensor};
    if (!copy.tensor) {
        copy.refusal = arena_string(&list->arena, member->refusal, strlen(member->refusal));
    }
    bool is_added = (copy.tensor || copy.refusal) && ARRAY_PUSH(&list->arena, &list->members, copy);
    if (is_added && copy.tensor) {
        object_retain(&copy.tensor->object);
    }
    return is_added;
}

bool tensor_list_adopt(TensorList *list, Reader *reader, const char *name, TensorObject *tensor) {
    bool is_added = tensor && tensor_list_share(list, reader, &(NamedTensor){name, tensor});
    tensor_release(tensor);
    return is_added;
}

bool tensor_list_pass_over(TensorList *list, Reader *reader, const char *name) {
    Status *status = &reader->context->status;
    char refusal[STATUS_MESSAGE_SIZE];
    memcpy(refusal, status->frames[0].message, sizeof refusal);
    status_clear(status);
    reader->failed = false;
    return tensor_list_share(list, reader, &(NamedTensor){name, .refusal = refusal});
}

void tensor_list_release(TensorList *list) {
    for (size_t i = 0; i < list->members.count; i++) {
        tensor_release(list->members.items[i].tensor);
    }
    arena_release(&list->arena);
    *list = (TensorList){.arena = list->arena};
}
