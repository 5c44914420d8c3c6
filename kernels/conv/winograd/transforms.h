// The transforms of Winograd's convolution, on channels-last images.
//
// A square tile of outputs comes from a patch of inputs that is `taps - 1` wider. Each position in
// the transformed patch is an independent matrix product over channels.
#pragma once

#include <stdbool.h>

#include "kernels/gemm/microkernel.h"

// Patches are 4 wide with 3 taps, or 6 wide with 3 to 5. A filter with a stride of 2 is first split
// into four phases, which count as channels and have half as many taps, rounded up.
typedef struct WinogradMethod {
    uint8_t patch; // 0 for the direct method
    uint8_t tile;
    uint8_t kernel; // before it is split
    uint8_t stride;
} WinogradMethod;

// One tile's place in an image. The patch may hang over any edge, and the tile over the far ones.
typedef struct WinogradTile {
    WinogradMethod method;
    int64_t top;
    int64_t left;
    int64_t height;
    int64_t width;
    int64_t pixel_stride;
    int64_t channels;        // that are transformed
    int64_t position_stride; // in the transformed data, whose channels are padded to whole vectors
    // For bytes: the image's zero point and dtype, and what is added to the sums, or NULL.
    int32_t zero;
    bool is_signed;
    const int32_t *bias;
} WinogradTile;

// Whether this pixel of the patch, or of the tile, is within the image.
static inline bool patch_holds(const WinogradTile *tile, int y, int x) {
    return (uint64_t)(tile->top + y) < (uint64_t)tile->height &&
           (uint64_t)(tile->left + x) < (uint64_t)tile->width;
}

// Transformed data is in words of four bytes, whatever they hold.
typedef struct TileKernels {
    void (*transform_input)(const WinogradTile *tile, const void *image, float *out);
    // Returns false if a sum is NaN or infinite, which may then have spread over the tile.
    bool (*transform_output)(const WinogradTile *tile, const float *sums, const Epilogue *epilogue,
                             void *image);
} TileKernels;

typedef struct WinogradKernels {
    // From `count` weights for each tap, to as many for each position and phase.
    void (*transform_weights)(WinogradMethod method, const float *taps, int64_t count, float *out);
    TileKernels tiles;
} WinogradKernels;

SIMD_DECLARE(WinogradKernels, winograd_kernels)

typedef struct ByteWinogradKernels {
    TileKernels tiles;
    GemmLoop *gemm; // counts the depth in pairs
} ByteWinogradKernels;

SIMD_DECLARE(ByteWinogradKernels, byte_winograd_kernels)
