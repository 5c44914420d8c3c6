// Defines `decode`, for formats that `load_weights` turns into float32. See tile.h.
#pragma once

#include "kernels/gemm/microkernels/tile.h"

static void decode(GemmBlock *block, void *buffer) {
    const char *from = block->b;
    int64_t vectors = block->tap_count * block->steps * ((block->columns + LANES - 1) / LANES);
    for (int64_t v = 0; v < vectors; v++) {
        store((float *)buffer + v * LANES, load_weights(from + v * WEIGHT_BYTES));
    }
    block->b = buffer;
}
