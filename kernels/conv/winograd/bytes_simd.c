// The transforms and the product of bytes.h. Both operands are pairs of int16.
#include "kernels/conv/winograd/transforms.h"
#include "kernels/simd/words.h"

typedef Uint32s Lanes;
enum { KR = 2 };

#include "kernels/gemm/microkernels/tile.h"

enum { PATCH = 4, TILE = 2, SHORTS = 2 * LANES };

typedef int16_t Int16s __attribute__((vector_size(VECTOR_BYTES)));

// Less their zero point. Lanes beyond `count` meet weights of 0.
ALWAYS_INLINE Int16s load_centred(const WinogradTile *tile, const uint8_t *from, int64_t count) {
    uint8_t __attribute__((vector_size(SHORTS))) bytes = {0};
    if (count >= SHORTS) {
        memcpy(&bytes, from, sizeof bytes);
    } else {
        memcpy(&bytes, from, (size_t)count % SHORTS);
    }
#if defined(__AVX2__)
    Int16s wide = (Int16s)INTRINSIC(cvtepu8_epi16)((NativeHalf)bytes);
#else
    Int16s wide = __builtin_convertvector(bytes, Int16s);
#endif
    int16_t flip = tile->is_signed ? 0x80 : 0;
    return (wide ^ flip) - (int16_t)(tile->zero + flip);
}

ALWAYS_INLINE void input_1d(const Int16s in[PATCH], Int16s out[PATCH]) {
    out[0] = in[0] - in[2];
    out[1] = in[1] + in[2];
    out[2] = in[2] - in[1];
    out[3] = in[1] - in[3];
}

ALWAYS_INLINE void input_2d(const WinogradTile *tile, const uint8_t *image, float *out,
                            int64_t count, bool is_inside) {
    Int16s columns[PATCH][PATCH];
    Int16s line[PATCH];
    UNROLLED for (int y = 0; y < PATCH; y++) {
        Int16s pixels[PATCH];
        UNROLLED for (int x = 0; x < PATCH; x++) {
            int64_t pixel = tile_pixel(tile, y, x);
            pixels[x] = is_inside || tile_holds(tile, y, x)
                            ? load_centred(tile, image + pixel * tile->pixel_stride, count)
                            : (Int16s){0};
        }
        input_1d(pixels, line);
        UNROLLED for (int x = 0; x < PATCH; x++) { columns[x][y] = line[x]; }
    }
    UNROLLED for (int x = 0; x < PATCH; x++) {
        input_1d(columns[x], line);
        UNROLLED for (int y = 0; y < PATCH; y++) {
            store(out + (y * PATCH + x) * tile->position_stride, (Floats)line[y]);
        }
    }
}

static void transform_input(const WinogradTile *given, const void *image, float *out) {
    const WinogradTile tile = *given;
    bool is_inside = tile_is_whole(&tile, PATCH, PATCH);
    for (int64_t channel = 0; channel < tile.channels; channel += SHORTS, out += LANES) {
        const uint8_t *from = (const uint8_t *)image + channel;
        if (is_inside && channel + SHORTS <= tile.channels) {
            input_2d(&tile, from, out, SHORTS, true);
        } else {
            input_2d(&tile, from, out, tile.channels - channel, false);
        }
    }
}

ALWAYS_INLINE void output_1d(const Lanes in[PATCH], Lanes out[TILE]) {
    out[0] = in[0] + in[1] + in[2];
    out[1] = in[1] - in[2] - in[3];
}

ALWAYS_INLINE void output_2d(const WinogradTile *tile, const float *sums, const GemmBlock *block,
                             int64_t channel, int lanes) {
    Lanes rows[TILE][PATCH];
    Lanes line[TILE];
    UNROLLED for (int x = 0; x < PATCH; x++) {
        Lanes column[PATCH];
        UNROLLED for (int y = 0; y < PATCH; y++) {
            column[y] = (Lanes)load(sums + (y * PATCH + x) * tile->position_stride + channel);
        }
        output_1d(column, line);
        UNROLLED for (int y = 0; y < TILE; y++) { rows[y][x] = line[y]; }
    }
    Lanes bias =
        (Lanes)(tile->bias ? load_lanes((const float *)tile->bias + channel, lanes) : splat(0));
    UNROLLED for (int y = 0; y < TILE; y++) {
        output_1d(rows[y], line);
        UNROLLED for (int x = 0; x < TILE; x++) {
            if (tile_holds(tile, y, x)) {
                Tile pixel;
                start_tile(&pixel, tile_pixel(tile, y, x), channel, 1, 1, lanes * STEP_BYTES);
                pixel.sums[0] = (Lanes)((Int32s)line[x] >> 2) + bias;
                finish_bytes(&pixel, block);
            }
        }
    }
}

static bool transform_output(const WinogradTile *given, const float *sums, const Epilogue *epilogue,
                             void *image) {
    const WinogradTile tile = *given;
    const Epilogue own = *epilogue;
    const GemmBlock block = {.c = image, tile.pixel_stride, .epilogue = &own};
    for (int64_t channel = 0; channel < tile.channels; channel += LANES) {
        output_2d(&tile, sums, &block, channel, lanes_left(tile.channels - channel));
    }
    return true;
}

ALWAYS_INLINE void multiply_tile(const GemmBlock *block, int64_t row, int64_t column, int rows,
                                 int vectors, const char **prefetch, int64_t prefetch_stride) {
    Tile tile;
    start_tile(&tile, row, column, rows, vectors, VECTOR_BYTES);
    const float *a = (const float *)block->a + row * block->a_stride;
    const float *b = (const float *)block->b + column;
    int64_t width = vectors > 1 ? NR : block->columns;
    for (int64_t k = 0; k < block->steps; k++, b += width, *prefetch += prefetch_stride) {
        __builtin_prefetch(*prefetch, 0, 2);
        EACH_SUM(&tile) {
            SUM(&tile) += multiply_int16_pairs(splat_step(a + r * block->a_stride + k),
                                               (Lanes)load(b + v * LANES));
        }
    }
    store_sums(&tile, block);
}

ALWAYS_INLINE void multiply_columns(const GemmBlock *block, int64_t column, int vectors) {
    const char *prefetch = block->prefetch;
    int64_t stride = vectors * VECTOR_BYTES / (block->rows / MR + 1);
    int64_t row = 0;
    for (; row + MR <= block->rows; row += MR) {
        multiply_tile(block, row, column, MR, vectors, &prefetch, stride);
    }
    for (; row < block->rows; row++) {
        multiply_tile(block, row, column, 1, vectors, &prefetch, 0);
    }
}

// Its columns are whole vectors, and its depth is one K block.
static void gemm(const GemmBlock *block) {
    if (block->columns == NR) {
        multiply_columns(block, 0, PANEL_VECTORS);
    }
    for (int64_t column = 0; block->columns < NR && column < block->columns; column += LANES) {
        multiply_columns(block, column, 1);
    }
}

const ByteWinogradKernels SIMD_SYMBOL(byte_winograd_kernels) = {{transform_input, transform_output},
                                                                gemm};
