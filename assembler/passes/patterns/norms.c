// Layer, group and RMS norm, and softmax. A norm is recognised bare, and then takes in gamma and
// beta.
#include "assembler/passes/patterns/patterns.h"
#include "assembler/passes/patterns/zero_sizes.h"

// A norm needs a gamma of ones, and an empty tensor can have an axis of any length.
enum { MAX_CHANNELS = 1 << 24 };

static IrValue *power_base(const Matcher *matcher, const IrValue *value, double exponent) {
    IrValue *base = operand_of(matcher, value, OP_POWER, 0);
    return is_exactly(operand_of(matcher, value, OP_POWER, 1), exponent) ? base : NULL;
}

static IrValue *under_root(const Matcher *matcher, const IrValue *value) {
    return is_op(value, OP_SQRT) ? operand_of(matcher, value, OP_SQRT, 0)
                                 : power_base(matcher, value, 0.5);
}

static IrValue *under_inverse_root(const Matcher *matcher, const IrValue *value) {
    if (is_exactly(operand_of(matcher, value, OP_DIVIDE, 0), 1)) {
        return under_root(matcher, operand_of(matcher, value, OP_DIVIDE, 1));
    }
    return is_op(value, OP_RSQRT) ? operand_of(matcher, value, OP_RSQRT, 0)
                                  : power_base(matcher, value, -0.5);
}

// x, given x - reduction(x).
static IrValue *shifted_by(const Matcher *matcher, const IrValue *value, OpId reduction,
                           int *axis) {
    IrValue *x = reduced_by(matcher, operand_of(matcher, value, OP_SUBTRACT, 1), reduction, axis);
    return x && x == value->operands[0] ? x : NULL;
}

static IrValue *squared(const Matcher *matcher, const IrValue *value) {
    IrValue *base = operand_of(matcher, value, OP_MULTIPLY, 0);
    return base && base == value->operands[1] ? base : NULL;
}

// x, given mean(x * x).
static IrValue *mean_square_of(const Matcher *matcher, const IrValue *value, int *axis) {
    return squared(matcher, reduced_by(matcher, value, OP_MEAN, axis));
}

// x, given its variance.
static IrValue *variance_of(const Matcher *matcher, const IrValue *spread, int *axis) {
    IrValue *x = reduced_by(matcher, spread, OP_VARIANCE, axis);
    if (x) {
        bool is_plain = !attr_bool(CALL_OF(spread), "unbiased") &&
                        x == reduced_by(matcher, spread->operands[1], OP_MEAN, axis);
        return is_plain ? x : NULL;
    }
    double least;
    const IrValue *clamped = beside_scalar(matcher, spread, OP_MAXIMUM, &least);
    spread = clamped && least == 0 ? clamped : spread;
    x = mean_square_of(matcher, operand_of(matcher, spread, OP_SUBTRACT, 0), axis);
    if (x) {
        const IrValue *mean = squared(matcher, spread->operands[1]);
        return x == reduced_by(matcher, mean, OP_MEAN, axis) ? x : NULL;
    }
    return shifted_by(matcher, mean_square_of(matcher, spread, axis), OP_MEAN, axis);
}

// The same layer or group norm, with a beta.
static IrValue *make_shifted(Matcher *matcher, const IrValue *norm, IrValue *beta) {
    const OpCall *like = CALL_OF(norm);
    return MAKE(
        matcher, like->op->id,
        NAMED({"axis", *attr_get(like, "axis")}, {"epsilon", *attr_get(like, "epsilon")},
              {"center", BOOL_VALUE(true)}, {"scale", *attr_get(like, "scale")},
              {is_op(norm, OP_GROUP_NORM) ? "num_groups" : NULL, *attr_get(like, "num_groups")}),
        norm->operands[0], norm->operands[1], beta);
}

static IrValue *make_ones(Matcher *matcher, IrValue *like, int64_t count) {
    return make(
        matcher, OP_ONES,
        NAMED({"shape", INTS_VALUE(count)}, {"dtype", DTYPE_VALUE(like->type->tensor.dtype)}),
        &like, 0);
}

// value / sqrt(radicand)
static IrValue *make_norm(Matcher *matcher, IrValue *value, const IrValue *radicand) {
    double epsilon = 0;
    int axis = -1;
    const IrValue *spread =
        is_op(radicand, OP_ADD) ? beside_scalar(matcher, radicand, OP_ADD, &epsilon) : radicand;
    IrValue *x = variance_of(matcher, spread, &axis);
    if (!x || x != shifted_by(matcher, value, OP_MEAN, &axis)) {
        x = NULL;
        axis = -1;
    }
    bool is_norm = value && (x || value == mean_square_of(matcher, spread, &axis));
    int64_t channels = is_norm ? size_along(matcher, value, axis) : 0;
    if (channels <= 0 || channels > MAX_CHANNELS) {
        return NULL;
    }
    IrValue *ones = make_ones(matcher, value, channels);
    if (!x) {
        return MAKE(matcher, OP_RMS_NORM,
                    NAMED({"axis", INT_VALUE(axis)}, {"epsilon", REAL_VALUE(epsilon)}), value,
                    ones);
    }
    return MAKE(matcher, OP_LAYER_NORM,
                NAMED({"axis", INT_VALUE(axis)}, {"epsilon", REAL_VALUE(epsilon)},
                      {"center", BOOL_VALUE(false)}),
                x, ones, ones);
}

// Gamma may have been applied before the division.
static IrValue *normalised(Matcher *matcher, IrValue *numerator, const IrValue *radicand) {
    IrValue *norm = radicand ? make_norm(matcher, numerator, radicand) : NULL;
    for (int i = 0; radicand && !norm && i < 2; i++) {
        IrValue *bare =
            make_norm(matcher, operand_of(matcher, numerator, OP_MULTIPLY, i), radicand);
        norm = bare ? MAKE(matcher, OP_MULTIPLY, NULL, bare, numerator->operands[1 - i]) : NULL;
    }
    return norm;
}

static IrValue *norm_by_division(Matcher *matcher, IrValue *value) {
    return normalised(matcher, value->operands[0], under_root(matcher, value->operands[1]));
}

// The radicand of an inverse root that gamma may have scaled. Without one, `*out_gamma` is NULL.
static IrValue *under_scale(const Matcher *matcher, const IrValue *scale, IrValue **out_gamma) {
    IrValue *radicand = under_inverse_root(matcher, scale);
    *out_gamma = NULL;
    for (int i = 0; !radicand && i < 2; i++) {
        radicand = under_inverse_root(matcher, operand_of(matcher, scale, OP_MULTIPLY, i));
        *out_gamma = operand_of(matcher, scale, OP_MULTIPLY, 1 - i);
    }
    return radicand;
}

static IrValue *scaled_norm(Matcher *matcher, IrValue *value, const IrValue *scale) {
    IrValue *gamma;
    IrValue *norm = normalised(matcher, value, under_scale(matcher, scale, &gamma));
    return gamma ? MAKE(matcher, OP_MULTIPLY, NULL, norm, gamma) : norm;
}

static IrValue *norm_by_reciprocal(Matcher *matcher, IrValue *value) {
    IrValue *norm = scaled_norm(matcher, value->operands[0], value->operands[1]);
    return norm ? norm : scaled_norm(matcher, value->operands[1], value->operands[0]);
}

// x * scale + (beta - mean(x) * scale), as TensorFlow writes it.
static IrValue *norm_by_scale_and_shift(Matcher *matcher, IrValue *value) {
    for (int i = 0; i < 4; i++) {
        const IrValue *scaled = value->operands[i / 2];
        const IrValue *shift = value->operands[1 - i / 2];
        IrValue *scale = operand_of(matcher, scaled, OP_MULTIPLY, i % 2);
        IrValue *mean =
            partner_of(matcher, operand_of(matcher, shift, OP_SUBTRACT, 1), OP_MULTIPLY, scale);
        int axis = -1;
        IrValue *x = reduced_by(matcher, mean, OP_MEAN, &axis);
        if (x && x == scaled->operands[1 - i % 2]) {
            IrValue *centred = MAKE(matcher, OP_SUBTRACT, NULL, x, mean);
            return MAKE(matcher, OP_ADD, NULL, scaled_norm(matcher, centred, scale),
                        shift->operands[0]);
        }
    }
    return NULL;
}

static bool is_filled_with(const IrValue *value, double number) {
    bool all = value->kind == IR_CONSTANT;
    for (int64_t i = 0; all && i < value->tensor->tensor.count; i++) {
        all = element_as_real(value->tensor->tensor.data, value->tensor->tensor.dtype, i) == number;
    }
    return all;
}

// Small vectors of ones are folded.
static bool is_ones(const IrValue *value) {
    return is_filled_with(value, 1) || is_op(value, OP_ONES);
}

// The value as a vector, if it broadcasts along the norm's axis and no other.
static IrValue *per_channel(Matcher *matcher, const IrValue *norm, IrValue *value) {
    int64_t channels = size_along(matcher, norm, axis_attribute(norm));
    const Tensor *tensor = &value->type->tensor;
    bool fits = dim_is_known(channels) && tensor->count == channels &&
                size_along(matcher, value, axis_attribute(norm) - rank_of_value(norm)) == channels;
    return fits ? make_reshape(matcher, value, &channels, 1) : NULL;
}

// Of a norm that can have a beta.
static IrValue *gamma_of_centred(const Matcher *matcher, const IrValue *value) {
    return operand_of(matcher, value, is_op(value, OP_GROUP_NORM) ? OP_GROUP_NORM : OP_LAYER_NORM,
                      1);
}

static bool is_bare_norm(const Matcher *matcher, const IrValue *value) {
    IrValue *gamma = gamma_of_centred(matcher, value);
    if (gamma && (attr_bool(CALL_OF(value), "center") || !attr_bool(CALL_OF(value), "scale"))) {
        return false;
    }
    gamma = gamma ? gamma : operand_of(matcher, value, OP_RMS_NORM, 1);
    return gamma && is_ones(gamma);
}

static IrValue *with_gamma(Matcher *matcher, IrValue *value) {
    for (int i = 0; i < 2; i++) {
        IrValue *norm = if_used_once(value->operands[i]);
        if (is_bare_norm(matcher, norm)) {
            return make_with(matcher, norm, 1, per_channel(matcher, norm, value->operands[1 - i]));
        }
    }
    return NULL;
}

static IrValue *with_beta(Matcher *matcher, IrValue *value) {
    for (int i = 0; i < 2; i++) {
        IrValue *norm = if_used_once(value->operands[i]);
        if (gamma_of_centred(matcher, norm) && !attr_bool(CALL_OF(norm), "center")) {
            return make_shifted(matcher, norm, per_channel(matcher, norm, value->operands[1 - i]));
        }
    }
    return NULL;
}

// Exporters give each group a row of its own, and standardise those as instances.
static IrValue *group_norm(Matcher *matcher, IrValue *value) {
    IrValue *norm = is_view(value) ? if_used_once(value->operands[0]) : NULL;
    IrValue *rows = operand_of(matcher, norm, OP_INSTANCE_NORM, 0);
    if (!norm || !is_view(rows) || rank_of_value(value) < 3 || axis_attribute(norm) != 1 ||
        !is_ones(norm->operands[1]) || !is_filled_with(norm->operands[2], 0)) {
        return NULL;
    }
    IrValue *x = rows->operands[0];
    Shape shape = checked_shape(matcher, value);
    Tensor source = sizes_of(&matcher->sizes, x);
    int64_t groups = size_along(matcher, rows, 1);
    int64_t channels = shape.dims[1];
    if (source.rank != shape.rank || !same_sizes(source.dims, shape.dims, shape.rank) ||
        !same_size(source.dims[0], size_along(matcher, rows, 0)) || groups <= 0 || channels <= 0 ||
        channels > MAX_CHANNELS || channels % groups || !view_always_fits(&matcher->sizes, rows)) {
        return NULL;
    }
    IrValue *ones = make_ones(matcher, value, channels);
    const NamedAttr *attrs =
        NAMED({"num_groups", INT_VALUE(groups)}, {"epsilon", *attr_get(CALL_OF(norm), "epsilon")},
              {"center", BOOL_VALUE(false)}, {"scale", BOOL_VALUE(true)});
    return with_zero_check(matcher, value, MAKE(matcher, OP_GROUP_NORM, attrs, x, ones, ones));
}

// Without the subtraction of the maximum it would overflow where nn.softmax does not.
static IrValue *softmax(Matcher *matcher, IrValue *value) {
    int axis = -1;
    IrValue *powers = if_used(reduced_by(matcher, value->operands[1], OP_SUM, &axis), 2);
    IrValue *x = shifted_by(matcher, operand_of(matcher, powers, OP_EXP, 0), OP_MAX, &axis);
    return powers == value->operands[0]
               ? MAKE(matcher, OP_SOFTMAX, NAMED({"axis", INT_VALUE(axis)}), x)
               : NULL;
}

const PatternRow NORM_PATTERNS[] = {
    {OP_DIVIDE, norm_by_division},     {OP_MULTIPLY, norm_by_reciprocal},
    {OP_MULTIPLY, with_gamma},         {OP_ADD, with_beta},
    {OP_ADD, norm_by_scale_and_shift}, {OP_DIVIDE, softmax},
    {ANY_VALUE, group_norm},           {0},
};
