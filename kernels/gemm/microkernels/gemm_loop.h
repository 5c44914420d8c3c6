// Defines `gemm`, the loop for many rows and packed weights. See tile.h.
#pragma once

#include "kernels/gemm/microkernels/rows.h"
#include "kernels/gemm/microkernels/tile.h"

// A panel that is at most half as wide leaves registers for twice the rows.
enum { TALL = MOST_TILE_ROWS, TALL_VECTORS = KR == 1 ? PANEL_VECTORS / 2 : 0 };

// Where the fetching of the next block's weights has got to, and how far it moves at each step.
typedef struct Prefetch {
    uintptr_t address;
    size_t stride;
} Prefetch;

// A tall tile has no registers to spare for fetching.
ALWAYS_INLINE void accumulate(Tile *tile, const GemmBlock *block, const TileRows *rows,
                              Prefetch *prefetch) {
    bool is_tall = tile->rows == TALL;
    const char *b = block->b;
    uintptr_t ahead = prefetch->address;
    size_t stride = is_tall ? 0 : prefetch->stride;
    int fetched = is_tall ? 0 : tile->vectors * WEIGHT_BYTES;
    const uintptr_t *a = rows->starts;
    for (int64_t tap = 0; tap < block->tap_count; tap++, a += KR == 1 ? rows->tap_stride : 0) {
        if (KR == 1 && skips_tap(rows, tap)) {
            b += block->steps * tile->vectors * WEIGHT_BYTES;
            continue;
        }
        uintptr_t k = (uintptr_t)block->taps[tap] * (STEP_BYTES / KR);
        _Pragma("GCC unroll 2") for (int64_t step = 0; step < block->steps;
                                     step++, k += STEP_BYTES, b += tile->vectors * WEIGHT_BYTES,
                                     ahead += stride) {
            UNROLLED for (int at = 0; at < fetched; at += LINE) {
                __builtin_prefetch(pointer_to(ahead + (uintptr_t)at), 0, 2);
            }
            EACH_SUM(tile) {
                SUM(tile) = add_products(SUM(tile), splat_step(pointer_to(a[r] + k)),
                                         load_weights(b + v * WEIGHT_BYTES));
            }
        }
    }
    prefetch->address = ahead;
}

// Short tiles are few, so they share one copy of the epilogue, which takes a row at a time.
__attribute__((noinline)) static void finish_rows(const GemmBlock *block, int64_t first, int count,
                                                  const Lanes *sums, int vector_count) {
    UNROLLED for (int vectors = 1; vectors <= PANEL_VECTORS; vectors++) {
        for (int row = 0; vectors == vector_count && row < count; row++) {
            Tile tile;
            start_block_tile(&tile, block, first + row, 1, vectors);
            EACH_SUM(&tile) { SUM(&tile) = sums[row * vectors + v]; }
            add_earlier_sums(&tile, block);
            finish_tile(&tile, block);
        }
    }
}

ALWAYS_INLINE void multiply_tile(const GemmBlock *block, const TileRows *rows, Prefetch *prefetch,
                                 int height, int vectors) {
    Tile tile;
    start_block_tile(&tile, block, rows->first, height, vectors);
    prefetch_results(&tile, block);
    start_sums(&tile, block);
    accumulate(&tile, block, rows, prefetch);
    if (height >= MR) {
        add_earlier_sums(&tile, block);
        finish_tile(&tile, block);
    } else {
        Lanes sums[MR * PANEL_VECTORS];
        EACH_SUM(&tile) { sums[r * vectors + v] = SUM(&tile); }
        finish_rows(block, rows->first, height, sums, vectors);
    }
}

ALWAYS_INLINE void multiply_tiles(const GemmBlock *block, int row, int count, Prefetch *prefetch,
                                  int height, int vectors) {
    for (int end = row + (height < MR ? 1 : count) * height; row < end; row += height) {
        TileRows rows;
        find_tile_rows(block, row, height, STEP_BYTES / KR, &rows);
        multiply_tile(block, &rows, prefetch, height, vectors);
    }
}

// Each size of tile is a function of its own. Those that are too wide compile to nothing.
#define TILE(height, vectors)                                                                      \
    static void tiles_##height##x##vectors(const GemmBlock *block, int row, int count,             \
                                           Prefetch *prefetch) {                                   \
        if (vectors <= (height == TALL ? TALL_VECTORS : PANEL_VECTORS)) {                          \
            multiply_tiles(block, row, count, prefetch, height, vectors);                          \
        }                                                                                          \
    }
#define TILE_ENTRY(height, vectors) [height - 1][vectors - 1] = tiles_##height##x##vectors,
// clang-format off
#define EACH_WIDTH(X, height) X(height, 1) X(height, 2) X(height, 3) X(height, 4)
#define EACH_SIZE(X) EACH_WIDTH(X, 1) EACH_WIDTH(X, 2) EACH_WIDTH(X, 3) \
                     EACH_WIDTH(X, 4) EACH_WIDTH(X, 5) EACH_WIDTH(X, 6) X(12, 1) X(12, 2)
EACH_SIZE(TILE)

static void (*const TILES[TALL][4])(const GemmBlock *, int, int, Prefetch *) = {
    EACH_SIZE(TILE_ENTRY)};
// clang-format on

// A last tile of one or two rows would be slow, so it is evened out with the one before.
ALWAYS_INLINE int whole_tiles(int rows, int height) {
    return rows / height - (rows > height && rows % height && rows % height < MR / 2);
}

// The tiles share the fetching evenly.
static void gemm(const GemmBlock *block) {
    int vectors = ((int)block->columns + COLUMNS - 1) / COLUMNS;
    int rows = (int)block->rows;
    Prefetch prefetch = {(uintptr_t)block->b, 0};
    int row = 0;
    if (vectors <= TALL_VECTORS && rows >= 4 * TALL) {
        row = whole_tiles(rows, TALL) * TALL;
        TILES[TALL - 1][vectors - 1](block, 0, row / TALL, &prefetch);
    }
    int tiles = (rows - row + MR - 1) / MR;
    if (block->prefetch && tiles) {
        prefetch = (Prefetch){(uintptr_t)block->prefetch,
                              (size_t)((vectors * WEIGHT_BYTES + tiles - 1) / tiles)};
    }
    int whole = whole_tiles(rows - row, MR);
    if (whole) {
        TILES[MR - 1][vectors - 1](block, row, whole, &prefetch);
    }
    for (row += whole * MR; row < rows;) {
        int height = rows - row > MR ? MR - 2 : rows - row;
        TILES[height - 1][vectors - 1](block, row, 1, &prefetch);
        row += height;
    }
}
