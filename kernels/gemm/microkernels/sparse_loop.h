// Defines `sparse`, the loop for floats that skips the zeros of A, such as a relu leaves. A tile is
// one row by several panels, so each product loads a weight, from a slice of them that stays in the
// first-level cache. The terms that remain are added in the same order as by `gemm`.
#pragma once

#include "kernels/gemm/microkernels/rows.h"
#include "kernels/gemm/microkernels/tile.h"

enum { SLICE_BYTES = 24 << 10, LONGEST_SLICE = 64, MOST_PANELS = SPARSE_VECTORS / PANEL_VECTORS };

// Some steps of one tap.
typedef struct Slice {
    int64_t tap;
    int64_t step;
    int length;
    bool is_first;
    bool is_last;
} Slice;

typedef struct SparseRow {
    const float *data;
    uint64_t nonzeros;
} SparseRow;

ALWAYS_INLINE SparseRow find_nonzeros(const GemmBlock *block, const Slice *slice, int64_t row) {
    enum { ROWS_AHEAD = 3 };
    if (block->a_masks && !(block->a_masks[row] >> (block->first_tap + slice->tap) & 1)) {
        return (SparseRow){block->a, 0};
    }
    int64_t start = block->a_offsets ? block->a_offsets[row] : row * block->a_stride;
    SparseRow found = {(const float *)block->a + (start + block->taps[slice->tap] + slice->step)};
    uintptr_t ahead = (uintptr_t)found.data + (uintptr_t)block->a_stride * ROWS_AHEAD * STEP_BYTES;
    for (int k = 0; k < slice->length; k += LANES) {
        Floats part =
            load_lanes(found.data + k, slice->length - k < LANES ? slice->length - k : LANES);
        found.nonzeros |= (uint64_t)lane_bits(part != 0) << k;
        __builtin_prefetch(pointer_to(ahead + (uintptr_t)k * STEP_BYTES));
    }
    return found;
}

// Only the last panel may be narrower than the rest.
ALWAYS_INLINE int panel_step_bytes(int panel, int vectors) {
    int left = vectors - panel * PANEL_VECTORS;
    return (left < PANEL_VECTORS ? left : PANEL_VECTORS) * VECTOR_BYTES;
}

ALWAYS_INLINE void multiply_slice(const GemmBlock *block, const Slice *slice, int vectors) {
    int panel_count = (vectors + PANEL_VECTORS - 1) / PANEL_VECTORS;
    const char *panels[MOST_PANELS];
    UNROLLED for (int p = 0; p < panel_count; p++) {
        panels[p] = (const char *)block->panels[p] +
                    (slice->tap * block->steps + slice->step) * panel_step_bytes(p, vectors);
    }
    // The rows share the fetching of the next slice.
    int64_t slice_bytes = (int64_t)slice->length * NR * STEP_BYTES;
    int64_t share = (slice_bytes / LINE + block->rows - 1) / block->rows * LINE;
    SparseRow next = find_nonzeros(block, slice, 0);
    for (int64_t row = 0; row < block->rows; row++) {
        SparseRow a = next;
        next = find_nonzeros(block, slice, row + (row + 1 < block->rows));
        for (int64_t at = row * share; at < (row + 1) * share && at < slice_bytes; at += LINE) {
            UNROLLED for (int p = 0; p < panel_count; p++) {
                int64_t offset = (int64_t)slice->length * panel_step_bytes(p, vectors) + at;
                __builtin_prefetch(pointer_to((uintptr_t)panels[p] + (uintptr_t)offset), 0, 2);
            }
        }
        float *kept = block->partial_sums + row * vectors * LANES;
        Tile tile;
        start_block_tile(&tile, block, row, 1, vectors);
        if (!slice->is_first) {
            EACH_SUM(&tile) { SUM(&tile) = load(kept + v * LANES); }
        }
        if (slice->is_last) {
            prefetch_results(&tile, block);
        }
        for (uint64_t left = a.nonzeros; left; left &= left - 1) {
            int64_t k = __builtin_ctzll(left);
            Floats factor = splat(a.data[k]);
            EACH_SUM(&tile) {
                int p = v / PANEL_VECTORS;
                const char *step = panels[p] + k * panel_step_bytes(p, vectors);
                SUM(&tile) = add_products(SUM(&tile), factor,
                                          load_weights(step + v % PANEL_VECTORS * VECTOR_BYTES));
            }
        }
        if (slice->is_last) {
            add_earlier_sums(&tile, block);
            finish_tile(&tile, block);
        } else {
            EACH_SUM(&tile) { store(kept + v * LANES, SUM(&tile)); }
        }
    }
}

static void sparse(const GemmBlock *block) {
    int vectors = ((int)block->columns + COLUMNS - 1) / COLUMNS;
    int longest = SLICE_BYTES / (vectors * VECTOR_BYTES) / LANES * LANES;
    longest = longest < LONGEST_SLICE ? longest : LONGEST_SLICE;
    for (int64_t tap = 0; tap < block->tap_count; tap++) {
        for (int64_t step = 0, length; step < block->steps; step += length) {
            // A short end is better taken along.
            length = block->steps - step;
            length = length <= LONGEST_SLICE && length < longest * 3 / 2 ? length : longest;
            Slice slice = {tap, step, (int)length, !tap && !step,
                           tap + 1 == block->tap_count && step + length == block->steps};
            UNROLLED for (int count = FEWEST_SPARSE_VECTORS; count <= SPARSE_VECTORS; count++) {
                if (count == vectors) {
                    multiply_slice(block, &slice, count);
                }
            }
        }
    }
}
