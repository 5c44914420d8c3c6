// Weights that are quantised in blocks along their last axis, and stay packed.
#pragma once

#include "vm/op/authoring.h"

enum { CODEBOOK_SIZE = 16 };

// `rows` rows of `length` reals, each (code - zero) * scale or codebook[code] * scale. Before the
// run, any size may be unknown, and a tensor has data only if it is a constant.
typedef struct BlockWeights {
    int bits;
    int64_t rows;
    int64_t length;
    int64_t blocks; // in a row; the last may be only partly used
    int64_t block_size;
    const Tensor *codes;    // unsigned, the first in a byte's lowest bits
    const Tensor *scales;   // float32 or float16
    const Tensor *zeros;    // uint8 or float32; NULL stands for 2^(bits - 1)
    const double *codebook; // or NULL
} BlockWeights;

// The operands of qnn.block_dense.
enum { BLOCK_DATA, BLOCK_CODES, BLOCK_SCALES, BLOCK_ZEROS };

// Checks the weights of a call to qnn.block_dense or qnn.block_dequantize.
bool block_weights_read(const OpCall *call, BlockWeights *out_weights);
