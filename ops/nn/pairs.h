// Prepares bytes and int16 for a Gemm of DTYPE_PAIRS, which makes two products in each lane.
#pragma once

#include "vm/op/authoring.h"

// The int32 zero points are subtracted first. There may be none, or several that each serve an
// equal share of the elements.
typedef struct Factor {
    Tensor elements;
    Tensor zeros;
} Factor;

// Whether pairs give the sums of these two factors' products, as a result of this dtype.
bool can_pair(const OpCall *call, const Factor *factors, DType result);

// Sees the elements as (outer, depth, inner), and gives (outer, half the depth, inner) in scratch.
// An odd depth is padded with 0. A zero point's share is a whole number of the outer parts.
bool pair_up(const OpCall *call, const Factor *factor, int64_t depth, int64_t inner,
             Tensor *out_pairs);
