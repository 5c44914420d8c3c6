// Reads a tensor's elements from a file into their final place, trusting no size.
#pragma once

#include "vm/file/reader.h"
#include "vm/value/value.h"

bool reader_check_rank(Reader *reader, uint64_t rank);

// Reads `rank` dimensions of 8 bytes each.
bool reader_shape(Reader *reader, uint64_t rank, Shape *out_shape);

// A tensor with uninitialised elements, once it is certain that the shape is possible and that the
// reader holds enough bytes for it. `what` names it in errors.
TensorObject *reader_make_tensor(Reader *reader, DType dtype, const Shape *shape, const char *what);

// Reads elements, and turns any bool but 0 into 1.
bool reader_elements(Reader *reader, void *to, DType dtype, size_t count);

// Makes a tensor, and reads its elements in row-major order.
TensorObject *reader_tensor(Reader *reader, DType dtype, const Shape *shape, const char *what);
