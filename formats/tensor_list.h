// The contents of a tensor file: named tensors, in order.
#pragma once

#include "vm/core/map.h"
#include "vm/file/reader.h"
#include "vm/file/writer.h"
#include "vm/value/value.h"

typedef struct NamedTensor {
    const char *name;
    TensorObject *tensor; // NULL in a list that was read, if its type is not supported
    const char *refusal;  // what is then said to whoever asks for it
} NamedTensor;

// `(TensorList){.arena.context = context}` is empty. It owns its names and tensors.
typedef struct TensorList {
    Arena arena;
    ARRAY(NamedTensor) members;
    Map names;
} TensorList;

// Adds a tensor that was read, with a copy of its name, which must be new. Takes over the
// reference, and fails without a word on NULL.
bool tensor_list_adopt(TensorList *list, Reader *reader, const char *name, TensorObject *tensor);

// Adds a member whose type is not supported. The failure that has just said so becomes its refusal,
// and is withdrawn.
bool tensor_list_pass_over(TensorList *list, Reader *reader, const char *name);

// Adds another list's member.
bool tensor_list_share(TensorList *list, Reader *reader, const NamedTensor *member);

// NULL if there is none.
const NamedTensor *tensor_list_find(const TensorList *list, const char *name);

void tensor_list_release(TensorList *list);
