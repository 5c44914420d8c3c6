// Softmax and its logarithm. The largest score is subtracted first, so nothing overflows.
#include "kernels/copy/transpose.h"
#include "kernels/reduce/normalise_rows.h"
#include "kernels/reduce/reduce.h"
#include "ops/elementwise/channel.h"
#include "ops/elementwise/formula.h"
#include "ops/elementwise/operation.h"
#include "vm/op/halves.h"

enum { PROBABILITIES, LOGARITHMS };

enum { FEWEST_COLUMNS = 8, STRIP_WIDTH = 256 };

typedef struct SoftmaxJob {
    const float *in;
    float *out;
    AxisSplit split;
    bool gives_logarithms;
} SoftmaxJob;

static void softmax_rows(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const SoftmaxJob *job = data;
    const int64_t length = job->split.length;
    (job->gives_logarithms ? row_normalisers()->log_softmax : row_normalisers()->softmax)(
        job->out + begin * length, job->in + begin * length, end - begin, length);
}

// Such rows would leave most of a vector idle, so they become columns.
static void softmax_tiny_rows(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const SoftmaxJob *job = data;
    const int64_t length = job->split.length;
    const int64_t size = sizeof(float);
    _Alignas(CACHE_LINE) float columns[LONGEST_SOFTMAX_COLUMN * STRIP_WIDTH];
    for (int64_t row = begin; row < end; row += STRIP_WIDTH) {
        const int64_t count = min_int(STRIP_WIDTH, end - row);
        transpose_block(columns, STRIP_WIDTH * size, job->in + row * length, length * size, length,
                        count, size);
        row_normalisers()->softmax_columns(columns, columns, length, count, STRIP_WIDTH);
        transpose_block(job->out + row * length, length * size, columns, STRIP_WIDTH * size, count,
                        length, size);
    }
}

static void softmax_strips(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const SoftmaxJob *job = data;
    const AxisSplit split = job->split;
    const int64_t strips = ceil_divide(split.inner, STRIP_WIDTH);
    for (int64_t i = begin; i < end; i++) {
        const int64_t column = i % strips * STRIP_WIDTH;
        const int64_t at = i / strips * split.length * split.inner + column;
        row_normalisers()->softmax_columns(job->out + at, job->in + at, split.length,
                                           min_int(STRIP_WIDTH, split.inner - column), split.inner);
    }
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
    const AxisSplit split = split_at_axis(data, axis);
    SoftmaxJob job = {data->data, call->out[0].data, split, call->op->variant == LOGARITHMS};
    const bool suits_columns = call->tuned && data->dtype == DTYPE_FLOAT32 &&
                               !job.gives_logarithms && split.length <= LONGEST_SOFTMAX_COLUMN;
    if (suits_columns && split.inner >= FEWEST_COLUMNS) {
        return parallel_for(call->context, split.outer * ceil_divide(split.inner, STRIP_WIDTH),
                            (double)(split.length * min_int(split.inner, STRIP_WIDTH)),
                            softmax_strips, &job);
    }
    if (!call->tuned || !suits_row_normalisers(data->dtype, split)) {
        return softmax_by_passes(call, 1U << axis);
    }
    if (suits_columns && split.outer >= FEWEST_COLUMNS) {
        return parallel_for(call->context, split.outer, 2 * (double)split.length, softmax_tiny_rows,
                            &job);
    }
    return parallel_for(call->context, split.outer, 20 + (double)split.length, softmax_rows, &job);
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
