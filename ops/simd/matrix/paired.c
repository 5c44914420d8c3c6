#include "ops/simd/matrix/paired.h"

#include "ops/simd/matrix/tile.h"

// With fewer registers, the sums leave room for the terms of a pair only in a shorter tile.
enum { PAIRED_ROWS = VECTOR_REGISTERS == 32 ? TILE_ROWS : 4 };

// A row is trusted if, in some lane, its sums' squares add up to this. Its errors are then at most
// some 2e-5 of its largest sum, and usually a hundredth of that.
static const float TRUSTED_SQUARES = 0x1p-14F;

typedef struct PairedProduct {
    PanelProduct panel;
    const float *sizes;
    const float *own_products;
    Lookahead lookahead;
} PairedProduct;

// Keeps the compiler from holding on to what it has loaded, for which there are no registers.
ALWAYS_INLINE void forget_loads(void) { __asm__ volatile("" ::: "memory"); }

// Adds three terms to the sums of two vectors of columns, or of the last one.
ALWAYS_INLINE void add_triple(Floats sums[PAIRED_ROWS][PANEL_VECTORS], const float *const *a,
                              int64_t k, const float *weights, int first, int rows, int vectors) {
    int count = first + 1 < vectors ? 2 : 1;
    Floats b0[2];
    Floats b1[2];
    UNROLLED for (int v = 0; v < count; v++) {
        b0[v] = load(weights + (first + v) * LANES);
        b1[v] = load(weights + (vectors + first + v) * LANES);
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        Floats a0 = splat_word(a[r] + k);
        Floats a1 = splat_word(a[r] + k + 1);
        UNROLLED for (int v = 0; v < count; v++) {
            sums[r][first + v] = multiply_add(a0 + b1[v], a1 + b0[v], sums[r][first + v]);
        }
    }
    UNROLLED for (int v = 0; v < count; v++) {
        b0[v] = load(weights + (2 * vectors + first + v) * LANES);
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        Floats a2 = splat_word(a[r] + k + 2);
        UNROLLED for (int v = 0; v < count; v++) {
            sums[r][first + v] = multiply_add(a2, b0[v], sums[r][first + v]);
        }
    }
}

ALWAYS_INLINE void accumulate(Floats sums[PAIRED_ROWS][PANEL_VECTORS], PairedProduct *product,
                              const float *const *a, bool pairs, int rows, int vectors) {
    const float *weights = product->panel.panel;
    int64_t run = product->panel.run;
    Lookahead lookahead = product->lookahead;
    int64_t k = 0;
    for (; pairs && k + 3 <= run; k += 3, weights += 3 * vectors * LANES) {
        UNROLLED for (int first = 0; first < vectors; first += 2) {
            add_triple(sums, a, k, weights, first, rows, vectors);
            forget_loads();
        }
        UNROLLED for (int v = 0; v < 3 * vectors; v += VECTORS_PER_LINE) { look_ahead(&lookahead); }
    }
    product->lookahead = lookahead;
    for (; k < run; k++, weights += vectors * LANES) {
        UNROLLED for (int r = 0; r < rows; r++) {
            UNROLLED for (int v = 0; v < vectors; v++) {
                sums[r][v] =
                    multiply_add(splat_word(a[r] + k), load(weights + v * LANES), sums[r][v]);
            }
        }
    }
}

ALWAYS_INLINE bool remove_own_products(Floats *sums, const float *own_products, RowFacts facts,
                                       int vectors) {
    Floats squares = {0};
    UNROLLED for (int v = 0; v < vectors; v++) {
        sums[v] -= load(own_products + v * LANES) + facts.own_products;
        squares = multiply_add(sums[v], sums[v], squares);
    }
    return lane_bits(squares >= TRUSTED_SQUARES) || facts.size == 0;
}

// Gives a bit for each row that is not trusted, and was not stored.
ALWAYS_INLINE unsigned multiply_tile(PairedProduct *product, int first_row, bool pairs, int rows,
                                     int vectors) {
    const PanelProduct *panel = &product->panel;
    Floats sums[PAIRED_ROWS][PANEL_VECTORS];
    const float *a[PAIRED_ROWS];
    UNROLLED for (int r = 0; r < rows; r++) {
        a[r] = panel->a + (first_row + r) * panel->row_stride;
        UNROLLED for (int v = 0; v < vectors; v++) { sums[r][v] = splat(0); }
    }
    fetch_tile(panel, first_row, rows, vectors);
    accumulate(sums, product, a, pairs, rows, vectors);

    const PairedProduct local = *product; // which the stores cannot alias
    int64_t stride = local.panel.out_stride;
    float *out = local.panel.out + first_row * stride;
    Finish finish = panel->finish ? finish_from(panel->finish, first_row * stride, 0) : NO_FINISH;
    int last_lanes = local.panel.columns - (vectors - 1) * LANES;
    unsigned doubtful = 0;
    UNROLLED for (int r = 0; r < rows; r++) {
        RowFacts facts;
        memcpy(&facts, a[r] + local.panel.run, sizeof facts);
        if (pairs && !remove_own_products(sums[r], local.own_products, facts, vectors)) {
            doubtful |= 1U << r;
            continue;
        }
        UNROLLED for (int v = 0; v < vectors; v++) {
            int lanes = v == vectors - 1 ? last_lanes : LANES;
            int64_t at = r * stride + v * LANES;
            Floats sum = multiply_add(sums[r][v], load(local.sizes + v * LANES) * facts.size,
                                      local.panel.resumes ? load_lanes(out + at, lanes) : splat(0));
            sum = local.panel.finish ? finish_lanes(sum, &finish, at, v * LANES, lanes) : sum;
            store_lanes(out + at, sum, lanes);
        }
    }
    return doubtful;
}

typedef unsigned Tile(PairedProduct *product, int first_row, bool pairs);

// Sizes that this instruction set lacks are never chosen, and compile to nothing.
#define TILE(name, rows, vectors)                                                                  \
    static unsigned name##_##rows##_##vectors(PairedProduct *product, int first_row, bool pairs) { \
        bool exists = LANES > 4 && rows <= PAIRED_ROWS && vectors <= PANEL_VECTORS;                \
        return exists ? multiply_tile(product, first_row, pairs, rows, vectors) : 0;               \
    }
#define TILE_ENTRY(name, rows, vectors) [rows - 1][vectors - 1] = name##_##rows##_##vectors,

// clang-format off
EACH_SIZE(TILE, tile)

static Tile *const TILES[TILE_ROWS][4] = {EACH_SIZE(TILE_ENTRY, tile)};
// clang-format on

static void multiply_panel(const PanelProduct *panel, const float *sizes,
                           const float *own_products) {
    int vectors = (panel->columns + LANES - 1) / LANES;
    int tiles = (panel->row_count + PAIRED_ROWS - 1) / PAIRED_ROWS;
    int rows = panel->row_count / tiles;
    int longer = panel->row_count % tiles;
    bool pairs = !isnan(own_products[0]);
    PairedProduct product = {*panel, sizes, own_products, start_lookahead(panel, tiles)};
    for (int tile = 0, row = 0; tile < tiles; tile++) {
        int count = rows + (tile < longer);
        unsigned doubtful = TILES[count - 1][vectors - 1](&product, row, pairs);
        while (doubtful) {
            int first = __builtin_ctz(doubtful);
            int neighbours = __builtin_ctz(~(doubtful >> first));
            TILES[neighbours - 1][vectors - 1](&product, row + first, false);
            doubtful &= ~0U << (first + neighbours);
        }
        row += count;
    }
}

const PairedKernels SIMD_SYMBOL(paired_kernels) = {multiply_panel};
