// The elementwise part of a step of a recurrent layer, with sigmoid gates and tanh elsewhere.
#pragma once

#include <stdint.h>

#include "kernels/simd/dispatch.h"

typedef enum CellStage {
    CELL_RNN,
    CELL_LSTM,
    CELL_GRU_LINEAR, // the reset gate scales the candidate's product
    CELL_GRU_RESET,  // or else the state that goes into that product, which this stage gives,
    CELL_GRU,        // and this one follows
} CellStage;

// ONNX's orders.
enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE };
enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE };

// Some units of one sequence. The first three have a run for each gate, `gate_stride` apart.
typedef struct CellRun {
    const void *inputs;
    const void *products;
    const void *extra; // a GRU's recurrent bias, or an LSTM's peepholes if it has them
    const void *previous;
    void *memory; // an LSTM's cell state, updated in place
    void *out;
    int64_t count;
    int64_t gate_stride;
} CellRun;

typedef struct CellKernels {
    void (*update)(CellStage stage, const CellRun *run); // float32, without peepholes
} CellKernels;

SIMD_DECLARE(CellKernels, cell_kernels)
