#include "kernels/math/rnn_cells.h"

#include "kernels/math/transcendental.h"
#include "kernels/simd/lanes.h"

// One vector's worth of a run.
typedef struct Units {
    const CellRun *run;
    int64_t first;
    int lanes;
} Units;

ALWAYS_INLINE Floats read_gate(Units units, const void *gates, int gate) {
    return load_lanes((const float *)gates + gate * units.run->gate_stride + units.first,
                      units.lanes);
}

ALWAYS_INLINE Floats gate_sum(Units units, int gate) {
    return read_gate(units, units.run->inputs, gate) + read_gate(units, units.run->products, gate);
}

ALWAYS_INLINE Floats lstm_memory(Units units) {
    Floats kept =
        vector_sigmoid(gate_sum(units, LSTM_FORGET)) * read_gate(units, units.run->memory, 0);
    return multiply_add(vector_sigmoid(gate_sum(units, LSTM_INPUT)),
                        vector_tanh(gate_sum(units, LSTM_CANDIDATE)), kept);
}

ALWAYS_INLINE Floats lstm_state(Units units) {
    return vector_sigmoid(gate_sum(units, LSTM_OUTPUT)) *
           vector_tanh(read_gate(units, units.run->memory, 0));
}

ALWAYS_INLINE Floats gru_gate(Units units, int gate) {
    return vector_sigmoid(gate_sum(units, gate) + read_gate(units, units.run->extra, gate));
}

ALWAYS_INLINE Floats gru_state(Units units, CellStage stage) {
    const CellRun *run = units.run;
    Floats previous = read_gate(units, run->previous, 0);
    if (stage == CELL_GRU_RESET) {
        return gru_gate(units, GRU_RESET) * previous;
    }
    Floats recalled = read_gate(units, run->products, GRU_CANDIDATE) +
                      read_gate(units, run->extra, GRU_CANDIDATE);
    if (stage == CELL_GRU_LINEAR) {
        recalled *= gru_gate(units, GRU_RESET);
    }
    Floats candidate = vector_tanh(read_gate(units, run->inputs, GRU_CANDIDATE) + recalled);
    Floats update = gru_gate(units, GRU_UPDATE);
    return multiply_add(update, previous, (1 - update) * candidate);
}

static void update_cells(CellStage stage, const CellRun *run) {
    CellRun local = *run; // which the stores cannot alias
    // With a pass of its own for the memory, the processor can overlap several vectors' work.
    for (int64_t first = 0; stage == CELL_LSTM && first < local.count; first += LANES) {
        Units units = {&local, first, lanes_left(local.count - first)};
        store_lanes((float *)local.memory + first, lstm_memory(units), units.lanes);
    }
    for (int64_t first = 0; first < local.count; first += LANES) {
        Units units = {&local, first, lanes_left(local.count - first)};
        Floats state = stage == CELL_RNN    ? vector_tanh(gate_sum(units, 0))
                       : stage == CELL_LSTM ? lstm_state(units)
                                            : gru_state(units, stage);
        store_lanes((float *)local.out + first, state, units.lanes);
    }
}

const CellKernels SIMD_SYMBOL(cell_kernels) = {update_cells};
