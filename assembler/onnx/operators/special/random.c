// Random operators, on uniform draws.
#include <float.h>
#include <math.h>
#include <xxhash.h>

#include "assembler/onnx/build.h"
#include "assembler/onnx/graph/graph.h"

// As in ONNX Runtime, a node has a generator of its own in each call of a local function.
static int64_t stream_of(const OnnxNode *node) {
    uint64_t hash = 0;
    for (; node; node = node->scope->caller) {
        hash = XXH3_64bits_withSeed(&node->proto->span, sizeof(Span), hash);
    }
    return (int64_t)(hash >> 1);
}

// Float64 between 0 and 1.
static IrValue *draw(OnnxNode *node, IrValue *shape) {
    if (!node_has(node, "seed")) {
        return APPLY(node, "random", shape);
    }
    int64_t seed = float_to_bits((float)node_real(node, "seed", 0));
    return APPLY_WITH(node, "random",
                      NAMED({"seed", INT_VALUE(seed)}, {"stream", INT_VALUE(stream_of(node))}),
                      shape);
}

// The attribute, or else that of the input.
static IrValue *result_shape(OnnxNode *node) {
    if (node->translation->inputs) {
        return build_shape(node, node->in[0]);
    }
    node_required(node, "shape", ATTRIBUTE_INTS);
    return node_input_or_ints(node, 0, "shape");
}

static IrValue *result_of(OnnxNode *node, IrValue *value) {
    return build_cast(node, value, node_dtype(node, "dtype", dtype_of(node->in[0])));
}

static IrValue *stretched(OnnxNode *node, IrValue *value, double scale, double shift) {
    return build_with_real(node, "add", build_with_real(node, "multiply", value, scale), shift);
}

// Near enough to `high` for a uniform distribution, and too far to be rounded up to it.
static double just_below(double high, DType dtype) {
    static const double EPSILONS[DTYPE_COUNT] = {[DTYPE_FLOAT16] = 0x1p-10,
                                                 [DTYPE_BFLOAT16] = 0x1p-7,
                                                 [DTYPE_FLOAT32] = FLT_EPSILON,
                                                 [DTYPE_FLOAT64] = DBL_EPSILON};
    return high - fabs(high) * EPSILONS[dtype];
}

// `high` is never drawn: models take the logarithm of what lies between a draw and it.
static IrValue *translate_uniform(OnnxNode *node) {
    double low = node_real(node, "low", 0);
    double high = node_real(node, "high", 1);
    IrValue *draws = stretched(node, draw(node, result_shape(node)), high - low, low);
    double most = just_below(high, node_dtype(node, "dtype", node->out_dtypes[0]));
    return result_of(node, build_with_real(node, "minimum", draws, fmax(most, low)));
}

// Box and Muller's method.
static IrValue *translate_normal(OnnxNode *node) {
    IrValue *shape = result_shape(node);
    IrValue *square = build_with_real(node, "multiply", APPLY(node, "log", draw(node, shape)), -2);
    IrValue *angle = build_with_real(node, "multiply", draw(node, shape), 2 * M_PI);
    IrValue *standard =
        APPLY(node, "multiply", APPLY(node, "sqrt", square), APPLY(node, "cos", angle));
    return result_of(
        node, stretched(node, standard, node_real(node, "scale", 1), node_real(node, "mean", 0)));
}

static IrValue *translate_bernoulli(OnnxNode *node) {
    return result_of(node, APPLY(node, "less", draw(node, result_shape(node)),
                                 build_cast(node, node->in[0], DTYPE_FLOAT64)));
}

static IrValue *translate_multinomial(OnnxNode *node) {
    IrValue *chances = APPLY(node, "nn.softmax", build_cast(node, node->in[0], DTYPE_FLOAT64));
    IrValue *bounds = APPLY_WITH(node, "cumsum", NAMED({"axis", INT_VALUE(1)}), chances);
    IrValue *shape =
        build_concat(node, 0,
                     IR_VALUES(build_slice(node, build_shape(node, chances), 0, 0, 1),
                               build_ints(node, INT_LIST(node_int(node, "sample_size", 1)))));
    // Rounding leaves the last bound a little short of 1.
    IrValue *draws =
        APPLY(node, "multiply", draw(node, shape), build_slice(node, bounds, 1, -1, INT64_MAX));
    return APPLY_WITH(node, "searchsorted",
                      NAMED({"dtype", DTYPE_VALUE(node_dtype(node, "dtype", DTYPE_INT32))}), bounds,
                      draws);
}

const Translation random_translations[] = {
    {"Bernoulli", 15, 1, translate_bernoulli},
    {"Multinomial", 7, 1, translate_multinomial},
    {"RandomNormal", 1, 0, translate_normal},
    {"RandomNormalLike", 1, 1, translate_normal},
    {"RandomUniform", 1, 0, translate_uniform},
    {"RandomUniformLike", 1, 1, translate_uniform},
    {0},
};
