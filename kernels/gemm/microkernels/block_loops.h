// Defines BLOCKS_BY_INT8, the microkernel for block-quantised weights times data that is quantised
// by block. Each group is summed in integers, and then scaled into a float32 total. Beyond what
// tile.h lists, its includer defines:
//
//   add_code_products  (sums, data, codes, are_small): four products of bytes in each lane. The
//                      data is signed. Small codes are below 16.
//   HAS_SHORT_SUMS     whether small codes are summed in the two int16 halves of a lane.
//   HAS_SIGNED_BYTES   whether codes of 8 bits must be moved down by 128.
#pragma once

#include "kernels/gemm/microkernels/block_records.h"

// So many quads of products of 15 and 127 fit int16 sums.
enum { SHORT_QUADS = 8 };

ALWAYS_INLINE Lanes widen_short_sums(Lanes sums) {
    return multiply_int16_pairs(sums, (Lanes){0} + 0x10001);
}

// Quad `plane` of the codes in each lane's word.
ALWAYS_INLINE Lanes codes_at(Lanes words, int plane, int bits) {
    if (bits == 8) {
        return HAS_SIGNED_BYTES ? words ^ 0x80808080 : words;
    }
    return words >> plane * bits & 0x01010101U * ((1U << bits) - 1);
}

// As the lower int16 of each lane.
ALWAYS_INLINE Lanes zeros_at(const BlockCoding *coding, const char *zeros, int64_t column,
                             int bits) {
    Int32s moved = load_zeros(coding, zeros, column) - (bits == 8 && HAS_SIGNED_BYTES ? 128 : 0);
    return (Lanes)moved & 0xffff;
}

// What the zeros take from a group's sums.
ALWAYS_INLINE Lanes zero_terms(Lanes zeros, const char *summary) {
    return multiply_int16_pairs(zeros, splat_step(summary + offsetof(GroupSummary, negated_sum)));
}

ALWAYS_INLINE Floats data_scale(const char *summary) {
    return (Floats)splat_step(summary + offsetof(GroupSummary, scale));
}

ALWAYS_INLINE Floats add_scaled(Floats total, Lanes sums, Floats scales) {
    return multiply_add(__builtin_convertvector((Int32s)sums, Floats), scales, total);
}

ALWAYS_INLINE void multiply_row_by_blocks(const GemmBlock *block, const char *from, Record record,
                                          int64_t column, int vectors, int bits) {
    const BlockCoding coding = *block->coding;
    const int planes = 8 / bits;
    const bool is_short = HAS_SHORT_SUMS && bits < 8;
    const char *a = block->a;
    int64_t place = column % NR;
    Tile total;
    start_row(&total, block, column, vectors);
    for (int64_t step = 0; step < block->steps; step++, from += record.size) {
        const char *summary = a + coding.group;
        const float *words = (const float *)from + place;
        Lanes sums[PANEL_VECTORS];
        EACH_SUM(&total) {
            sums[v] = zero_terms(zeros_at(&coding, from + record.zeros, place + v * LANES, bits),
                                 summary);
        }
        // A group is some sixteens, whose sums are apart so that they do not wait for each other.
        while (a < summary) {
            Lanes part[PANEL_VECTORS] = {0};
            UNROLLED for (int word = 0; word < 4 / planes; word++, words += record.width) {
                prefetch_codes((const char *)words, vectors);
                UNROLLED for (int plane = 0; plane < planes; plane++, a += STEP_BYTES) {
                    EACH_SUM(&total) {
                        Lanes codes = codes_at((Lanes)load(words + v * LANES), plane, bits);
                        part[v] = add_code_products(part[v], splat_step(a), codes, bits < 8);
                    }
                }
            }
            EACH_SUM(&total) { sums[v] += is_short ? widen_short_sums(part[v]) : part[v]; }
        }
        prefetch_codes(from + record.scales, vectors);
        EACH_SUM(&total) {
            Floats scales = load_scales(&coding, from + record.scales, place + v * LANES);
            REAL(&total) = add_scaled(REAL(&total), sums[v], scales * data_scale(summary));
        }
        a += sizeof(GroupSummary);
    }
    finish_reals(&total, block);
}

static void blocks_gemv(const GemmBlock *block) {
    if (block->coding->bits == 4) {
        FOR_EACH_PANEL(block, multiply_row_by_blocks, 4)
    } else if (block->coding->bits == 8) {
        FOR_EACH_PANEL(block, multiply_row_by_blocks, 8)
    } else {
        FOR_EACH_PANEL(block, multiply_row_by_blocks, 2)
    }
}

// A decoded step is rows of words: the quads of codes, a byte each; the zeros; and float32 scales.
ALWAYS_INLINE void decode_to_bytes(const GemmBlock *block, float *to, int bits) {
    const BlockCoding coding = *block->coding;
    Record record = record_of(&coding, block->columns);
    const char *from = block->b;
    for (int64_t step = 0; step < block->steps; step++, from += record.size) {
        for (const float *words = (const float *)from; (const char *)words < from + record.scales;
             words += record.width, to += 8 / bits * record.width) {
            for (int64_t n = 0; n < record.width; n += LANES) {
                UNROLLED for (int plane = 0; plane < 8 / bits; plane++) {
                    store(to + plane * record.width + n,
                          (Floats)codes_at((Lanes)load(words + n), plane, bits));
                }
            }
        }
        for (int64_t n = 0; n < record.width; n += LANES) {
            store(to + n, (Floats)zeros_at(&coding, from + record.zeros, n, bits));
            store(to + record.width + n, load_scales(&coding, from + record.scales, n));
        }
        to += 2 * record.width;
    }
}

static void blocks_decode(GemmBlock *block, void *buffer) {
    if (block->coding->bits == 4) {
        decode_to_bytes(block, buffer, 4);
    } else if (block->coding->bits == 8) {
        decode_to_bytes(block, buffer, 8);
    } else {
        decode_to_bytes(block, buffer, 2);
    }
    block->b = buffer;
}

// Where a tile has got to in A and B, and in fetching the next weights.
typedef struct Cursor {
    const char *a;
    int64_t a_stride;
    const float *b;
    int64_t width;
    uintptr_t prefetch;
    size_t prefetch_stride;
} Cursor;

// Unrolled, this would let GCC reorder the additions, and spill what it then holds.
ALWAYS_INLINE void add_quads(Tile *tile, Cursor *at, int quads, bool are_small) {
    const char *end = at->a + quads * STEP_BYTES;
    _Pragma("GCC unroll 1") do {
        EACH_SUM(tile) {
            SUM(tile) = add_code_products(SUM(tile), splat_step(at->a + r * at->a_stride),
                                          (Lanes)load(at->b + v * LANES), are_small);
        }
        at->b += at->width;
        at->a += STEP_BYTES;
    }
    while (at->a != end)
        ;
}

// Without stored zeros, all columns have the same term.
ALWAYS_INLINE void add_zero_terms(Tile *sums, const BlockCoding *coding, const float *zeros,
                                  const char *summary, int64_t a_stride) {
    if (coding->zeros) {
        EACH_SUM(sums) {
            SUM(sums) += zero_terms((Lanes)load(zeros + v * LANES), summary + r * a_stride);
        }
    } else {
        EACH_SUM(sums) { SUM(sums) += zero_terms((Lanes)load(zeros), summary + r * a_stride); }
    }
}

ALWAYS_INLINE void add_short_group(Tile *sums, Cursor *at, int quads) {
    add_quads(sums, at, quads < SHORT_QUADS ? quads : SHORT_QUADS, true);
    EACH_SUM(sums) { SUM(sums) = widen_short_sums(SUM(sums)); }
    for (int done = SHORT_QUADS; __builtin_expect(done < quads, 0); done += SHORT_QUADS) {
        Tile part;
        start_tile(&part, 0, 0, sums->rows, sums->vectors, VECTOR_BYTES);
        add_quads(&part, at, SHORT_QUADS, true);
        EACH_SUM(sums) { SUM(sums) += widen_short_sums(SUM(&part)); }
    }
}

ALWAYS_INLINE void multiply_tile_by_blocks(const GemmBlock *block, Cursor *cursor, int64_t row,
                                           int64_t column, int rows, int vectors, bool are_small) {
    int group = block->coding->group;
    int quads = group / 4;
    Cursor at = *cursor;
    at.width = vectors > 1 ? NR : at.width;
    at.a += row * at.a_stride;
    at.b += column;
    Tile done;
    start_tile(&done, row, column, rows, vectors,
               bytes_left((block->columns - column - (vectors - 1) * LANES) * STEP_BYTES));
    // Stores retire in order, so the totals' would wait behind any to C that missed the cache.
    prefetch_tile(&done, block->c, block->c_stride, true);
    Floats totals[MR * PANEL_VECTORS];
    UNROLLED for (int i = 0; i < rows * vectors; i++) { totals[i] = splat(0); }
    for (int64_t step = 0; step < block->steps; step++) {
        const char *summary = at.a + group;
        const float *zeros = at.b + quads * at.width;
        Tile sums;
        start_tile(&sums, row, column, rows, vectors, VECTOR_BYTES);
        // NOLINTBEGIN(performance-no-int-to-ptr): it may pass the end of the weights
        __builtin_prefetch((const void *)at.prefetch, 0, 2);
        __builtin_prefetch((const void *)(at.prefetch + at.prefetch_stride / 2), 0, 2);
        // NOLINTEND(performance-no-int-to-ptr)
        at.prefetch += at.prefetch_stride;
        if (are_small) {
            add_short_group(&sums, &at, quads);
        }
        add_zero_terms(&sums, block->coding, zeros, summary, at.a_stride);
        if (!are_small) {
            add_quads(&sums, &at, quads, false);
        }
        // The totals wait in memory, which leaves the registers to the sums.
        __asm__("" : : "r"(totals) : "memory");
        Floats scales[PANEL_VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) {
            scales[v] = load(zeros + at.width + v * LANES);
        }
        UNROLLED for (int r = 0; r < rows; r++) {
            Floats scale = data_scale(summary + r * at.a_stride);
            UNROLLED for (int v = 0; v < vectors; v++) {
                totals[r * vectors + v] =
                    add_scaled(totals[r * vectors + v], SUM(&sums), scales[v] * scale);
            }
        }
        at.a += sizeof(GroupSummary);
        at.b += 2 * at.width;
    }
    cursor->prefetch = at.prefetch;
    EACH_SUM(&done) { REAL(&done) = totals[r * vectors + v]; }
    if (block->accumulates) {
        add_to_reals(&done, block->c, block->c_stride);
    }
    finish_reals(&done, block);
}

ALWAYS_INLINE void multiply_rows_by_blocks(const GemmBlock *block, Cursor *cursor, int64_t column,
                                           int vectors, bool are_small) {
    // Moving the signs of whole bytes takes registers from the sums.
    const int rows = HAS_SHORT_SUMS && !are_small ? 4 : MR;
    int64_t row = 0;
    for (; row + rows <= block->rows; row += rows) {
        multiply_tile_by_blocks(block, cursor, row, column, rows, vectors, are_small);
    }
    for (; row + 2 <= block->rows; row += 2) {
        multiply_tile_by_blocks(block, cursor, row, column, 2, vectors, are_small);
    }
    if (row < block->rows) {
        multiply_tile_by_blocks(block, cursor, row, column, 1, vectors, are_small);
    }
}

ALWAYS_INLINE void multiply_panel_of_blocks(const GemmBlock *block, bool are_small) {
    const BlockCoding *coding = block->coding;
    Record record = record_of(coding, block->columns);
    int64_t turns = (block->rows + MR - 1) / MR;
    Cursor cursor = {block->a,
                     block->a_stride,
                     block->b,
                     record.width,
                     (uintptr_t)block->prefetch,
                     (size_t)(record.size / turns + 1)};
    if (record.width == NR) {
        multiply_rows_by_blocks(block, &cursor, 0, PANEL_VECTORS, are_small);
    }
    for (int64_t n = 0; record.width < NR && n < record.width; n += LANES) {
        multiply_rows_by_blocks(block, &cursor, n, 1, are_small);
    }
}

static void blocks_gemm(const GemmBlock *block) {
    if (HAS_SHORT_SUMS && block->coding->bits < 8) {
        multiply_panel_of_blocks(block, true);
    } else {
        multiply_panel_of_blocks(block, false);
    }
}

#define BLOCKS_BY_INT8                                                                             \
    {                                                                                              \
        WEIGHTS_BLOCKS_BY_INT8, TILE_SHAPE, .a_dtype = DTYPE_INT8, .b_dtype = DTYPE_UINT8,         \
                                            .c_dtype = DTYPE_FLOAT32, .gemm = blocks_gemm,         \
                                            .gemv = blocks_gemv, .decode = blocks_decode           \
    }
