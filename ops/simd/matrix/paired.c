#include "ops/simd/matrix/paired.h"

#include "ops/simd/math/functions.h"
#include "ops/simd/matrix/tile.h"

// A row is trusted if, in some lane, its sums have this length beside the panel's largest column.
// Its errors are then some 5e-5 of its largest sum at worst, and usually a hundredth of that. The
// roundings of a smooth row and a smooth column add up, so their own products ask for more.
static const float TRUSTED_LENGTH = 0x1p-7F;

typedef struct PairedProduct {
    const PanelProduct *panel;
    const float *sizes;
    const float *own_products;
    Lookahead lookahead;
    float trusted_length;  // for a row without own products
    float trusted_per_own; // and what those add
} PairedProduct;

// These two are written out to keep their order and form. Left alone, the compiler shares the
// broadcasts, for which there are no registers, and then moves the sums about.

ALWAYS_INLINE Floats plus_element(Floats vector, const float *element) {
#if defined(__AVX512F__)
    Floats sum;
    __asm__ volatile("vaddps %2%{1to16%}, %1, %0" : "=v"(sum) : "v"(vector), "m"(*element));
    return sum;
#else
    return vector + *element;
#endif
}

ALWAYS_INLINE Floats plus_product(Floats sum, Floats a, Floats b) {
#if defined(__AVX512F__)
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b) : "memory");
    return sum;
#else
    return multiply_add(a, b, sum);
#endif
}

// Adds three terms to the sums of two vectors of columns, or of the last one.
ALWAYS_INLINE void add_triple(Tile *tile, const float *const *a, int64_t k, const float *weights,
                              int first) {
    int end = first + 1 < tile->vectors ? first + 2 : first + 1;
    Floats b0[PANEL_VECTORS];
    Floats b1[PANEL_VECTORS];
    UNROLLED for (int v = first; v < end; v++) {
        b0[v] = load(weights + v * LANES);
        b1[v] = load(weights + (tile->vectors + v) * LANES);
    }
    UNROLLED for (int r = 0; r < tile->rows; r++) {
        UNROLLED for (int v = first; v < end; v++) {
            tile->sums[r][v] = plus_product(tile->sums[r][v], plus_element(b1[v], a[r] + k),
                                            plus_element(b0[v], a[r] + k + 1));
        }
    }
    UNROLLED for (int v = first; v < end; v++) {
        b0[v] = load(weights + (2 * tile->vectors + v) * LANES);
    }
    UNROLLED for (int r = 0; r < tile->rows; r++) {
        Floats a2 = splat_word(a[r] + k + 2);
        UNROLLED for (int v = first; v < end; v++) {
            tile->sums[r][v] = plus_product(tile->sums[r][v], a2, b0[v]);
        }
    }
}

ALWAYS_INLINE void accumulate(Tile *tile, PairedProduct *product, const float *const *a,
                              bool pairs) {
    const float *weights = product->panel->panel;
    int64_t run = product->panel->run;
    int64_t paired_run = pairs ? run - run % 3 : 0;
    uintptr_t ahead = product->lookahead.address;
    size_t step = product->lookahead.step;
    uintptr_t next_rows = (uintptr_t)(a[tile->rows - 1] + product->panel->row_stride);
    int64_t k = 0;
    for (; k < paired_run; k += 3, weights += 3 * tile->vectors * LANES, ahead += step) {
        fetch_lines(ahead, 0, tile->vectors);
        fetch_lines(next_rows + k * TILE_ROWS * sizeof(float), 0, 2);
        if (step > (size_t)tile->vectors * LINE) {
            fetch_lines(ahead, tile->vectors, 3 * tile->vectors);
        }
        UNROLLED for (int first = 0; first < tile->vectors; first += 2) {
            add_triple(tile, a, k, weights, first);
        }
    }
    for (; k < run; k++, weights += tile->vectors * LANES, ahead += (step + 2) / 3) {
        fetch_lines(ahead, 0, tile->vectors);
        EACH_SUM(tile) {
            tile->sums[r][v] =
                multiply_add(splat_word(a[r] + k), load(weights + v * LANES), tile->sums[r][v]);
        }
    }
    product->lookahead.address = ahead;
}

ALWAYS_INLINE RowFacts facts_of(const float *row, int64_t length) {
    RowFacts facts;
    memcpy(&facts, row + length, sizeof facts);
    return facts;
}

// Also restores the sizes. Gives a bit for each row that is not trusted.
ALWAYS_INLINE unsigned remove_own_products(Tile *tile, const PairedProduct *product,
                                           const float *const *a) {
    unsigned doubtful = 0;
    UNROLLED for (int r = 0; r < tile->rows; r++) {
        RowFacts facts = facts_of(a[r], product->panel->run);
        Floats squares = {0};
        UNROLLED for (int v = 0; v < tile->vectors; v++) {
            tile->sums[r][v] -= load(product->own_products + v * LANES) + facts.own_products;
            tile->sums[r][v] *= load(product->sizes + v * LANES);
            squares = multiply_add(tile->sums[r][v], tile->sums[r][v], squares);
            tile->sums[r][v] *= facts.size;
        }
        float trusted =
            product->trusted_length + product->trusted_per_own * fabsf(facts.own_products);
        if (__builtin_expect(!any_at_least(squares, trusted * trusted) && facts.size != 0, 0)) {
            doubtful |= 1U << r;
        }
    }
    return doubtful;
}

// Gives a bit for each row that is not trusted, and was not stored.
ALWAYS_INLINE unsigned multiply_tile(PairedProduct *product, int first_row, bool pairs, int rows,
                                     int vectors) {
    const PanelProduct *panel = product->panel;
    Tile tile;
    start_tile(&tile, panel, first_row, rows, vectors);
    const float *a[TILE_ROWS];
    UNROLLED for (int r = 0; r < rows; r++) {
        a[r] = panel->a + (first_row + r) * panel->row_stride;
    }
    accumulate(&tile, product, a, pairs);
    unsigned doubtful = 0;
    if (pairs) {
        doubtful = remove_own_products(&tile, product, a);
    } else {
        EACH_SUM(&tile) {
            tile.sums[r][v] *= load(product->sizes + v * LANES) * facts_of(a[r], panel->run).size;
        }
    }
    if (panel->resumes) {
        add_matrix(&tile, panel->out, panel->out_stride);
    }
    if (panel->finish) {
        finish_tile(&tile, panel->finish, panel->out_stride);
    }
    store_tile(&tile, panel->out, panel->out_stride, doubtful);
    return doubtful;
}

typedef unsigned TileKernel(PairedProduct *product, int first_row, bool pairs);

// Narrower vectors gain too little, so their tiles are never chosen, and compile to nothing.
#define TILE(name, rows, vectors)                                                                  \
    static unsigned name##_##rows##_##vectors(PairedProduct *product, int first_row, bool pairs) { \
        return LANES == 16 ? multiply_tile(product, first_row, pairs, rows, vectors) : 0;          \
    }
#define TILE_ENTRY(name, rows, vectors) [rows - 1][vectors - 1] = name##_##rows##_##vectors,

// clang-format off
EACH_SIZE(TILE, tile)

static TileKernel *const TILES[TILE_ROWS][4] = {EACH_SIZE(TILE_ENTRY, tile)};
// clang-format on

// Each column's errors grow with its size, so a small column cannot vouch for the large ones.
static void set_trust(PairedProduct *product, int vectors) {
    Floats largest = {0};
    Floats smoothest = {0};
    for (int v = 0; v < vectors; v++) {
        Floats sizes = load(product->sizes + v * LANES);
        Floats own = magnitude_of(load(product->own_products + v * LANES));
        largest = at_least(largest, sizes);
        smoothest = at_least(smoothest, sizes * own);
    }
    product->trusted_length = fold_lanes(largest, at_least) * TRUSTED_LENGTH;
    product->trusted_per_own = fold_lanes(smoothest, at_least);
}

static void multiply_panel(const PanelProduct *panel, const float *sizes,
                           const float *own_products) {
    int vectors = (panel->columns + LANES - 1) / LANES;
    int tiles = (panel->row_count + TILE_ROWS - 1) / TILE_ROWS;
    int rows = panel->row_count / tiles;
    int longer = panel->row_count % tiles;
    bool pairs = !isnan(own_products[0]);
    PairedProduct product = {panel, sizes, own_products,
                             start_lookahead(panel, tiles, 3 * vectors)};
    set_trust(&product, vectors);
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
