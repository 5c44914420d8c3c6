// Quantises one block of each of many rows. A row has a lane to itself, so nothing is summed across
// a vector, and every instruction set gives the same codes.
#pragma once

#include "kernels/quantize/encode.h"
#include "kernels/simd/dispatch.h"

enum { TILE_ROWS = 64 };

typedef struct QuantizeTile {
    float weights[LARGEST_BLOCK][TILE_ROWS];
    uint32_t words[LARGEST_BLOCK / 4][TILE_ROWS]; // of codes, the first in the lowest bits
    float scales[TILE_ROWS];
    uint8_t zeros[TILE_ROWS];
} QuantizeTile;

typedef struct TileKernels {
    // False if a weight is NaN or beyond LARGEST_WEIGHT.
    bool (*quantize)(QuantizeTile *tile, int block_size, int bits);
} TileKernels;

SIMD_DECLARE(TileKernels, tile_kernels)
