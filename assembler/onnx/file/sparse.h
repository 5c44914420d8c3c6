// Sparse initializers and constants, which are made dense as they are read.
#pragma once

#include "assembler/onnx/file/model.h"
#include "vm/value/value.h"

// From a sparse tensor's values and indices, which it leaves to the caller. NULL on failure.
TensorObject *densify(const TensorProto *proto, const Tensor *values, const Tensor *indices);
