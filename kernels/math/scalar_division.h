// Divides integers by one divisor, as a multiplication by its reciprocal.
#pragma once

#include "kernels/simd/dispatch.h"
#include "vm/value/element_loop.h"

// The kernel's `ints`.
enum { DIVISION_FLOORS, DIVISION_GIVES_REMAINDER };

typedef struct ScalarDivision {
    // For the integer dtype in the kernel's `dtypes[0]`. It reads only the first element of the
    // second operand, which must not be 0.
    ElementLoop *loop;
} ScalarDivision;

SIMD_DECLARE(ScalarDivision, scalar_division)
