// The contents of a tensor file: named tensors, in order.
#pragma once

#include "vm/core/map.h"
#include "vm/file/reader.h"
#include "vm/file/writer.h"
#include "vm/value/value.h"

typedef struct NamedTensor {
    const char *name;
    TensorObject *tensor;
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

void tensor_list_release(TensorList *list);
