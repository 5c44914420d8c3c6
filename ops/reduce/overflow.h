// A sum of squares can overflow although the norm or variance that is made from it fits. Such a sum
// is taken again, of data that is first multiplied by a small power of two.
#pragma once

#include "vm/op/authoring.h"

// A factor for each of these float32 or float64 statistics, which are not negative: exactly 1 where
// it is finite, so that those results do not change. The factors have no data if all are finite.
bool overflow_factors(const OpCall *call, const Tensor *statistics, Tensor *out_factors);
