// GELU and SiLU. There are many ways to order GELU's factors, so it is compared as a polynomial.
#include <math.h>

#include "assembler/passes/patterns/patterns.h"

enum { MAX_DEGREE = 3, MAX_DEPTH = 5 };

// terms[j][i] is the coefficient of gate^j * x^i.
typedef struct Polynomial {
    double terms[2][MAX_DEGREE + 1];
} Polynomial;

typedef struct Gelu {
    Matcher *matcher;
    IrValue *result;
    IrValue *gate; // erf or tanh
    IrValue *x;
} Gelu;

static bool is_arithmetic(const Matcher *matcher, const IrValue *value) {
    return operand_of(matcher, value, OP_MULTIPLY, 0) || operand_of(matcher, value, OP_ADD, 0) ||
           operand_of(matcher, value, OP_DIVIDE, 0) || operand_of(matcher, value, OP_POWER, 0);
}

static bool multiply(Polynomial a, const Polynomial *b, Polynomial *out_product) {
    enum { ROW = MAX_DEGREE + 1, COUNT = 2 * ROW };
    *out_product = (Polynomial){0};
    for (int i = 0; i < COUNT; i++) {
        for (int j = 0; j < COUNT; j++) {
            double term = a.terms[i / ROW][i % ROW] * b->terms[j / ROW][j % ROW];
            if (term == 0) {
                continue;
            }
            if (i / ROW + j / ROW > 1 || i % ROW + j % ROW > MAX_DEGREE) {
                return false;
            }
            out_product->terms[i / ROW + j / ROW][i % ROW + j % ROW] += term;
        }
    }
    return true;
}

// Terms that cancel would hide what they do to large and infinite elements, so all are positive.
static bool expand(const Gelu *gelu, const IrValue *value, int depth, Polynomial *out) {
    double number;
    *out = (Polynomial){{{0, value == gelu->x}, {value == gelu->gate}}};
    if (value == gelu->x || value == gelu->gate) {
        return true;
    }
    if (is_scalar(value, &number)) {
        out->terms[0][0] = number;
        return number > 0;
    }
    Polynomial left;
    Polynomial right;
    if (depth == 0 || !is_arithmetic(gelu->matcher, value) ||
        !expand(gelu, value->operands[0], depth - 1, &left) ||
        !expand(gelu, value->operands[1], depth - 1, &right)) {
        return false;
    }
    if (is_op(value, OP_ADD)) {
        for (int i = 0; i <= MAX_DEGREE; i++) {
            out->terms[0][i] = left.terms[0][i] + right.terms[0][i];
            out->terms[1][i] = left.terms[1][i] + right.terms[1][i];
        }
        return true;
    }
    if (is_op(value, OP_POWER)) {
        return is_exactly(value->operands[1], 3) && multiply(left, &left, out) &&
               multiply(*out, &left, out);
    }
    if (is_op(value, OP_DIVIDE)) {
        return is_scalar(value->operands[1], &number) &&
               multiply(left, &(Polynomial){{{1 / number}}}, out);
    }
    return multiply(left, &right, out);
}

static bool expands_to(const Gelu *gelu, const IrValue *value, const Polynomial *expected,
                       DType precision) {
    Polynomial found;
    bool matches = expand(gelu, value, MAX_DEPTH, &found);
    for (int j = 0; j < 2; j++) {
        for (int i = 0; matches && i <= MAX_DEGREE; i++) {
            matches = is_near(found.terms[j][i], expected->terms[j][i], precision);
        }
    }
    return matches;
}

// A float16 model computes in float32, with constants that were rounded to float16.
static bool has_float16_constants(const Gelu *gelu, const IrValue *value, int depth) {
    double number;
    if (is_scalar(value, &number)) {
        uint16_t rounded;
        element_set_real(&rounded, DTYPE_FLOAT16, 0, number);
        return element_as_real(&rounded, DTYPE_FLOAT16, 0) == number;
    }
    return value == gelu->x || (depth > 0 && is_arithmetic(gelu->matcher, value) &&
                                has_float16_constants(gelu, value->operands[0], depth - 1) &&
                                has_float16_constants(gelu, value->operands[1], depth - 1));
}

static IrValue *find_gate(const Matcher *matcher, IrValue *value, int depth) {
    if (operand_of(matcher, value, OP_ERF, 0) || operand_of(matcher, value, OP_TANH, 0)) {
        return value;
    }
    if (depth == 0 || !is_arithmetic(matcher, value)) {
        return NULL;
    }
    IrValue *gate = find_gate(matcher, if_used_once(value->operands[0]), depth - 1);
    return gate ? gate : find_gate(matcher, if_used_once(value->operands[1]), depth - 1);
}

// Tries the candidate as x, and then each value that it is computed from.
static bool find_x(Gelu *gelu, IrValue *candidate, int depth) {
    static const double TANH_SCALE = M_2_SQRTPI * M_SQRT1_2;
    static const Polynomial RESULT = {{{0, 0.5}, {0, 0.5}}};
    const Polynomial argument = is_op(gelu->gate, OP_ERF)
                                    ? (Polynomial){{{0, M_SQRT1_2}}}
                                    : (Polynomial){{{0, TANH_SCALE, 0, TANH_SCALE * 0.044715}}};
    gelu->x = candidate;
    DType dtype = gelu->result->type->tensor.dtype;
    bool is_widened =
        dtype == DTYPE_FLOAT32 && has_float16_constants(gelu, gelu->gate->operands[0], MAX_DEPTH);
    if (expands_to(gelu, gelu->gate->operands[0], &argument, is_widened ? DTYPE_FLOAT16 : dtype) &&
        expands_to(gelu, gelu->result, &RESULT, dtype)) {
        return true;
    }
    return depth > 0 && is_arithmetic(gelu->matcher, candidate) &&
           (find_x(gelu, candidate->operands[0], depth - 1) ||
            find_x(gelu, candidate->operands[1], depth - 1));
}

static IrValue *gelu(Matcher *matcher, IrValue *value) {
    enum { GATE_DEPTH = 4, X_DEPTH = 3 };
    Gelu found = {matcher, value, find_gate(matcher, value, GATE_DEPTH)};
    if (!found.gate || !find_x(&found, found.gate->operands[0], X_DEPTH)) {
        return NULL;
    }
    const char *form = is_op(found.gate, OP_ERF) ? "none" : "tanh";
    return MAKE(matcher, OP_GELU, NAMED({"approximate", STRING_VALUE(form)}), found.x);
}

static IrValue *silu(Matcher *matcher, IrValue *value) {
    for (int i = 0; i < 2; i++) {
        if (operand_of(matcher, if_used_once(value->operands[i]), OP_SIGMOID, 0) ==
            value->operands[1 - i]) {
            return MAKE(matcher, OP_SILU, NULL, value->operands[1 - i]);
        }
    }
    return NULL;
}

const PatternRow ACTIVATION_PATTERNS[] = {
    {OP_MULTIPLY, gelu},
    {OP_DIVIDE, gelu},
    {OP_MULTIPLY, silu},
    {0},
};
