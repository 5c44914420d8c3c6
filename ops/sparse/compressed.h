// Matrices in compressed sparse rows (CSR), whose entries may be dense blocks (BSR).
#pragma once

#include "vm/op/authoring.h"

// Three operands in a row: the values, their column indices, and where each row's begin.
typedef struct Compressed {
    int first_operand;
    int64_t rows; // of blocks
    int64_t block_rows;
    int64_t block_columns;
    // After `compressed_load`:
    const int64_t *columns; // of blocks; never negative
    const int64_t *row_starts;
    int64_t longest_row;
} Compressed;

// The values are (entries), (entries, block_rows) or (entries, block_rows, block_columns).
bool compressed_describe(const OpCall *call, int first_operand, Compressed *out_matrix);

// Reads the structure, and checks it against the values and the matrix's width in elements.
bool compressed_load(const OpCall *call, int64_t width, Compressed *matrix);

// Multiplies a loaded matrix by a dense one, whose rows have `length` elements as do the result's.
// Both tensors have one `gemm_dtype`, and the result is not empty.
bool compressed_multiply(const OpCall *call, const Compressed *matrix, const Tensor *dense,
                         int64_t length, const Tensor *out);
