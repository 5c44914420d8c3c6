// Defines `gemv`, the loop for one row and packed weights, which memory bounds. See tile.h.
#pragma once

#include "kernels/gemm/microkernels/tile.h"

enum { STREAMS = 4, PREFETCH_BYTES = 8192, CACHED_STEPS = 256 };

ALWAYS_INLINE int64_t k_block_end(const GemmBlock *block, int64_t k) {
    return k + K_BLOCK < block->steps ? k + K_BLOCK : block->steps;
}

// Reading several panels at once covers more of memory's latency.
ALWAYS_INLINE void multiply_panels(const GemmBlock *block, int64_t first, int panels) {
    enum { STEP_SIZE = PANEL_VECTORS * WEIGHT_BYTES };
    int64_t panel_size = block->steps * STEP_SIZE;
    const char *b = (const char *)block->b + first * panel_size;
    bool prefetches = block->steps > CACHED_STEPS;
    Tile total;
    start_tile(&total, 0, first * NR, 1, panels * PANEL_VECTORS, VECTOR_BYTES);
    start_sums(&total, block);
    for (int64_t k = 0; k < block->steps;) {
        Lanes sums[STREAMS * PANEL_VECTORS] = {0};
        for (int64_t end = k_block_end(block, k); k < end; k++, b += STEP_SIZE) {
            Lanes a = splat_step((const char *)block->a + k * STEP_BYTES);
            // Near its end, each panel looks on to the one that will take its place.
            int64_t ahead = PREFETCH_BYTES / panels;
            ahead += (block->steps - k) * STEP_SIZE <= ahead ? (panels - 1) * panel_size : 0;
            EACH_SUM(&total) {
                int offset = v % PANEL_VECTORS * WEIGHT_BYTES;
                const char *from = b + v / PANEL_VECTORS * panel_size + offset;
                if (prefetches && offset % LINE == 0) {
                    __builtin_prefetch(from + ahead, 0, 2);
                }
                sums[v] = add_products(sums[v], a, load_weights(from));
            }
        }
        EACH_SUM(&total) { SUM(&total) += sums[v]; }
    }
    finish_tile(&total, block);
}

// One vector of a narrow panel has too few sums to keep the processor busy, so it has several that
// take the steps in turn.
ALWAYS_INLINE void multiply_vector(const GemmBlock *block, int64_t column, const char *b,
                                   int64_t step_size) {
    enum { PARTS = 4 };
    const char *a = block->a;
    Tile total;
    start_tile(&total, 0, column, 1, 1, bytes_left((block->columns - column) * STEP_BYTES));
    start_sums(&total, block);
    for (int64_t k = 0; k < block->steps;) {
        Lanes sums[PARTS] = {0};
        int64_t end = k_block_end(block, k);
        for (; k + PARTS <= end; k += PARTS) {
            UNROLLED for (int i = 0; i < PARTS; i++, b += step_size) {
                sums[i] =
                    add_products(sums[i], splat_step(a + (k + i) * STEP_BYTES), load_weights(b));
            }
        }
        for (; k < end; k++, b += step_size) {
            sums[0] = add_products(sums[0], splat_step(a + k * STEP_BYTES), load_weights(b));
        }
        total.sums[0] += (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    finish_tile(&total, block);
}

static void gemv(const GemmBlock *block) {
    int64_t whole = block->columns / NR;
    int64_t done = 0;
    for (; done + STREAMS <= whole; done += STREAMS) {
        multiply_panels(block, done, STREAMS);
    }
    if (done + 2 <= whole) {
        multiply_panels(block, done, 2);
        done += 2;
    }
    if (done < whole) {
        multiply_panels(block, done, 1);
    }
    const char *last = (const char *)block->b + whole * block->steps * PANEL_VECTORS * WEIGHT_BYTES;
    int64_t vectors = (block->columns - whole * NR + COLUMNS - 1) / COLUMNS;
    for (int64_t v = 0; v < vectors; v++) {
        multiply_vector(block, whole * NR + v * COLUMNS, last + v * WEIGHT_BYTES,
                        vectors * WEIGHT_BYTES);
    }
}
