// A checkpoint in several files, through its index: JSON whose "weight_map" names each tensor's
// file.
#pragma once

#include "formats/tensor_list.h"

bool shards_recognise(Bytes start);

// The tensors come in the index's order.
bool shards_read(Reader *index, TensorList *list);

// Shows each shard's path once, until `visit` is false.
bool shards_visit(Reader *index, bool (*visit)(void *user, const char *path), void *user);
