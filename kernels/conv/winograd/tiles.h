// The blocking and threading of Winograd's method, for floats and for bytes.
#pragma once

#include "kernels/conv/winograd/filters.h"
#include "kernels/conv/winograd/grid.h"

typedef struct TiledConv {
    const ConvLayer *layer; // with a stride of 1 along the axes that are transformed
    WinogradMethod method;
    const TileKernels *kernels;
    const Microkernel *microkernel; // for its panels and its `kr`; a step takes four bytes
    GemmLoop *multiply;
    const void *in;
    DType in_dtype;
    const void *weights;
    void *out;
    atomic_bool *is_rejected; // for each tile of floats
    // If not NULL, the weights are the direct method's, and are transformed as they are needed.
    const WinogradFilters *streamed;
} TiledConv;

// All but the post-ops. A tile whose results are not finite is rejected.
bool convolve_tiles(Context *context, const TiledConv *conv);

// Sets the tile's place in the result.
static inline void place_tile(const Grid *tiles, const Cell *cell, WinogradTile *tile) {
    const GridAxis *down = &tiles->axes[AXIS_DOWN];
    const GridAxis *across = &tiles->axes[AXIS_ACROSS];
    tile->rows = pixels_inside(down, cell->at[AXIS_DOWN], down->side);
    tile->columns = pixels_inside(across, cell->at[AXIS_ACROSS], across->side);
    tile->origin = cell_origin(tiles, cell);
    tile->row_step = cell_step(down);
    tile->column_step = cell_step(across);
}
