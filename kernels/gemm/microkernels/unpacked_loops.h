// Defines `strided` and `dots`, the loops that read B where it lies. See tile.h.
#pragma once

#include "kernels/gemm/microkernels/tile.h"

enum { HAS_MASKS = LANES == 16, DOTS = 4 };

ALWAYS_INLINE void strided_tile(const GemmBlock *block, int64_t row, int64_t column, int rows,
                                int vectors, int last_bytes) {
    Tile tile;
    start_tile(&tile, row, column, rows, vectors, last_bytes);
    const char *a = (const char *)block->a + row * block->a_stride * STEP_BYTES;
    int64_t k = 0;
    do {
        const char *from = (const char *)block->b + column * STEP_BYTES + block->b_offsets[k];
        Lanes b[PANEL_VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) {
            b[v] = (Lanes)load_bytes(from + v * VECTOR_BYTES,
                                     v < vectors - 1 ? VECTOR_BYTES : last_bytes);
        }
        EACH_SUM(&tile) {
            SUM(&tile) =
                add_products(SUM(&tile), splat_step(a + r * block->a_stride * STEP_BYTES), b[v]);
        }
        a += block->a_step_stride * STEP_BYTES;
    } while (++k < block->steps);
    add_earlier_sums(&tile, block);
    store_sums(&tile, block);
}

ALWAYS_INLINE void strided_panel(const GemmBlock *block, int64_t column, int vectors,
                                 int last_bytes) {
    int64_t row = 0;
    for (; row + MR <= block->rows; row += MR) {
        strided_tile(block, row, column, MR, vectors, last_bytes);
    }
    for (; row + 2 <= block->rows; row += 2) {
        strided_tile(block, row, column, 2, vectors, last_bytes);
    }
    if (row < block->rows) {
        strided_tile(block, row, column, 1, vectors, last_bytes);
    }
}

// Without masks, what is left after the whole panels goes a vector at a time.
static void strided(const GemmBlock *block) {
    for (int64_t column = 0, width; column < block->columns; column += width) {
        int64_t left = block->columns - column;
        width = left >= NR ? NR : HAS_MASKS || left < COLUMNS ? left : COLUMNS;
        UNROLLED for (int vectors = 1; vectors <= PANEL_VECTORS; vectors++) {
            int last_bytes = (int)width * STEP_BYTES - (vectors - 1) * VECTOR_BYTES;
            if (last_bytes > 0 && last_bytes <= VECTOR_BYTES && (HAS_MASKS || vectors == 1)) {
                strided_panel(block, column, vectors, last_bytes);
            } else if (last_bytes == VECTOR_BYTES && vectors == PANEL_VECTORS) {
                strided_panel(block, column, vectors, VECTOR_BYTES);
            }
        }
    }
}

// Leaves the sum of the lanes in the first.
ALWAYS_INLINE Lanes add_across(Lanes sums) {
    UNROLLED for (int half = COLUMNS / 2; half > 0; half /= 2) {
        Lanes others;
        UNROLLED for (int i = 0; i < COLUMNS; i++) { others[i] = sums[i ^ half]; }
        sums += others;
    }
    return sums;
}

// The rows of A, or the columns of B. Strides are in bytes.
typedef struct Vectors {
    const char *data;
    int64_t stride;
    int64_t count;
    int64_t c_stride;
} Vectors;

// `one` times each of `count` others.
ALWAYS_INLINE void dot_with(const GemmBlock *block, const char *one, Vectors others, int count,
                            char *c) {
    int64_t length = block->steps * STEP_BYTES;
    Lanes sums[DOTS] = {0};
    int64_t at = 0;
    for (; at + VECTOR_BYTES <= length; at += VECTOR_BYTES) {
        Lanes shared = (Lanes)load_bytes(one + at, VECTOR_BYTES);
        UNROLLED for (int i = 0; i < count; i++) {
            Lanes other = (Lanes)load_bytes(others.data + i * others.stride + at, VECTOR_BYTES);
            sums[i] = add_products(sums[i], shared, other);
        }
    }
    Lanes shared = (Lanes)load_bytes(one + at, (int)(length - at));
    UNROLLED for (int i = 0; i < count; i++, c += others.c_stride) {
        Lanes other = (Lanes)load_bytes(others.data + i * others.stride + at, (int)(length - at));
        Lanes sum = add_across(add_products(sums[i], shared, other));
        sum = block->accumulates ? sum + splat_step(c) : sum;
        memcpy(c, &sum, STEP_BYTES);
    }
}

// The side with more vectors is read once, a few vectors at a time.
static void dots(const GemmBlock *block) {
    Vectors a = {block->a, block->a_stride * STEP_BYTES, block->rows, block->c_stride * STEP_BYTES};
    Vectors b = {block->b, block->b_stride * STEP_BYTES, block->columns, STEP_BYTES};
    Vectors few = a.count < b.count ? a : b;
    Vectors many = a.count < b.count ? b : a;
    for (int64_t j = 0, count; j < many.count; j += count) {
        count = j + DOTS <= many.count ? DOTS : 1;
        Vectors some = {many.data + j * many.stride, many.stride, count, many.c_stride};
        for (int64_t i = 0; i < few.count; i++) {
            char *c = (char *)block->c + i * few.c_stride + j * many.c_stride;
            if (count == DOTS) {
                dot_with(block, few.data + i * few.stride, some, DOTS, c);
            } else {
                dot_with(block, few.data + i * few.stride, some, 1, c);
            }
        }
    }
}
