// Functions of one quantised tensor.
#include <math.h>

#include "kernels/reduce/reduce.h"
#include "ops/qnn/bytes.h"

static bool activation_shape(OpCall *call) {
    Quantization from;
    Quantization to;
    return quantizations_read(call, &from, &to) && shape_like_first(call);
}

// The `detail` of an operator that looks each byte up in a table. The function is the C library's
// on every path, since another rounding could change an integer.
typedef struct Tabulated {
    float (*function)(float);
} Tabulated;

static float reciprocal_root(float x) { return 1 / sqrtf(x); }
static float sigmoid(float x) { return 1 / (1 + expf(-x)); }
static float hardswish(float x) { return x * fminf(fmaxf(x + 3, 0), 6) / 6; }

enum { BYTE_VALUES = 256 };

typedef struct Lookup {
    uint8_t table[BYTE_VALUES];
    const uint8_t *in;
    uint8_t *out;
} Lookup;

static bool tabulate(const OpCall *call, uint8_t *out_table) {
    for (int i = 0; i < BYTE_VALUES; i++) {
        out_table[i] = (uint8_t)i;
    }
    Tensor table = tensor_view(call->in[0].dtype, 1, (int64_t[]){BYTE_VALUES}, out_table);
    float values[BYTE_VALUES];
    Tensor reals = tensor_view(DTYPE_FLOAT32, 1, table.dims, values);
    Quantization from;
    Quantization to;
    if (!quantizations_read(call, &from, &to) || !dequantize_into(call, &table, &from, &reals)) {
        return false;
    }
    const Tabulated *tabulated = call->op->detail;

    for (int i = 0; i < BYTE_VALUES; i++) {
        values[i] = tabulated->function(values[i]);
    }
    return quantize_into(call, &reals, &to, &table);
}

static void look_up(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Lookup job = *(const Lookup *)data;
#pragma GCC unroll 4
    for (int64_t i = begin; i < end; i++) {
        job.out[i] = job.table[job.in[i]];
    }
}

static bool tabulated_kernel(OpCall *call) {
    Lookup job = {.in = call->in[0].data, .out = call->out[0].data};
    return tabulate(call, job.table) &&
           parallel_for(call->context, call->in[0].count, 1, look_up, &job);
}

static Term scale_by(Formula *formula, Term value, double factor) {
    int32_t multiplier = 0;
    int32_t shift = 0;
    formula->has_failed =
        formula->has_failed || !fixed_point_from_real(formula->call, factor, &multiplier, &shift);
    Term multiplier_term = formula_constant(formula, DTYPE_INT32, multiplier);
    return scale_fixed_point(formula, value, multiplier_term,
                             formula_constant(formula, DTYPE_INT32, shift), false);
}

// Below zero the result is alpha * q + (1 - alpha) * zero_point, each term rounded alone.
static bool leaky_relu_kernel(OpCall *call) {
    Quantization from;
    Quantization to;
    if (!quantizations_read(call, &from, &to)) {
        return false;
    }
    double alpha = attr_real(call, "alpha");
    Formula formula = {call};
    Term data = formula_convert(&formula, formula_input(&formula, &call->in[0]), DTYPE_INT32);
    Term is_negative = formula_with(&formula, OP_LESS, data, &from.zero_point);
    Term kept = requantize(&formula, data, &from, &to);
    Term pull = scale_by(&formula, formula_input(&formula, &to.zero_point), 1 - alpha);
    Term leaked = formula_binary(&formula, OP_ADD, scale_by(&formula, kept, alpha), pull);
    return formula_run(&formula,
                       formula_apply(&formula, OP_WHERE, 3, (Term[]){is_negative, leaked, kept}),
                       &call->out[0]);
}

// The integer softmax of I-ViT (Li and Gu, 2023), in TVM's form. It counts in units of the input's
// scale, so that `one` stands for 1, and gives probabilities with RESULT_BITS bits of fraction.
enum { MOST_HALVINGS = 20, RECIPROCAL_BITS = 30, RESULT_BITS = 7, SOFTMAX_COST = 16 };

// About x * log2(e), for x <= 0.
static int32_t to_base_two(int32_t x) { return x + (x >> 1) - (x >> 4); }

static int32_t halvings(int32_t x, int32_t one) {
    return (int32_t)min_int(-to_base_two(x) / one, MOST_HALVINGS);
}

// Takes the data and its rows' extremes. Each row is scaled so that its least power is whole.
static void exponentials(void *out, const void *const *in, size_t count,
                         const ElementKernel *self) {
    const int8_t *data = in[0];
    const int8_t *highest = in[1];
    const int8_t *lowest = in[2];
    int32_t one = (int32_t)self->ints[0];
    for (size_t i = 0; i < count; i++) {
        int32_t x = data[i] - highest[i];
        int32_t whole = halvings(x, one);
        int32_t fraction = ((to_base_two(x) + whole * one) >> 1) + one;
        ((uint32_t *)out)[i] = (uint32_t)fraction
                               << (halvings(lowest[i] - highest[i], one) - whole);
    }
}

static void shares(void *out, const void *const *in, size_t count, const ElementKernel *self) {
    (void)self;
    const uint32_t *powers = in[0];
    const int32_t *sums = in[1];
    for (size_t i = 0; i < count; i++) {
        uint32_t reciprocal = sums[i] ? (1 << RECIPROCAL_BITS) / sums[i] : 0;
        ((int32_t *)out)[i] = (int32_t)(reciprocal * powers[i]) >> (RECIPROCAL_BITS - RESULT_BITS);
    }
}

static Term reduced(Formula *formula, Reduction reduction, const Tensor *tensor) {
    const OpCall *call = formula->call;
    int axis;
    Tensor result = {0};
    formula->has_failed =
        formula->has_failed || !op_axis(call, attr_int(call, "axis"), tensor->rank, &axis) ||
        !reduce_to_scratch(call->context, call->tuned, reduction, tensor, 1U << axis, &result);
    return formula_input(formula, &result);
}

static bool softmax_shape(OpCall *call) {
    int axis;
    return op_axis(call, attr_int(call, "axis"), call->in[0].rank, &axis) && activation_shape(call);
}

static bool softmax_kernel(OpCall *call) {
    Quantization from;
    Quantization to;
    if (!quantizations_read(call, &from, &to)) {
        return false;
    }
    float scale = *(const float *)from.scale.data;
    if (!(scale >= 0x1p-30F && scale <= 1)) {
        return op_fail(call, "expected an input scale from 2^-30 to 1, but found %g", scale);
    }
    const Tensor *data = &call->in[0];
    Formula formula = {call};
    Term rows[3] = {formula_input(&formula, data)};
    rows[1] = reduced(&formula, REDUCE_MAX, data);
    rows[2] = reduced(&formula, REDUCE_MIN, data);
    ElementKernel kernel = {exponentials, SOFTMAX_COST, .ints = {lroundf(1 / scale)}};
    Tensor powers;
    if (!formula_evaluate(&formula, formula_step(&formula, kernel, DTYPE_INT32, 3, rows),
                          &powers)) {
        return false;
    }
    rows[0] = formula_input(&formula, &powers);
    rows[1] = reduced(&formula, REDUCE_SUM, &powers);
    Term share =
        formula_step(&formula, (ElementKernel){shares, SOFTMAX_COST}, DTYPE_INT32, 2, rows);
    Tensor unit = tensor_view(DTYPE_FLOAT32, 0, NULL, &(float){1.0F / (1 << RESULT_BITS)});
    return formula_run(&formula, rescale(&formula, share, &unit, &to), &call->out[0]);
}

static const OperandSpec BYTE_OPERANDS[] = {REQUANTIZING_OPERANDS(BYTES), {0}};

#define TABULATED(name, phrase, function)                                                          \
    {                                                                                              \
        name, "Dequantises, takes " phrase ", and quantises.", BYTE_OPERANDS, NULL,                \
            activation_shape, tabulated_kernel, .detail = &(const Tabulated) {                     \
            function                                                                               \
        }                                                                                          \
    }

const Op qnn_activation_ops[] = {
    TABULATED("qnn.abs", "the magnitude", fabsf),
    TABULATED("qnn.erf", "the error function", erff),
    TABULATED("qnn.exp", "the exponential", expf),
    TABULATED("qnn.hardswish", "x * clip(x + 3, 0, 6) / 6", hardswish),
    TABULATED("qnn.log", "the natural logarithm", logf),
    TABULATED("qnn.rsqrt", "the reciprocal of the square root", reciprocal_root),
    TABULATED("qnn.sigmoid", "the logistic function", sigmoid),
    TABULATED("qnn.sqrt", "the square root", sqrtf),
    TABULATED("qnn.tanh", "the hyperbolic tangent", tanhf),
    {"qnn.leaky_relu", "Requantises, and multiplies what stands for a negative value by alpha.",
     OPERANDS(REQUANTIZING_OPERANDS(QUANTIZED)), ATTRS(REAL_ATTR("alpha", 0.25)), activation_shape,
     leaky_relu_kernel},
    {"qnn.softmax", "Approximates softmax along an axis, in integer arithmetic.",
     OPERANDS(REQUANTIZING_OPERANDS(1 << DTYPE_INT8)), ATTRS(INT_ATTR("axis", 0, -1)),
     softmax_shape, softmax_kernel},
    {0},
};
