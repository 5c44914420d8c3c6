// The associative operations, which reductions and scans share with the elementwise operators.
// Integers wrap, and NaN propagates. They have loops for every dtype but the 16-bit floats.
#pragma once

#include "kernels/math/operation.h"

extern const Operation ADD_OPERATION;
extern const Operation MULTIPLY_OPERATION;
extern const Operation MAXIMUM_OPERATION;
extern const Operation MINIMUM_OPERATION;
