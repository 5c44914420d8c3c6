#include "kernels/gemm/tiles.h"

#include "kernels/copy/strips.h"
#include "kernels/gemm/tile.h"
#include "kernels/simd/words.h"
#include "vm/value/dtype.h"

enum { ROW_PANELS = 4, ROW_LOOKAHEAD = 8192, SHALLOW = 256 };

typedef uint16_t Halves __attribute__((vector_size(LANES * sizeof(uint16_t))));

ALWAYS_INLINE Floats add_products(Floats sum, Floats a, Floats b, WeightFormat format) {
#if defined(__AVX512F__)
    if (format == WEIGHTS_INT8_QUADS) {
        // Written out, so that the compiler is not free to use this extension elsewhere.
        __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
        return sum;
    }
#endif
    return format == WEIGHTS_FLOAT32
               ? multiply_add(a, b, sum)
               : (Floats)((Uint32s)sum + multiply_int16_pairs((Uint32s)a, (Uint32s)b));
}

ALWAYS_INLINE void accumulate(Tile *tile, const PanelProduct *product, Lookahead *lookahead,
                              WeightFormat format) {
    const float *weights = product->panel;
    int lines = (tile->vectors + VECTORS_PER_LINE - 1) / VECTORS_PER_LINE;
    uintptr_t ahead = lookahead->address;
    size_t step = lookahead->step;
    for (int64_t tap = 0; tap < product->tap_count; tap++) {
        const float *a[TILE_ROWS];
        UNROLLED for (int r = 0; r < tile->rows; r++) {
            int64_t row = tile->first_row + r;
            a[r] = product->a + product->taps[tap] +
                   (product->row_offsets ? product->row_offsets[row] : row * product->row_stride);
        }
        _Pragma("GCC unroll 2") for (int64_t k = 0; k < product->run;
                                     k++, weights += tile->vectors * LANES, ahead += step) {
            fetch_lines(ahead, 0, lines);
            EACH_SUM(tile) {
                tile->sums[r][v] = add_products(tile->sums[r][v], splat_word(a[r] + k),
                                                load(weights + v * LANES), format);
            }
        }
    }
    lookahead->address = ahead;
}

// Whether the sums have become floats.
ALWAYS_INLINE bool finish_integers(Tile *tile, IntegerFinish finish) {
    EACH_SUM(tile) {
        tile->sums[r][v] =
            (Floats)((Uint32s)tile->sums[r][v] +
                     (Uint32s)load_part(tile, (const float *)finish.offsets, 0, r, v));
    }
    if (finish.scales) {
        EACH_SUM(tile) {
            tile->sums[r][v] = __builtin_convertvector((Int32s)tile->sums[r][v], Floats) *
                               load_part(tile, finish.scales, 0, r, v);
        }
    }
    return finish.scales;
}

ALWAYS_INLINE void multiply_tile(const PanelProduct *product, int first_row, Lookahead *lookahead,
                                 int rows, int vectors, WeightFormat format) {
    Tile tile;
    start_tile(&tile, product, first_row, rows, vectors);
    if (product->resumes) {
        EACH_SUM(&tile) {
            tile.sums[r][v] = load_part(&tile, product->out, product->out_stride, r, v);
        }
    }
    accumulate(&tile, product, lookahead, format);
    if (product->finish &&
        (format == WEIGHTS_FLOAT32 || finish_integers(&tile, product->integers))) {
        finish_tile(&tile, product->finish, product->out_stride);
    }
    store_tile(&tile, product->out, product->out_stride, 0);
}

typedef void TileKernel(const PanelProduct *product, int first_row, Lookahead *lookahead);

// Sizes and formats that this instruction set lacks are never chosen, and compile to nothing.
#define TILE(format, rows, vectors)                                                                \
    static void tile_##format##_##rows##_##vectors(const PanelProduct *product, int first_row,     \
                                                   Lookahead *lookahead) {                         \
        if (vectors <= PANEL_VECTORS && (WEIGHTS_##format != WEIGHTS_INT8_QUADS || LANES == 16)) { \
            multiply_tile(product, first_row, lookahead, rows, vectors, WEIGHTS_##format);         \
        }                                                                                          \
    }
#define TILE_ENTRY(format, rows, vectors)                                                          \
    [WEIGHTS_##format][rows - 1][vectors - 1] = tile_##format##_##rows##_##vectors,

// clang-format off
#define EACH_TILE(X) EACH_SIZE(X, FLOAT32) EACH_SIZE(X, INT16_PAIRS) EACH_SIZE(X, INT8_QUADS)

EACH_TILE(TILE)

static TileKernel *const TILES[][TILE_ROWS][4] = {EACH_TILE(TILE_ENTRY)};
// clang-format on

// Rows are shared evenly among the tiles, since a tile of one or two rows is slow.
static void multiply_panel(const PanelProduct *product) {
    int vectors = (product->columns + LANES - 1) / LANES;
    int tiles = (product->row_count + TILE_ROWS - 1) / TILE_ROWS;
    int rows = product->row_count / tiles;
    int longer = product->row_count % tiles;
    Lookahead lookahead = start_lookahead(product, tiles, vectors);
    for (int tile = 0, row = 0; tile < tiles; tile++) {
        int count = rows + (tile < longer);
        TILES[product->format][count - 1][vectors - 1](product, row, &lookahead);
        row += count;
    }
}

ALWAYS_INLINE Floats load_weights(const char *from, WeightFormat format) {
    if (format == WEIGHTS_FLOAT32) {
        return load((const float *)from);
    }
    Halves halves;
    memcpy(&halves, from, sizeof halves);
#if defined(__AVX512F__)
    return format == WEIGHTS_FLOAT16
               ? (Floats)_mm512_cvtph_ps((__m256i)halves)
               : (Floats)((Uint32s)_mm512_cvtepu16_epi32((__m256i)halves) << 16);
#elif defined(__AVX2__)
    return format == WEIGHTS_FLOAT16
               ? (Floats)_mm256_cvtph_ps((__m128i)halves)
               : (Floats)((Uint32s)_mm256_cvtepu16_epi32((__m128i)halves) << 16);
#else
    Floats wide = (Floats)(__builtin_convertvector(halves, Uint32s) << 16);
    for (int i = 0; format == WEIGHTS_FLOAT16 && i < LANES; i++) {
        wide[i] = float16_to_float(halves[i]);
    }
    return wide;
#endif
}

ALWAYS_INLINE void deliver_row(const RowProduct *product, Floats sums, int64_t column, int lanes) {
    store_lanes(product->out + column, finish_lanes(sums, &product->finish, column, column, lanes),
                lanes);
}

// Reading several panels at once keeps more of memory's latency covered.
ALWAYS_INLINE void multiply_row_by(const RowProduct *product, int64_t first, int panels,
                                   WeightFormat format) {
    size_t vector_size = format == WEIGHTS_FLOAT32 ? sizeof(Floats) : sizeof(Halves);
    size_t row_size = PANEL_VECTORS * vector_size;
    size_t panel_size = (size_t)product->depth * row_size;
    const char *weights = (const char *)product->panels + (size_t)first * panel_size;
    Floats sums[ROW_PANELS * PANEL_VECTORS] = {0};
    bool fetches = product->depth > SHALLOW; // shallower weights are likely in cache
    for (int64_t k = 0; k < product->depth; k++, weights += row_size) {
        Floats x = splat(product->a[k]);
        // Near its end, each panel looks on to the one that will take its place.
        size_t ahead = ROW_LOOKAHEAD / panels;
        ahead += (size_t)(product->depth - k) * row_size <= ahead ? (panels - 1) * panel_size : 0;
        UNROLLED for (int i = 0; i < panels * PANEL_VECTORS; i++) {
            size_t offset = i % PANEL_VECTORS * vector_size;
            const char *from = weights + i / PANEL_VECTORS * panel_size + offset;
            if (fetches && offset % LINE == 0) {
                __builtin_prefetch(from + ahead, 0, 2);
            }
            sums[i] = multiply_add(x, load_weights(from, format), sums[i]);
        }
    }
    const RowProduct local = *product; // which the stores cannot alias
    UNROLLED for (int i = 0; i < panels * PANEL_VECTORS; i++) {
        deliver_row(&local, sums[i], first * PANEL_WIDTH + i * LANES, LANES);
    }
}

// A narrow panel has too few sums to keep the processor busy, so each is split along the depth.
ALWAYS_INLINE void multiply_row_by_last(const RowProduct *product, int64_t first,
                                        WeightFormat format) {
    enum { PARTS = 4 };
    size_t size = format == WEIGHTS_FLOAT32 ? sizeof(float) : sizeof(uint16_t);
    size_t row_size = (size_t)((product->columns - first + LANES - 1) / LANES * LANES) * size;
    for (int64_t column = first; column < product->columns; column += LANES) {
        const char *weights = (const char *)product->panels +
                              (size_t)(first * product->depth + column - first) * size;
        Floats sums[PARTS] = {0};
        int64_t k = 0;
        for (; k + PARTS <= product->depth; k += PARTS) {
            UNROLLED for (int i = 0; i < PARTS; i++, weights += row_size) {
                sums[i] =
                    multiply_add(splat(product->a[k + i]), load_weights(weights, format), sums[i]);
            }
        }
        for (; k < product->depth; k++, weights += row_size) {
            sums[0] = multiply_add(splat(product->a[k]), load_weights(weights, format), sums[0]);
        }
        deliver_row(product, (sums[0] + sums[1]) + (sums[2] + sums[3]), column,
                    lanes_left(product->columns - column));
    }
}

ALWAYS_INLINE void multiply_row_in(const RowProduct *product, WeightFormat format) {
    int64_t whole = product->columns / PANEL_WIDTH;
    int64_t done = 0;
    for (; done + ROW_PANELS <= whole; done += ROW_PANELS) {
        multiply_row_by(product, done, ROW_PANELS, format);
    }
    if (done + 2 <= whole) {
        multiply_row_by(product, done, 2, format);
        done += 2;
    }
    if (done < whole) {
        multiply_row_by(product, done, 1, format);
    }
    multiply_row_by_last(product, whole * PANEL_WIDTH, format);
}

static void multiply_row(const RowProduct *product) {
    if (product->format == WEIGHTS_FLOAT32) {
        multiply_row_in(product, WEIGHTS_FLOAT32);
    } else if (product->format == WEIGHTS_BFLOAT16) {
        multiply_row_in(product, WEIGHTS_BFLOAT16);
    } else {
        multiply_row_in(product, WEIGHTS_FLOAT16);
    }
}

ALWAYS_INLINE void put_row(const PanelCopy *copy, int64_t row, int64_t column, Floats vector) {
    if (copy->scale) {
        vector *= load_lanes(copy->scale + column, lanes_left(copy->columns - column));
    }
    store(copy->to + row * copy->width + column, vector);
}

static void copy_along_columns(const PanelCopy *copy) {
    int64_t channels = copy->depth / copy->taps;
    for (int64_t channel = 0, k = 0; channel < channels; channel++) {
        for (int64_t tap = 0; tap < copy->taps; tap++, k++) {
            for (int64_t n = 0; n < copy->columns; n += LANES) {
                Floats vector = load_lanes(copy->from + k * copy->depth_stride + n,
                                           lanes_left(copy->columns - n));
                put_row(copy, tap * channels + channel, n, vector);
            }
        }
    }
}

static void gather_columns(Floats *rows, const float *from, int64_t stride, int64_t depth,
                           int columns) {
    if (columns == LANES && depth >= TRANSPOSE_MIN_ROWS) {
        SIMD_SYMBOL(transpose_kernel)
            .run((char *)rows, sizeof *rows, (const char *)from, stride * (int64_t)sizeof(float),
                 depth, LANES);
        return;
    }
    memset(rows, 0, (size_t)depth * sizeof *rows);
    for (int n = 0; n < columns; n++) {
        for (int64_t k = 0; k < depth; k++) {
            rows[k][n] = from[n * stride + k];
        }
    }
}

static void copy_along_depth(const PanelCopy *copy) {
    enum { STRETCH = 64 };
    int64_t channels = copy->depth / copy->taps;
    for (int64_t n = 0; n < copy->columns; n += LANES) {
        int columns = lanes_left(copy->columns - n);
        for (int64_t k = 0, channel = 0, tap = 0; k < copy->depth; k += STRETCH) {
            int64_t depth = copy->depth - k < STRETCH ? copy->depth - k : STRETCH;
            Floats block[STRETCH];
            gather_columns(block, copy->from + n * copy->column_stride + k, copy->column_stride,
                           depth, columns);
            for (int64_t i = 0; i < depth; i++) {
                put_row(copy, tap * channels + channel, n, block[i]);
                tap = tap + 1 == copy->taps ? 0 : tap + 1;
                channel += tap == 0;
            }
        }
    }
}

static void copy_panel(const PanelCopy *copy) {
    PanelCopy local = *copy; // which the stores cannot alias
    if (copy->column_stride == 1) {
        copy_along_columns(&local);
    } else {
        copy_along_depth(&local);
    }
}

static void widen(float *to, const uint16_t *from, int64_t count, WeightFormat format) {
    for (int64_t i = 0; i < count; i += LANES) {
        const char *halves = (const char *)(from + i);
        store(to + i, format == WEIGHTS_FLOAT16 ? load_weights(halves, WEIGHTS_FLOAT16)
                                                : load_weights(halves, WEIGHTS_BFLOAT16));
    }
}

static void narrow(uint16_t *to, const float *from, int64_t count, WeightFormat format) {
    for (int64_t i = 0; format == WEIGHTS_FLOAT16 && i < count; i++) {
        to[i] = float16_from_float(from[i]);
    }
    for (int64_t i = 0; format == WEIGHTS_BFLOAT16 && i < count; i++) {
        to[i] = (uint16_t)(float_to_bits(from[i]) >> 16);
    }
}

static bool fits_float16(const float *weights, int64_t count) {
    uint32_t changed = 0;
    for (int64_t i = 0; i < count; i++) {
        changed |= float_to_bits(weights[i]) ^
                   float_to_bits(float16_to_float(float16_from_float(weights[i])));
    }
    return !changed;
}

static WeightFormat narrowest_format(const float *weights, int64_t count) {
    enum { BATCH = 4096, BEYOND_FLOAT16 = 0x1fff, BEYOND_BFLOAT16 = 0xffff };
    uint32_t bits = 0;
    for (int64_t first = 0; first < count && !(bits & BEYOND_FLOAT16); first += BATCH) {
        for (int64_t i = first; i < count && i < first + BATCH; i++) {
            bits |= float_to_bits(weights[i]);
        }
    }
    if (!(bits & BEYOND_BFLOAT16)) {
        return WEIGHTS_BFLOAT16;
    }
    return !(bits & BEYOND_FLOAT16) && fits_float16(weights, count) ? WEIGHTS_FLOAT16
                                                                    : WEIGHTS_FLOAT32;
}

const GemmKernels SIMD_SYMBOL(gemm_kernels) = {
    LANES,      PANEL_WIDTH, TILE_ROWS, multiply_panel,   multiply_row,
    copy_panel, widen,       narrow,    narrowest_format,
};
