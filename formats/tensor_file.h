// Tensor files of any format: .npy, .npz, .safetensors, an index of those, and TVM's .params.
#pragma once

#include "formats/tensor_list.h"

// Recognises the format by the contents, and adds the tensors to an empty list, which the caller
// releases either way. The one tensor of a .npy file is called "arr_0". Fails as STATUS_INPUT.
bool tensor_file_read(Reader *reader, TensorList *list);

// Opens a file or pipe, and reads it.
bool tensor_file_load(Context *context, const char *path, TensorList *list);

// Fails as STATUS_USAGE unless the path's extension is one that `tensor_file_save` can write, so
// that a command can say so before it runs anything.
bool tensor_file_check_path(Context *context, const char *path);

// Writes a .npy, .npz or .safetensors file, whole or not at all. A device such as /dev/stdout gets
// .npy for one tensor and .npz for several.
bool tensor_file_save(Context *context, const char *path, const NamedTensor *tensors, size_t count);

// The same, to a writer that is open and that the caller finishes.
bool tensor_file_write(Writer *writer, const NamedTensor *tensors, size_t count);

bool tensor_file_is_safetensors(const char *path);
