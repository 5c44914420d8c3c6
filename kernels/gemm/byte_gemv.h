// One row of bytes times a matrix that is not packed, since packing would take longer than that.
#pragma once

#include "kernels/gemm/bytes.h"

bool byte_gemv_suits(const Gemm *gemm);

// Gives the sums that `gemm_run_bytes` would, for no bias and no epilogue.
bool byte_gemv_run(Context *context, const Gemm *gemm, DType a_dtype, ZeroPoints zeros);
