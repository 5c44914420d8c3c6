// What the microkernels that multiply a tile of rows by a panel have in common.
#pragma once

#include "kernels/gemm/tiles.h"
#include "kernels/simd/lanes.h"

enum { LINE = 64, VECTORS_PER_LINE = LINE / sizeof(Floats) };

// Some rows by some vectors of a product's result. The counts are constants wherever this is used,
// so that the sums stay in registers.
typedef struct Tile {
    Floats sums[TILE_ROWS][PANEL_VECTORS];
    int first_row;
    int rows;
    int vectors;
    int last_lanes;
} Tile;

#define EACH_SUM(tile)                                                                             \
    UNROLLED for (int r = 0; r < (tile)->rows; r++)                                                \
        UNROLLED for (int v = 0; v < (tile)->vectors; v++)

// Where the fetching of the upcoming weights has got to, and its step at each turn of a loop.
typedef struct Lookahead {
    uintptr_t address;
    size_t step;
} Lookahead;

// Spreads the fetching evenly over the tiles. Each turn uses so many vectors of weights.
ALWAYS_INLINE Lookahead start_lookahead(const PanelProduct *product, int tiles, int vectors) {
    size_t step = (vectors * sizeof(Floats) + tiles - 1) / tiles;
    return product->upcoming ? (Lookahead){(uintptr_t)product->upcoming, step}
                             : (Lookahead){(uintptr_t)product->panel, 0};
}

ALWAYS_INLINE void fetch_lines(uintptr_t address, int first, int end) {
    UNROLLED for (int line = first; line < end; line++) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it may pass the end of the weights
        __builtin_prefetch((const void *)(address + line * LINE), 0, 2);
    }
}

// Loads an element without treating it as a number, since it may be a group of integers. On AMD's
// processors, an integer broadcast also leaves the adders free.
ALWAYS_INLINE Floats splat_word(const float *from) {
    uint32_t word;
    memcpy(&word, from, sizeof word);
    return (Floats)(word + (Uint32s){0});
}

ALWAYS_INLINE float *tile_row(const Tile *tile, const float *matrix, int64_t stride, int r) {
    return as_base(matrix + tile->first_row * stride + r * stride);
}

// A tile's rows are too short and too far apart for the processor to fetch them ahead by itself.
ALWAYS_INLINE void fetch_rows(const Tile *tile, const float *matrix, int64_t stride) {
    EACH_SUM(tile) {
        if (v % VECTORS_PER_LINE == 0) {
            __builtin_prefetch(tile_row(tile, matrix, stride, r) + v * LANES);
        }
    }
}

ALWAYS_INLINE void start_tile(Tile *tile, const PanelProduct *product, int first_row, int rows,
                              int vectors) {
    tile->first_row = first_row;
    tile->rows = rows;
    tile->vectors = vectors;
    tile->last_lanes = product->columns - (vectors - 1) * LANES;
    EACH_SUM(tile) { tile->sums[r][v] = splat(0); }
    if (product->finish && product->finish->residual) {
        fetch_rows(tile, product->finish->residual, product->out_stride);
    }
    if (product->finish) {
        fetch_rows(tile, product->out, product->out_stride);
    }
}

// With AVX-512, a mask costs less than the test for needing one.
ALWAYS_INLINE Floats load_part(const Tile *tile, const float *matrix, int64_t stride, int r,
                               int v) {
    const float *from = tile_row(tile, matrix, stride, r) + v * LANES;
    if (v < tile->vectors - 1) {
        return load(from);
    }
    return LANES == 16 ? load_some(from, tile->last_lanes) : load_lanes(from, tile->last_lanes);
}

ALWAYS_INLINE void add_matrix(Tile *tile, const float *matrix, int64_t stride) {
    EACH_SUM(tile) { tile->sums[r][v] += load_part(tile, matrix, stride, r, v); }
}

ALWAYS_INLINE void finish_tile(Tile *tile, const Finish *finish, int64_t stride) {
    if (finish->bias) {
        add_matrix(tile, finish->bias, 0);
    }
    if (finish->residual) {
        add_matrix(tile, finish->residual, stride);
    }
    if (finish->low != -INFINITY) {
        EACH_SUM(tile) { tile->sums[r][v] = at_least(tile->sums[r][v], splat(finish->low)); }
    }
    if (finish->high != INFINITY) {
        EACH_SUM(tile) { tile->sums[r][v] = at_most(tile->sums[r][v], splat(finish->high)); }
    }
}

// Leaves out the rows whose bits are set in `skipped`.
ALWAYS_INLINE void store_tile(const Tile *tile, float *out, int64_t stride, unsigned skipped) {
    UNROLLED for (int r = 0; r < tile->rows; r++) {
        float *row = tile_row(tile, out, stride, r);
        if (!(skipped >> r & 1)) {
            UNROLLED for (int v = 0; v < tile->vectors; v++) {
                store_lanes(row + v * LANES, tile->sums[r][v],
                            v < tile->vectors - 1 ? LANES : tile->last_lanes);
            }
        }
    }
}

// Each size of tile is a function of its own.
// clang-format off
#define EACH_WIDTH(X, ...)  X(__VA_ARGS__, 1) X(__VA_ARGS__, 2) X(__VA_ARGS__, 3) X(__VA_ARGS__, 4)
#define EACH_SIZE(X, kind) EACH_WIDTH(X, kind, 1) EACH_WIDTH(X, kind, 2) EACH_WIDTH(X, kind, 3) \
                           EACH_WIDTH(X, kind, 4) EACH_WIDTH(X, kind, 5) EACH_WIDTH(X, kind, 6)
// clang-format on
