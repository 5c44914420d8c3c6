// Finds which registers hold a constant matrix of floats, and what the program does with it.
#pragma once

#include "vm/bytecode/module.h"

// The block operators take the first three. Only a standardised weight has the others.
enum { CODES, SCALES, ZEROS, BLOCK_PARTS, CENTRES = BLOCK_PARTS, SPREADS, ALL_PARTS };

// Its arrays have an entry for the matrix as it is stored, and one for its transpose.
typedef struct Weight {
    uint32_t constant;
    bool is_needed[2]; // a product or a lookup reads its rows
    bool is_multiplied;
    bool is_table;
    bool is_pinned;    // something needs the floats
    bool is_quantized; // the survey leaves the rest to its caller
    bool has_int8_data;
    int bits;
    bool is_standardised[2];
    uint32_t codes[2]; // the constant that is its first part
} Weight;

// What a register holds: a weight, perhaps cast, transposed or given leading axes of size 1.
typedef struct WeightView {
    Weight *weight; // NULL for anything else
    bool is_transposed;
    Weight *table; // instead, where it holds rows that were looked up
} WeightView;

typedef struct Survey {
    Module *module;
    Arena arena;
    Weight *weights; // for each constant
    size_t weight_count;
    WeightView **views;      // for each function, and each of its registers
    ARRAY(uint32_t) reached; // the functions that have views
} Survey;

// Takes a survey that has its module and arena.
bool survey_weights(Survey *survey);

// If `qnn.block_dense`, or a lookup of codes, can replace the instruction: the matrix whose rows it
// then reads.
WeightView rows_read_by(const Survey *survey, uint32_t function, const Instruction *instruction);

// The stored matrix's number of rows, or of columns.
static inline int64_t matrix_size(const Tensor *matrix, bool of_columns) {
    return matrix->dims[matrix->rank - 2 + of_columns];
}
