// NumPy's .npy files, versions 1 to 3.
#pragma once

#include "formats/tensor_list.h"

bool npy_recognise(Bytes start);
bool npy_read(Reader *reader, TensorList *list);

// After a failure, `out_is_unsupported` tells whether the array's dtype was the cause.
TensorObject *npy_read_tensor(Reader *reader, bool *out_is_unsupported);

// A file's two parts. NumPy has no bfloat16, so that becomes float32, which holds it exactly.
typedef struct NpyImage {
    Bytes header;
    Bytes elements;
} NpyImage;

// The image points into the tensor and the arena.
bool npy_encode(Arena *arena, const Tensor *tensor, NpyImage *out_image);

// Fails unless there is exactly one tensor.
bool npy_write(Writer *writer, const NamedTensor *tensors, size_t count);
