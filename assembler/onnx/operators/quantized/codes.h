// Rearranges stored integers into the packed codes that the block operators take.
#pragma once

#include "assembler/onnx/node.h"

// Where a matrix lies in a tensor's bytes. Strides count codes.
typedef struct CodeMatrix {
    int bits;
    bool is_signed; // the codes are then offset by half their range
    int64_t rows;
    int64_t length;
    int64_t row_stride;
    int64_t stride;
    const int64_t *order; // the place in a row from which each code comes; or NULL
} CodeMatrix;

// Codes have a byte each if a block of them would not fill whole bytes.
static inline int packed_bits(int bits, int64_t block) { return block % (8 / bits) ? 8 : bits; }

// A constant of (rows, blocks, bytes). The tensor must hold all of the matrix.
IrValue *build_packed_codes(OnnxNode *node, const TensorProto *proto, CodeMatrix matrix,
                            int64_t block);
