// Computes an operator on 16-bit floats in float32, so that its results are rounded only once.
#pragma once

#include "vm/op/op.h"

// Runs the kernel in `detail` with float32 in place of any 16-bit floats among the operands and
// results.
bool kernel_without_halves(OpCall *call);
#define WITHOUT_HALVES(kernel)                                                                     \
    kernel_without_halves, .detail = (Kernel *const[]) { kernel }
