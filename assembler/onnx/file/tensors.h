// Reads a tensor's elements, from the model or from a file beside it, into their final place.
#pragma once

#include "assembler/onnx/file/model.h"
#include "vm/value/value.h"

enum { ONNX_STRING = 8 }; // its tensors load as uint8, with a last axis for the bytes

// Fails as STATUS_PROGRAM for an element type that tvmlite lacks.
bool dtype_from_onnx(Context *context, int64_t data_type, DType *out_dtype);

// 2 or 4 for the integer types that are so narrow, and otherwise 0.
int sub_byte_bits(int64_t data_type);

// Whether it is an integer type of 8 bits or fewer, and the dtype that holds one.
bool is_byte_type(int64_t data_type, DType *out_dtype);

// The first gives each narrow integer a byte. The second leaves them packed, in a vector.
TensorObject *tensor_proto_load(const TensorProto *proto);
TensorObject *tensor_proto_load_packed(const TensorProto *proto);

// The bits of one packed integer. The first is in a byte's lowest bits.
static inline int stored_code(const uint8_t *bytes, int64_t index, int bits) {
    uint64_t bit = (uint64_t)index * (uint64_t)bits;
    return bytes[bit / 8] >> bit % 8 & ((1 << bits) - 1);
}
