// Checks every build of the vector mathematics that this processor can run against libm in double.
#include <float.h>
#include <math.h>

#include "kernels/math/elementwise_loops.h"
#include "kernels/reduce/normalise_rows.h"
#include "tests/support/suite.h"
#include "vm/core/arena.h"

#if defined(__x86_64__)
static const ElementwiseLoops *const LOOPS[] = {&elementwise_loops_baseline,
                                                &elementwise_loops_avx2, &elementwise_loops_avx512};
static const RowNormalisers *const ROWS[] = {&row_normalisers_baseline, &row_normalisers_avx2,
                                             &row_normalisers_avx512};
#else
static const ElementwiseLoops *const LOOPS[] = {&elementwise_loops_baseline};
static const RowNormalisers *const ROWS[] = {&row_normalisers_baseline};
#endif

// A prime step through all bit patterns visits every exponent with varied fractions.
enum { BIT_STEP = 16411, SAMPLES = UINT32_MAX / BIT_STEP, LONGEST_TAIL = 70 };

static const float SPECIALS[] = {0,        -0.0F,       INFINITY, -INFINITY, NAN,     FLT_MAX,
                                 -FLT_MAX, 1,           -1,       FLT_MIN,   0.5F,    FLT_TRUE_MIN,
                                 -2.5F,    0.49999997F, 88.7F,    88.73F,    -103.9F, 0x1p31F,
                                 8388609,  127.5F,      255};

static float inputs[SAMPLES];
static float outputs[SAMPLES];

static void fill_inputs(void) {
    for (uint32_t i = 0; i < SAMPLES; i++) {
        inputs[i] = i < COUNT_OF(SPECIALS) ? SPECIALS[i] : float_from_bits(i * BIT_STEP);
    }
}

static void run_loop(ElementLoop *loop, void *out, const void *a, const void *b, size_t count) {
    loop(out, (const void *[]){a, b}, count, &(ElementKernel){0});
}

// In units of the last place of `scale`. Infinite if a special value or a zero's sign is wrong.
static double error_of(float found, double exact, double scale) {
    if (!isfinite(found) || !isfinite((float)exact)) {
        return found == (float)exact || (isnan(found) && isnan(exact)) ? 0 : INFINITY;
    }
    if (exact == 0 && found == 0) {
        return !signbit(found) == !signbit(exact) ? 0 : INFINITY;
    }
    return fabs(found - exact) / ldexp(FLT_EPSILON, ilogb(fmax(fabs(scale), FLT_MIN)));
}

static double sigmoid(double x) { return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x)); }
static double silu(double x) { return x * sigmoid(x); }
static double gelu(double x) { return x * (1 + erf(x / sqrt(2))) / 2; }

static double gelu_tanh(double x) {
    return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
}

static const struct {
    double (*exact)(double);
    double tolerance;
    VectorOperation operation;
    bool is_gate; // its error is measured against its operand
} FUNCTIONS[] = {
    {exp, 1.5, VECTOR_EXP},       {log, 2, VECTOR_LOG},
    {tanh, 3, VECTOR_TANH},       {erf, 2.5, VECTOR_ERF},
    {sigmoid, 3, VECTOR_SIGMOID}, {silu, 2.5, VECTOR_SILU, true},
    {gelu, 2, VECTOR_GELU, true}, {gelu_tanh, 2.5, VECTOR_GELU_TANH, true},
    {log2, 3.5, VECTOR_LOG2},     {log10, 3.5, VECTOR_LOG10},
    {sin, 3.5, VECTOR_SIN},       {cos, 3.5, VECTOR_COS},
    {tan, 3.5, VECTOR_TAN},       {asin, 3.5, VECTOR_ASIN},
    {acos, 3.5, VECTOR_ACOS},     {atan, 3.5, VECTOR_ATAN},
    {sinh, 3, VECTOR_SINH},       {cosh, 3, VECTOR_COSH},
    {asinh, 3.5, VECTOR_ASINH},   {acosh, 3.5, VECTOR_ACOSH},
    {atanh, 3.5, VECTOR_ATANH},
};

START_TEST(functions_are_accurate) {
    fill_inputs();
    for (size_t f = 0; f < COUNT_OF(FUNCTIONS); f++) {
        run_loop(LOOPS[_i]->functions[FUNCTIONS[f].operation].float32, outputs, inputs, NULL,
                 SAMPLES);
        for (size_t i = 0; i < SAMPLES; i++) {
            double exact = FUNCTIONS[f].exact(inputs[i]);
            double error = error_of(outputs[i], exact, FUNCTIONS[f].is_gate ? inputs[i] : exact);
            if (error > FUNCTIONS[f].tolerance) {
                ck_abort_msg("function %zu of %a is %a, not %a: %g ulp", f, inputs[i], outputs[i],
                             exact, error);
            }
        }
    }
}
END_TEST

// libm is itself up to two units out.
static bool is_near(double found, double exact, double scale) {
    if (!isfinite(found) || !isfinite(exact) || (found == 0 && exact == 0)) {
        return isnan(exact) ? isnan(found) : found == exact && !signbit(found) == !signbit(exact);
    }
    return fabs(found - exact) <= 5 * DBL_EPSILON * fmax(fabs(scale), DBL_MIN);
}

START_TEST(functions_of_doubles_are_accurate) {
    static const double EXTREMES[] = {709.7827, 710.4,  -710.4,    1e160,
                                      -DBL_MAX, 1e-200, 1 + 1e-12, 1 - 1e-12};
    static double x[SAMPLES / 16];
    static double y[COUNT_OF(x)];
    for (uint32_t i = 0; i < COUNT_OF(x); i++) {
        x[i] = i < COUNT_OF(SPECIALS) ? SPECIALS[i] : float_from_bits(16 * i * BIT_STEP) * M_SQRT2;
    }
    memcpy(x + COUNT_OF(SPECIALS), EXTREMES, sizeof EXTREMES);
    for (size_t f = 0; f < COUNT_OF(FUNCTIONS); f++) {
        run_loop(LOOPS[_i]->functions[FUNCTIONS[f].operation].float64, y, x, NULL, COUNT_OF(x));
        for (size_t i = 0; i < COUNT_OF(x); i++) {
            double exact = FUNCTIONS[f].exact(x[i]);
            if (!is_near(y[i], exact, FUNCTIONS[f].is_gate ? x[i] : exact)) {
                ck_abort_msg("function %zu of %a is %a, not %a", f, x[i], y[i], exact);
            }
        }
    }
}
END_TEST

START_TEST(powers_are_accurate_whatever_their_neighbours) {
    static const float EXPONENTS[] = {2, 3, 0.5F, -1, 0.75F, 0, 77.7F, -300, 1e30F, INFINITY, NAN};
    static float exponents[SAMPLES];
    fill_inputs();
    for (size_t run_length = 1; run_length <= SAMPLES; run_length *= 7) {
        for (size_t i = 0; i < SAMPLES; i++) {
            exponents[i] = EXPONENTS[(i / run_length + run_length) % COUNT_OF(EXPONENTS)];
        }
        run_loop(LOOPS[_i]->functions[VECTOR_POWER].float32, outputs, inputs, exponents, SAMPLES);
        for (size_t i = 0; i < SAMPLES; i++) {
            double exact = pow((double)inputs[i], exponents[i]);
            if (error_of(outputs[i], exact, exact) > 1.5) {
                ck_abort_msg("%a ^ %g is %a, not %a", inputs[i], exponents[i], outputs[i], exact);
            }
        }
    }
}
END_TEST

START_TEST(powers_of_doubles_are_within_one_unit) {
    static double x[SAMPLES / 16];
    static double y[COUNT_OF(x)];
    static double powers[COUNT_OF(x)];
    // Exponents are chosen to give results of every size, since the error grows with their logs.
    for (uint32_t i = 0; i < COUNT_OF(x); i++) {
        double spread = fmod(i * M_SQRT2, 1);
        x[i] = i % 4 ? 0.6 + spread : exp(1440 * spread - 730);
        y[i] = (i < COUNT_OF(x) / 2 ? 1390 : 1500) * (fmod(i * M_PI, 1) - 0.5) / log(x[i]);
    }
    for (size_t i = 0; i < COUNT_OF(SPECIALS) * COUNT_OF(SPECIALS); i++) {
        x[COUNT_OF(x) - 1 - i] = SPECIALS[i / COUNT_OF(SPECIALS)];
        y[COUNT_OF(x) - 1 - i] = SPECIALS[i % COUNT_OF(SPECIALS)];
    }
    run_loop(LOOPS[_i]->functions[VECTOR_POWER].float64, powers, x, y, COUNT_OF(x));
    for (size_t i = 0; i < COUNT_OF(x); i++) {
        double exact = pow(x[i], y[i]);
        if (isnan(exact) ? !isnan(powers[i]) : powers[i] != nextafter(exact, powers[i])) {
            ck_abort_msg("%a ^ %a is %a, not %a", x[i], y[i], powers[i], exact);
        }
    }
}
END_TEST

START_TEST(tails_match_whole_vectors_and_stay_in_bounds) {
    ElementLoop *loop = LOOPS[_i]->functions[VECTOR_TANH].float32;
    float whole[2 * LONGEST_TAIL];
    for (size_t i = 0; i < COUNT_OF(whole); i++) {
        inputs[i] = (float)i / 50 - 1;
    }
    run_loop(loop, whole, inputs, NULL, COUNT_OF(whole));
    for (size_t count = 0; count < LONGEST_TAIL; count++) {
        outputs[count] = 7;
        run_loop(loop, outputs, inputs, NULL, count);
        ck_assert_mem_eq(outputs, whole, count * sizeof(float));
        ck_assert_float_eq(outputs[count], 7);
    }
}
END_TEST

// Every length of tail, and then rows of several blocks.
static int64_t next_length(int64_t length) { return length < 140 ? length + 1 : length * 7; }

static void fill_row(int64_t length, float centre) {
    for (int64_t i = 0; i < length; i++) {
        inputs[i] = centre + 4 * sinf((float)(i + length));
    }
}

START_TEST(softmax_of_large_scores) {
    static float logarithms[SAMPLES];
    for (int64_t length = 1; length < SAMPLES; length = next_length(length)) {
        fill_row(length, 1000);
        ROWS[_i]->softmax(outputs, inputs, 1, length);
        ROWS[_i]->log_softmax(logarithms, inputs, 1, length);
        double total = 0;
        for (int64_t i = 0; i < length; i++) {
            total += exp(inputs[i] - 1000.0);
        }
        double worst = 0;
        for (int64_t i = 0; i < length; i++) {
            double exact = exp(inputs[i] - 1000.0) / total;
            worst = fmax(worst, error_of(outputs[i], exact, exact));
            worst = fmax(worst, error_of(logarithms[i], log(exact), 1 - log(exact)));
        }
        ck_assert_double_le(worst, 12);
    }
}
END_TEST

// Short rows are taken side by side, and their last vectors overlap the rows after them.
START_TEST(softmax_keeps_rows_apart_and_subnormals) {
    enum { ROW_COUNT = 19, SPOILED = 5 };
    for (int64_t length = 1; length * ROW_COUNT < SAMPLES; length = next_length(length)) {
        for (int64_t i = 0; i < length * ROW_COUNT; i++) {
            int64_t column = i % length;
            inputs[i] = column == 0 ? 0 : column % 7 == 3 ? -INFINITY : -(float)(80 + i % 35);
        }
        inputs[SPOILED * length + length / 2] = NAN;
        outputs[length * ROW_COUNT] = 7;
        ROWS[_i]->softmax(outputs, inputs, ROW_COUNT, length);
        int64_t wrong = outputs[length * ROW_COUNT] != 7;
        for (int64_t i = 0; i < length * ROW_COUNT; i++) {
            double exact = exp((double)inputs[i]);
            wrong += i / length == SPOILED
                         ? !isnan(outputs[i])
                         : !(fabs(outputs[i] - exact) <= exact * 1e-5 + FLT_TRUE_MIN);
        }
        ck_assert_int_eq(wrong, 0);
    }
}
END_TEST

START_TEST(normalisation_when_the_mean_dwarfs_the_spread) {
    for (int64_t length = 1; length < SAMPLES; length = next_length(length)) {
        fill_row(length, 4e6F);
        Moments moments = ROWS[_i]->moments(inputs, length, 1e-5F, true);
        ROWS[_i]->normalise_all(outputs, inputs, length, &moments, 2, 1);
        double mean = 0;
        double variance = 0;
        for (int64_t i = 0; i < length; i++) {
            mean += (inputs[i] - 4e6) / (double)length;
        }
        for (int64_t i = 0; i < length; i++) {
            variance += pow(inputs[i] - 4e6 - mean, 2) / (double)length;
        }
        double worst = 0;
        for (int64_t i = 0; i < length; i++) {
            double exact = (inputs[i] - 4e6 - mean) / sqrt(variance + 1e-5) * 2 + 1;
            worst = fmax(worst, error_of(outputs[i], exact, 4));
        }
        ck_assert_double_le(worst, 8);
    }
}
END_TEST

void add_tests(TCase *tests) {
    int builds = (int)instruction_set() + 1;
    tcase_add_loop_test(tests, functions_are_accurate, 0, builds);
    tcase_add_loop_test(tests, powers_are_accurate_whatever_their_neighbours, 0, builds);
    tcase_add_loop_test(tests, powers_of_doubles_are_within_one_unit, 0, builds);
    tcase_add_loop_test(tests, tails_match_whole_vectors_and_stay_in_bounds, 0, builds);
    tcase_add_loop_test(tests, functions_of_doubles_are_accurate, 0, builds);
    tcase_add_loop_test(tests, softmax_of_large_scores, 0, builds);
    tcase_add_loop_test(tests, softmax_keeps_rows_apart_and_subnormals, 0, builds);
    tcase_add_loop_test(tests, normalisation_when_the_mean_dwarfs_the_spread, 0, builds);
}
