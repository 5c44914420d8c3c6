// Reads packed blocks, whose layout kernels/gemm/blocks.h gives. See tile.h.
#pragma once

#include "kernels/gemm/blocks.h"
#include "kernels/gemm/microkernels/tile.h"

enum { BLOCK_PREFETCH_BYTES = 8192 };

// Where the parts of a panel's record start, and its size.
typedef struct Record {
    int64_t width;
    int64_t scales;
    int64_t zeros;
    int64_t size;
} Record;

ALWAYS_INLINE Record record_of(const BlockCoding *coding, int64_t columns) {
    int64_t width = (columns + LANES - 1) & -LANES;
    return (Record){
        width, width * block_code_bytes(coding),
        width * (block_code_bytes(coding) + (int64_t)dtype_size(coding->packed_scale_dtype)),
        width * block_step_size(coding)};
}

ALWAYS_INLINE Floats load_scales(const BlockCoding *coding, const char *scales, int64_t column) {
    const uint16_t *halves = (const uint16_t *)scales + column;
    return coding->packed_scale_dtype == DTYPE_BFLOAT16  ? load_bfloat16s(halves)
           : coding->packed_scale_dtype == DTYPE_FLOAT16 ? load_float16s(halves)
                                                         : load((const float *)scales + column);
}

// For zeros that are bytes, or absent.
ALWAYS_INLINE Int32s load_zeros(const BlockCoding *coding, const char *zeros, int64_t column) {
    return coding->zeros ? load_uint8s(zeros + column) : (Int32s){0} + (1 << coding->bits >> 1);
}

// Runs `multiply(block, record's start, its layout, first column, vectors)` over all panels. The
// vectors are a constant: a whole panel's, or 1.
#define FOR_EACH_PANEL(block, multiply, ...)                                                       \
    for (int64_t first = 0; first < (block)->columns; first += NR) {                               \
        int64_t columns = min_int(NR, (block)->columns - first);                                   \
        Record record = record_of((block)->coding, columns);                                       \
        const char *panel =                                                                        \
            (const char *)(block)->b + first * (block)->steps * block_step_size((block)->coding);  \
        if (columns == NR) {                                                                       \
            multiply(block, panel, record, first, PANEL_VECTORS, __VA_ARGS__);                     \
        }                                                                                          \
        for (int64_t n = 0; columns < NR && n < columns; n += LANES) {                             \
            multiply(block, panel, record, first + n, 1, __VA_ARGS__);                             \
        }                                                                                          \
    }

ALWAYS_INLINE void start_row(Tile *tile, const GemmBlock *block, int64_t column, int vectors) {
    int last_bytes =
        vectors > 1 ? VECTOR_BYTES : bytes_left((block->columns - column) * STEP_BYTES);
    start_tile(tile, 0, column, 1, vectors, last_bytes);
}

ALWAYS_INLINE void prefetch_codes(const char *from, int vectors) {
    UNROLLED for (int at = 0; at < vectors * VECTOR_BYTES; at += LINE) {
        __builtin_prefetch(from + at + BLOCK_PREFETCH_BYTES);
    }
}
