// Quantises a matrix of floats by block: weight = (code - zero) * scale.
#pragma once

#include "vm/core/context.h"
#include "vm/value/dtype.h"

// The largest weight is float16's, so that no cast of one overflows.
enum { SMALLEST_BLOCK = 16, LARGEST_BLOCK = 128, LARGEST_WEIGHT = 65504 };

typedef struct BlockEncoding {
    const void *weights; // (rows, length), or (length, rows) if transposed
    DType dtype;
    bool is_transposed;
    int64_t rows;
    int64_t length;
    int bits;       // 4 or 8
    int block_size; // a power of two
    uint8_t *codes; // (rows, blocks, block_size * bits / 8)
    float *scales;  // (rows, blocks), with float16's precision
    uint8_t *zeros; // (rows, blocks)
    // Both (length), or NULL. With them, what is encoded is (weight - centre) / spread.
    float *centres;
    float *spreads;
} BlockEncoding;

// The results mean nothing unless the weights fit: none is NaN or beyond LARGEST_WEIGHT.
bool encode_blocks(Context *context, const BlockEncoding *encoding, bool *out_fits);
