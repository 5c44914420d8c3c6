#include "kernels/math/elementwise_loops.h"

#include <sleef.h>

#include "kernels/math/double_power.h"
#include "kernels/math/transcendental.h"

// SLEEF's `u10` functions are within one unit in the last place, and `u35` within 3.5. Naming the
// instruction set avoids its dispatcher, which installs a signal handler.
#if defined(__AVX512F__)
#define SLEEF32(name, error) Sleef_##name##f16_##error##avx512f
#define SLEEF64(name, error) Sleef_##name##d8_##error##avx512f
#elif defined(__AVX2__)
#define SLEEF32(name, error) Sleef_##name##f8_##error##avx2
#define SLEEF64(name, error) Sleef_##name##d4_##error##avx2
#elif defined(__x86_64__)
#define SLEEF32(name, error) Sleef_##name##f4_##error##sse2
#define SLEEF64(name, error) Sleef_##name##d2_##error##sse2
#else
#define SLEEF32(name, error) Sleef_##name##f4_##error##advsimd
#define SLEEF64(name, error) Sleef_##name##d2_##error##advsimd
#endif

enum { AHEAD = 256 };

// Whether `multiply_add` is one instruction.
#if defined(__AVX2__) || defined(__aarch64__)
enum { ROUNDS_ONCE = true };
#else
enum { ROUNDS_ONCE = false };
#endif

// Like LOOP, but `a` and `b` are vectors. Doubles travel as pairs of floats.
#define VECTOR_LOOP(name, Vector, operands, expression)                                            \
    ALWAYS_INLINE Floats name##_vector(Floats first, Floats last) {                                \
        __attribute__((unused)) const Vector a = (Vector)first, b = (Vector)last;                  \
        return (Floats)(expression);                                                               \
    }                                                                                              \
    static void name(void *out, const void *const *in, size_t count, const ElementKernel *self) {  \
        (void)self;                                                                                \
        map(out, in[0], in[operands - 1], count * sizeof((Vector){0}[0]) / sizeof(float),          \
            name##_vector);                                                                        \
    }
#define FUNCTION(name, of_floats, of_doubles)                                                      \
    VECTOR_LOOP(name##_float32, Floats, 1, of_floats)                                              \
    VECTOR_LOOP(name##_float64, Doubles, 1, of_doubles)
#define FROM_SLEEF(name) FUNCTION(name, SLEEF32(name, u35)(a), SLEEF64(name, u35)(a))

ALWAYS_INLINE void map(float *out, const float *a, const float *b, size_t count,
                       Floats function(Floats, Floats)) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        // A long function fills the processor's queues, so its loads are not started early enough.
        __builtin_prefetch(a + i + AHEAD);
        store(out + i, function(load(a + i), load(b + i)));
    }
    int rest = (int)(count - i);
    if (rest) {
        store_some(out + i, function(load_some(a + i, rest), load_some(b + i, rest)), rest);
    }
}

ALWAYS_INLINE bool all_lanes(Int32s mask) { return lane_bits(mask) == (1U << LANES) - 1; }

// ---- Functions on doubles that SLEEF lacks, or is slow at ----

ALWAYS_INLINE Doubles choose_doubles(Int64s mask, Doubles if_set, Doubles if_clear) {
    return (Doubles)choose((Int32s)mask, (Floats)if_set, (Floats)if_clear);
}

ALWAYS_INLINE Doubles absolute(Doubles x) { return (Doubles)((Int64s)x & INT64_MAX); }

ALWAYS_INLINE Doubles signed_like(Doubles magnitude, Doubles x) {
    return (Doubles)((Int64s)magnitude | ((Int64s)x & INT64_MIN));
}

ALWAYS_INLINE Doubles root_of(Doubles x) {
    for (int i = 0; i < LANES / 2; i++) {
        x[i] = sqrt(x[i]);
    }
    return x;
}

__attribute__((noinline)) static Doubles repair(Doubles result, double exact(double), Doubles x) {
    for (int i = 0; i < LANES / 2; i++) {
        result[i] = isfinite(result[i]) ? result[i] : exact(x[i]);
    }
    return result;
}

// The quick formulas overflow early, so libm has the last word on a result that is not finite.
ALWAYS_INLINE Doubles or_exactly(Doubles result, double exact(double), Doubles x) {
    return all_lanes((Int32s)(absolute(result) < INFINITY)) ? result : repair(result, exact, x);
}

// log(1 + x), with a correction for what the sum rounds away.
ALWAYS_INLINE Doubles log_one_plus(Doubles x) {
    Doubles sum = x + 1;
    return SLEEF64(log, u35)(sum) + (x - (sum - 1)) / sum;
}

ALWAYS_INLINE Doubles inverse_sinh(Doubles x) {
    return signed_like(log_one_plus(absolute(x) + x * x / (1 + root_of(1 + x * x))), x);
}

ALWAYS_INLINE Doubles inverse_cosh(Doubles x) {
    return log_one_plus(x - 1 + root_of(x - 1) * root_of(x + 1));
}

ALWAYS_INLINE Doubles inverse_tanh(Doubles x) {
    return signed_like(0.5 * log_one_plus(absolute(x + x) / (1 - absolute(x))), x);
}

ALWAYS_INLINE Doubles logistic(Doubles x) {
    Doubles decay = SLEEF64(exp, u10)(-absolute(x));
    return choose_doubles((Int64s)(x < 0), decay, (Doubles){0} + 1) / (decay + 1);
}

// ---- Powers ----

// Squares, cubes, square roots and reciprocals are common, and far cheaper. Each lane's result
// depends on that lane alone, whichever way the vector goes.
ALWAYS_INLINE Floats raise_to(Floats base, Floats exponent) {
    Floats result = choose(exponent == 3, base * base * base, base * base);
    Int32s is_done = (exponent == 2) | (exponent == 3);
    if (all_lanes(is_done)) {
        return result;
    }
    Int32s is_reciprocal = exponent == -1;
    if (lane_bits(is_reciprocal)) {
        result = choose(is_reciprocal, 1 / base, result);
        is_done |= is_reciprocal;
        if (all_lanes(is_done)) {
            return result;
        }
    }
    Int32s is_root = (exponent == 0.5F) & (base != -INFINITY);
    if (lane_bits(is_root)) {
        result = choose(is_root, vector_sqrt(base + 0.0F), result);
        is_done |= is_root;
    }
    if (ROUNDS_ONCE && !all_lanes(is_done)) {
        result = choose(is_done, result, power_from_log(precise_log(base), exponent, true));
        is_done |= (base > 0) & (base < INFINITY) & (magnitude_of(exponent) < INFINITY);
    }
    return all_lanes(is_done) ? result : choose(is_done, result, SLEEF32(pow, u10)(base, exponent));
}

ALWAYS_INLINE Int64s is_ordinary_double_power(Doubles log, Doubles exponent) {
    return (Int64s)((absolute(log * exponent) < LARGEST_DOUBLE_LOG) & (exponent != 2));
}

ALWAYS_INLINE Doubles raise_doubles_to(Doubles base, Doubles exponent) {
    Doubles result = base * base;
    Int64s is_done = (Int64s)(exponent == 2);
    if (ROUNDS_ONCE && !all_lanes((Int32s)is_done)) {
        const DoublePair log = precise_double_log(base);
        result = choose_doubles(is_done, result, double_power_from_log(log, exponent));
        is_done |= is_ordinary_double_power(log.head, exponent);
    }
    if (all_lanes((Int32s)is_done)) {
        return result;
    }
    // SLEEF's pow overflows early too.
    Doubles others = SLEEF64(pow, u10)(base, exponent);
    if (!all_lanes((Int32s)(absolute(others) < INFINITY))) {
        for (size_t i = 0; i < sizeof others / sizeof others[0]; i++) {
            others[i] = isinf(others[i]) ? pow(base[i], exponent[i]) : others[i];
        }
    }
    return choose_doubles(is_done, result, others);
}

VECTOR_LOOP(any_float_powers, Floats, 2, raise_to(a, b))
VECTOR_LOOP(any_double_powers, Doubles, 2, raise_doubles_to(a, b))

ALWAYS_INLINE FloatPair log_of_doubles(Floats base) {
    const DoublePair log = precise_double_log((Doubles)base);
    return (FloatPair){(Floats)log.head, (Floats)log.tail};
}

// These two give what the general loops would, or false if any lane is not ordinary.
ALWAYS_INLINE bool finish_float_powers(float *out, FloatPair log, Floats exponent) {
    if (!all_lanes((magnitude_of(log.head * exponent) < LARGEST_LOG) & (exponent != 2) &
                   (exponent != 3) & (exponent != 0.5F) & (exponent != -1))) {
        return false;
    }
    store(out, power_from_log(log, exponent, false));
    return true;
}

ALWAYS_INLINE bool finish_double_powers(float *out, FloatPair log, Floats exponent) {
    if (!all_lanes((Int32s)is_ordinary_double_power((Doubles)log.head, (Doubles)exponent))) {
        return false;
    }
    store(out, (Floats)double_power_from_log((DoublePair){(Doubles)log.head, (Doubles)log.tail},
                                             (Doubles)exponent));
    return true;
}

// A power is so long a chain of operations that the processor cannot overlap enough of them, so a
// batch takes all its logarithms first. The general loop takes over for a while at a special case.
ALWAYS_INLINE void map_powers(float *out, const void *const *in, size_t count, size_t lanes_each,
                              FloatPair take_log(Floats), bool finish(float *, FloatPair, Floats),
                              ElementLoop *general) {
    enum { BATCH = 32, GENERAL_RUN = 4096 };
    const float *bases = in[0];
    const float *exponents = in[1];
    const size_t lanes = count * lanes_each;
    // A batch after a special case is short, since its logarithms may well be wasted too.
    for (size_t done = 0, most = 1; done < lanes;) {
        FloatPair logs[BATCH];
        size_t taken = 0;
        size_t finished = 0;
        for (; ROUNDS_ONCE && taken < most && done + (taken + 1) * LANES <= lanes; taken++) {
            logs[taken] = take_log(load(bases + done + taken * LANES));
        }
        for (; finished < taken && finish(out + done, logs[finished], load(exponents + done));
             finished++, done += LANES) {
            __builtin_prefetch(bases + done + BATCH * LANES);
            __builtin_prefetch(exponents + done + BATCH * LANES);
        }
        if (finished < most) {
            const size_t rest = lanes - done < GENERAL_RUN ? lanes - done : GENERAL_RUN;
            general(out + done, (const void *[]){bases + done, exponents + done}, rest / lanes_each,
                    NULL);
            done += rest;
        }
        most = finished < most ? 1 : BATCH;
    }
}

static void power_float32(void *out, const void *const *in, size_t count,
                          const ElementKernel *self) {
    (void)self;
    map_powers(out, in, count, 1, precise_log, finish_float_powers, any_float_powers);
}

static void power_float64(void *out, const void *const *in, size_t count,
                          const ElementKernel *self) {
    (void)self;
    map_powers(out, in, count, 2, log_of_doubles, finish_double_powers, any_double_powers);
}

// ---- The table ----

FUNCTION(exp, vector_exp(a), or_exactly(SLEEF64(exp, u10)(a), exp, a))
FUNCTION(log, vector_log(a), SLEEF64(log, u35)(a))
FUNCTION(log2, vector_log2(a), SLEEF64(log2, u35)(a))
FUNCTION(log10, vector_log10(a), SLEEF64(log10, u10)(a))
FUNCTION(erf, vector_erf(a), SLEEF64(erf, u10)(a))
FUNCTION(sigmoid, vector_sigmoid(a), logistic(a))
FUNCTION(silu, vector_silu(a), logistic(a) * a)
FUNCTION(gelu, vector_gelu(a), 0.5 * a * SLEEF64(erfc, u15)(-M_SQRT1_2 * a))
FUNCTION(gelu_tanh, vector_gelu_tanh(a),
         logistic(M_2_SQRTPI *M_SQRT2 *(a + 0.044715 * a * a * a)) * a)
FUNCTION(sinh, vector_sinh(a), or_exactly(SLEEF64(sinh, u35)(a), sinh, a))
FUNCTION(cosh, vector_cosh(a), or_exactly(SLEEF64(cosh, u35)(a), cosh, a))
FUNCTION(tanh, vector_tanh(a), SLEEF64(tanh, u35)(a))
FUNCTION(asinh, vector_asinh(a), or_exactly(inverse_sinh(a), asinh, a))
FUNCTION(acosh, vector_acosh(a), or_exactly(inverse_cosh(a), acosh, a))
FUNCTION(atanh, vector_atanh(a), or_exactly(inverse_tanh(a), atanh, a))
FROM_SLEEF(sin)
FROM_SLEEF(cos)
FROM_SLEEF(tan)
FROM_SLEEF(asin)
FROM_SLEEF(acos)
FROM_SLEEF(atan)

#define BOTH(name)                                                                                 \
    { name##_float32, name##_float64 }

const ElementwiseLoops SIMD_SYMBOL(elementwise_loops) = {
    .functions = {[VECTOR_POWER] = BOTH(power),
                  [VECTOR_EXP] = BOTH(exp),
                  [VECTOR_LOG] = BOTH(log),
                  [VECTOR_LOG2] = BOTH(log2),
                  [VECTOR_LOG10] = BOTH(log10),
                  [VECTOR_TANH] = BOTH(tanh),
                  [VECTOR_ERF] = BOTH(erf),
                  [VECTOR_SIGMOID] = BOTH(sigmoid),
                  [VECTOR_SILU] = BOTH(silu),
                  [VECTOR_GELU] = BOTH(gelu),
                  [VECTOR_GELU_TANH] = BOTH(gelu_tanh),
                  [VECTOR_SIN] = BOTH(sin),
                  [VECTOR_COS] = BOTH(cos),
                  [VECTOR_TAN] = BOTH(tan),
                  [VECTOR_ASIN] = BOTH(asin),
                  [VECTOR_ACOS] = BOTH(acos),
                  [VECTOR_ATAN] = BOTH(atan),
                  [VECTOR_SINH] = BOTH(sinh),
                  [VECTOR_COSH] = BOTH(cosh),
                  [VECTOR_ASINH] = BOTH(asinh),
                  [VECTOR_ACOSH] = BOTH(acosh),
                  [VECTOR_ATANH] = BOTH(atanh)},
    .chain = SIMD_SYMBOL(run_chain),
};
