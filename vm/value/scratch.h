// Temporary memory for kernels. It is uninitialised, aligned to a cache line, and lasts until the
// running operator is done.
#pragma once

#include "vm/core/context.h"
#include "vm/value/tensor.h"

static inline void *scratch_buffer(Context *context, int64_t count, size_t item_size) {
    return arena_buffer(&context->scratch, (size_t)count, item_size);
}

bool scratch_tensor(Context *context, DType dtype, const Shape *shape, Tensor *out_tensor);

// The tensor itself if it has this dtype, otherwise a converted copy.
bool scratch_converted(Context *context, const Tensor *tensor, DType dtype, Tensor *out_tensor);

// Converts or copies all elements, unless the two share their data.
bool tensor_convert(Context *context, const Tensor *from, const Tensor *to);
