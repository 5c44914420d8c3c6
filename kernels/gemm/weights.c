#include "kernels/gemm/weights.h"

#include "kernels/copy/transpose.h"
#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

// Stored columns become rows in pieces of this size, which fit the first-level cache.
enum { PIECE_ROWS = 64, PIECE_BYTES = 256 };

Weights weights_of_matrix(const void *data, DType dtype, int64_t depth, int64_t columns,
                          bool is_transposed) {
    // A single row or column is dense in both directions.
    Weights weights = {
        .dtype = dtype,
        .data = data,
        .count = 1,
        .depth = depth,
        .columns = columns,
        .matrix_stride = depth * columns,
        .depth_stride = is_transposed || depth == 1 ? 1 : columns,
        .column_stride = is_transposed && columns > 1 ? depth : 1,
        .taps = 1,
        .runs = 1,
    };
    weights_set_format(&weights, weight_format_of(dtype));
    return weights;
}

void weights_set_format(Weights *weights, WeightFormat format) {
    weights->microkernel = microkernel_for(format);
    weights->panel_width = weights->microkernel->nr;
}

static bool fit_float16(const float *weights, int64_t count) {
    uint32_t changed = 0;
    for (int64_t i = 0; i < count; i++) {
        changed |= float_to_bits(weights[i]) ^
                   float_to_bits(float16_to_float(float16_from_float(weights[i])));
    }
    return !changed;
}

WeightFormat narrowest_format(const float *weights, int64_t count) {
    enum { BATCH = 4096, BEYOND_FLOAT16 = 0x1fff, BEYOND_BFLOAT16 = 0xffff };
    uint32_t bits = 0;
    for (int64_t first = 0; first < count && !(bits & BEYOND_FLOAT16); first += BATCH) {
        for (int64_t i = first, end = min_int(first + BATCH, count); i < end; i++) {
            // Narrowing might change a NaN's bits.
            bits |= weights[i] == weights[i] ? float_to_bits(weights[i]) : UINT32_MAX;
        }
    }
    if (!(bits & BEYOND_BFLOAT16)) {
        return WEIGHTS_BFLOAT16;
    }
    return !(bits & BEYOND_FLOAT16) && fit_float16(weights, count) ? WEIGHTS_FLOAT16
                                                                   : WEIGHTS_FLOAT32;
}

bool all_finite(const void *weights, DType dtype, int64_t count) {
    int finite = 1;
    for (int64_t i = 0; dtype == DTYPE_FLOAT32 && i < count; i++) {
        finite &= fabsf(((const float *)weights)[i]) < INFINITY;
    }
    uint16_t infinity = dtype == DTYPE_FLOAT16 ? 0x7c00 : 0x7f80;
    for (int64_t i = 0; dtype != DTYPE_FLOAT32 && i < count; i++) {
        finite &= (((const uint16_t *)weights)[i] & infinity) != infinity;
    }
    return finite;
}

static bool has_bytes(const Weights *weights) {
    return weights->microkernel->format == WEIGHTS_INT8;
}

static uint8_t sign_flip(const Weights *weights) {
    return weights->dtype == DTYPE_UINT8 ? 0x80 : 0;
}

static int64_t padded_columns(const Weights *weights) {
    return (weights->columns + weights->microkernel->lanes - 1) & -weights->microkernel->lanes;
}

int64_t packed_column_size(const Weights *weights) {
    const Microkernel *microkernel = weights->microkernel;
    return weights->runs * weights_run_steps(weights) * microkernel->kr *
           (int64_t)dtype_size(microkernel->b_dtype);
}

int64_t packed_matrix_size(const Weights *weights) {
    return padded_columns(weights) *
           (packed_column_size(weights) + (has_bytes(weights) ? (int64_t)sizeof(int32_t) : 0));
}

const int32_t *packed_column_sums(const Weights *weights, const void *matrix) {
    return (const int32_t *)((const char *)matrix +
                             padded_columns(weights) * packed_column_size(weights));
}

// Where a row of the stored depth goes.
static int64_t packed_row(const Weights *weights, int64_t k) {
    if (weights->taps > 1) {
        k = k % weights->taps * (weights->depth / weights->taps) + k / weights->taps;
    }
    if (weights->runs > 1 && has_bytes(weights)) {
        int64_t run = weights->depth / weights->runs;
        k = k / run * round_up(run, weights->microkernel->kr) + k % run;
    }
    return k;
}

// Some rows of some of a panel's columns.
typedef struct Piece {
    const char *from;
    int64_t pitch; // in bytes
    const int64_t *row_offsets;
    int64_t first;
    int64_t rows;
    int64_t columns;
} Piece;

static const void *piece_row(const Piece *piece, int64_t row) {
    return piece->from + (piece->row_offsets ? piece->row_offsets[row] : row * piece->pitch);
}

// Puts a row of bytes at one place in each column's step, which starts as zeros.
#define INTERLEAVE(name, Step)                                                                     \
    WIDE_LOOP(name, 16,                                                                            \
              (Step *restrict steps, const uint8_t *restrict row, uint8_t flip, int shift),        \
              (steps, row, flip, shift)) {                                                         \
        for (int64_t i = begin; i < end; i++) {                                                    \
            steps[i] |= (Step)((uint32_t)(row[i] ^ flip) << shift);                                \
        }                                                                                          \
    }
INTERLEAVE(interleave_pairs, uint16_t)
INTERLEAVE(interleave_quads, uint32_t)

// `to` is where the piece's first column starts, in a panel whose steps are `pitch` bytes apart.
static void put_piece(const Weights *weights, const Piece *piece, char *to, int64_t pitch) {
    const Microkernel *microkernel = weights->microkernel;
    size_t bytes = (size_t)piece->columns * dtype_size(weights->dtype);
    for (int64_t i = 0; i < piece->rows; i++) {
        const void *row = piece_row(piece, i);
        int64_t k = packed_row(weights, piece->first + i);
        if (microkernel->kr == 4) {
            interleave_quads((uint32_t *)(to + (k >> 2) * pitch), row, sign_flip(weights),
                             (int)(k & 3) * 8, piece->columns);
        } else if (microkernel->kr == 2) {
            interleave_pairs((uint16_t *)(to + (k >> 1) * pitch), row, sign_flip(weights),
                             (int)(k & 1) * 8, piece->columns);
        } else if (weights->dtype == microkernel->b_dtype) {
            memcpy(to + k * pitch, row, bytes);
        } else {
            dtype_convert(to + k * pitch, microkernel->b_dtype, row, weights->dtype,
                          (size_t)piece->columns);
        }
    }
}

static void put_transposed(const Weights *weights, const Piece *whole, char *panel, int64_t pitch,
                           int64_t step_size) {
    int64_t size = (int64_t)dtype_size(weights->dtype);
    int64_t column_pitch = weights->column_stride * size;
    if (weights->dtype == weights->microkernel->b_dtype && weights->taps == 1 &&
        !has_bytes(weights)) {
        transpose_block(panel, pitch, whole->from, column_pitch, whole->rows, whole->columns, size);
        return;
    }
    _Alignas(CACHE_LINE) char rows[PIECE_ROWS * PIECE_BYTES];
    for (int64_t n = 0; n < whole->columns; n += PIECE_BYTES / size) {
        for (int64_t k = 0; k < whole->rows; k += PIECE_ROWS) {
            Piece piece = {rows, PIECE_BYTES, .first = k, min_int(PIECE_ROWS, whole->rows - k),
                           min_int(PIECE_BYTES / size, whole->columns - n)};
            transpose_block(rows, PIECE_BYTES, whole->from + n * column_pitch + k * size,
                            column_pitch, piece.rows, piece.columns, size);
            put_piece(weights, &piece, panel + n * step_size, pitch);
        }
    }
}

void pack_panel(const Weights *weights, int64_t matrix, int64_t column, int64_t first,
                int64_t depth, void *panel) {
    const Microkernel *microkernel = weights->microkernel;
    int64_t size = (int64_t)dtype_size(weights->dtype);
    int64_t width = panel_columns(weights, column);
    int64_t step_size = microkernel->kr * (int64_t)dtype_size(microkernel->b_dtype);
    int64_t start = matrix * weights->matrix_stride + column * weights->column_stride;
    Piece whole = {(const char *)weights->data + (start + first * weights->depth_stride) * size,
                   weights->depth_stride * size,
                   weights->row_offsets ? weights->row_offsets + first : NULL, .rows = depth,
                   .columns = min_int(width, weights->columns - column)};
    if (has_bytes(weights) || whole.columns < width) {
        int64_t column_size = has_bytes(weights) ? packed_column_size(weights) : depth * step_size;
        memset(panel, 0, (size_t)(width * column_size));
    }
    if (weights->column_stride == 1) {
        put_piece(weights, &whole, panel, width * step_size);
    } else {
        put_transposed(weights, &whole, panel, width * step_size, step_size);
    }
}

WIDE_LOOP(add_bytes, 16, (uint32_t *restrict sums, const int8_t *restrict bytes), (sums, bytes)) {
    for (int64_t i = begin; i < end; i++) {
        sums[i] += (uint32_t)bytes[i];
    }
}

static void sum_columns(const Weights *weights, const int8_t *panel, int64_t width,
                        int32_t *out_sums) {
    int64_t kr = weights->microkernel->kr;
    uint32_t parts[PIECE_BYTES] = {0};
    for (int64_t step = 0, steps = packed_column_size(weights) / kr; step < steps; step++) {
        add_bytes(parts, panel + step * width * kr, width * kr);
    }
    for (int64_t n = 0; n < width; n++) {
        uint32_t sum = 0;
        for (int64_t i = 0; i < kr; i++) {
            sum += parts[n * kr + i];
        }
        out_sums[n] = (int32_t)sum;
    }
}

typedef struct PackingJob {
    const Weights *weights;
    char *packed;
} PackingJob;

static int64_t panel_count(const Weights *weights) {
    return ceil_divide(weights->columns, weights->panel_width);
}

static void pack_panels(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const PackingJob *job = data;
    const Weights *weights = job->weights;
    for (int64_t item = begin, panels = panel_count(weights); item < end; item++) {
        int64_t column = item % panels * weights->panel_width;
        char *matrix = job->packed + item / panels * packed_matrix_size(weights);
        char *panel = matrix + column * packed_column_size(weights);
        pack_panel(weights, item / panels, column, 0, weights->depth, panel);
        if (has_bytes(weights)) {
            sum_columns(weights, (const int8_t *)panel, panel_columns(weights, column),
                        (int32_t *)packed_column_sums(weights, matrix) + column);
        }
    }
}

void weights_pack_here(const Weights *weights, void *packed) {
    pack_panels(&(PackingJob){weights, packed}, 0, weights->count * panel_count(weights), 0);
}

bool weights_pack(Context *context, const Weights *weights, void *packed) {
    return parallel_for(context, weights->count * panel_count(weights),
                        0.5 * (double)weights->depth * weights->panel_width, pack_panels,
                        &(PackingJob){weights, packed});
}

const void *weights_pack_to_scratch(Context *context, const Weights *weights) {
    void *packed = scratch_buffer(context, weights->count, (size_t)packed_matrix_size(weights));
    return packed && weights_pack(context, weights, packed) ? packed : NULL;
}

static void unpack_panel(const Weights *weights, const char *panel, int64_t column, char *to) {
    const Microkernel *microkernel = weights->microkernel;
    int64_t kr = microkernel->kr;
    int64_t size = (int64_t)dtype_size(weights->dtype);
    int64_t packed_size = (int64_t)dtype_size(microkernel->b_dtype);
    int64_t width = panel_columns(weights, column);
    for (int64_t k = 0; k < weights->depth; k++) {
        int64_t row = packed_row(weights, k);
        const char *from = panel + (row / kr * width * kr + row % kr) * packed_size;
        for (int64_t n = 0; n < min_int(width, weights->columns - column); n++) {
            char *element = to + (k * weights->depth_stride + n * weights->column_stride) * size;
            if (has_bytes(weights)) {
                *element = (char)(from[n * kr] ^ sign_flip(weights));
            } else {
                dtype_convert(element, weights->dtype, from + n * packed_size, microkernel->b_dtype,
                              1);
            }
        }
    }
}

void weights_unpack(const Weights *weights, const void *packed, void *elements) {
    for (int64_t matrix = 0; matrix < weights->count; matrix++) {
        for (int64_t column = 0; column < weights->columns; column += weights->panel_width) {
            int64_t start = matrix * weights->matrix_stride + column * weights->column_stride;
            unpack_panel(weights,
                         (const char *)packed + matrix * packed_matrix_size(weights) +
                             column * packed_column_size(weights),
                         column, (char *)elements + start * (int64_t)dtype_size(weights->dtype));
        }
    }
}
