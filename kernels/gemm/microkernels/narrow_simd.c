// Products of floats with so few columns that vectors of them would be mostly empty. A vector holds
// a stretch of the depth instead, and its lanes are added up at the end.
#include "kernels/gemm/epilogue_lanes.h"
#include "kernels/gemm/microkernels/rows.h"

// A whole tile's totals fill one vector.
enum { MR = 4, NR = LANES / MR };

ALWAYS_INLINE void add_step(Floats *sums, const uintptr_t *a, int64_t k, int lanes, const float *b,
                            int columns) {
    UNROLLED for (int r = 0; r < MR; r++) {
        const float *from = pointer_to(a[r] + (uintptr_t)k * sizeof(float));
        Floats data = lanes == LANES ? load(from) : load_some(from, lanes);
        UNROLLED for (int n = 0; n < columns; n++) {
            sums[n * MR + r] = multiply_add(data, load(b + n * LANES), sums[n * MR + r]);
        }
    }
}

// A tile of fewer rows repeats its first.
ALWAYS_INLINE void multiply_tile(const GemmBlock *block, int64_t row, int count, int columns) {
    Floats sums[LANES] = {0};
    TileRows rows;
    find_tile_rows(block, row, count, sizeof(float), &rows);
    int64_t whole = block->run_length / LANES * LANES;
    for (int64_t tap = 0; tap < block->tap_count; tap++) {
        uintptr_t a[MR];
        UNROLLED for (int r = 0; r < MR; r++) {
            a[r] = rows.starts[tap * rows.tap_stride + (r < count ? r : 0)];
        }
        const float *b = (const float *)block->b + tap * block->steps * columns * LANES;
        int64_t k = block->taps[tap];
        for (int64_t end = k + whole; k < end; k += LANES, b += columns * LANES) {
            add_step(sums, a, k, LANES, b, columns);
        }
        if (whole < block->run_length) {
            add_step(sums, a, k, (int)(block->run_length % LANES), b, columns);
        }
    }
    Floats totals = fold_first(sums, columns > 2 ? LANES : columns * MR, plus);
    for (int r = 0; r < count; r++) {
        int64_t at = (row + r) * block->c_stride;
        float *c = (float *)block->c + at;
        Floats result = pick_lanes(totals, (lane_numbers() * MR + r) & (LANES - 1));
        if (block->accumulates) {
            result += load_some(c, columns);
        }
        if (block->epilogue) {
            result = apply_epilogue(result, block->epilogue, at, 0, columns);
        }
        memcpy(c, &result, (size_t)columns * sizeof *c);
    }
}

static void gemm(const GemmBlock *block) {
    UNROLLED for (int columns = 1; columns <= NR; columns++) {
        for (int64_t row = 0; columns == block->columns && row < block->rows; row += MR) {
            multiply_tile(block, row, block->rows - row < MR ? (int)(block->rows - row) : MR,
                          columns);
        }
    }
}

const Microkernel SIMD_SYMBOL(narrow_microkernel) = {
    WEIGHTS_NARROW, SIMD_TITLE, DTYPE_FLOAT32, DTYPE_FLOAT32, DTYPE_FLOAT32, MR, NR,
    .kr = LANES,    .lanes = 1, .gemm = gemm};
