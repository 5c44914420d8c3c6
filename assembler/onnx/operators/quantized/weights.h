// Products with dequantised constants, and rows gathered from them, which leave them as integers.
#pragma once

#include "assembler/onnx/operators/quantized/linear.h"

// The operands of the block operators. `zeros` may be NULL.
typedef struct BlockOperands {
    IrValue *codes;
    IrValue *scales;
    IrValue *zeros;
    int64_t bits;
    Attr codebook;
} BlockOperands;

IrValue *build_block_dense(OnnxNode *node, IrValue *data, BlockOperands weights, bool int8_data);
IrValue *build_block_dequantize(OnnxNode *node, BlockOperands weights, int64_t length);

// The block operators tell only the number of blocks, so this checks the data's last axis.
IrValue *build_with_depth(OnnxNode *node, IrValue *data, int64_t depth);

// The block operators take float16 scales as they are, and others as float32.
IrValue *build_block_scales(OnnxNode *node, IrValue *scales);

// Whether the node's second input is a matrix for `build_weight_product`. If not, it is settled.
bool keeps_weights_packed(OnnxNode *node, bool transposes);
IrValue *build_weight_product(OnnxNode *node, IrValue *data, bool transposes);

// Gathers, and then dequantises to float32.
IrValue *build_table_rows(OnnxNode *node, const Deferred *table, IrValue *indices, int64_t axis);
IrValue *build_dequantized_rows(OnnxNode *node, IrValue *integers, const Dequantization *how,
                                IrValue *indices, int axis);
