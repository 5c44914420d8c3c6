// Normalisation layers.
#include <float.h>

#include "kernels/pool/pool.h"
#include "kernels/reduce/normalise_rows.h"
#include "kernels/reduce/reduce.h"
#include "ops/elementwise/channel.h"
#include "ops/elementwise/formula.h"
#include "ops/elementwise/operation.h"
#include "ops/reduce/overflow.h"
#include "vm/op/arguments.h"
#include "vm/op/halves.h"

enum { DATA, GAMMA, BETA, MOVING_MEAN, MOVING_VARIANCE };

// The `variant` of those that take their statistics from the data.
typedef enum NormKind { LAYER_NORM, RMS_NORM, INSTANCE_NORM, GROUP_NORM } NormKind;

// The data as (outer, groups, channels of a group, inner), or as (batch, before, channels, after).
enum { VIEW_RANK = 4 };

typedef struct Norm {
    int64_t dims[VIEW_RANK];
    int64_t channel_dims[VIEW_RANK]; // in which gamma and beta broadcast to `dims`
    Axes axes;                       // over which the statistics are taken
    bool is_centred;
    double epsilon;
    void *in;
    void *out;
    void *gamma; // these two may be NULL
    void *beta;
} Norm;

static bool has_gamma(const OpCall *call) {
    return !attr_is_set(call, "scale") || attr_bool(call, "scale");
}

static Norm describe_norm(const OpCall *call, int axis) {
    const Tensor *data = &call->in[DATA];
    NormKind kind = call->op->variant;
    AxisSplit split = split_at_axis(data, axis);
    Norm norm = {.dims = {split.outer, 1, split.length, split.inner},
                 .channel_dims = {1, 1, split.length, 1},
                 .axes = 1U << 2,
                 .is_centred = kind != RMS_NORM,
                 .epsilon = attr_real(call, "epsilon"),
                 .in = data->data,
                 .out = call->out[0].data,
                 .gamma = has_gamma(call) ? call->in[GAMMA].data : NULL,
                 .beta = attr_bool(call, "center") ? call->in[BETA].data : NULL};
    if (kind == INSTANCE_NORM && axis > 1 && split.outer > data->dims[0]) {
        norm.dims[0] = data->dims[0];
        norm.dims[1] = split.outer / data->dims[0];
        norm.axes = 1U << 1 | 1U << 3;
    } else if (kind == INSTANCE_NORM || kind == GROUP_NORM) {
        int64_t groups = kind == GROUP_NORM ? attr_int(call, "num_groups") : split.length;
        norm.dims[1] = norm.channel_dims[1] = groups;
        norm.dims[2] = norm.channel_dims[2] = split.length / groups;
        norm.axes = axes_from(2, VIEW_RANK);
    }
    return norm;
}

// A row is one group: the last two axes of the view.
static void normalise_rows(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Norm *norm = data;
    const RowNormalisers *kernels = row_normalisers();
    int64_t channels = norm->dims[2];
    int64_t inner = norm->dims[3];
    int64_t group = begin % norm->dims[1];
    for (int64_t row = begin; row < end; row++, group = group + 1 < norm->dims[1] ? group + 1 : 0) {
        const float *in = (const float *)norm->in + row * channels * inner;
        float *out = (float *)norm->out + row * channels * inner;
        const float *gamma = norm->gamma ? (const float *)norm->gamma + group * channels : NULL;
        const float *beta = norm->beta ? (const float *)norm->beta + group * channels : NULL;
        Moments moments =
            kernels->moments(in, channels * inner, (float)norm->epsilon, norm->is_centred);
        if (inner == 1) {
            kernels->normalise_each(out, in, channels, &moments, gamma, beta);
            continue;
        }
        for (int64_t i = 0; i < channels; i++) {
            kernels->normalise_all(out + i * inner, in + i * inner, inner, &moments,
                                   gamma ? gamma[i] : 1, beta ? beta[i] : 0);
        }
    }
}

static bool mean_to_scratch(const OpCall *call, const Tensor *tensor, Axes axes, Tensor *out_mean) {
    return reduce_to_scratch(call->context, call->tuned, REDUCE_SUM, tensor, axes, out_mean) &&
           run_with_number(call, out_mean, OP_DIVIDE, out_mean,
                           (double)reduced_count(tensor, axes));
}

static bool subtract_mean(const OpCall *call, const Tensor *out, const Tensor *in, Axes axes) {
    Tensor mean;
    return mean_to_scratch(call, in, axes, &mean) && run_binary(call, out, OP_SUBTRACT, in, &mean);
}

static bool square_to_scratch(const OpCall *call, const Tensor *tensor, Tensor *out_squares) {
    Shape shape = tensor_shape(tensor);
    return op_temporary(call, tensor->dtype, &shape, out_squares) &&
           run_binary(call, out_squares, OP_MULTIPLY, tensor, tensor);
}

// Beside a statistic that overflowed, epsilon is nothing. There it only keeps a divisor from 0.
static Term epsilon_term(Formula *formula, DType dtype, double epsilon, const Tensor *factors) {
    Term given = formula_constant(formula, dtype, epsilon);
    if (!factors->data) {
        return given;
    }
    Term overflowed = formula_with_number(formula, OP_LESS, formula_input(formula, factors), 1);
    Term least = formula_constant(formula, dtype, dtype == DTYPE_FLOAT32 ? FLT_MIN : DBL_MIN);
    return formula_apply(formula, OP_WHERE, 3, (Term[]){overflowed, least, given});
}

// 1 / sqrt(variance + epsilon)
static Term inverse_deviation(Formula *formula, const Tensor *variance, Term epsilon) {
    return formula_unary(formula, OP_RSQRT, formula_with(formula, OP_ADD, epsilon, variance));
}

// If the norm is centred, this leaves the centred data in `out`. The second subtraction removes
// the first mean's rounding error, which may be as large as the spread.
static bool find_variances(const OpCall *call, const Norm *norm, const Tensor *in,
                           const Tensor *out, Tensor *out_variances) {
    Tensor squares;
    return (!norm->is_centred || (subtract_mean(call, out, in, norm->axes) &&
                                  subtract_mean(call, out, out, norm->axes))) &&
           square_to_scratch(call, norm->is_centred ? out : in, &squares) &&
           mean_to_scratch(call, &squares, norm->axes, out_variances);
}

static bool normalise_by_passes(const OpCall *call, const Norm *norm) {
    DType dtype = call->in[DATA].dtype;
    const Tensor in = tensor_view(dtype, VIEW_RANK, norm->dims, norm->in);
    const Tensor out = tensor_view(dtype, VIEW_RANK, norm->dims, norm->out);
    const Tensor gamma = tensor_view(dtype, VIEW_RANK, norm->channel_dims, norm->gamma);
    const Tensor beta = tensor_view(dtype, VIEW_RANK, norm->channel_dims, norm->beta);
    Tensor scale;
    Tensor factors;
    if (!find_variances(call, norm, &in, &out, &scale) ||
        !overflow_factors(call, &scale, &factors)) {
        return false;
    }
    // A factor in the data cancels out of the result.
    if (factors.data && !(run_binary(call, &out, OP_MULTIPLY, &in, &factors) &&
                          find_variances(call, norm, &out, &out, &scale))) {
        return false;
    }
    Formula formula = {call};
    Term epsilon = epsilon_term(&formula, dtype, norm->epsilon, &factors);
    if (!formula_run(&formula, inverse_deviation(&formula, &scale, epsilon), &scale)) {
        return false;
    }
    const Tensor *centred = norm->is_centred || factors.data ? &out : &in;
    Term result = formula_with(&formula, OP_MULTIPLY, formula_input(&formula, centred), &scale);
    result = gamma.data ? formula_with(&formula, OP_MULTIPLY, result, &gamma) : result;
    result = beta.data ? formula_with(&formula, OP_ADD, result, &beta) : result;
    return formula_run(&formula, result, &out);
}

static bool normalise(OpCall *call) {
    int axis;
    if (!channel_axis(call, &axis)) {
        return false;
    }
    Norm norm = describe_norm(call, axis);
    const Tensor view = tensor_view(call->in[DATA].dtype, VIEW_RANK, norm.dims, norm.in);
    int64_t length = norm.dims[2] * norm.dims[3];
    if (has_axis(norm.axes, 1) || reduced_count(&view, norm.axes) != length || !call->tuned ||
        !suits_row_normalisers(view.dtype, (AxisSplit){view.count / length, length, 1})) {
        return normalise_by_passes(call, &norm);
    }
    return parallel_for(call->context, view.count / length, 80 + 0.5 * (double)length,
                        normalise_rows, &norm);
}

static bool shape_group_norm(OpCall *call) {
    int axis;
    if (!channel_axis(call, &axis)) {
        return false;
    }
    int64_t channels = call->in[DATA].dims[axis];
    int64_t groups = attr_int(call, "num_groups");
    if (dim_is_known(channels) && channels % groups != 0) {
        return op_fail(call,
                       "expected num_groups to divide the %" PRId64 " channels, but found %" PRId64,
                       channels, groups);
    }
    return shape_per_channel(call);
}

static bool shape_batch_norm(OpCall *call) {
    DType dtype = call->in[DATA].dtype;
    return shape_per_channel(call) && op_yield_like(call, dtype, &call->in[MOVING_MEAN]) &&
           op_yield_like(call, dtype, &call->in[MOVING_VARIANCE]);
}

// The results for the mean and variance hold each channel's scale and shift until the end.
static bool batch_norm(OpCall *call) {
    const Tensor *in = call->in;
    int axis;
    if (!channel_axis(call, &axis)) {
        return false;
    }
    Shape column = reduced_shape(&in[DATA], ~(1U << axis));
    const Tensor scale = tensor_view(in->dtype, column.rank, column.dims, call->out[1].data);
    const Tensor shift = tensor_view(in->dtype, column.rank, column.dims, call->out[2].data);
    Formula formula = {call};
    Term epsilon = formula_constant(&formula, in->dtype, attr_real(call, "epsilon"));
    Term term = inverse_deviation(&formula, &in[MOVING_VARIANCE], epsilon);
    term = has_gamma(call) ? formula_with(&formula, OP_MULTIPLY, term, &in[GAMMA]) : term;
    if (!formula_run(&formula, term, &call->out[1])) {
        return false;
    }
    Term beta = attr_bool(call, "center") ? formula_input(&formula, &in[BETA])
                                          : formula_constant(&formula, in->dtype, 0);
    term = formula_with(&formula, OP_MULTIPLY, formula_input(&formula, &in[MOVING_MEAN]),
                        &call->out[1]);
    if (!formula_run(&formula, formula_binary(&formula, OP_SUBTRACT, beta, term), &call->out[2])) {
        return false;
    }
    term = formula_with(&formula, OP_MULTIPLY, formula_input(&formula, &in[DATA]), &scale);
    return formula_run(&formula, formula_with(&formula, OP_ADD, term, &shift), &call->out[0]) &&
           run_cast(call, &in[MOVING_MEAN], &call->out[1]) &&
           run_cast(call, &in[MOVING_VARIANCE], &call->out[2]);
}

static bool shape_l2_normalize(OpCall *call) {
    Axes axes;
    return attr_axes(call, call->in[DATA].rank, &axes) && shape_like_first(call);
}

// The result holds the squares on the way.
static bool sum_squares(const OpCall *call, const Tensor *data, Axes axes, Tensor *out_sums) {
    return run_binary(call, &call->out[0], OP_MULTIPLY, data, data) &&
           reduce_to_scratch(call->context, call->tuned, REDUCE_SUM, &call->out[0], axes, out_sums);
}

static bool l2_normalize(OpCall *call) {
    Tensor data = call->in[DATA];
    Axes axes;
    Tensor norms;
    Tensor factors;
    if (!attr_axes(call, data.rank, &axes) || !sum_squares(call, &data, axes, &norms) ||
        !overflow_factors(call, &norms, &factors)) {
        return false;
    }
    Formula formula = {call};
    if (factors.data) {
        Term scaled = formula_with(&formula, OP_MULTIPLY, formula_input(&formula, &data), &factors);
        if (!formula_evaluate(&formula, scaled, &data) || !sum_squares(call, &data, axes, &norms)) {
            return false;
        }
    }
    Term least = epsilon_term(&formula, data.dtype, attr_real(call, "eps"), &factors);
    Term square = formula_with(&formula, OP_MAXIMUM, least, &norms);
    return formula_run(&formula, formula_unary(&formula, OP_SQRT, square), &norms) &&
           run_binary(call, &call->out[0], OP_DIVIDE, &data, &norms);
}

// The usual exponent of three quarters takes only square roots.
static Term raise_to(Formula *formula, Term base, double exponent) {
    if (exponent != 0.75) {
        return formula_with_number(formula, OP_POWER, base, exponent);
    }
    Term root = formula_unary(formula, OP_SQRT, base);
    return formula_binary(formula, OP_MULTIPLY, root, formula_unary(formula, OP_SQRT, root));
}

static bool local_response(OpCall *call) {
    const Tensor *data = &call->in[DATA];
    const Tensor *out = &call->out[0];
    int64_t size = attr_int(call, "size");
    int axis;
    if (!channel_axis(call, &axis)) {
        return false;
    }
    // The neighbours are a padded window, without the taps that could never reach a channel.
    int64_t channels = data->dims[axis];
    int64_t before = min_int((size - 1) / 2, channels - 1);
    int64_t after = min_int(size / 2, channels - 1);
    int64_t taps = before + 1 + after;
    Pool pool = {.is_average = true,
                 .counts_padding = true,
                 .window = {1, {{channels, channels, taps, 1, 1, before, after}}},
                 .layout.axes[AXIS_SPATIAL] = axis};
    Tensor squares;
    if (!square_to_scratch(call, data, &squares) ||
        !pool_compute(call->context, call->tuned, &pool, &squares, out)) {
        return false;
    }
    Formula formula = {call};
    Term term = formula_with_number(&formula, OP_MULTIPLY, formula_input(&formula, out),
                                    attr_real(call, "alpha") * (double)taps / (double)size);
    term = formula_with_number(&formula, OP_ADD, term, attr_real(call, "bias"));
    term = raise_to(&formula, term, attr_real(call, "beta"));
    return formula_run(
        &formula, formula_binary(&formula, OP_DIVIDE, formula_input(&formula, data), term), out);
}

#define VECTOR(name)                                                                               \
    { name, FLOATS, OPERAND_LIKE_FIRST }
#define AFFINE_OPERANDS {"data", FLOATS}, VECTOR("gamma"), VECTOR("beta")
#define NORM_ATTRS(axis)                                                                           \
    INT_ATTR("axis", 0, axis), REAL_ATTR("epsilon", 1e-5), BOOL_ATTR("center", true),              \
        BOOL_ATTR("scale", true)
#define NORM(kind) WITHOUT_HALVES(normalise), .guess = guess_per_channel, .variant = kind

const Op normalisation_ops[] = {
    {"nn.batch_norm",
     "Standardises each channel with a given mean and variance, which it also returns.",
     OPERANDS(AFFINE_OPERANDS, VECTOR("moving_mean"), VECTOR("moving_var")), ATTRS(NORM_ATTRS(1)),
     shape_batch_norm, WITHOUT_HALVES(batch_norm), .guess = guess_per_channel, .id = OP_BATCH_NORM},
    {"nn.layer_norm", "Standardises along one axis, then scales by gamma and shifts by beta.",
     OPERANDS(AFFINE_OPERANDS), ATTRS(NORM_ATTRS(-1)), shape_per_channel, NORM(LAYER_NORM),
     .id = OP_LAYER_NORM},
    {"nn.instance_norm", "Standardises each channel of each sample, then scales and shifts.",
     OPERANDS(AFFINE_OPERANDS), ATTRS(NORM_ATTRS(1)), shape_per_channel, NORM(INSTANCE_NORM),
     .id = OP_INSTANCE_NORM},
    {"nn.group_norm",
     "Standardises each group of channels with the axes after them, then scales and shifts.",
     OPERANDS(AFFINE_OPERANDS),
     ATTRS(REQUIRED_ATTR("num_groups", ATTR_INT, ATTR_POSITIVE), NORM_ATTRS(1)), shape_group_norm,
     NORM(GROUP_NORM), .id = OP_GROUP_NORM},
    {"nn.rms_norm", "Divides by the root mean square along one axis, then scales by gamma.",
     OPERANDS({"data", FLOATS}, VECTOR("gamma")),
     ATTRS(INT_ATTR("axis", 0, -1), REAL_ATTR("epsilon", 1e-5)), shape_per_channel, NORM(RMS_NORM),
     .traits = OP_IS_INTERNAL, .id = OP_RMS_NORM},
    {"nn.l2_normalize", "Divides by the Euclidean length along some axes, at least sqrt(eps).",
     ONE_OPERAND(FLOATS),
     ATTRS(REQUIRED_ATTR("eps", ATTR_REAL, 0), OPTIONAL_ATTR("axis", ATTR_INTS, 0)),
     shape_l2_normalize, WITHOUT_HALVES(l2_normalize)},
    {"nn.lrn", "Divides by (bias + alpha * the mean square of neighbouring channels) ^ beta.",
     ONE_OPERAND(FLOATS),
     ATTRS(INT_ATTR("size", ATTR_POSITIVE, 5), INT_ATTR("axis", 0, 1), REAL_ATTR("bias", 2),
           REAL_ATTR("alpha", 0.0001), REAL_ATTR("beta", 0.75)),
     shape_per_channel, WITHOUT_HALVES(local_response)},
    {0},
};
