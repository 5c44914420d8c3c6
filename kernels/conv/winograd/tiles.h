// The blocking and threading of Winograd's method, for floats and for bytes.
#pragma once

#include "kernels/conv/conv.h"
#include "kernels/conv/winograd/transforms.h"

// The tiles of a result, counted through the batch.
typedef struct TileGrid {
    WinogradMethod method;
    int64_t down;
    int64_t across;
    int64_t count;
    atomic_bool *is_rejected; // for floats
} TileGrid;

// It rejects none.
TileGrid lay_out_tiles(const ConvShape *conv, WinogradMethod method);

// A tile's place in the result, and which image it belongs to.
static inline WinogradTile locate_tile(const TileGrid *grid, int64_t index, int64_t *out_image) {
    *out_image = index / grid->across / grid->down;
    return (WinogradTile){grid->method, index / grid->across % grid->down * grid->method.tile,
                          index % grid->across * grid->method.tile};
}

typedef struct TiledConv {
    const ConvLayer *layer; // with a stride of 1
    const TileGrid *grid;
    const TileKernels *kernels;
    const Microkernel *microkernel; // for its panels and its `kr`; a step takes four bytes
    GemmLoop *multiply;
    const void *in;
    DType in_dtype;
    const void *weights;
    void *out;
} TiledConv;

// All but the post-ops. A tile whose results are not finite is rejected.
bool convolve_tiles(Context *context, const TiledConv *conv);
