// Defines `gemm`, the loop for many rows and packed weights. See tile.h.
#pragma once

#include "kernels/gemm/microkernels/tile.h"

// Where the fetching of the next block's weights has got to, and how far it moves at each step.
typedef struct Prefetch {
    uintptr_t address;
    size_t stride;
} Prefetch;

ALWAYS_INLINE void accumulate(Tile *tile, const GemmBlock *block, Prefetch *prefetch) {
    const char *b = block->b;
    uintptr_t ahead = prefetch->address;
    size_t stride = prefetch->stride;
    for (int64_t tap = 0; tap < block->tap_count; tap++) {
        const char *a[MR];
        UNROLLED for (int r = 0; r < tile->rows; r++) {
            int64_t row = tile->row + r;
            int64_t start = block->a_offsets ? block->a_offsets[row] : row * block->a_stride;
            a[r] = (const char *)block->a + (start + block->taps[tap]) * (STEP_BYTES / KR);
        }
        _Pragma("GCC unroll 2") for (int64_t k = 0; k < block->steps;
                                     k++, b += tile->vectors * WEIGHT_BYTES, ahead += stride) {
            UNROLLED for (int at = 0; at < tile->vectors * WEIGHT_BYTES; at += LINE) {
                // NOLINTNEXTLINE(performance-no-int-to-ptr): it may pass the end of the weights
                __builtin_prefetch((const void *)(ahead + at), 0, 2);
            }
            EACH_SUM(tile) {
                SUM(tile) = add_products(SUM(tile), splat_step(a[r] + k * STEP_BYTES),
                                         load_weights(b + v * WEIGHT_BYTES));
            }
        }
    }
    prefetch->address = ahead;
}

ALWAYS_INLINE void multiply_tile(const GemmBlock *block, int row, Prefetch *prefetch, int rows,
                                 int vectors) {
    Tile tile;
    start_tile(&tile, row, 0, rows, vectors,
               ((int)block->columns - (vectors - 1) * COLUMNS) * STEP_BYTES);
    if (block->epilogue && block->epilogue->residual) {
        prefetch_tile(&tile, block->epilogue->residual, block->c_stride);
    }
    if (block->epilogue ? KR == 1 || block->epilogue->output < OUTPUT_ROUNDED
                        : block->accumulates) {
        prefetch_tile(&tile, block->c, block->c_stride);
    }
    start_sums(&tile, block);
    accumulate(&tile, block, prefetch);
    add_earlier_sums(&tile, block);
    finish_tile(&tile, block);
}

// Each size of tile is a function of its own. Those that are too wide compile to nothing.
#define TILE(rows, vectors)                                                                        \
    static void tile_##rows##x##vectors(const GemmBlock *block, int row, Prefetch *prefetch) {     \
        if (vectors <= PANEL_VECTORS) {                                                            \
            multiply_tile(block, row, prefetch, rows, vectors);                                    \
        }                                                                                          \
    }
#define TILE_ENTRY(rows, vectors) [rows - 1][vectors - 1] = tile_##rows##x##vectors,
// clang-format off
#define EACH_WIDTH(X, rows) X(rows, 1) X(rows, 2) X(rows, 3) X(rows, 4)
#define EACH_SIZE(X) EACH_WIDTH(X, 1) EACH_WIDTH(X, 2) EACH_WIDTH(X, 3) \
                     EACH_WIDTH(X, 4) EACH_WIDTH(X, 5) EACH_WIDTH(X, 6)
EACH_SIZE(TILE)

static void (*const TILES[MR][4])(const GemmBlock *, int, Prefetch *) = {EACH_SIZE(TILE_ENTRY)};
// clang-format on

// Rows are shared evenly among the tiles, since a tile of one or two rows is slow. So is the
// fetching.
static void gemm(const GemmBlock *block) {
    int vectors = ((int)block->columns + COLUMNS - 1) / COLUMNS;
    int tiles = ((int)block->rows + MR - 1) / MR;
    int rows = (int)block->rows / tiles;
    int taller = (int)block->rows % tiles;
    Prefetch prefetch = {(uintptr_t)block->b, 0};
    if (block->prefetch) {
        prefetch = (Prefetch){(uintptr_t)block->prefetch,
                              (size_t)((vectors * WEIGHT_BYTES + tiles - 1) / tiles)};
    }
    for (int tile = 0, row = 0; tile < tiles; tile++) {
        int count = rows + (tile < taller);
        TILES[count - 1][vectors - 1](block, row, &prefetch);
        row += count;
    }
}
