// How the sorting operators write indices and elements.
#pragma once

#include "kernels/copy/strided.h"
#include "vm/op/arguments.h"

static inline DType index_dtype(const OpCall *call) {
    return attr_dtype(call, "dtype", DTYPE_INT32);
}

static inline bool expect_index_fits(const OpCall *call, DType dtype, int64_t largest) {
    int64_t element;
    largest = max_int(largest, 0);
    element_set_int(&element, dtype, 0, largest);
    return dtype_in(dtype, FLOATS) || element_as_int(&element, dtype, 0) == largest ||
           op_fail(call, "expected a dtype that holds the index %" PRId64 ", but found %s", largest,
                   dtype_name(dtype));
}

static inline void set_index(const Tensor *tensor, int64_t at, int64_t index) {
    if (tensor->dtype == DTYPE_INT32) {
        ((int32_t *)tensor->data)[at] = (int32_t)index;
    } else if (tensor->dtype == DTYPE_INT64) {
        ((int64_t *)tensor->data)[at] = index;
    } else {
        element_set_int(tensor->data, tensor->dtype, at, index);
    }
}

static inline void copy_element(const Tensor *to, int64_t at, const Tensor *from, int64_t index) {
    int64_t size = element_size(to);
    copy_run((char *)to->data + at * size, (const char *)from->data + index * size, size);
}
