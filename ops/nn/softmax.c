// Softmax and its logarithm. The largest score is subtracted first, so nothing overflows.
#include "kernels/reduce/normalise_rows.h"
#include "kernels/reduce/reduce.h"
#include "ops/elementwise/channel.h"
#include "ops/elementwise/formula.h"
#include "ops/elementwise/operation.h"
#include "vm/op/halves.h"

enum { PROBABILITIES, LOGARITHMS };

typedef struct SoftmaxRows {
    void (*kernel)(float *out, const float *in, int64_t rows, int64_t length);
    const float *in;
    float *out;
    int64_t length;
} SoftmaxRows;

static void softmax_rows(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const SoftmaxRows *job = data;
    job->kernel(job->out + begin * job->length, job->in + begin * job->length, end - begin,
                job->length);
}

// The logarithm of the sum of the terms, which are lost. The largest are exactly 1, and are summed
// apart so that they do not round the others away.
static bool log_total(const OpCall *call, const Tensor *terms, Axes axes, Tensor *out_total) {
    Formula formula = {call};
    Tensor lesser;
    if (!reduce_to_scratch(call->context, call->tuned, REDUCE_SUM, terms, axes, out_total)) {
        return false;
    }
    Term term = formula_input(&formula, terms);
    Term fraction =
        formula_binary(&formula, OP_SUBTRACT, term, formula_unary(&formula, OP_FLOOR, term));
    if (!formula_run(&formula, fraction, terms) ||
        !reduce_to_scratch(call->context, call->tuned, REDUCE_SUM, terms, axes, &lesser)) {
        return false;
    }
    Term ones = formula_with(&formula, OP_SUBTRACT, formula_input(&formula, out_total), &lesser);
    Term ties =
        formula_unary(&formula, OP_FLOOR, formula_with_number(&formula, OP_SUBTRACT, ones, 0.5));
    Term rest = formula_with(&formula, OP_ADD, ties, &lesser);
    return formula_run(&formula, formula_unary(&formula, OP_LOG1P, rest), out_total);
}

static bool softmax_by_passes(const OpCall *call, Axes axes) {
    const Tensor *data = &call->in[0];
    const Tensor *out = &call->out[0];
    Tensor maximum;
    Tensor total;
    if (!reduce_to_scratch(call->context, call->tuned, REDUCE_MAX, data, axes, &maximum)) {
        return false;
    }
    Formula formula = {call};
    Term shifted = formula_with(&formula, OP_SUBTRACT, formula_input(&formula, data), &maximum);
    if (!formula_run(&formula, formula_unary(&formula, OP_EXP, shifted), out)) {
        return false;
    }
    if (call->op->variant == PROBABILITIES) {
        return reduce_to_scratch(call->context, call->tuned, REDUCE_SUM, out, axes, &total) &&
               run_binary(call, out, OP_DIVIDE, out, &total);
    }
    if (!log_total(call, out, axes, &total)) {
        return false;
    }
    shifted = formula_with(&formula, OP_SUBTRACT, formula_input(&formula, data), &maximum);
    return formula_run(&formula, formula_with(&formula, OP_SUBTRACT, shifted, &total), out);
}

static bool softmax(OpCall *call) {
    const Tensor *data = &call->in[0];
    int axis;
    if (!channel_axis(call, &axis)) {
        return false;
    }
    if (!call->tuned || !suits_row_normalisers(data->dtype, split_at_axis(data, axis))) {
        return softmax_by_passes(call, 1U << axis);
    }
    SoftmaxRows job = {call->op->variant == LOGARITHMS ? row_normalisers()->log_softmax
                                                       : row_normalisers()->softmax,
                       data->data, call->out[0].data, data->dims[axis]};
    return parallel_for(call->context, data->count / job.length, 20 + (double)job.length,
                        softmax_rows, &job);
}

#define SOFTMAX(form)                                                                              \
    ONE_OPERAND(FLOATS), ATTRS(INT_ATTR("axis", 0, -1)), shape_per_channel,                        \
        WITHOUT_HALVES(softmax), .variant = form

const Op softmax_ops[] = {
    {"nn.softmax", "Turns scores along an axis into probabilities.", SOFTMAX(PROBABILITIES),
     .id = OP_SOFTMAX},
    {"nn.fast_softmax", "The same as nn.softmax.", SOFTMAX(PROBABILITIES)},
    {"nn.log_softmax", "The logarithm of nn.softmax, found without underflow.",
     SOFTMAX(LOGARITHMS)},
    {0},
};
