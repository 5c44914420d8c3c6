// Mathematical functions on vectors of floats. Unless its comment says otherwise, each is within a
// few units in the last place everywhere, and right for NaN, infinities, subnormals and signed
// zeros. scripts/fit_polynomials.py derives the coefficients.
#pragma once

#include <float.h>
#include <math.h>

#include "kernels/simd/vector.h"

enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127 };

// Coefficients are listed from the lowest power.
#define POLYNOMIAL(x, coefficients)                                                                \
    evaluate_polynomial(x, coefficients, sizeof(coefficients) / sizeof(float))

// Horner's rule takes the fewest multiplications.
ALWAYS_INLINE Floats horner(Floats x, const float *coefficients, int count) {
    Floats sum = splat(coefficients[count - 1]);
#pragma GCC unroll 8
    for (int i = count - 2; i >= 0; i--) {
        sum = multiply_add(sum, x, splat(coefficients[i]));
    }
    return sum;
}

// Horner's rule on pairs of terms, which halves the chain of dependent operations.
ALWAYS_INLINE Floats evaluate_polynomial(Floats x, const float *coefficients, int count) {
    Floats sum = splat(coefficients[--count]);
    if (count % 2 == 1) {
        sum = multiply_add(sum, x, splat(coefficients[--count]));
    }
#pragma GCC unroll 8
    for (int i = count - 2; i >= 0; i -= 2) {
        Floats pair = multiply_add(splat(coefficients[i + 1]), x, splat(coefficients[i]));
        sum = multiply_add(sum, x * x, pair);
    }
    return sum;
}

ALWAYS_INLINE Floats with_sign_of(Floats magnitude, Floats x) {
    return (Floats)((Int32s)magnitude | ((Int32s)x & INT32_MIN));
}

// 2^n, for a whole n from -126 to 127; 0 for -127.
ALWAYS_INLINE Floats power_of_two(Floats n) {
    return (Floats)((Uint32s)(n + (ROUNDER + EXPONENT_BIAS)) << FRACTION_BITS);
}

// A product of factors that are not negative. Where it underflows, some processors take several
// times as long over a multiplication as over a fused multiply-add.
ALWAYS_INLINE Floats tiny_product(Floats a, Floats b) { return multiply_add(a, b, splat(0)); }

// x * 2^n, for a positive x and a whole n from -252 to 254.
ALWAYS_INLINE Floats times_power_of_two(Floats x, Floats n) {
#if defined(__AVX512F__)
    return _mm512_scalef_ps(x, n);
#else
    Floats half = multiply_add(n, splat(0.5F), splat(ROUNDER)) - ROUNDER;
    return tiny_product(x * power_of_two(half), power_of_two(n - half));
#endif
}

// log(2) in two parts. The first is so short that its product with any exponent is exact.
static const float LN2_HEAD = 0x1.62ep-1F;
static const float LN2_TAIL = (float)(M_LN2 - 0x1.62ep-1);

// A number as (1 + excess) * 2^exponent.
typedef struct Exponential {
    Floats excess;
    Floats exponent;
} Exponential;

// (e^r - 1 - r) / r^2, for r within log(2) / 2.
static const float EXP[] = {0.5F, 0.16666545F, 0.0416664034F, 0.00836640317F, 0.00139406545F};

ALWAYS_INLINE Exponential split_exponential(Floats x) {
    Floats n = multiply_add(x, splat((float)M_LOG2E), splat(ROUNDER)) - ROUNDER;
    Floats r = multiply_add(n, splat(-LN2_TAIL), multiply_add(n, splat(-LN2_HEAD), x));
    return (Exponential){multiply_add(POLYNOMIAL(r, EXP), r * r, r), n};
}

// e^x - 1, for an x from 0 to 88.
ALWAYS_INLINE Floats less_one(Exponential e) {
    Floats scale = power_of_two(e.exponent);
    return multiply_add(e.excess, scale, scale - 1);
}

// A decay is the product of a number near 2^-HEADROOM and a power of two. Both are normal, even
// where it is not. At VANISHING the power is 0, so masked scores do not underflow, which is slow.
enum { HEADROOM = 32 };
static const float BELOW_HEADROOM = 1.0F / (1ULL << HEADROOM);
static const float VANISHING = (float)(-M_LN2 * (EXPONENT_BIAS + HEADROOM));

// For x <= 0 or NaN.
ALWAYS_INLINE Floats vector_exp_nonpositive(Floats x) {
    Exponential e = split_exponential(at_least(x, splat(VANISHING)));
    Floats shifted = e.exponent + (ROUNDER + EXPONENT_BIAS + HEADROOM);
    return tiny_product(multiply_add(e.excess, splat(BELOW_HEADROOM), splat(BELOW_HEADROOM)),
                        (Floats)((Uint32s)shifted << FRACTION_BITS));
}

ALWAYS_INLINE Floats vector_exp(Floats x) {
    Exponential e = split_exponential(at_least(at_most(x, splat(89)), splat(-104)));
    return times_power_of_two(e.excess + 1, e.exponent);
}

// 2^x times a constant power of two, for x within a half of 0.
ALWAYS_INLINE Floats exp2_of_fraction(Floats x, float scale) {
    const float coefficients[] = {scale,
                                  0.693147004F * scale,
                                  0.240222469F * scale,
                                  0.0555071123F * scale,
                                  0.00967129413F * scale,
                                  0.00132694072F * scale};
    return horner(x, coefficients, 6);
}

// e^(x - peak) times a constant power of two, for x <= peak or NaN. Its error is of the size of the
// subtraction's.
ALWAYS_INLINE Floats scaled_decay_from(Floats x, Floats peak, float scale) {
    const Floats rounder = splat(ROUNDER + EXPONENT_BIAS + HEADROOM);
    Floats drop = at_least(x - peak, splat(VANISHING));
    Floats shifted = multiply_add(drop, splat((float)M_LOG2E), rounder);
    Floats fraction = multiply_add(drop, splat((float)M_LOG2E), rounder - shifted);
    return tiny_product(exp2_of_fraction(fraction, scale * BELOW_HEADROOM),
                        (Floats)((Uint32s)shifted << FRACTION_BITS));
}

ALWAYS_INLINE Floats decay_from(Floats x, Floats peak) { return scaled_decay_from(x, peak, 1); }

// 2^x for an x from -127 to 128, or NaN. It is 0 within a half of -127.
ALWAYS_INLINE Floats quick_exp2(Floats x) {
    Floats shifted = x + (ROUNDER + EXPONENT_BIAS);
    Floats fraction = x - (shifted - (ROUNDER + EXPONENT_BIAS));
    return exp2_of_fraction(fraction, 1) * (Floats)((Uint32s)shifted << FRACTION_BITS);
}

ALWAYS_INLINE Floats vector_sqrt(Floats x) {
    for (int i = 0; i < LANES; i++) {
        x[i] = sqrtf(x[i]);
    }
    return x;
}

// x as (1 + excess) * 2^exponent, with the excess between -1/3 and 1/3. Where the logarithm of x is
// not finite, it is the sum of the two.
ALWAYS_INLINE Exponential split_float(Floats x) {
#if defined(__AVX512F__)
    Floats fraction =
        _mm512_getmant_ps(x, _MM_MANT_NORM_1_2, _MM_MANT_SIGN_nan | _MM_MANT_SIGN_zero);
    Floats exponent = _mm512_getexp_ps(x);
    __mmask16 is_high = _mm512_cmp_ps_mask(fraction, splat(4.0F / 3), _CMP_GE_OQ);
    return (Exponential){_mm512_mask_mul_ps(fraction, is_high, fraction, splat(0.5F)) - 1,
                         _mm512_mask_add_ps(exponent, is_high, exponent, splat(1))};
#else
    Int32s is_subnormal = x < FLT_MIN;
    Uint32s bits = (Uint32s)choose(is_subnormal, x * 0x1p23F, x);
    Int32s exponent = (Int32s)(bits - (Uint32s)splat(2.0F / 3)) >> FRACTION_BITS;
    Floats n = __builtin_convertvector(exponent - (is_subnormal & FRACTION_BITS), Floats);
    n = choose(x < 0, splat(NAN), choose(x < INFINITY, n, x));
    return (Exponential){(Floats)(bits - ((Uint32s)exponent << FRACTION_BITS)) - 1,
                         choose(x == 0, splat(-INFINITY), n)};
#endif
}

// The logarithm to a base whose own logarithms of e and 2 are given. Both parts of the second are
// positive, which keeps an infinity whole.
ALWAYS_INLINE Floats logarithm(Exponential x, double of_e, float of_two_head) {
    static const float LOG[] = {-0.499999404F, 0.333331078F, -0.250075877F, 0.200159907F,
                                -0.164195105F, 0.139218822F, -0.153720304F, 0.143699259F};
    Floats fraction = multiply_add(POLYNOMIAL(x.excess, LOG), x.excess * x.excess, x.excess);
    Floats tail = multiply_add(x.exponent, splat((float)(M_LN2 * of_e - of_two_head)),
                               fraction * (float)of_e);
    return multiply_add(x.exponent, splat(of_two_head), tail);
}

ALWAYS_INLINE Floats vector_log(Floats x) { return logarithm(split_float(x), 1, LN2_HEAD); }
ALWAYS_INLINE Floats vector_log2(Floats x) {
    return logarithm(split_float(x), M_LOG2E, 0x1.ffep-1F);
}
ALWAYS_INLINE Floats vector_log10(Floats x) {
    return logarithm(split_float(x), M_LOG10E, 0x1.344p-2F);
}

// log((1 + x) * 2^doublings), with a correction for what the sum rounds away. That matters only
// while the sum is near 1, where 2 - sum will do for its reciprocal.
ALWAYS_INLINE Floats log_of_one_plus(Floats x, Floats doublings) {
    Floats sum = x + 1;
    Exponential split = split_float(sum);
    split.exponent += doublings;
    return logarithm(split, 1, LN2_HEAD) + choose(sum < 2, (x - (sum - 1)) * (2 - sum), splat(0));
}

// Beyond this, asinh(x) and acosh(x) are log(2 x), and x * x might overflow.
static const float HUGE_HYPERBOLIC = 0x1p26F;

ALWAYS_INLINE Floats inverse_hyperbolic(Floats size, Floats excess) {
    Int32s is_huge = size > HUGE_HYPERBOLIC;
    return log_of_one_plus(choose(is_huge, size, excess), choose(is_huge, splat(1), splat(0)));
}

ALWAYS_INLINE Floats vector_asinh(Floats x) {
    Floats size = magnitude_of(x);
    Floats excess = size + x * x / (1 + vector_sqrt(multiply_add(x, x, splat(1))));
    return with_sign_of(inverse_hyperbolic(size, excess), x);
}

ALWAYS_INLINE Floats vector_acosh(Floats x) {
    return inverse_hyperbolic(x, x - 1 + vector_sqrt((x - 1) * (magnitude_of(x) + 1)));
}

ALWAYS_INLINE Floats vector_atanh(Floats x) {
    Floats excess = magnitude_of(x + x) / (1 - magnitude_of(x));
    return with_sign_of(0.5F * log_of_one_plus(excess, splat(0)), x);
}

// A number as the sum of two floats, for twice the precision.
typedef struct FloatPair {
    Floats head;
    Floats tail;
} FloatPair;

// Exact, if `large` is 0 or no smaller than `small`.
ALWAYS_INLINE FloatPair exact_sum(Floats large, Floats small) {
    Floats head = large + small;
    return (FloatPair){head, (large - head) + small};
}

// log(1 + f) is 2 atanh(s), where s = f / (f + 2).
ALWAYS_INLINE FloatPair precise_log(Floats x) {
    static const float ATANH[] = {2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11};
    Exponential split = split_float(x);
    Floats f = split.excess;
    Floats s = f / (f + 2);
    Floats square = s * s;
    Floats lost = multiply_add(-s, f, f - (s + s)) * (1 - s);
    Floats rest = multiply_add(multiply_add(POLYNOMIAL(square, ATANH), s, lost), square, lost);
    FloatPair sum = exact_sum(split.exponent * LN2_HEAD, s + s);
    return exact_sum(sum.head, multiply_add(split.exponent, splat(LN2_TAIL), sum.tail) + rest);
}

// Beyond this, e^x is 0 or infinite.
static const float LARGEST_LOG = 110;

// A power from the `precise_log` of a base that is positive and finite, and a finite exponent. It
// needs a multiply-add that rounds once. There is little error before the last rounding, so a whole
// result is exact.
ALWAYS_INLINE Floats power_from_log(FloatPair of_base, Floats exponent, bool may_be_huge) {
    Floats product = of_base.head * exponent;
    Floats lost =
        multiply_add(of_base.tail, exponent, multiply_add(of_base.head, exponent, -product));
    Floats x =
        may_be_huge ? at_least(at_most(product, splat(LARGEST_LOG)), splat(-LARGEST_LOG)) : product;
    lost = may_be_huge ? choose(x == product, lost, splat(0)) : lost;
    Floats n = multiply_add(x, splat((float)M_LOG2E), splat(ROUNDER)) - ROUNDER;
    FloatPair r =
        exact_sum(multiply_add(n, splat(-LN2_HEAD), x), multiply_add(n, splat(-LN2_TAIL), lost));
    FloatPair linear = exact_sum(splat(1), r.head);
    Floats rest = multiply_add(POLYNOMIAL(r.head, EXP), r.head * r.head,
                               multiply_add(r.tail, linear.head, linear.tail));
    return times_power_of_two(linear.head + rest, n);
}

// e^|x| / 2, which overflows later than e^|x|.
ALWAYS_INLINE Floats half_exponential(Exponential e) {
    return times_power_of_two(e.excess + 1, e.exponent - 1);
}

ALWAYS_INLINE Floats vector_cosh(Floats x) {
    Floats half = half_exponential(split_exponential(at_most(magnitude_of(x), splat(90))));
    return half + 0.25F / half;
}

// With m = e^|x| - 1, which is found without cancellation, it is (m + m / (m + 1)) / 2.
ALWAYS_INLINE Floats vector_sinh(Floats x) {
    Floats size = at_most(magnitude_of(x), splat(90));
    Exponential e = split_exponential(size);
    Floats m = less_one(e);
    return with_sign_of(choose(size > 20, half_exponential(e), 0.5F * (m + m / (m + 1))), x);
}

// (e^2x - 1) / (e^2x + 1), where the numerator is found without cancellation.
ALWAYS_INLINE Floats vector_tanh(Floats x) {
    Floats numerator = less_one(split_exponential(at_most(magnitude_of(x + x), splat(20))));
    return with_sign_of(numerator / (numerator + 2), x);
}

ALWAYS_INLINE Floats vector_sigmoid(Floats x) {
    Floats decay = vector_exp_nonpositive(-magnitude_of(x));
    return choose(x < 0, decay, splat(1)) / (decay + 1);
}

ALWAYS_INLINE Floats vector_erf(Floats x) {
    static const float ERF_NEAR_ZERO[] = {0.128379121F,   -0.37612313F,   0.112800166F,
                                          -0.0267051887F, 0.00490886904F, -0.00055902265F};
    static const float LOG2_ERFC[] = {-0.00385447405F, -1.61212289F,  -0.944228053F,
                                      -0.12787199F,    0.0213202685F, -0.00165969692F};
    Floats size = at_most(magnitude_of(x), splat(4));
    Floats near = multiply_add(POLYNOMIAL(size * size, ERF_NEAR_ZERO), size, size);
    Floats far = 1 - quick_exp2(POLYNOMIAL(size, LOG2_ERFC));
    return with_sign_of(choose(size > 1, far, near), x);
}

// The errors of the three gates below are a few units in the last place of x, as they are for the
// formulas that they replace, and not of the much smaller result where x is very negative.

// x * sigmoid(y), given -y / log(2).
ALWAYS_INLINE Floats gated(Floats x, Floats exponent) {
    return x / (1 + quick_exp2(at_least(at_most(exponent, splat(128)), splat(-EXPONENT_BIAS))));
}

ALWAYS_INLINE Floats vector_silu(Floats x) { return gated(x, x * (float)-M_LOG2E); }

ALWAYS_INLINE Floats vector_gelu(Floats x) {
    static const float LOG2_NORMAL_TAIL[] = {
        -1.0F,          -1.15110517F,     -0.459208518F,    -0.0524952449F,
        0.00706211198F, -0.000135956856F, -0.000186579055F, 3.94605268e-05F,
        -2.8417528e-06F};
    // Beyond its fit the polynomial keeps falling. Here it is -127, so the tail is 0.
    const float farthest = 9.954F;
    Floats size = at_most(magnitude_of(x), splat(farthest));
    // Products with a subnormal size would be slow, and change nothing.
    Floats tail = quick_exp2(POLYNOMIAL(at_least(size, splat(FLT_MIN)), LOG2_NORMAL_TAIL));
    return multiply_add(at_most(x, -size), tail, at_least(x, splat(-0.0F)));
}

// (1 + tanh(y)) / 2 is sigmoid(2 y).
ALWAYS_INLINE Floats vector_gelu_tanh(Floats x) {
    static const float FACTOR[] = {(float)(-M_LOG2E * M_2_SQRTPI * M_SQRT2),
                                   (float)(-M_LOG2E * M_2_SQRTPI * M_SQRT2 * 0.044715)};
    return gated(x, x * POLYNOMIAL(x * x, FACTOR));
}
