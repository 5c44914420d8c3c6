#include "ops/reduce/overflow.h"

#include <math.h>

#include "kernels/reduce/reduce.h"
#include "ops/elementwise/formula.h"

// These leave room to sum 2^40 of the largest squares, and keep a sum that overflowed far from
// underflow.
static const double FLOAT32_FACTOR = 0x1p-84;
static const double FLOAT64_FACTOR = 0x1p-540;

bool overflow_factors(const OpCall *call, const Tensor *statistics, Tensor *out_factors) {
    const DType dtype = statistics->dtype;
    double largest; // room for either dtype
    *out_factors = (Tensor){0};
    if (!reduce_into(call->context, call->tuned, REDUCE_MAX, statistics,
                     axes_from(0, statistics->rank), &largest)) {
        return false;
    }
    if (isfinite(element_as_real(&largest, dtype, 0))) {
        return true;
    }
    Formula formula = {call};
    Term choice[3] = {formula_unary(&formula, OP_ISFINITE, formula_input(&formula, statistics))};
    choice[1] = formula_constant(&formula, dtype, 1);
    choice[2] =
        formula_constant(&formula, dtype, dtype == DTYPE_FLOAT32 ? FLOAT32_FACTOR : FLOAT64_FACTOR);
    return formula_evaluate(&formula, formula_apply(&formula, OP_WHERE, 3, choice), out_factors);
}
