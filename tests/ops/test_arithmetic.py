"""Arithmetic, with the contract's wrapping, NaN and errors."""

from fractions import Fraction
from math import floor, trunc

import numpy as np
import pytest
from arrays import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    SIGNED,
    TOLERANCE,
    check_each,
    check_every_build,
    extremes,
    sample,
)
from command import EXIT_REFUSED, EXIT_RUNTIME, check, check_fails

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def exactly(function, a, b):
    """Applies a function to Python integers, and wraps the results."""
    wide = np.frompyfunc(lambda x, y: function(int(x), int(y)) % 2**64, 2, 1)(a, b)
    return wide.astype("uint64").astype(a.dtype)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_pair_of_extremes(dtype):
    b = np.concatenate([extremes(dtype), sample(dtype, 26)])
    a = b[:, None]
    cases = {
        "add(%a, %b)": a + b,
        "subtract(%a, %b)": a - b,
        "multiply(%a, %b)": a * b,
        "maximum(%a, %b)": np.maximum(a, b),
        "minimum(%a, %b)": np.minimum(a, b),
        "negative(%b)": -b,
        "abs(%b)": np.abs(b),
        "sign(%b)": (b > 0).astype(dtype) - (b < 0).astype(dtype),
        "clip(%b, a_min=1f, a_max=100f)": np.clip(b, 1, 100),
        "clip(%b, a_min=5f, a_max=2f)": np.maximum(np.minimum(b, 2), 5),
    }
    check_each(cases, a=a, b=b)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_whole_vectors_and_their_tails(dtype):
    values = np.concatenate([extremes(dtype), sample(dtype, 7)])
    a, b = (x.ravel() for x in np.meshgrid(values, values))
    cases = {"%a + %b": a + b, "%a * %b": a * b, "maximum(%a, %b)": np.maximum(a, b)}
    cases |= {"-%a": -a, "abs(%a)": abs(a), "sign(%a)": (a > 0).astype(dtype) - (a < 0)}
    cases |= {"%a == %b": a == b, "%a < %b": a < b, "%a > %b": a > b, "%a >= %b": a >= b}
    cases["where(%a <= %b, %a, %b)"] = np.where(a <= b, a, b)
    divisors = np.where((b == 0) | (b + 1 == 0), np.array(3, dtype), b)
    if dtype in INTEGERS:
        counts = b % (8 * a.itemsize)
        cases |= {"floor_divide(%a, %d)": a // divisors, "floor_mod(%a, %d)": a % divisors}
        cases["mod(%a, %d)"] = np.fmod(a, divisors)
        cases["%a / %d"] = exactly(lambda x, y: trunc(Fraction(x, y)), a, divisors)
        count = f'floor_mod(%b, cast({8 * a.itemsize}, dtype="{dtype}"))'
        cases |= {f"left_shift(%a, {count})": a << counts, f"right_shift(%a, {count})": a >> counts}
    else:
        cases |= {"floor(%a)": np.floor(a), "round_even(%a)": np.rint(a), "sqrt(%a)": np.sqrt(a)}
    check_every_build(cases, a=a, b=b, d=divisors)


@pytest.mark.parametrize("dtype", ["int8", "int16", "float32", "float64"])
@pytest.mark.parametrize("length", [3, 131, 2053])
def test_broadcasts_along_short_and_long_rows(dtype, length):
    x, column = sample(dtype, 5, 7, length), sample(dtype, 7, 1)
    row = sample(dtype, 5, 1, length)
    cases = {
        "%x - %column": x - column,
        "%column - %row": column - row,
        "(%x * %column + %row) * %column": (x * column + row) * column,
        "where(%row > %column, %column, %x)": np.where(row > column, column, x),
    }
    check_every_build(cases, x=x, column=column, row=row)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_broadcasts_that_repeat_for_each_image(dtype):
    x, channels = sample(dtype, 33, 19, 7, 7), sample(dtype, 1, 19, 1, 1)
    mixed, images = sample(dtype, 19, 1, 7), sample(dtype, 33, 1, 1, 1)
    cases = {
        "%x - %channels": x - channels,
        "(%x * %channels + %mixed) * %images": (x * channels + mixed) * images,
    }
    check_every_build(cases, x=x, channels=channels, mixed=mixed, images=images)


def test_a_large_divisor_is_checked_to_its_end():
    a = np.arange(300_000, dtype="int32")
    b = a % 9 + 1
    late = np.where(a == a[-2], -1, b)
    check_each(
        {"floor_divide(%a, %b)": a // b, "floor_divide(%a + 1, %late)": (a + 1) // late},
        a=a,
        b=b,
        late=late,
    )
    check_fails("%a / %b", EXIT_RUNTIME, "element [299998] of the divisor", a=a, b=late.clip(0))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division_powers_and_shifts(dtype):
    a = extremes(dtype)[:, None]
    b = np.array([value for value in extremes(dtype) if int(value) not in (0, -1)], dtype)
    n = np.array([0, 1, 5, a.itemsize * 8 - 1], dtype)
    quotient = exactly(lambda x, y: trunc(Fraction(x, y)), a, b)
    cases = {
        "divide(%a, %b)": quotient,
        "trunc_divide(%a, %b)": quotient,
        "mod(%a, %b)": a - quotient * b,
        "trunc_mod(%a, %b)": a - quotient * b,
        "floor_divide(%a, %b)": exactly(lambda x, y: x // y, a, b),
        "floor_mod(%a, %b)": exactly(lambda x, y: x % y, a, b),
        "power(%a, %n)": exactly(pow, a, n),
        "left_shift(%a, %n)": exactly(lambda x, y: x << y, a, n),
        "right_shift(%a, %n)": exactly(lambda x, y: x >> y, a, n),
        "clip(%a, a_min=-1e30f, a_max=1e30f)": a,
    }
    check_each(cases, a=a, b=b, n=n)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_division_by_a_scalar(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    divisors = [low, low + 1, -7, -2, 1, 2, 3, 7, 64, high // 3, high // 2 + 2, high]
    divisors = sorted({d for d in divisors if d and low <= d})
    # A reciprocal is least exact around the largest multiples.
    edges = [end // d * d + step for d in divisors for end in (low, high) for step in (-1, 0, 1)]
    a = np.array([x for x in [*edges, *range(-128, 256)] if low <= x <= high], dtype)
    cases = {}
    for i, d in enumerate(divisors):
        floor = [x // d for x in a.tolist()]
        toward_zero = [trunc(Fraction(x, d)) for x in a.tolist()]
        for quotient, rest, q in [
            ("floor_divide", "floor_mod", floor),
            ("divide", "mod", toward_zero),
        ]:
            cases[f"{quotient}(%a, take(%d, {i}))"] = np.array(q, dtype)
            cases[f"{rest}(%a, take(%d, {i}))"] = a - np.array(q, dtype) * np.array(d, dtype)
    seven = f'cast(7, dtype="{dtype}")'
    cases[f"floor_divide(%a, {seven}) + floor_mod(%a, {seven})"] = a // 7 + a % 7
    check_every_build(cases, a=a, d=np.array(divisors, dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_division_and_powers(dtype):
    b = extremes(dtype)
    a = b[:, None]
    x = np.array([7, -7, 7.5, -7.5, 0], dtype)[:, None]
    y = np.array([2, -2, 0.5, 3], dtype)
    cases = {
        "divide(%a, %b)": a / b,
        "mod(%a, %b)": np.fmod(a, b),
        "power(%a, %y)": (a.astype("float64") ** y.astype("float64")).astype(dtype),
        "floor_divide(%x, %y)": x // y,
        "floor_mod(%x, %y)": x % y,
        "trunc_divide(%x, %y)": np.trunc(x / y),
        "trunc_mod(%x, %y)": np.fmod(x, y),
    }
    check_each(cases, TOLERANCE[dtype], a=a, b=b, x=x, y=y)


def test_halves_round_after_each_operator():
    x = np.full(600, 256, "float32")
    one = 'cast(1f, dtype="bfloat16")'
    check(f'cast(cast(%x, dtype="bfloat16") + {one} + {one}, dtype="float32")', x, x=x)
    check("%x + 1f16 + 1f16", (x * 8).astype("float16"), rtol=0, x=(x * 8).astype("float16"))


def test_bools_are_one_bit_integers():
    a, b = np.array([[False], [True]]), np.array([False, True])
    cases = {"%a + %b": a ^ b, "%a - %b": a ^ b, "%a * %b": a & b, "maximum(%a, %b)": a | b}
    check_each(cases, a=a, b=b)


def test_bias_add():
    x, rows, columns = sample("float32", 2, 3, 5), sample("float32", 3), sample("float32", 5)
    cases = {"nn.bias_add(%x, %r)": x + rows[:, None], "nn.bias_add(%x, %c, axis=-1)": x + columns}
    cases["nn.bias_add(%x, %shared)"] = x + rows[0]
    check_each(cases, x=x, r=rows, c=columns, shared=rows[:1])
    check_fails("nn.bias_add(%x, %c)", EXIT_REFUSED, "bias to have shape (3)", x=x, c=columns)


@pytest.mark.parametrize("dtype", SIGNED)
def test_minus_one_as_a_divisor(dtype):
    a = np.array([5, np.iinfo(dtype).min], dtype)
    b = np.array([-1, 1], dtype)
    zeros = np.zeros((2, 2), dtype)
    cases = {"divide(%a, %b)": a * b, "mod(%c, %b)": zeros, "floor_mod(%c, %b)": zeros}
    cases["floor_mod(%a, take(%b, 0))"] = zeros[0]
    check_each(cases, a=a, b=b, c=a[:, None])
    message = "overflow in division: element [1, 0]"
    check_fails("floor_divide(%c, %b)", EXIT_RUNTIME, message, c=a[:, None], b=b)


@pytest.mark.parametrize(
    ("body", "value", "message"),
    [
        ("divide(%a, %b)", 0, "integer division by zero: element [700] of the divisor is 0"),
        ("floor_mod(%a, %b)", 0, "integer modulo by zero: element [700] of the divisor is 0"),
        ("power(%a, %b)", -3, "negative exponent: element [700] of the exponent is -3"),
        ("left_shift(%a, %b)", 32, "from 0 to 31, but element [700] of the count is 32"),
        ("right_shift(%a, %b)", -1, "element [700] of the count is negative"),
        ("divide(%a, 0) + %b", 1, "by zero: the divisor is 0"),
    ],
)
def test_undefined_integer_results(body, value, message):
    a, b = np.ones((2, 1000), "int32")
    b[700] = value
    check_fails(body, EXIT_RUNTIME, message, a=a, b=b)


def test_constant_divisors_and_empty_results():
    a = sample("int32", 50)
    check("floor_divide(%a, 7) + floor_mod(%a, 4)", a // 7 + a % 4, a=a)
    check("divide(%a, 0)", a[:0], a=a[:0])


def test_operands_must_agree():
    a = sample("float32", 2, 3)
    check_fails("%a + %b", EXIT_REFUSED, "(2, 3) and (2)", a=a, b=a[:, 0])
    check_fails("%a + %b", EXIT_RUNTIME, "(2, 3) and (2)", dynamic=["b"], a=a, b=a[:, 0])
    check_fails("%a + 1", EXIT_REFUSED, "float32 and int32", a=a)


def fixed_point(x, multiplier, shift):
    scale = Fraction(2) ** (int(shift) - 31)
    return exactly(lambda a, m: floor(a * m * scale + Fraction(1, 2)), x, multiplier)


def test_fixed_point_multiply():
    x = np.concatenate([extremes("int32"), np.arange(-9, 9, dtype="int32")])
    cases = {
        f"fixed_point_multiply(%x, multiplier={m}, shift={shift})": fixed_point(x, m, shift)
        for m in (1 << 30, 1395864320, 1 - (1 << 31))
        for shift in (0, -1, 3, 31, -31, -40)
    }
    check_each(cases, x=x)
    check_fails("fixed_point_multiply(%x, multiplier=1, shift=32)", EXIT_REFUSED, "shift", x=x)


def test_fixed_point_multiply_per_axis():
    x, m = sample("int32", 3, 5), sample("int32", 3)
    left, right = np.array([[2, 0, 0], [0, 0, 9]], "int32")
    body = (
        "fixed_point_multiply_per_axis(%x, %m, %left, %right, axes=[0], "
        "is_lshift_required=True, is_rshift_required=True)"
    )
    expected = np.stack([fixed_point(*row) for row in zip(x, m, left - right)])
    check(body, expected, x=x, m=m, left=left, right=right)
    check_fails(body, EXIT_RUNTIME, "negative", x=x, m=m, left=left, right=-right)
    check_fails(body, EXIT_REFUSED, "to be 3", x=x, m=m[:2], left=left, right=right)


def test_float32_remainders_and_powers_over_a_wide_range():
    a, b = (sample("uint32", 3000, seed=seed).view("float32") for seed in (1, 2))
    near = (a * 2.0 ** (sample("int8", 3000) / 4)).astype("float32")
    bases = np.abs(sample("float32", 3000)) + np.float32(0.5)
    exponents = sample("int8", 3000) / np.float32(3)
    check_every_build(
        {"mod(%a, %b)": np.fmod(a, b), "mod(%near, %a)": np.fmod(near, a)}, a=a, b=b, near=near
    )
    exact = (bases.astype("float64") ** exponents).astype("float32")
    cases = {"power(%x, %y) / %exact": np.ones_like(exact)}
    check_every_build(cases, 1.3e-7, x=bases, y=exponents, exact=exact)


@pytest.mark.parametrize("highest", [7, 8])
def test_low_integer_powers(highest):
    a, n = sample("int32", 99), np.arange(99, dtype="int32") % (highest + 1)
    check_every_build({"power(%a, %n)": exactly(pow, a, n)}, a=a, n=n)
