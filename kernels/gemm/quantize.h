// Puts the operands of integer products into the forms that their microkernels read.
#pragma once

#include "kernels/gemm/microkernel.h"

// Some stored rows of bytes, for a panel.
typedef struct ByteRows {
    const uint8_t *from;
    int64_t pitch;
    int64_t rows;
    const int64_t *places; // of each row in the packed depth
    int64_t columns;
    uint8_t flip; // 0x80 makes uint8 into int8
    int kr;
    char *panel; // which starts as zeros
    int64_t width;
    int32_t *sums; // of the columns, to add to
} ByteRows;

typedef struct QuantizeKernels {
    // Each group of a row becomes int8 from -127 to 127, followed by its GroupSummary. Groups that
    // pass the depth are filled with zeros.
    void (*quantize_groups)(void *to, const float *row, int64_t depth, int64_t groups, int group);
    void (*interleave_bytes)(const ByteRows *rows);
} QuantizeKernels;

SIMD_DECLARE(QuantizeKernels, quantize_kernels)
