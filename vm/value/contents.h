// Finding tensors that are equal bit for bit.
#pragma once

#include "vm/value/tensor.h"

bool tensors_equal(const Tensor *a, const Tensor *b);

// A hash of the dtype, the dimensions and the elements.
uint64_t tensor_fingerprint(const Tensor *tensor);
