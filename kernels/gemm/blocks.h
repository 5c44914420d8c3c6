// Products with block-quantised weights.
//
// A packed panel has a record for each step, which is one group of the depth. The record holds rows
// as wide as the panel: words of codes, then the scales, then any zeros. Byte `b` of a word has the
// word's weights b, b + 4 and so on, from its lowest bits up, so a shift and a mask give the four
// bytes that a dot product takes.
#pragma once

#include "kernels/gemm/gemm.h"

// The stored operands: codes are (columns, blocks, bytes), and the others (columns, blocks).
typedef enum BlockPart { PART_CODES, PART_SCALES, PART_ZEROS, PART_COUNT } BlockPart;

// Whether blocks of this size can be packed.
static inline bool suits_packed_blocks(int64_t size) { return size > 0 && size % 16 == 0; }

// Sets the coding's group. The data is quantised only if that is allowed and the coding suits it.
Weights weights_of_blocks(const void *codes, BlockCoding coding, int64_t depth, int64_t columns,
                          bool may_quantize_data);

// For one product of float32 rows, which follow each other.
bool gemm_run_blocks(Context *context, Gemm gemm);

// Recovers one of the stored operands.
void blocks_unpack(const Weights *weights, const void *packed, BlockPart part, void *elements);

void pack_block_panel(const Weights *weights, int64_t column, void *panel);
