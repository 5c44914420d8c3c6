#include "kernels/gemm/weights.h"

#include "kernels/copy/transpose.h"
#include "kernels/gemm/blocks.h"
#include "kernels/gemm/quantize.h"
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

bool suits_narrow_format(const Weights *weights) {
    // In multiply-adds: adding up a vector's lanes, and starting a run.
    enum { FOLDING_COST = 6, RUN_COST = 1 };
    int64_t lanes = microkernel_for(WEIGHTS_FLOAT32)->lanes;
    int64_t steps = weights->runs * (ceil_divide(weights_run_length(weights), lanes) + RUN_COST);
    return weights->dtype == DTYPE_FLOAT32 && weights->columns < lanes &&
           weights->columns * (steps + FOLDING_COST) < weights->depth;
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
    return weights->runs * weights_run_steps(weights) * weights_step_size(weights);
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
    if (weights->runs > 1 && weights->microkernel->kr > 1) {
        int64_t run = weights->depth / weights->runs;
        k = k / run * round_up(run, weights->microkernel->kr) + k % run;
    }
    return k;
}

// Some stored rows of some of a panel's columns.
typedef struct Piece {
    const char *from;
    int64_t pitch; // in bytes
    const int64_t *row_offsets;
    int64_t first;
    int64_t rows;
    int64_t column; // in the panel
    int64_t columns;
} Piece;

typedef struct Panel {
    char *data;
    int64_t width;
    int32_t *sums; // if it holds bytes
} Panel;

static void put_bytes(const Weights *weights, const Piece *piece, const Panel *panel) {
    int kr = weights->microkernel->kr;
    for (int64_t done = 0; done < piece->rows; done += PIECE_ROWS) {
        int64_t places[PIECE_ROWS];
        int64_t rows = min_int(PIECE_ROWS, piece->rows - done);
        for (int64_t i = 0; i < rows; i++) {
            places[i] = packed_row(weights, piece->first + done + i);
        }
        quantize_kernels()->interleave_bytes(&(ByteRows){
            (const uint8_t *)piece->from + done * piece->pitch, piece->pitch, rows, places,
            piece->columns, sign_flip(weights), kr, panel->data + piece->column * kr, panel->width,
            panel->sums + piece->column});
    }
}

static void put_piece(const Weights *weights, const Piece *piece, const Panel *panel) {
    if (has_bytes(weights)) {
        put_bytes(weights, piece, panel);
        return;
    }
    DType dtype = weights->microkernel->b_dtype;
    int64_t size = (int64_t)dtype_size(dtype);
    for (int64_t i = 0; i < piece->rows; i++) {
        const char *row =
            piece->from + (piece->row_offsets ? piece->row_offsets[i] : i * piece->pitch);
        char *to = panel->data +
                   (packed_row(weights, piece->first + i) * panel->width + piece->column) * size;
        if (weights->dtype == dtype) {
            memcpy(to, row, (size_t)(piece->columns * size));
        } else {
            dtype_convert(to, dtype, row, weights->dtype, (size_t)piece->columns);
        }
    }
}

static void put_transposed(const Weights *weights, const Piece *whole, const Panel *panel) {
    int64_t size = (int64_t)dtype_size(weights->dtype);
    int64_t column_pitch = weights->column_stride * size;
    if (weights->dtype == weights->microkernel->b_dtype && weights->taps == 1 &&
        !has_bytes(weights)) {
        transpose_block(panel->data, panel->width * size, whole->from, column_pitch, whole->rows,
                        whole->columns, size);
        return;
    }
    _Alignas(CACHE_LINE) char rows[PIECE_ROWS * PIECE_BYTES];
    for (int64_t n = 0; n < whole->columns; n += PIECE_BYTES / size) {
        for (int64_t k = 0; k < whole->rows; k += PIECE_ROWS) {
            Piece piece = {rows,       PIECE_BYTES,
                           .first = k, min_int(PIECE_ROWS, whole->rows - k),
                           n,          min_int(PIECE_BYTES / size, whole->columns - n)};
            transpose_block(rows, PIECE_BYTES, whole->from + n * column_pitch + k * size,
                            column_pitch, piece.rows, piece.columns, size);
            put_piece(weights, &piece, panel);
        }
    }
}

static void fill_panel(const Weights *weights, int64_t matrix, int64_t column, int64_t first,
                       int64_t depth, const Panel *panel) {
    int64_t size = (int64_t)dtype_size(weights->dtype);
    int64_t start = matrix * weights->matrix_stride + column * weights->column_stride;
    Piece whole = {(const char *)weights->data + (start + first * weights->depth_stride) * size,
                   weights->depth_stride * size,
                   weights->row_offsets ? weights->row_offsets + first : NULL, .rows = depth,
                   .columns = min_int(panel->width, weights->columns - column)};
    (weights->column_stride == 1 ? put_piece : put_transposed)(weights, &whole, panel);
}

void pack_panel(const Weights *weights, int64_t matrix, int64_t column, int64_t first,
                int64_t depth, void *panel) {
    int64_t width = panel_columns(weights, column);
    if (column + width > weights->columns) {
        memset(panel, 0, (size_t)(width * depth * weights_step_size(weights)));
    }
    fill_panel(weights, matrix, column, first, depth, &(Panel){panel, width});
}

static void pack_byte_panel(const Weights *weights, int64_t matrix, int64_t column, char *packed) {
    int64_t size = packed_column_size(weights);
    Panel panel = {packed + column * size, panel_columns(weights, column),
                   (int32_t *)packed_column_sums(weights, packed) + column};
    memset(panel.data, 0, (size_t)(panel.width * size));
    memset(panel.sums, 0, (size_t)panel.width * sizeof *panel.sums);
    fill_panel(weights, matrix, column, 0, weights->depth, &panel);
}

// An element at a time, since there are few.
static void pack_narrow_panel(const Weights *weights, int64_t matrix, int64_t column,
                              float *panel) {
    int64_t kr = weights->microkernel->kr;
    int64_t width = panel_columns(weights, column);
    const float *from = (const float *)weights->data + matrix * weights->matrix_stride +
                        column * weights->column_stride;
    memset(panel, 0, (size_t)(width * packed_column_size(weights)));
    for (int64_t k = 0; k < weights->depth; k++) {
        int64_t row = packed_row(weights, k);
        for (int64_t n = 0; n < width; n++) {
            panel[(row / kr * width + n) * kr + row % kr] =
                from[k * weights->depth_stride + n * weights->column_stride];
        }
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
        if (weights->coding.bits) {
            pack_block_panel(weights, column, panel);
        } else if (has_bytes(weights)) {
            pack_byte_panel(weights, item / panels, column, matrix);
        } else if (weights->microkernel->format == WEIGHTS_NARROW) {
            pack_narrow_panel(weights, item / panels, column, (float *)panel);
        } else {
            pack_panel(weights, item / panels, column, 0, weights->depth, panel);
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
