// What the microkernels that multiply a tile of rows by a panel have in common.
#pragma once

#include "ops/simd/matrix/gemm.h"
#include "ops/simd/matrix/lanes.h"

enum { LINE = 64, VECTORS_PER_LINE = LINE / sizeof(Floats) };

typedef uint32_t Bits __attribute__((vector_size(sizeof(Floats))));

// Where the fetching of the upcoming weights has got to, and its step for each line of these.
typedef struct Lookahead {
    uintptr_t address;
    size_t step;
} Lookahead;

// Spreads the fetching evenly over the tiles.
ALWAYS_INLINE Lookahead start_lookahead(const PanelProduct *product, int tiles) {
    return product->upcoming ? (Lookahead){(uintptr_t)product->upcoming, (LINE + tiles - 1) / tiles}
                             : (Lookahead){(uintptr_t)product->panel, 0};
}

ALWAYS_INLINE void look_ahead(Lookahead *lookahead) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may pass the end of the weights
    __builtin_prefetch((const void *)lookahead->address, 0, 2);
    lookahead->address += lookahead->step;
}

// Loads an element without treating it as a number, since it may be a group of integers. On AMD's
// processors, an integer broadcast also leaves the adders free.
ALWAYS_INLINE Floats splat_word(const float *from) {
    uint32_t word;
    memcpy(&word, from, sizeof word);
    return (Floats)(word + (Bits){0});
}

ALWAYS_INLINE void fetch_rows(const float *tile, int64_t stride, int rows, int vectors) {
    UNROLLED for (int r = 0; r < rows; r++) {
        UNROLLED for (int v = 0; v < vectors; v += VECTORS_PER_LINE) {
            __builtin_prefetch(tile + r * stride + v * LANES, 0, 3);
        }
    }
}

// A tile's rows are too short and too far apart for the processor to fetch them ahead by itself.
ALWAYS_INLINE void fetch_tile(const PanelProduct *product, int first_row, int rows, int vectors) {
    int64_t stride = product->out_stride;
    if (product->finish && product->finish->residual) {
        fetch_rows(product->finish->residual + first_row * stride, stride, rows, vectors);
    }
    if (product->finish) {
        fetch_rows(product->out + first_row * stride, stride, rows, vectors);
    }
}

// Tiles are functions of their own for each size, so that their sums stay in registers.
// clang-format off
#define EACH_WIDTH(X, ...)  X(__VA_ARGS__, 1) X(__VA_ARGS__, 2) X(__VA_ARGS__, 3) X(__VA_ARGS__, 4)
#define EACH_SIZE(X, kind) EACH_WIDTH(X, kind, 1) EACH_WIDTH(X, kind, 2) EACH_WIDTH(X, kind, 3) \
                           EACH_WIDTH(X, kind, 4) EACH_WIDTH(X, kind, 5) EACH_WIDTH(X, kind, 6)
// clang-format on
