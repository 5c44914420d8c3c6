// Float32 recurrent layers, with packed weights and vector cells.
#include "ops/lower/recurrent/recurrence.h"

#include "kernels/gemm/gemm.h"
#include "ops/lower/lowerings.h"
#include "ops/lower/stand_in.h"
#include "ops/nn/recurrent/cell.h"

typedef struct LoweredRecurrence {
    StandIn stand_in;
    Weights weights;
    const PackedWeights *packed;
} LoweredRecurrence;

// Up to so many units, a step is too short to share among threads, or to take a product for each
// gate.
enum { MOST_JOINED_UNITS = 128 };

// Otherwise each gate is a matrix of its own, so that a panel holds the same units in all of them.
static Weights gate_weights(const OpCall *original, const Tensor *stored) {
    int gates = original->op->variant;
    int64_t units = stored->dims[1];
    bool has_two_stages = gates == GRU_GATES && !attr_bool(original, "linear_before_reset");
    bool joins = units <= MOST_JOINED_UNITS && !has_two_stages;
    Weights weights =
        weights_of_matrix(stored->data, stored->dtype, units, joins ? gates * units : units, true);
    weights.count = joins ? 1 : gates;
    return weights;
}

static void multiply_gate(const Recurrence *recurrence, const GateProduct *product) {
    const PackedGates *gates = product->weights;
    int64_t units = recurrence->units;
    int64_t lanes = gates->weights.microkernel->lanes;
    int64_t column = product->gate * ((units + lanes - 1) & -lanes) + product->first_unit;
    Weights part = gates->weights;
    part.columns = product->unit_count;
    gemm_run_here(&(Gemm){
        .rows = product->rows,
        .a = product->left,
        .a_stride = units,
        .b = &part,
        .packed = gates->packed + column * units * weights_step_size(&part),
        .c = product->out,
        .c_stride = recurrence->gates * units,
        .epilogue = NO_EPILOGUE,
    });
}

static void update_standard(const Recurrence *recurrence, CellStage stage, const CellRun *run) {
    (void)recurrence;
    cell_kernels()->update(stage, run);
}

bool open_pass(const OpCall *call, PackedGates *gates, RecurrentPass *pass) {
    const LoweredRecurrence *lowered = call->state;
    if (!stand_in_original(call, &pass->call) ||
        !recurrence_geometry(&pass->call, &pass->recurrence)) {
        return false;
    }
    gates->weights = lowered->packed
                         ? lowered->weights
                         : gate_weights(&pass->call, &pass->call.in[RECURRENCE_WEIGHTS]);
    gates->packed = lowered->packed ? lowered->packed->data
                                    : weights_pack_to_scratch(call->context, &gates->weights);
    pass->engine = (RecurrenceEngine){
        gates, gates->weights.panel_width, gates->weights.columns > pass->recurrence.units,
        multiply_gate, pass->recurrence.is_standard ? update_standard : cell_update};
    return gates->packed;
}

static bool recurrence_kernel(OpCall *call) {
    PackedGates gates;
    RecurrentPass pass;
    return open_pass(call, &gates, &pass) && recurrence_run(&pass, 1);
}

static Label describe_recurrence(const OpCall *call) {
    const LoweredRecurrence *lowered = call->state;
    return describe_weights("gemm", lowered->packed ? &lowered->weights : NULL);
}

static bool pack_gates(Graph *graph, Node *node) {
    LoweredRecurrence *lowered = node->state;
    const Wire *stored = wire_stored_constant(node->in[RECURRENCE_WEIGHTS]);
    int gates = node->op->variant;
    if (!stored || !stored->tensor.count ||
        stored->tensor.dims[0] != gates * stored->tensor.dims[1]) {
        return true;
    }
    const OpCall call = {.op = node->op, .attrs = node->attrs};
    lowered->weights = gate_weights(&call, &stored->tensor);
    choose_float_format(graph, &lowered->weights, true);
    lowered->packed = pack_for_plan(graph, stored, &lowered->weights);
    return lowered->packed && stand_in_drop(graph, node, RECURRENCE_WEIGHTS);
}

static bool finish_recurrence(Graph *graph, Node *node) {
    return pack_gates(graph, node) && pair_directions(graph, node);
}

// The engine converts the other operands of a 16-bit layer itself.
void lower_recurrence(Graph *graph, const Node *node, Wire **results) {
    static const Tuning TUNING = {.finish = finish_recurrence};
    if (node->in[RECURRENCE_WEIGHTS]->tensor.dtype == DTYPE_FLOAT64) {
        return;
    }
    LoweredRecurrence *lowered = stand_in_create(graph, node, sizeof *lowered);
    if (!lowered) {
        return;
    }
    lowered->stand_in.op.kernel = recurrence_kernel;
    lowered->stand_in.op.describe = describe_recurrence;
    const Wire *first = stand_in_add(graph, &lowered->stand_in, node->in, &TUNING);
    if (first) {
        memcpy(results, first->producer->out, (size_t)node->out_count * sizeof(Wire *));
    }
}
