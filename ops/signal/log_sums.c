// Running sums of numbers that are held as their logarithms.
#include <math.h>

#include "vm/op/authoring.h"

enum { POLL_INTERVAL = 1 << 14 };

static bool log_cumsum_exp_shape(OpCall *call) {
    return op_expect_rank(call, 0, 1, MAX_RANK) && shape_like_first(call);
}

// Equal infinities have no difference.
static double log_add_exp(double a, double b) {
    return a == b ? a + M_LN2 : fmax(a, b) + log1p(exp(-fabs(a - b)));
}

static bool log_cumsum_exp_kernel(OpCall *call) {
    Tensor in;
    Tensor out;
    bool done = op_convert(call, &call->in[0], DTYPE_FLOAT64, &in) &&
                op_stage(call, &call->out[0], DTYPE_FLOAT64, &out);
    for (int64_t i = 0; done && i < in.count; i++) {
        double term = ((const double *)in.data)[i];
        double *sum = (double *)out.data + i;
        *sum = i % in.dims[in.rank - 1] ? log_add_exp(sum[-1], term) : term;
        done = i % POLL_INTERVAL || context_poll(call->context);
    }
    return done && op_convert_into(call, &out, &call->out[0]);
}

const Op log_sums_ops[] = {
    {"log_cumsum_exp",
     "The logarithms of running sums of exponentials along the last axis, found without overflow.",
     OPERANDS({"data", FLOATS}), NULL, log_cumsum_exp_shape, log_cumsum_exp_kernel,
     .traits = OP_IS_INTERNAL},
    {0},
};
