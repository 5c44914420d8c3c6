#include "kernels/gemm/microkernels/rows.h"

static const float ZEROS[LONGEST_RUN];

void mask_tile_rows(const GemmBlock *block, int count, TileRows *rows) {
    rows->tap_stride = MOST_TILE_ROWS;
    rows->skipped = UINT64_MAX;
    for (int r = 0; r < count; r++) {
        uint64_t inside = block->a_masks[rows->first + r] >> block->first_tap;
        uintptr_t start = rows->starts[r];
        rows->skipped &= ~inside;
        for (int64_t tap = 0; tap < block->tap_count; tap++) {
            uintptr_t zeros = (uintptr_t)ZEROS - (uintptr_t)block->taps[tap] * sizeof(float);
            rows->starts[tap * MOST_TILE_ROWS + r] = inside >> tap & 1 ? start : zeros;
        }
    }
}
