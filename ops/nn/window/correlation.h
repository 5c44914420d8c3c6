// The core of convolutions: a matrix product whose right-hand rows are shifted views of the data.
#pragma once

#include "kernels/copy/strided.h"
#include "ops/nn/window/conv.h"

// Computes the ordinary form in logical order. Nothing is empty, and the data and the weight have
// a dtype that a Gemm takes.
bool correlate(const OpCall *call, const Conv *conv, DType dtype, const void *data,
               const void *weight, const View *out);
