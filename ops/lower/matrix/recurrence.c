// Tuned float32 recurrent layers: packed weights, and vector cells.
#include "ops/lower/lowerings.h"
#include "ops/lower/matrix/packed_product.h"
#include "ops/nn/recurrent/cell.h"

// Once the weights are packed, the hidden state stands in for them among the operands.
typedef struct TunedRecurrence {
    Op op;
    const Op *original;
    int64_t weight_dims[2];
    const PackedWeights *packed;
} TunedRecurrence;

// Each gate is a matrix of its own, so that a panel holds the same units in all of them.
static Packing packing_of(int gates, int64_t units, const float *weights) {
    return (Packing){
        .data = weights,
        .count = gates,
        .depth = units,
        .columns = units,
        .matrix_stride = units * units,
        .depth_stride = 1,
        .column_stride = units,
        .taps = 1,
        .panel_width = gemm_kernels()->panel_width,
    };
}

static void multiply_gate(const Recurrence *recurrence, const GateProduct *product) {
    int64_t units = recurrence->units;
    int64_t column = product->gate * round_up(units, gemm_kernels()->lanes) + product->first_unit;
    const float *weights = (const float *)product->weights + column * units;
    if (product->rows == 1) {
        gemm_kernels()->multiply_row(&(RowProduct){
            product->left, units, weights, product->unit_count, .out = product->out, NO_FINISH});
        return;
    }
    multiply_packed_here(&(PackedProduct){
        .count = 1,
        .rows = product->rows,
        .depth = units,
        .columns = product->unit_count,
        .a = product->left,
        .a_stride = units,
        .weights = (const char *)weights,
        .out = product->out,
        .out_stride = recurrence->gates * units,
        .finish = NO_FINISH,
    });
}

static void update_standard(const Recurrence *recurrence, CellStage stage, const CellRun *run) {
    (void)recurrence;
    cell_kernels()->update(stage, run);
}

static bool tuned_kernel(OpCall *call) {
    const TunedRecurrence *tuned = call->state;
    Recurrence recurrence;
    if (!recurrence_geometry(call, &recurrence)) {
        return false;
    }
    Packing packing =
        packing_of(recurrence.gates, recurrence.units, call->in[RECURRENCE_WEIGHTS].data);
    RecurrenceEngine engine = {
        tuned->packed ? tuned->packed->data : pack_for_call(call->context, &packing),
        packing.panel_width, multiply_gate, recurrence.is_standard ? update_standard : cell_update};
    return engine.weights && recurrence_run(call, &recurrence, &engine);
}

static bool tuned_shape(OpCall *call) {
    const TunedRecurrence *tuned = call->state;
    const Tensor *given = call->in;
    Tensor in[MAX_RECURRENCE_OPERANDS];
    memcpy(in, given, (size_t)call->in_count * sizeof *in);
    if (tuned->packed) {
        in[RECURRENCE_WEIGHTS] = tensor_view(DTYPE_FLOAT32, 2, tuned->weight_dims, NULL);
    }
    call->in = in;
    bool accepted = tuned->original->shape(call);
    call->in = given;
    return accepted;
}

void lower_recurrence(Graph *graph, const Node *node, Wire **results) {
    const Wire *weights = node->in[RECURRENCE_WEIGHTS];
    const int64_t *dims = weights->tensor.dims;
    int gates = node->op->variant;
    TunedRecurrence *tuned = graph_keep(graph, 1, sizeof *tuned);
    if (!tuned || weights->tensor.dtype != DTYPE_FLOAT32) {
        return;
    }
    *tuned = (TunedRecurrence){*node->op, node->op, {dims[0], dims[1]}};
    tuned->op.shape = tuned_shape;
    tuned->op.kernel = tuned_kernel;
    Wire *in[MAX_RECURRENCE_OPERANDS];
    memcpy(in, node->in, (size_t)node->in_count * sizeof(Wire *));
    if (weights->constant && weights->tensor.count && dims[0] == gates * dims[1]) {
        Packing packing = packing_of(gates, dims[1], weights->tensor.data);
        tuned->packed = pack_for_plan(graph, weights, &packing);
        in[RECURRENCE_WEIGHTS] = in[RECURRENCE_HIDDEN];
    }
    const Wire *first = graph_add(graph, &tuned->op, node->attrs, tuned, in, node->in_count);
    if (first && first->producer) {
        memcpy(results, first->producer->out, (size_t)node->out_count * sizeof(Wire *));
    }
}
