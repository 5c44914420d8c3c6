// Runs elementwise steps and reductions along the same axes together, a few rows at a time, so that
// what lies between them stays in cache.
//
// Wide values have the shape that is reduced, and narrow values the shape that results. Each kind
// has a program for the broadcast engine. Reductions lead from the wide program to inputs of the
// narrow one, and spreads lead back.
#pragma once

#include "kernels/reduce/reduce.h"
#include "vm/value/broadcast.h"

// The most elements that may follow the reduced axes.
enum { WIDEST_FUSED_ROW = 1024 };

enum { NO_SLOT = UINT8_MAX };

typedef struct RowReduction {
    Reduction reduction;
    DType dtype;
    bool is_mean;    // only of float32 and float64
    uint8_t operand; // a wide slot
    uint8_t result;  // a narrow input
} RowReduction;

// Narrow steps, then wide steps, then reductions. Each range ends where the next phase's begins.
typedef struct RowPhase {
    uint8_t narrow;
    uint8_t wide;
    uint8_t reduction;
    uint16_t wide_inputs; // a bit for each that it reads
} RowPhase;

typedef struct RowProgram {
    ElementProgram wide;
    ElementProgram narrow;
    uint8_t spreads[MAX_PROGRAM_INPUTS]; // the narrow slot that each wide input repeats, or NO_SLOT
    RowReduction reductions[MAX_PROGRAM_INPUTS];
    RowPhase phases[MAX_PROGRAM_INPUTS + 2]; // one more than `phase_count`, to end the last
    int phase_count;
    uint32_t lasting; // a bit for each wide step that a later phase reads
    uint8_t result;   // a narrow slot, or NO_SLOT for the last wide step
} RowProgram;

// The inputs broadcast to the shape of their program. Spreads and reductions have only a dtype.
typedef struct RowOperands {
    Tensor wide_shape; // not empty
    Tensor narrow_shape;
    AxisSplit split;
    Tensor wide[MAX_PROGRAM_INPUTS];
    Tensor narrow[MAX_PROGRAM_INPUTS];
} RowOperands;

// Changes the operands.
bool row_program_run(Context *context, const RowProgram *program, RowOperands *operands,
                     const Tensor *out);
