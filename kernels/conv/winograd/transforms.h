// The transforms of Winograd's convolution, on channels-last images.
#pragma once

#include "kernels/conv/winograd/method.h"
#include "kernels/gemm/microkernel.h"

// One patch or tile of an image. If one axis is transformed, it is a single row.
typedef struct WinogradTile {
    WinogradMethod method;
    // A bit for each that is within the image.
    unsigned rows;
    unsigned columns;
    // These three count pixels.
    int64_t origin;
    int64_t row_step;
    int64_t column_step;
    int64_t pixel_stride;
    int64_t channels;        // that are transformed
    int64_t position_stride; // in the transformed data, whose channels are padded to whole vectors
    const float *padding;    // for floats: a pixel of zeros
    // For bytes: the image's zero point and dtype, and what is added to the sums, or NULL.
    int32_t zero;
    bool is_signed;
    const int32_t *bias;
} WinogradTile;

static inline bool tile_holds(const WinogradTile *tile, int y, int x) {
    return tile->rows >> y & tile->columns >> x & 1;
}

static inline bool tile_is_whole(const WinogradTile *tile, int height, int width) {
    return tile->rows == (1U << height) - 1 && tile->columns == (1U << width) - 1;
}

static inline int64_t tile_pixel(const WinogradTile *tile, int y, int x) {
    return tile->origin + y * tile->row_step + x * tile->column_step;
}

// Transformed data is in words of four bytes, whatever they hold.
typedef struct TileKernels {
    void (*transform_input)(const WinogradTile *tile, const void *image, float *out);
    // Returns false if a sum is NaN or infinite, which may then have spread over the tile.
    bool (*transform_output)(const WinogradTile *tile, const float *sums, const Epilogue *epilogue,
                             void *image);
} TileKernels;

// Part of one slice of some filters, in one phase.
typedef struct FilterSlice {
    const float *taps[MOST_TAPS * MOST_TAPS]; // each is (steps, width), or NULL for zeros
    int64_t steps;
    int64_t width;
} FilterSlice;

typedef struct WinogradKernels {
    void (*transform_weights)(WinogradMethod method, const FilterSlice *slice, float *out,
                              int64_t position_stride);
    TileKernels tiles;
} WinogradKernels;

SIMD_DECLARE(WinogradKernels, winograd_kernels)

typedef struct ByteWinogradKernels {
    TileKernels tiles;
    GemmLoop *gemm; // counts the depth in pairs
} ByteWinogradKernels;

SIMD_DECLARE(ByteWinogradKernels, byte_winograd_kernels)
