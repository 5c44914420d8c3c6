// Loss functions.
#include <math.h>

#include "kernels/reduce/reduce.h"
#include "ops/elementwise/formula.h"
#include "vm/op/halves.h"

enum { PREDICTIONS, TARGETS, WEIGHTS };
enum { FROM_PROBABILITIES, FROM_LOGARITHMS };
enum { POLL_INTERVAL = 1 << 16 };

static bool yield_scalar(OpCall *call) {
    return op_yield(call, call->in[PREDICTIONS].dtype, &(Shape){0});
}

static bool shape_cross_entropy(OpCall *call) {
    const Tensor *in = call->in;
    return op_expect_rank(call, PREDICTIONS, 2, 2) && op_expect_rank(call, TARGETS, 2, 2) &&
           op_expect_dim(call, "the targets' batch", in->dims[0], in[TARGETS].dims[0]) &&
           op_expect_dim(call, "the targets' classes", in->dims[1], in[TARGETS].dims[1]) &&
           yield_scalar(call);
}

static bool cross_entropy(OpCall *call) {
    const Tensor *predictions = &call->in[PREDICTIONS];
    const Tensor *loss = &call->out[0];
    Formula formula = {call};
    Term logarithm = formula_input(&formula, predictions);
    if (call->op->variant == FROM_PROBABILITIES) {
        logarithm = formula_unary(&formula, OP_LOG, logarithm);
    }
    Term weighted = formula_with(&formula, OP_MULTIPLY, logarithm, &call->in[TARGETS]);
    Tensor terms;
    return formula_evaluate(&formula, weighted, &terms) &&
           reduce_into(call->context, call->tuned, REDUCE_SUM, &terms, axes_from(0, terms.rank),
                       loss->data) &&
           run_with_number(call, loss, OP_DIVIDE, loss, -(double)predictions->dims[0]);
}

// A single sample has no batch axis.
static int class_axis(const OpCall *call) { return call->in[PREDICTIONS].rank > 1; }

static bool shape_likelihood(OpCall *call) {
    const Tensor *predictions = &call->in[PREDICTIONS];
    const Tensor *targets = &call->in[TARGETS];
    int axis = class_axis(call);
    if (!op_expect_rank(call, PREDICTIONS, 1, MAX_RANK) ||
        !op_expect_rank(call, TARGETS, predictions->rank - 1, predictions->rank - 1) ||
        !op_expect_rank(call, WEIGHTS, 1, 1) ||
        !op_expect_dim(call, "the number of weights", predictions->dims[axis],
                       call->in[WEIGHTS].dims[0])) {
        return false;
    }
    for (int i = 0; i < targets->rank; i++) {
        if (!op_expect_dim(call, "a dimension of the targets", predictions->dims[i + (i >= axis)],
                           targets->dims[i])) {
            return false;
        }
    }
    return attr_is(call, "reduction", "none") ? op_yield_like(call, predictions->dtype, targets)
                                              : yield_scalar(call);
}

// Kahan's compensated summation.
typedef struct Sum {
    double total;
    double error;
} Sum;

static void add_term(Sum *sum, double term) {
    double corrected = term - sum->error;
    double total = sum->total + corrected;
    *sum = (Sum){total, isfinite(total) ? total - sum->total - corrected : 0};
}

static bool kernel_likelihood(OpCall *call) {
    const Tensor *predictions = &call->in[PREDICTIONS];
    const Tensor *targets = &call->in[TARGETS];
    const Tensor *out = &call->out[0];
    AxisSplit split = split_at_axis(predictions, class_axis(call));
    int64_t ignored = attr_int(call, "ignore_index");
    bool keeps_each = attr_is(call, "reduction", "none");
    Sum losses = {0};
    Sum weights = {0};
    for (int64_t i = 0; i < targets->count; i++) {
        int64_t target = element_as_int(targets->data, targets->dtype, i);
        double loss = 0;
        if (target != ignored) {
            if (target < -split.length || target >= split.length) {
                return op_fail(call,
                               "expected a class index below %" PRId64 ", but element %s of the "
                               "targets is %" PRId64,
                               split.length, position_label(targets, i).text, target);
            }
            target += target < 0 ? split.length : 0;
            int64_t at = (i / split.inner * split.length + target) * split.inner + i % split.inner;
            double weight = element_as_real(call->in[WEIGHTS].data, out->dtype, target);
            loss = -element_as_real(predictions->data, out->dtype, at) * weight;
            add_term(&losses, loss);
            add_term(&weights, weight);
        }
        if (keeps_each) {
            element_set_real(out->data, out->dtype, i, loss);
        }
        if ((i + 1) % POLL_INTERVAL == 0 && !context_poll(call->context)) {
            return false;
        }
    }
    if (!keeps_each) {
        bool averages = attr_is(call, "reduction", "mean");
        element_set_real(out->data, out->dtype, 0,
                         averages ? losses.total / weights.total : losses.total);
    }
    return true;
}

#define CROSS_ENTROPY(form)                                                                        \
    OPERANDS({"predictions", FLOATS}, {"targets", FLOATS, OPERAND_LIKE_FIRST}), NULL,              \
        shape_cross_entropy, WITHOUT_HALVES(cross_entropy), .variant = form

const Op loss_ops[] = {
    {"nn.cross_entropy", "The batch's average of -sum(targets * log(predictions)).",
     CROSS_ENTROPY(FROM_PROBABILITIES)},
    {"nn.cross_entropy_with_logits", "The batch's average of -sum(targets * predictions).",
     CROSS_ENTROPY(FROM_LOGARITHMS)},
    {"nn.nll_loss", "The weighted, negated prediction for each target class.",
     OPERANDS({"predictions", FLOATS}, {"targets", SIGNED_INTEGERS},
              {"weights", FLOATS, OPERAND_LIKE_FIRST}),
     ATTRS(CHOICE_ATTR("reduction", "mean", "sum", "none"), INT_ATTR("ignore_index", 0, -100)),
     shape_likelihood, kernel_likelihood},
    {0},
};
