// Arithmetic, comparisons and functions of each element.
#include <float.h>
#include <math.h>

#include "assembler/onnx/build.h"
#include "assembler/onnx/graph/sub_byte.h"

// Max, Min and Sum take any number of inputs.
static IrValue *translate_variadic(OnnxNode *node) {
    IrValue *result = node->in[0];
    for (size_t i = 1; i < node->in_count; i++) {
        result = APPLY(node, node->translation->op, result, node->in[i]);
    }
    return result;
}

static IrValue *translate_mean(OnnxNode *node) {
    return build_with_real(node, "divide", translate_variadic(node), (double)node->in_count);
}

// Relay's trunc_mod and floor_mod of floats divide first, which is not exact.
static IrValue *translate_mod(OnnxNode *node) {
    IrValue *divisor = node->in[1];
    bool truncates = node_int(node, "fmod", 0);
    if (truncates || !dtype_in(dtype_of(divisor), FLOATS)) {
        return APPLY(node, truncates ? "mod" : "floor_mod", node->in[0], divisor);
    }
    IrValue *rest = APPLY(node, "mod", node->in[0], divisor);
    IrValue *sign = APPLY(node, "sign", divisor);
    IrValue *along = APPLY(node, "multiply", rest, sign);
    return APPLY(node, "where", build_with_real(node, "less", along, 0),
                 APPLY(node, "add", rest, divisor),
                 APPLY(node, "multiply", APPLY(node, "abs", rest), sign));
}

// Relay's sign of NaN is 0.
static IrValue *translate_sign(OnnxNode *node) {
    IrValue *x = node->in[0];
    IrValue *sign = APPLY(node, "sign", x);
    return dtype_in(dtype_of(x), FLOATS) ? APPLY(node, "where", APPLY(node, "isnan", x), x, sign)
                                         : sign;
}

// Whether every value that the exponent may have is one of this float dtype too.
static bool fits_exactly(const IrValue *exponent, DType dtype) {
    double value;
    return dtype_of(exponent) == dtype || dtype_size(dtype_of(exponent)) < dtype_size(dtype) ||
           (constant_real(exponent, &value) && fabs(value) <= FLT_MAX && (float)value == value);
}

// The exponent may have another dtype than the base, which the result has.
static DType power_dtype(const IrValue *base, const IrValue *exponent) {
    DType dtype = dtype_of(base);
    if (dtype_in(dtype, FLOATS)) {
        return fits_exactly(exponent, dtype) ? dtype : DTYPE_FLOAT64;
    }
    if (dtype_in(dtype_of(exponent), FLOATS)) {
        return DTYPE_FLOAT64;
    }
    // Products wrap alike whether or not they have a sign.
    return dtype_of(exponent) == dtype          ? dtype
           : dtype_of(exponent) == DTYPE_UINT64 ? DTYPE_UINT64
                                                : DTYPE_INT64;
}

static IrValue *translate_pow(OnnxNode *node) {
    IrValue *base = node->in[0];
    IrValue *exponent = node->in[1];
    DType working = power_dtype(base, exponent);
    IrValue *power =
        APPLY(node, "power", build_cast(node, base, working), build_cast(node, exponent, working));
    return build_cast(node, power, dtype_of(base));
}

static IrValue *translate_reciprocal(OnnxNode *node) {
    return APPLY(node, "divide", build_real(node, dtype_of(node->in[0]), 1), node->in[0]);
}

static IrValue *translate_bit_shift(OnnxNode *node) {
    node_required(node, "direction", ATTRIBUTE_STRING);
    bool is_right = node_choice(node, "direction", CHOICES("LEFT", "RIGHT"));
    IrValue *count = node->in[1];
    DType dtype = dtype_of(count);
    IrValue *most = build_real(node, dtype, 8 * (double)dtype_size(dtype) - 1);
    IrValue *fits = APPLY(node, "equal", APPLY(node, "bitwise_and", count, most), count);
    IrValue *shifted = APPLY(node, is_right ? "right_shift" : "left_shift", node->in[0],
                             APPLY(node, "where", fits, count, most));
    // Any other count leaves only copies of the sign.
    return is_right && dtype_in(dtype, SIGNED_INTEGERS)
               ? shifted
               : APPLY(node, "where", fits, shifted, build_real(node, dtype, 0));
}

static IrValue *translate_is_inf(OnnxNode *node) {
    IrValue *x = node->in[0];
    bool negative = node_int(node, "detect_negative", 1);
    bool positive = node_int(node, "detect_positive", 1);
    if (negative && positive) {
        return APPLY(node, "isinf", x);
    }
    return build_with_real(node, "equal", x, positive ? INFINITY : negative ? -INFINITY : NAN);
}

static IrValue *translate_bit_cast(OnnxNode *node) {
    node_required(node, "to", ATTRIBUTE_INT);
    DType dtype = node_dtype(node, "to", DTYPE_FLOAT32);
    return APPLY_WITH(node, "reinterpret", NAMED({"dtype", DTYPE_VALUE(dtype)}), node->in[0]);
}

// A 16-bit float that is widened again need not have been rounded.
static IrValue *cast_to(OnnxNode *node, DType dtype) {
    node_ignore(node, "saturate"); // these two are for 8-bit floats
    node_ignore(node, "round_mode");
    if (node->out_bits) {
        IrValue *whole = dtype_in(dtype_of(node->in[0]), FLOATS) ? APPLY(node, "round", node->in[0])
                                                                 : node->in[0];
        return build_wrapped(node, build_cast(node, build_cast(node, whole, DTYPE_INT64), dtype));
    }
    return build_cast(node, dtype_in(dtype, FLOATS & ~HALVES) ? node->given[0].value : node->in[0],
                      dtype);
}

static IrValue *translate_cast(OnnxNode *node) {
    node_required(node, "to", ATTRIBUTE_INT);
    return cast_to(node, node_output_dtype(node, "to", DTYPE_FLOAT32));
}

static IrValue *translate_cast_like(OnnxNode *node) {
    node->out_bits = node->given[1].bits;
    return cast_to(node, dtype_of(node->in[1]));
}

// A bound that `clip` can take as an attribute without losing a digit.
static bool read_bound(OnnxNode *node, const char *name, const IrValue *input, double *bound) {
    *bound = node_real(node, name, *bound);
    bool is_wide = dtype_in(dtype_of(input), INTEGERS) && dtype_size(dtype_of(input)) == 8;
    return !input || (!is_wide && constant_real(input, bound) && !isnan(*bound));
}

// A bound that is left out is the dtype's last finite value, so infinities are clipped too. A
// 16-bit float that has not been rounded yet keeps float32's range.
static double default_bound(DType dtype) {
    static const double LARGEST[DTYPE_COUNT] = {[DTYPE_FLOAT16] = 65504,
                                                [DTYPE_BFLOAT16] = 0x1.FEp127,
                                                [DTYPE_FLOAT32] = FLT_MAX,
                                                [DTYPE_FLOAT64] = DBL_MAX};
    return dtype_in(dtype, FLOATS) ? LARGEST[dtype] : INFINITY;
}

static IrValue *translate_clip(OnnxNode *node) {
    IrValue *x = node->in[0];
    double largest = default_bound(dtype_of(node->given[0].value));
    double low = -largest;
    double high = largest;
    if (read_bound(node, "min", node->in[1], &low) && read_bound(node, "max", node->in[2], &high)) {
        return APPLY_WITH(
            node, "clip",
            NAMED({"a_min", REAL_VALUE(fmin(low, high))}, {"a_max", REAL_VALUE(high)}), x);
    }
    // A bound may be a vector of one element, even for a scalar.
    for (size_t i = 1; !rank_of(x) && i <= 2; i++) {
        node->in[i] = build_scalar(node, node->in[i]);
    }
    x = node->in[1] ? APPLY(node, "maximum", x, node->in[1])
                    : build_with_real(node, "maximum", x, -largest);
    return node->in[2] ? APPLY(node, "minimum", x, node->in[2])
                       : build_with_real(node, "minimum", x, largest);
}

const Translation elementwise_translations[] = {
    {"Abs", 6, 1, translate_directly, "abs"},
    {"Acos", 7, 1, translate_directly, "acos"},
    {"Acosh", 9, 1, translate_directly, "acosh"},
    {"Add", 7, 2, translate_directly, "add"},
    {"And", 7, 2, translate_directly, "logical_and"},
    {"Asin", 7, 1, translate_directly, "asin"},
    {"Asinh", 9, 1, translate_directly, "asinh"},
    {"Atan", 7, 1, translate_directly, "atan"},
    {"Atanh", 9, 1, translate_directly, "atanh"},
    {"BitCast", 26, 1, translate_bit_cast, .precision = AS_STORED},
    {"BitShift", 11, 2, translate_bit_shift},
    {"BitwiseAnd", 18, 2, translate_directly, "bitwise_and"},
    {"BitwiseNot", 18, 1, translate_directly, "bitwise_not"},
    {"BitwiseOr", 18, 2, translate_directly, "bitwise_or"},
    {"BitwiseXor", 18, 2, translate_directly, "bitwise_xor"},
    {"Cast", 6, 1, translate_cast, .precision = AS_STORED},
    {"CastLike", 15, 2, translate_cast_like, .precision = AS_STORED},
    {"Ceil", 6, 1, translate_directly, "ceil"},
    {"Clip", 6, 1, translate_clip},
    {"Cos", 7, 1, translate_directly, "cos"},
    {"Cosh", 9, 1, translate_directly, "cosh"},
    {"Div", 7, 2, translate_directly, "divide"},
    {"Erf", 9, 1, translate_directly, "erf"},
    {"Exp", 6, 1, translate_directly, "exp"},
    {"Expm1", 29, 1, translate_directly, "expm1"},
    {"Floor", 6, 1, translate_directly, "floor"},
    {"Greater", 7, 2, translate_directly, "greater", .precision = AS_STORED},
    {"GreaterOrEqual", 12, 2, translate_directly, "greater_equal", .precision = AS_STORED},
    {"IsInf", 10, 1, translate_is_inf, .precision = AS_STORED},
    {"IsNaN", 9, 1, translate_directly, "isnan"},
    {"Less", 7, 2, translate_directly, "less", .precision = AS_STORED},
    {"LessOrEqual", 12, 2, translate_directly, "less_equal", .precision = AS_STORED},
    {"Log", 6, 1, translate_directly, "log"},
    {"Log1p", 29, 1, translate_directly, "log1p"},
    {"Max", 6, 1, translate_variadic, "maximum"},
    {"Mean", 6, 1, translate_mean, "add"},
    {"Min", 6, 1, translate_variadic, "minimum"},
    {"Mod", 10, 2, translate_mod},
    {"Mul", 7, 2, translate_directly, "multiply"},
    {"Neg", 6, 1, translate_directly, "negative"},
    {"Not", 1, 1, translate_directly, "logical_not"},
    {"Or", 7, 2, translate_directly, "logical_or"},
    {"Pow", 7, 2, translate_pow},
    {"Reciprocal", 6, 1, translate_reciprocal},
    {"Round", 11, 1, translate_directly, "round_even"},
    {"Sign", 9, 1, translate_sign},
    {"Sin", 7, 1, translate_directly, "sin"},
    {"Sinh", 9, 1, translate_directly, "sinh"},
    {"Sqrt", 6, 1, translate_directly, "sqrt"},
    {"Sub", 7, 2, translate_directly, "subtract"},
    {"Sum", 6, 1, translate_variadic, "add"},
    {"Tan", 7, 1, translate_directly, "tan"},
    {"Tanh", 6, 1, translate_directly, "tanh"},
    {"Xor", 7, 2, translate_directly, "logical_xor"},
    {0},
};
