// Sorts a row of 4- or 8-byte numbers with a bitonic network on vectors. That takes more
// comparisons than other sorts, but no branch depends on the data.
#pragma once

#include "kernels/simd/dispatch.h"
#include "vm/core/context.h"
#include "vm/value/dtype.h"

enum { NETWORK_BLOCK = 4 * WIDEST_VECTOR }; // bytes

typedef struct Network {
    // Beyond this length a radix sort is quicker, or a stop would be noticed late.
    int64_t longest;
    // The buffer is aligned to WIDEST_VECTOR, and has room for the row in whole blocks. It may
    // also be `in` or `out`. Refuses a row with a NaN or -0, whose order among its equals would
    // show. If the run must stop, it leaves the row in any order.
    bool (*sort)(const Context *context, void *out, const void *in, int64_t length, DType dtype,
                 bool descends, void *buffer);
} Network;

typedef struct Networks {
    Network of_4_bytes;
    Network of_8_bytes;
} Networks;

SIMD_DECLARE(Networks, networks)
