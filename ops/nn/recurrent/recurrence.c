#include "ops/nn/recurrent/recurrence.h"

#include <math.h>

#include "ops/nn/recurrent/cell.h"

enum { PEEPHOLE_GATES = 3, PLAIN_UNIT_STEP = 4 };

const Tensor *recurrence_operand(const OpCall *call, const char *name) {
    for (int i = 0; i < call->in_count; i++) {
        if (strcmp(call->op->operands[i].name, name) == 0) {
            return &call->in[i];
        }
    }
    return NULL;
}

static double list_item(const OpCall *call, const char *name, int index) {
    const Attr *list = attr_get(call, name);
    return index < list->count ? list->reals[index] : 0;
}

static void read_options(const OpCall *call, Recurrence *recurrence) {
    static const char *const NAMES[MAX_CELL_ACTIVATIONS] = {"f", "g", "h"};
    recurrence->clip = attr_is_set(call, "clip") ? attr_real(call, "clip") : INFINITY;
    recurrence->couples_gates = attr_bool(call, "input_forget");
    recurrence->is_standard = !attr_is_set(call, "clip") && !recurrence->couples_gates &&
                              !recurrence_operand(call, "peepholes");
    for (int i = 0; i < MAX_CELL_ACTIVATIONS && attr_is_set(call, NAMES[i]); i++) {
        int function = attr_choice(call, NAMES[i]);
        bool is_gate = i == 0 && recurrence->gates > 1;
        recurrence->activations[i] =
            (Activation){function, list_item(call, "alphas", i), list_item(call, "betas", i)};
        recurrence->is_standard &= function == (is_gate ? ACTIVATION_SIGMOID : ACTIVATION_TANH);
    }
}

bool recurrence_geometry(const OpCall *call, Recurrence *out_recurrence) {
    if (!op_expect_rank(call, RECURRENCE_INPUTS, 3, 3) ||
        !op_expect_rank(call, RECURRENCE_HIDDEN, 2, 2)) {
        return false;
    }
    const Tensor *inputs = &call->in[RECURRENCE_INPUTS];
    const Tensor *hidden = &call->in[RECURRENCE_HIDDEN];
    int gates = call->op->variant;
    CellStage gru = attr_bool(call, "linear_before_reset") ? CELL_GRU_LINEAR : CELL_GRU;
    CellStage gated = gates == LSTM_GATES ? CELL_LSTM : gru;
    *out_recurrence = (Recurrence){
        .stage = gates == RNN_GATES ? CELL_RNN : gated,
        .gates = gates,
        .steps = inputs->dims[0],
        .batch = dim_merge(inputs->dims[1], hidden->dims[0]),
        .units = dim_merge(hidden->dims[1], dim_divide(inputs->dims[2], gates)),
        .dtype = inputs->dtype == DTYPE_FLOAT64 ? DTYPE_FLOAT64 : DTYPE_FLOAT32,
    };
    read_options(call, out_recurrence);
    return out_recurrence->clip >= 0 ||
           op_fail(call, "expected a clip of 0 or more, but found %g", out_recurrence->clip);
}

static bool expect_shape(const OpCall *call, const char *name, Shape shape) {
    const Tensor *found = recurrence_operand(call, name);
    if (!found) {
        return true;
    }
    Tensor expected = tensor_view(found->dtype, shape.rank, shape.dims, NULL);
    return tensors_agree(&expected, found) || op_fail(call, "expected %s of shape %s, but found %s",
                                                      name, dims_label(shape.dims, shape.rank).text,
                                                      dims_label(found->dims, found->rank).text);
}

static bool recurrence_shape(OpCall *call) {
    Recurrence r;
    if (!recurrence_geometry(call, &r)) {
        return false;
    }
    DType dtype = call->in[0].dtype;
    int64_t width = dim_multiply(r.units, r.gates);
    Shape state = {2, {r.batch, r.units}};
    return expect_shape(call, "inputs", (Shape){3, {r.steps, r.batch, width}}) &&
           expect_shape(call, "weights", (Shape){2, {width, r.units}}) &&
           expect_shape(call, "hidden", state) && expect_shape(call, "memory", state) &&
           expect_shape(call, "bias", (Shape){1, {width}}) &&
           expect_shape(call, "lengths", (Shape){1, {r.batch}}) &&
           expect_shape(call, "peepholes", (Shape){1, {dim_multiply(r.units, PEEPHOLE_GATES)}}) &&
           op_yield(call, dtype, &(Shape){3, {r.steps, r.batch, r.units}}) &&
           op_yield(call, dtype, &state) && (r.stage != CELL_LSTM || op_yield(call, dtype, &state));
}

static bool recurrence_kernel(OpCall *call) {
    RecurrentPass pass = {*call};
    Tensor weights;
    if (!recurrence_geometry(call, &pass.recurrence) ||
        !op_convert(call, &call->in[RECURRENCE_WEIGHTS], pass.recurrence.dtype, &weights)) {
        return false;
    }
    pass.engine =
        (RecurrenceEngine){weights.data, PLAIN_UNIT_STEP, false, cell_multiply, cell_update};
    return recurrence_run(&pass, 1);
}

static double recurrence_flops(const OpCall *call) {
    return 2 * (double)call->in[RECURRENCE_INPUTS].count *
           (double)call->in[RECURRENCE_HIDDEN].dims[1];
}

// clang-format off
#define FLOAT_OPERAND(name) {name, FLOATS, OPERAND_LIKE_FIRST}
#define COMMON_OPERANDS {"inputs", FLOATS}, FLOAT_OPERAND("weights"), FLOAT_OPERAND("hidden")
#define LENGTHS_OPERAND {"lengths", INTEGERS, OPERAND_OPTIONAL}
#define ACTIVATION_ATTR(name, usual) {name, ATTR_STRING, 0, STRING_VALUE(usual), ACTIVATION_NAMES}
// clang-format on
#define COMMON_ATTRS                                                                               \
    OPTIONAL_ATTR("alphas", ATTR_REALS, 0), OPTIONAL_ATTR("betas", ATTR_REALS, 0),                 \
        OPTIONAL_ATTR("clip", ATTR_REAL, 0), BOOL_ATTR("reverse", false)
#define RECURRENCE(gates)                                                                          \
    recurrence_shape, recurrence_kernel, .traits = OP_IS_INTERNAL, .variant = (gates),             \
                                         .flops = recurrence_flops, .id = OP_RECURRENCE

const Op recurrence_ops[] = {
    {"nn.rnn",
     "Runs hidden = f(input + hidden x weights') over inputs of (steps, batch, units), and gives "
     "every state and the last.",
     OPERANDS(COMMON_OPERANDS, LENGTHS_OPERAND), ATTRS(ACTIVATION_ATTR("f", "Tanh"), COMMON_ATTRS),
     RECURRENCE(RNN_GATES)},
    {"nn.gru", "Like nn.rnn for ONNX's GRU, whose gates are update, reset and candidate.",
     OPERANDS(COMMON_OPERANDS, FLOAT_OPERAND("bias"), LENGTHS_OPERAND),
     ATTRS(ACTIVATION_ATTR("f", "Sigmoid"), ACTIVATION_ATTR("g", "Tanh"), COMMON_ATTRS,
           BOOL_ATTR("linear_before_reset", false)),
     RECURRENCE(GRU_GATES)},
    {"nn.lstm",
     "Like nn.rnn for ONNX's LSTM, whose gates are input, output, forget and candidate; also gives "
     "the last memory.",
     OPERANDS(COMMON_OPERANDS, FLOAT_OPERAND("memory"), LENGTHS_OPERAND,
              {"peepholes", FLOATS, OPERAND_LIKE_FIRST | OPERAND_OPTIONAL}),
     ATTRS(ACTIVATION_ATTR("f", "Sigmoid"), ACTIVATION_ATTR("g", "Tanh"),
           ACTIVATION_ATTR("h", "Tanh"), COMMON_ATTRS, BOOL_ATTR("input_forget", false)),
     RECURRENCE(LSTM_GATES)},
    {0},
};
