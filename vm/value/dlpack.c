#include "vm/value/dlpack.h"

// DLPack's own name for it, kDLBool, is newer than version 0.6.
enum { BOOL_CODE = 6 };

DLDataType dlpack_dtype(DType dtype) {
    uint8_t code = dtype == DTYPE_BOOL                            ? BOOL_CODE
                   : dtype == DTYPE_BFLOAT16                      ? kDLBfloat
                   : dtype_in(dtype, FLOATS)                      ? kDLFloat
                   : dtype_in(dtype, UNSIGNED_INTEGERS | STRINGS) ? kDLUInt
                                                                  : kDLInt;
    return (DLDataType){.code = code, .bits = 8 * dtype_size(dtype), .lanes = 1};
}

DLTensor dlpack_view(const Tensor *tensor, int64_t *shape_and_strides) {
    for (int axis = 0; axis < tensor->rank; axis++) {
        shape_and_strides[axis] = tensor->dims[axis];
    }
    dims_strides(tensor->dims, tensor->rank, shape_and_strides + tensor->rank);
    return (DLTensor){.data = tensor->data,
                      .device = {kDLCPU, 0},
                      .ndim = tensor->rank,
                      .dtype = dlpack_dtype(tensor->dtype),
                      .shape = shape_and_strides,
                      .strides = shape_and_strides + tensor->rank};
}
