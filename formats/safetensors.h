// .safetensors files: the length of a JSON header, the header, and the tensors' bytes.
#pragma once

#include "formats/tensor_list.h"

bool safetensors_recognise(Bytes start);

// The tensors come in the order in which they are stored.
bool safetensors_read(Reader *reader, TensorList *list);

bool safetensors_write(Writer *writer, const NamedTensor *tensors, size_t count);

// Also notes in `__metadata__` that an import wrote the file, so that a later one may replace it.
bool safetensors_write_signed(Writer *writer, const NamedTensor *tensors, size_t count);

// These two take any file. If it cannot be read, they are false and the reader has failed.

// Whether the file is signed, and has not changed since.
bool safetensors_is_signed(Reader *reader);

// Whether the file is just what `safetensors_write` would write.
bool safetensors_holds(Reader *reader, const NamedTensor *tensors, size_t count);
