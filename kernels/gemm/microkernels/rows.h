// Where a tile finds its rows of A.
#pragma once

#include "kernels/gemm/microkernel.h"

enum { MOST_TILE_ROWS = 12 };

// Addresses are integers, since a patch may start outside its image.
typedef struct TileRows {
    int64_t first;
    int64_t tap_stride; // in `starts`; 0 if no row is in the padding, as all taps then share them
    uint64_t skipped;   // a bit for each tap that all the rows find in the padding
    uintptr_t starts[MOST_MASKED_TAPS * MOST_TILE_ROWS];
} TileRows;

// A tap in the padding is pointed at zeros.
void mask_tile_rows(const GemmBlock *block, int count, TileRows *rows);

static inline void find_tile_rows(const GemmBlock *block, int64_t first, int count,
                                  int64_t element_size, TileRows *rows) {
    rows->first = first;
    rows->tap_stride = 0;
    rows->skipped = 0;
    uintptr_t a = (uintptr_t)block->a;
    if (!block->a_offsets) {
        for (int r = 0; r < count; r++) {
            rows->starts[r] = a + (uintptr_t)((first + r) * block->a_stride * element_size);
        }
        return;
    }
    for (int r = 0; r < count; r++) {
        rows->starts[r] = a + (uintptr_t)(block->a_offsets[first + r] * element_size);
    }
    uint64_t inside = UINT64_MAX;
    for (int r = 0; block->a_masks && r < count; r++) {
        inside &= block->a_masks[first + r];
    }
    if (~inside) {
        mask_tile_rows(block, count, rows);
    }
}

static inline bool skips_tap(const TileRows *rows, int64_t tap) {
    return rows->skipped >> tap % MOST_MASKED_TAPS & 1;
}
