// Defines `widen`, for formats that `load_weights` turns into float32. See tile.h.
#pragma once

#include "kernels/gemm/microkernels/tile.h"

static void widen(float *to, const void *from, int64_t count) {
    for (int64_t v = 0; v < count / LANES; v++) {
        store(to + v * LANES, load_weights((const char *)from + v * WEIGHT_BYTES));
    }
}
