// The recurrent part of RNN, GRU and LSTM layers: one engine, whose products and cell updates a
// tuned version replaces.
#pragma once

#include "kernels/math/rnn_cells.h"
#include "vm/op/authoring.h"

enum { RECURRENCE_INPUTS, RECURRENCE_WEIGHTS, RECURRENCE_HIDDEN };
enum { MAX_CELL_ACTIVATIONS = 3 };

// An operator's `variant`.
enum { RNN_GATES = 1, GRU_GATES = 3, LSTM_GATES = 4 };

typedef struct Activation {
    int function; // its index among the attribute's choices
    double alpha;
    double beta;
} Activation;

// The inputs are (steps, batch, gates * units), already multiplied by the input weights. The
// weights are (gates * units, units).
typedef struct Recurrence {
    CellStage stage; // the last of a step
    int gates;
    int64_t steps;
    int64_t batch;
    int64_t units;
    DType dtype; // in which it is computed
    Activation activations[MAX_CELL_ACTIVATIONS];
    double clip;
    bool couples_gates;
    bool is_standard; // has the usual activations and none of the options, as `cell_kernels` needs
} Recurrence;

// Does not look at the weights.
bool recurrence_geometry(const OpCall *call, Recurrence *out_recurrence);

// out = left x (the weights of some units of one gate)'. `left` has whole rows of `units`. For
// an engine that `joins_gates`, the units run on through all the gates.
typedef struct GateProduct {
    const void *weights; // all of them
    int gate;
    int64_t first_unit;
    int64_t unit_count;
    const void *left;
    int64_t rows;
    void *out; // its rows are `gates * units` apart
} GateProduct;

typedef struct RecurrenceEngine {
    const void *weights; // in the form that `multiply` wants
    int64_t unit_step;   // products start at multiples of this
    bool joins_gates;    // it multiplies all units of all gates at once
    void (*multiply)(const Recurrence *recurrence, const GateProduct *product);
    void (*update)(const Recurrence *recurrence, CellStage stage, const CellRun *run);
} RecurrenceEngine;

// One direction of a layer.
typedef struct RecurrentPass {
    OpCall call;
    Recurrence recurrence;
    RecurrenceEngine engine;
    bool was_refused; // the run failed on its operands
} RecurrentPass;

enum { MAX_PASSES = 2 };

// The passes do not depend on each other, so threads may take one each.
bool recurrence_run(RecurrentPass *passes, int count);

// Operands that only some cells have. NULL if the call lacks them.
const Tensor *recurrence_operand(const OpCall *call, const char *name);
