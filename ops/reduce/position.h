// Finds where the extreme elements are.
#pragma once

#include "ops/reduce/fold.h"

// For each result of a FOLD_MAX or FOLD_MIN, the first or last position that holds it. Positions
// count through the folded axes, and must fit int32. The dtype is not a 16-bit float.
bool find_extremes(const OpCall *call, Fold fold, const Tensor *tensor, Axes axes, bool takes_last,
                   int32_t *out_positions);
