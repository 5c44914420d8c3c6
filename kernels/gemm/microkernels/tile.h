// A tile of sums in registers, which the loops in this folder share. They are written once, and a
// microkernel's file includes those that it needs, after defining:
//
//   Lanes          a vector of sums. A step of one row of A is as large as one of its lanes.
//   KR             the elements of the depth in a step.
//   add_products   (sums, a, b): adds, to each lane, the products of a's and b's steps in that
//   lane. load_weights   (from): the packed weights for one vector, which take WEIGHT_BYTES.
#pragma once

#include "kernels/gemm/microkernel.h"
#include "kernels/simd/bytes.h"
#include "kernels/simd/lanes.h"

enum { STEP_BYTES = sizeof((Lanes){0}[0]), COLUMNS = VECTOR_BYTES / STEP_BYTES };

// With six rows, the sums fill three quarters of the registers.
enum { MR = 6, PANEL_VECTORS = VECTOR_REGISTERS / 8, NR = PANEL_VECTORS * COLUMNS };

enum { LINE = 64 };

#define TILE_SHAPE .name = SIMD_TITLE, .mr = MR, .nr = NR, .kr = KR, .lanes = COLUMNS

// `rows` and `vectors` are constants wherever this is used, so that the sums stay in registers.
typedef struct Tile {
    int64_t row;
    int64_t column;
    int rows;
    int vectors;
    int last_bytes; // of its last vector
    Lanes sums[MR * PANEL_VECTORS];
    // The sums as float32, for the epilogue. GCC would keep two copies of any that changed type.
    Floats reals[MR * PANEL_VECTORS];
} Tile;

#define EACH_SUM(tile)                                                                             \
    UNROLLED for (int r = 0; r < (tile)->rows; r++)                                                \
        UNROLLED for (int v = 0; v < (tile)->vectors; v++)
#define SUM(tile) (tile)->sums[r * (tile)->vectors + v]
#define REAL(tile) (tile)->reals[r * (tile)->vectors + v]

ALWAYS_INLINE void start_tile(Tile *tile, int64_t row, int64_t column, int rows, int vectors,
                              int last_bytes) {
    tile->row = row;
    tile->column = column;
    tile->rows = rows;
    tile->vectors = vectors;
    tile->last_bytes = last_bytes;
    EACH_SUM(tile) {
        SUM(tile) = (Lanes){0};
        REAL(tile) = splat(0);
    }
}

// For a tile that is as wide as its block.
ALWAYS_INLINE void start_block_tile(Tile *tile, const GemmBlock *block, int64_t row, int rows,
                                    int vectors) {
    start_tile(tile, row, 0, rows, vectors,
               ((int)block->columns - (vectors - 1) * COLUMNS) * STEP_BYTES);
}

ALWAYS_INLINE Lanes splat_step(const void *from) {
    __typeof__((Lanes){0}[0]) step;
    memcpy(&step, from, sizeof step);
    return step - (Lanes){0};
}

// The tile's part of a matrix that is laid out like C, or of one row if `stride` is 0.
ALWAYS_INLINE float *tile_address(const Tile *tile, const void *matrix, int64_t stride, int r,
                                  int v) {
    int64_t element = tile->row * stride + r * stride + tile->column;
    return as_base((const float *)matrix + element * (STEP_BYTES / 4)) + v * LANES;
}

// A tile's rows are too short and too far apart for the processor to fetch them ahead by itself.
// A line that is fetched only for reading must be taken from another core a second time to write
// it.
ALWAYS_INLINE void prefetch_tile(const Tile *tile, const void *matrix, int64_t stride,
                                 bool writes) {
    EACH_SUM(tile) {
        if (v * VECTOR_BYTES % LINE == 0) {
            const float *line = tile_address(tile, matrix, stride, r, v);
            if (writes) { // as `?:`, this crashes Clang 14 at -O0
                __builtin_prefetch(line, 1);
            } else {
                __builtin_prefetch(line, 0);
            }
        }
    }
}

ALWAYS_INLINE void prefetch_results(const Tile *tile, const GemmBlock *block) {
    if (block->epilogue && block->epilogue->residual) {
        prefetch_tile(tile, block->epilogue->residual, block->c_stride, false);
    }
    if (block->epilogue ? KR == 1 || block->epilogue->output < OUTPUT_ROUNDED
                        : block->accumulates) {
        prefetch_tile(tile, block->c, block->c_stride, true);
    }
}

// With AVX-512, a mask costs less than the test for needing one.
ALWAYS_INLINE Floats load_part(const Tile *tile, const void *matrix, int64_t stride, int r, int v) {
    const float *from = tile_address(tile, matrix, stride, r, v);
    if (v < tile->vectors - 1) {
        return load(from);
    }
    int words = tile->last_bytes >> 2;
    return LANES == 16 ? load_some(from, words) : load_lanes(from, words);
}

ALWAYS_INLINE void add_earlier_sums(Tile *tile, const GemmBlock *block) {
    if (block->accumulates) {
        EACH_SUM(tile) { SUM(tile) += (Lanes)load_part(tile, block->c, block->c_stride, r, v); }
    }
}

ALWAYS_INLINE int lanes_of(const Tile *tile, int v) {
    return v < tile->vectors - 1 ? LANES : tile->last_bytes >> 2;
}

ALWAYS_INLINE void store_sums(const Tile *tile, const GemmBlock *block) {
    void *c = block->c;
    int64_t stride = block->c_stride;
    EACH_SUM(tile) {
        store_lanes(tile_address(tile, c, stride, r, v), (Floats)SUM(tile), lanes_of(tile, v));
    }
}

ALWAYS_INLINE void add_to_reals(Tile *tile, const float *matrix, int64_t stride) {
    EACH_SUM(tile) { REAL(tile) += load_part(tile, matrix, stride, r, v); }
}

// `apply_epilogue`, with each test made once for the whole tile.
ALWAYS_INLINE void apply_tile_epilogue(Tile *tile, const Epilogue *epilogue, int64_t stride) {
    if (KR == 1 && epilogue->fuses_scale) {
        EACH_SUM(tile) {
            REAL(tile) = multiply_add(REAL(tile), load_part(tile, epilogue->scale, 0, r, v),
                                      load_part(tile, epilogue->bias, 0, r, v));
        }
    } else {
        if (epilogue->scale) {
            EACH_SUM(tile) { REAL(tile) *= load_part(tile, epilogue->scale, 0, r, v); }
        }
        if (epilogue->bias) {
            add_to_reals(tile, epilogue->bias, 0);
        }
    }
    if (epilogue->residual) {
        add_to_reals(tile, epilogue->residual, stride);
    }
    if (epilogue->low != -INFINITY) {
        EACH_SUM(tile) { REAL(tile) = at_least(REAL(tile), splat(epilogue->low)); }
    }
    if (epilogue->high != INFINITY) {
        EACH_SUM(tile) { REAL(tile) = at_most(REAL(tile), splat(epilogue->high)); }
    }
}

ALWAYS_INLINE void finish_reals(Tile *tile, const GemmBlock *block) {
    void *c = block->c;
    int64_t stride = block->c_stride;
    if (block->epilogue) {
        apply_tile_epilogue(tile, block->epilogue, stride);
    }
    EACH_SUM(tile) {
        store_lanes(tile_address(tile, c, stride, r, v), REAL(tile), lanes_of(tile, v));
    }
}

// It takes a column of vectors at a time, whose constants then fit in the spare registers.
ALWAYS_INLINE void requantize_tile(const Tile *tile, const GemmBlock *block, bool gives_bytes) {
    const Epilogue epilogue = *block->epilogue;
    void *c = block->c;
    int64_t stride = block->c_stride;
    UNROLLED for (int v = 0; v < tile->vectors; v++) {
        Floats scale = load_part(tile, epilogue.scale, 0, 0, v);
        Floats bias = load_part(tile, epilogue.bias, 0, 0, v);
        UNROLLED for (int r = 0; r < tile->rows; r++) {
            Floats steps = __builtin_convertvector((Int32s)SUM(tile), Floats) * scale + bias;
            steps = at_most(at_least(steps, splat(epilogue.low)), splat(epilogue.high));
            if (gives_bytes) {
                store_quantized((uint8_t *)c + (tile->row + r) * stride + tile->column + v * LANES,
                                steps, epilogue.zero_point, lanes_of(tile, v));
            } else {
                store_lanes(tile_address(tile, c, stride, r, v), round_small(steps),
                            lanes_of(tile, v));
            }
        }
    }
}

// Sums of bytes start from their columns' terms, in the K block that finishes them.
ALWAYS_INLINE void start_sums(Tile *tile, const GemmBlock *block) {
    if (KR > 1 && block->epilogue) {
        EACH_SUM(tile) {
            SUM(tile) = (Lanes)load_part(tile, block->zero_points.column_terms, 0, r, v);
        }
    }
}

ALWAYS_INLINE void finish_bytes(Tile *tile, const GemmBlock *block) {
    const ZeroPointTerms *terms = &block->zero_points;
    if (terms->row_sums) {
        EACH_SUM(tile) {
            SUM(tile) -= (Lanes)((Uint32s)load_part(tile, terms->weight_zeros, 0, r, v) *
                                 terms->row_sums[tile->row + r]);
        }
    }
    switch (block->epilogue->output) {
    case OUTPUT_BYTES:
        requantize_tile(tile, block, true);
        break;
    case OUTPUT_ROUNDED:
        requantize_tile(tile, block, false);
        break;
    case OUTPUT_SUMS:
        store_sums(tile, block);
        break;
    default:
        EACH_SUM(tile) { REAL(tile) = __builtin_convertvector((Int32s)SUM(tile), Floats); }
        finish_reals(tile, block);
    }
}

// For a tile that `start_sums` started, of float32 or of bytes.
ALWAYS_INLINE void finish_tile(Tile *tile, const GemmBlock *block) {
    if (KR == 1) {
        EACH_SUM(tile) { REAL(tile) = (Floats)SUM(tile); }
        finish_reals(tile, block);
    } else if (block->epilogue) {
        finish_bytes(tile, block);
    } else {
        store_sums(tile, block);
    }
}
