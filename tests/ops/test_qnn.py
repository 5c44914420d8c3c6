"""The quantised operators."""

import math
from fractions import Fraction

import numpy as np
import pytest
from arrays import check_each, check_every_build, sample
from command import EXIT_REFUSED, EXIT_RUNTIME, assert_same, check, check_fails, main_of, run
from tuned import INSTRUCTION_SETS
from windows import call, conv, conv_transpose, pool, pool_windows, stored

QUANTIZED = ["int8", "uint8", "int16", "uint16", "int32"]
SCALES = np.array([[0.5], [0.013], [3.7]], "float32")
ZERO_POINTS = np.array([[0], [-7], [100]], "int32")
PER_CHANNEL = {"scales": SCALES[:, 0], "zeros": ZERO_POINTS[:, 0]}


def saturate(values, dtype):
    limits = np.iinfo(dtype)
    return np.clip(np.asarray(values, "float64"), limits.min, limits.max).astype(dtype)


def round_away(values):
    return np.trunc(values.astype("float64") + np.copysign(0.5, values)).astype(values.dtype)


def fixed_point(value, factor, rounding="UPWARD"):
    """In exact arithmetic, with the factor kept to 31 significant bits."""
    fraction, exponent = math.frexp(factor)
    exact = int(value) * math.floor(fraction * 2**31 + 0.5) * Fraction(2) ** (exponent - 31)
    sign = -1 if rounding == "TONEAREST" and exact < 0 else 1
    return sign * math.floor(sign * exact + Fraction(1, 2))


def requantized(q, scale, zero_point, out_scale, out_zero_point, rounding="UPWARD"):
    ratio = np.float32(scale).astype("float64") / float(np.float32(out_scale))
    scaled = np.vectorize(fixed_point)(q.astype("int64") - zero_point, ratio, rounding)
    return scaled + out_zero_point


def test_quantize_rounds_halves_away_and_saturates():
    x = np.array([0.25, -0.25, 0.75, -1.25, 0.2499, 1e30, -np.inf], "float32")
    cases = {
        call("qnn.quantize", "%x", "0.5f", 3, out_dtype=dtype): saturate(
            [4, 2, 5, 0, 3, np.inf, -np.inf], dtype
        )
        for dtype in QUANTIZED
    }
    check_each(cases, x=x)


def test_quantize_per_channel():
    x = sample("float32", 2, 3, 700) * 30
    expected = saturate(round_away(x / SCALES) + ZERO_POINTS, "int8")
    check(
        'qnn.quantize(%x, %scales, %zeros, axis=1, out_dtype="int8")', expected, x=x, **PER_CHANNEL
    )


@pytest.mark.parametrize("dtype", QUANTIZED)
def test_dequantize(dtype):
    q = sample(dtype, 3, 50)
    real = (q.astype("int32") - ZERO_POINTS).astype("float32") * SCALES
    cases = {
        "qnn.dequantize(%q, %scales, %zeros, axis=0)": real,
        'qnn.dequantize(%q, %scales, %zeros, axis=-2, out_dtype="float16")': real.clip(
            -65504, 65504
        ).astype("float16"),
        "qnn.dequantize(%q, 2f, 0, axis=5)": q.astype("float32") * 2,
    }
    check_each(cases, q=q, **PER_CHANNEL)


@pytest.mark.parametrize("rounding", ["UPWARD", "TONEAREST"])
@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64"])
def test_requantize_in_fixed_point(dtype, rounding):
    q = (sample("int32", 3, 100) >> np.arange(100, dtype="int32") % 24 + 8).astype(dtype)
    expected = requantized(q, SCALES, ZERO_POINTS, 2, -5, rounding)
    cases = {
        call(
            "qnn.requantize",
            "%q, %scales, %zeros, 2f, -5",
            axis=0,
            rounding=rounding,
            out_dtype=out,
        ): saturate(expected, out)
        for out in QUANTIZED
    }
    check_each(cases, q=q, **PER_CHANNEL)


@pytest.mark.parametrize("compute_dtype", ["int64", "float32", "float64"])
def test_requantize_rounds_halves_as_asked(compute_dtype):
    q = np.array([-6, -5, -2, 2, 5, 6, 4000], "int32")
    answers = {"UPWARD": [-1, -1, 0, 1, 1, 2, 127], "TONEAREST": [-2, -1, -1, 1, 1, 2, 127]}
    cases = {
        call(
            "qnn.requantize",
            "%q, 1f, 0, 4f, 0",
            rounding=rounding,
            compute_dtype=compute_dtype,
            out_dtype="int8",
        ): np.array(answer, "int8")
        for rounding, answer in answers.items()
    }
    check_each(cases, q=q)


def test_requantize_by_extreme_ratios():
    q = np.array([-(2**31), -1, 1, 2**31 - 1], "int32")
    cases = {
        "qnn.requantize(%q, 1e-30f, 0, 1e30f, 7)": np.full(4, 7, "int32"),
        'qnn.requantize(%q, 3f, 0, 3f, 0, rounding="TONEAREST")': q,
    }
    check_each(cases, q=q)


@pytest.mark.parametrize(("code", "dtype"), [(0, None), (1, "int8"), (2, "uint8"), (3, "int32")])
def test_simulation(code, dtype):
    x = sample("float32", 3, 20) * 100
    cases = {
        "qnn.simulated_quantize(%x, %code, %scales, %zeros, axis=0)": saturate(
            round_away(x / SCALES) + ZERO_POINTS, dtype
        ).astype("float32")
        if dtype
        else x,
        "qnn.simulated_dequantize(%x, %code, %scales, %zeros, axis=0)": (
            x - ZERO_POINTS.astype("float32")
        )
        * SCALES
        if dtype
        else x,
    }
    check_each(cases, x=x, code=np.int32(code), **PER_CHANNEL)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_arithmetic(dtype):
    a, b = sample(dtype, 2, 3, 40), sample(dtype, 40)
    left, right = requantized(a, SCALES, ZERO_POINTS, 1.5, 0), requantized(b, 0.3, 4, 1.5, 0)
    product = (a.astype("int64") - ZERO_POINTS) * (b.astype("int64") - 4)
    results = {
        "add": left + right + 9,
        "subtract": left - right + 9,
        "mul": requantized(product, SCALES * np.float32(0.3), 0, 1.5, 9),
    }
    cases = {
        f"qnn.{name}(%a, %b, %scales, %zeros, 0.3f, 4, 1.5f, 9, lhs_axis=1)": saturate(
            result, dtype
        )
        for name, result in results.items()
    }
    check_each(cases, a=a, b=b, **PER_CHANNEL)


FUNCTIONS = {
    "abs": np.abs,
    "erf": np.vectorize(math.erf),
    "exp": np.exp,
    "hardswish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "log": np.log,
    "rsqrt": lambda x: x**-0.5,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "sqrt": np.sqrt,
    "tanh": np.tanh,
}


@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", -20), ("uint8", 90)])
def test_functions_of_every_byte(dtype, zero_point):
    q = np.arange(256).astype(dtype)
    real = (q.astype("float64") - zero_point) / 32
    cases = {}
    with np.errstate(all="ignore"):
        for name, function in FUNCTIONS.items():
            steps = round_away(function(real) / np.float32(0.0313)) + 3
            body = f"qnn.{name}(%q, 0.03125f, {zero_point}, 0.0313f, 3)"
            cases[body] = saturate(np.nan_to_num(steps, nan=0), dtype)
    check_each(cases, q=q)


def test_leaky_relu():
    q = np.arange(256).astype("uint8")
    kept = requantized(q, 0.125, 60, 0.2, 17)
    leaked = np.vectorize(fixed_point)(kept, 0.3) + fixed_point(17, 0.7)
    expected = saturate(np.where(q < 60, leaked, kept), "uint8")
    check("qnn.leaky_relu(%q, 0.125f, 60, 0.2f, 17, alpha=0.3f)", expected, q=q)


@pytest.mark.parametrize("axis", [0, -1])
def test_softmax_is_near_the_real_one(axis):
    inputs = {"q": sample("int8", 6, 9) >> 2}
    powers = np.exp(inputs["q"] / 16)
    program = main_of(f"qnn.softmax(%q, 0.0625f, 5, 0.00390625f, -128, axis={axis})", inputs)
    (result,) = run(program, inputs)
    np.testing.assert_allclose(
        (result + 128.0) / 256, powers / powers.sum(axis, keepdims=True), atol=0.05
    )
    np.testing.assert_array_equal(result, run(program, inputs, flags=["-O0"])[0])


def test_products():
    x, w = sample("uint8", 2, 5, 70), sample("int8", 3, 70)
    expected = (x.astype("int32") - 120) @ (w - ZERO_POINTS).T
    check(
        'qnn.dense(%x, %w, 120, %zeros, 1f, %scales, units=3, out_dtype="int32")',
        expected,
        x=x,
        w=w,
        **PER_CHANNEL,
    )
    expected = (x.astype("int32") - 1) @ (x.astype("int32") + 2).swapaxes(1, 2)
    check(
        'qnn.batch_matmul(%x, %x, 1, -2, 1f, 1f, out_dtype="int32", transpose_b=True)',
        expected,
        x=x,
    )


@pytest.mark.parametrize(("left", "right"), [("uint8", "int8"), ("int8", "uint8")])
def test_one_row_times_a_matrix_that_is_not_packed(left, right):
    x, w = sample(left, 3, 1, 70), sample(right, 3, 70, 1099)
    zeros = sample(right, 1099).astype("int32")
    centred = x.astype("int32") - 40000
    product = 'qnn.batch_matmul({}, 40000, {}, 1f, 1f, out_dtype="int32", transpose_b=False)'
    cases = {
        product.format("%x, %w", -3): centred @ (w.astype("int32") + 3),
        product.format("%row, %w", 0): centred[:1] @ w,
        product.format("%row, %matrix", "%zeros"): centred[:1] @ (w[:1] - zeros),
    }
    check_every_build(cases, x=x, w=w, row=x[:1], matrix=w[:1], zeros=zeros)


@pytest.mark.parametrize(("data", "kernel"), [("NCHW", "OIHW"), ("NHWC", "HWIO")])
@pytest.mark.parametrize(
    ("groups", "w_shape", "zero_points"),
    [(1, (6, 3), 1), (1, (6, 3), 6), (3, (6, 1), 6), (3, (3, 2), 6), (3, (3, 2), 3)],
)
def test_conv2d_pads_with_the_zero_point(data, kernel, groups, w_shape, zero_points):
    x, w = sample("uint8", 2, 3, 6, 5), sample("int8", *w_shape, 3, 3)
    zeros = sample("int8", zero_points).astype("int32")
    centred = (w.reshape(zero_points, -1) - zeros[:, None]).reshape(6, -1, 3, 3)
    expected = conv(x.astype("int32") - 100, centred, groups, padding=[1, 2])
    attributes = {"groups": groups, "channels": 6, "data_layout": data, "kernel_layout": kernel}
    check(
        call("qnn.conv2d", "%x, %w, 100, %zeros, 1f, 1f", padding=[1, 2], **attributes),
        stored(expected, "NCHW", data),
        x=stored(x, "NCHW", data),
        w=stored(w, "OIHW", kernel),
        zeros=zeros,
    )


def test_conv2d_transpose():
    x, w = sample("int16", 1, 3, 4, 4), sample("int8", 3, 3, 2, 3)
    zeros = ZERO_POINTS[..., None].astype("int64")
    operands = "%x, %w, %zeros, %zeros, %scales, 1f"
    body = call("qnn.conv2d_transpose", operands, strides=[2, 2], out_dtype="int64")
    check(body, conv_transpose(x - zeros, w - zeros, strides=[2, 2]), x=x, w=w, **PER_CHANNEL)


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32"])
def test_avg_pool2d(dtype):
    q = sample("int8", 1, 2, 5, 5).astype(dtype)
    window = {"pool_size": [2, 3], "padding": [1, 1]}
    averages = pool("avg", requantized(q, 2, -12, 0.7, 10), pool_windows(q.shape, **window))
    check(call("qnn.avg_pool2d", "%q, 2f, -12, 0.7f, 10", **window), saturate(averages, dtype), q=q)


def test_concatenate():
    a, b = sample("uint8", 2, 3), sample("uint8", 2, 4)
    expected = np.hstack([a, saturate(requantized(b, 0.9, 30, 0.5, 1), "uint8")])
    check("qnn.concatenate((%a, %b), (0.5f, 0.9f), (1, 30), 0.5f, 1, axis=1)", expected, a=a, b=b)


@pytest.mark.parametrize(
    ("body", "status", "mentions"),
    [
        ("qnn.dequantize(%q, %scales, 0)", EXIT_REFUSED, "4 elements"),
        ("qnn.dequantize(%q, %scales, 0, axis=2)", EXIT_REFUSED, "axis 2"),
        ("qnn.dequantize(%q, 1, 0)", EXIT_REFUSED, "float32"),
        ('qnn.dequantize(%q, 1f, 0, out_dtype="int8")', EXIT_REFUSED, "out_dtype"),
        ("qnn.requantize(%q, 1f, 0, %scales, 0, axis=0)", EXIT_REFUSED, "output_scale"),
        ('qnn.requantize(%q, 1f, 0, 1f, 0, rounding="DOWN")', EXIT_REFUSED, "rounding"),
        ("qnn.dense(%q, %q, %zeros, 0, 1f, 1f)", EXIT_REFUSED, "input_zero_point"),
        ('qnn.dense(%q, %q, 0, 0, 1f, 1f, out_dtype="float32")', EXIT_REFUSED, "out_dtype"),
        ("qnn.concatenate((%q, %q), (1f, %scales), (0, 0), 1f, 0)", EXIT_REFUSED, "input_scales"),
        ("qnn.requantize(%q, 1f, 0, 0f, 0)", EXIT_RUNTIME, "output scale"),
        ("qnn.add(%q, %q, 1e30f, 0, 1f, 0, 1f, 0)", EXIT_RUNTIME, "1e+30"),
        ("qnn.softmax(%q, 4f, 0, 1f, 0)", EXIT_RUNTIME, "input scale"),
    ],
)
def test_errors(body, status, mentions):
    check_fails(body, status, mentions, q=sample("int8", 3, 4), **PER_CHANNEL)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_formulas_on_bytes_are_exact_at_every_size_of_scale(dtype):
    random, limits = np.random.RandomState(0), np.iinfo(dtype)
    a = np.tile(np.arange(256), 2).astype(dtype)
    b = np.concatenate([a[:256], random.permutation(a[:256])])
    reals = np.float32([*np.arange(-300, 300, 0.5), 0.49999997, np.nan, np.inf, -1e30])
    cases = {}
    for exponent in [-18, -17, -16, -9, -8, -3, -1, 0, 2, 13, 14, 15]:
        scale = float(np.float32(random.uniform(0.5, 1) * 2.0**exponent))
        zero, other = map(int, random.choice([limits.min, limits.max, 7], 2))
        first, second = requantized(a, scale, zero, 1, other), requantized(b, 0.75, zero, 1, 0)
        product = (a.astype("int64") - zero) * (b.astype("int64") - zero)
        sides = "%a", "%b", f"{scale}f", zero
        for text, expected in {
            call("qnn.requantize", "%a", f"{scale}f", zero, "1f", other): first,
            call("qnn.add", *sides, "0.75f", zero, "1f", other): first + second,
            call("qnn.subtract", *sides, "0.75f", zero, "1f", other): first - second,
            call("qnn.mul", *sides, "1f", zero, "1f", other): requantized(
                product, scale, 0, 1, other
            ),
            call("qnn.quantize", "%reals", "1f", zero, out_dtype=dtype): np.nan_to_num(
                round_away(reals) + zero
            ),
        }.items():
            cases[text] = saturate(expected, dtype)
    for name in INSTRUCTION_SETS:
        inputs = {"a": a, "b": b, "reals": reals}
        results = run(main_of(f"({', '.join(cases)})", inputs), inputs, env={"TVMLITE_SIMD": name})
        assert_same(results, list(cases.values()))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_sums_become_bytes_exactly(dtype):
    random = np.random.RandomState(0)
    scales = np.float32([0.2499, 0.125, 3e-3, 7e-6, 1.1e-7, 2.0**-34])[:, None]
    sums = saturate(random.uniform(-300, 300, (6, 150)) / scales, "int32")
    expected = saturate(requantized(sums, scales, 0, 1, 9), dtype)
    body = call("qnn.requantize", "%x", "%scales", 0, "1f", 9, axis=0, out_dtype=dtype)
    check(body, expected, x=sums, scales=scales[:, 0])
