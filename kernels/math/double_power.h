// Powers of doubles, by the method that transcendental.h has for floats. It needs a multiply-add
// that rounds once.
#pragma once

#include <float.h>
#include <math.h>

#include "kernels/simd/words.h"

typedef struct DoublePair {
    Doubles head;
    Doubles tail;
} DoublePair;

enum { DOUBLE_FRACTION_BITS = DBL_MANT_DIG - 1 };

// Beyond this, e^x is near the ends of the normal numbers.
static const double LARGEST_DOUBLE_LOG = 700;

static const double DOUBLE_ROUNDER = 0x1.8p52;
static const double DOUBLE_LN2_HEAD = 0x1.62e42fefa38p-1;
static const double DOUBLE_LN2_TAIL = 0x1.ef35793c7673p-45;

// Exact, if `large` is 0 or no smaller than `small`.
ALWAYS_INLINE DoublePair exact_double_sum(Doubles large, Doubles small) {
    Doubles head = large + small;
    return (DoublePair){head, (large - head) + small};
}

ALWAYS_INLINE DoublePair exact_double_product(Doubles a, Doubles b) {
    return (DoublePair){a * b, multiply_add_doubles(a, b, -(a * b))};
}

// An even number of coefficients, from the lowest power.
ALWAYS_INLINE Doubles double_polynomial(Doubles x, const double *coefficients, int count) {
    Doubles sum = {0};
    UNROLLED for (int i = count - 2; i >= 0; i -= 2) {
        Doubles pair = multiply_add_doubles(splat_double(coefficients[i + 1]), x,
                                            splat_double(coefficients[i]));
        sum = i == count - 2 ? pair : multiply_add_doubles(sum, x * x, pair);
    }
    return sum;
}

// Good to about 64 bits, so that a power is good to 53. NaN unless x is positive and normal.
ALWAYS_INLINE DoublePair precise_double_log(Doubles x) {
    static const double ATANH[] = {2.0 / 5,  2.0 / 7,  2.0 / 9,  2.0 / 11, 2.0 / 13,
                                   2.0 / 15, 2.0 / 17, 2.0 / 19, 2.0 / 21, 2.0 / 23};
    const Doubles two_thirds = splat_double(2.0 / 3);
    const double two_thirds_tail = 0x1p-53 / 3;
    // The fraction is from sqrt(1/2) to sqrt(2).
    const Uint64s one = (Uint64s)splat_double(1);
    const Uint64s biased =
        ((Uint64s)x + (one - (Uint64s)splat_double(M_SQRT1_2))) >> DOUBLE_FRACTION_BITS;
    const Doubles f = (Doubles)((Uint64s)x + one - (biased << DOUBLE_FRACTION_BITS)) - 1;
    Doubles n = (Doubles)(biased + (Uint64s)splat_double(DOUBLE_ROUNDER)) -
                (DOUBLE_ROUNDER + DBL_MAX_EXP - 1);
    n = (Doubles)((Int64s)n | ~(Int64s)((x >= DBL_MIN) & (x < INFINITY)));

    const Doubles s = f / (f + 2);
    const Doubles lost = multiply_add_doubles(-s, f, f - (s + s)) * (1 - s);
    const DoublePair square = exact_double_product(s, s);
    DoublePair cube = exact_double_product(square.head, s);
    cube.tail = multiply_add_doubles(square.tail, s, cube.tail);
    const Doubles series = double_polynomial(square.head, ATANH, sizeof ATANH / sizeof *ATANH);
    const Doubles factor = multiply_add_doubles(square.head, series, two_thirds);
    const Doubles factor_tail =
        multiply_add_doubles(square.head, series, two_thirds - factor) + two_thirds_tail;
    const DoublePair odd = exact_double_product(cube.head, factor);

    const DoublePair linear = exact_double_sum(n * DOUBLE_LN2_HEAD, s + s);
    const DoublePair sum = exact_double_sum(linear.head, odd.head);
    Doubles rest = multiply_add_doubles(cube.head, factor_tail,
                                        multiply_add_doubles(cube.tail, factor, odd.tail));
    rest += multiply_add_doubles(lost, multiply_add_doubles(square.head, square.head, square.head),
                                 lost);
    rest += multiply_add_doubles(n, splat_double(DOUBLE_LN2_TAIL), linear.tail + sum.tail);
    return exact_double_sum(sum.head, rest);
}

// The result's own logarithm must be within LARGEST_DOUBLE_LOG of 0.
ALWAYS_INLINE Doubles double_power_from_log(DoublePair of_base, Doubles exponent) {
    static const double INVERSE_FACTORIALS[] = {1.0 / 2,        1.0 / 6,         1.0 / 24,
                                                1.0 / 120,      1.0 / 720,       1.0 / 5040,
                                                1.0 / 40320,    1.0 / 362880,    1.0 / 3628800,
                                                1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800};
    const DoublePair x = exact_double_product(of_base.head, exponent);
    const Doubles lost = multiply_add_doubles(of_base.tail, exponent, x.tail);
    const Doubles shifted =
        multiply_add_doubles(x.head, splat_double(M_LOG2E), splat_double(DOUBLE_ROUNDER));
    const Doubles n = shifted - DOUBLE_ROUNDER;
    const DoublePair r =
        exact_double_sum(multiply_add_doubles(n, splat_double(-DOUBLE_LN2_HEAD), x.head),
                         multiply_add_doubles(n, splat_double(-DOUBLE_LN2_TAIL), lost));
    const DoublePair linear = exact_double_sum(splat_double(1), r.head);
    const Doubles rest = multiply_add_doubles(
        double_polynomial(r.head, INVERSE_FACTORIALS,
                          sizeof INVERSE_FACTORIALS / sizeof *INVERSE_FACTORIALS),
        r.head * r.head, multiply_add_doubles(r.tail, linear.head, linear.tail));
    return (Doubles)((Uint64s)(linear.head + rest) + ((Uint64s)shifted << DOUBLE_FRACTION_BITS));
}
