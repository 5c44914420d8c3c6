"""Channels whose weights have decayed to subnormal numbers, which are slow to multiply.

Each output is checked against its own terms, so a faint one may not hide behind the others.
"""

import numpy as np
import pytest
from command import main_of, run
from direct_sums import convolve
from tuned import INSTRUCTION_SETS, assert_planned, floats, plan_of
from windows import written

FAINT = np.float32(2.0**-130)
SMALLEST = 2.0**-149


def check(body, x, weights, expected, sizes, plan):
    program = main_of(body, {"x": x, **weights})
    assert_planned(plan_of(program, weights), plan)
    for name in INSTRUCTION_SETS:
        one, three = (
            run(program, {"x": x}, weights, ["--threads", threads], {"TVMLITE_SIMD": name})[0]
            for threads in (1, 3)
        )
        assert one.tobytes() == three.tobytes()
        is_finite = np.isfinite(expected)
        np.testing.assert_array_equal(one[~is_finite], expected[~is_finite])
        allowed = 1e-5 * sizes[is_finite] + 4 * SMALLEST
        assert (abs(one[is_finite] - expected[is_finite]) <= allowed).all()


def along_channels(values):
    return values.reshape(-1, 1, 1)


@pytest.mark.parametrize("size", [1, 1e36])
@pytest.mark.parametrize("bias", [0, FAINT, 1])
@pytest.mark.parametrize(
    ("inputs", "kernel", "stride", "groups", "method"),
    [
        (3, 7, 2, 1, "[direct,"),
        (70, 1, 1, 1, "[direct,"),
        (64, 3, 1, 1, "[winograd"),
        (64, 1, 1, 2, "[direct,"),
        (64, 3, 1, 64, "[depthwise"),
    ],
)
def test_faint_outputs(inputs, kernel, stride, groups, method, bias, size):
    random = np.random.RandomState(inputs)
    x = floats(random, 1, inputs, 28, 28) * np.float32(size)
    w = floats(random, 64, inputs // groups, kernel, kernel) / 16
    w[1::3] *= FAINT
    b = along_channels(floats(random, 64) * np.float32(bias))
    attrs = {"strides": [stride] * 2, "padding": [kernel // 2] * 4, "groups": groups}
    body = f"nn.conv2d(%x, %w, {written(attrs)})" + (" + %b" if bias else "")
    sizes = convolve(abs(x), abs(w), **attrs) + abs(b)
    check(body, x, {"w": w, "b": b}, convolve(x, w, **attrs) + b, sizes, [method + "*faint"])


@pytest.mark.parametrize("layout", ["OIHW", "HWIO", "OHWI"])
@pytest.mark.parametrize("kernel", [1, 3])
def test_only_data_that_meets_faint_weights_is_dropped(layout, kernel):
    random = np.random.RandomState(kernel)
    x, w = floats(random, 2, 40, 9, 9) * FAINT, floats(random, 24, 40, kernel, kernel) * 1e6
    w[:, ::2] *= 2.0**-70
    w[:, ::2] *= 2.0**-80
    w[23, 4, -1, -1] = 1e9  # the last of its channel's
    x[0, 2, :3], x[1, 6, 8, 8] = 1e30, np.inf
    stored = w.transpose(["OIHW".index(axis) for axis in layout]).copy()
    body = f'nn.conv2d(%x, %w, padding=[{kernel // 2}], kernel_layout="{layout}")'
    with np.errstate(invalid="ignore"):
        expected, sizes = (convolve(f(x), f(w), [kernel // 2] * 4) for f in (np.copy, abs))
    check(body, x, {"w": stored}, expected, sizes, ["faint inputs"])


@pytest.mark.parametrize("rows", [1, 50])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_product_with_a_scale_of_its_own(rows, is_transposed):
    random = np.random.RandomState(rows)
    x, w = floats(random, rows, 90), floats(random, 90, 70)
    s, b = floats(random, 70), floats(random, 70) * FAINT
    x[:, :30] *= FAINT
    w[:20] *= FAINT
    w[20:, 5::7] *= FAINT
    s[5], s[12] = 1e30, 1e-30
    product = "nn.dense(%x, %w)" if is_transposed else "nn.matmul(%x, %w)"
    weights = {"w": w.T.copy() if is_transposed else w, "s": s, "b": b}
    wide = x.astype("float64")
    expected, sizes = wide @ w * s + b, abs(wide) @ abs(w) * abs(s) + abs(b)
    check(f"{product} * %s + %b", x, weights, expected, sizes, ["faint both ways"])


@pytest.mark.parametrize("side", [7, 28])
def test_dead_channels_of_a_depthwise_block(side):
    random = np.random.RandomState(side)
    x = floats(random, 1, 32, side, side)
    e, d, p = (floats(random, *s) for s in [(40, 32, 1, 1), (40, 1, 3, 3), (24, 40, 1, 1)])
    e[:20] *= FAINT
    d[:10] *= FAINT
    p[:, :10] *= FAINT
    p[0, 10:20] *= 1e6
    p[0, 20:] = 0
    body = "nn.conv2d(nn.conv2d(nn.conv2d(%x, %e), %d, padding=[1], groups=40), %p)"

    def block(x, e, d, p):
        return convolve(convolve(convolve(x, e, [0] * 4), d, groups=40), p, [0] * 4)

    sizes = block(*map(abs, (x, e, d, p)))
    sizes[:, 0] += 1e6 * 100 * SMALLEST / 1e-5  # its data is rounded to subnormal numbers
    plan = {"faint": 1 if side > 7 else 3, "by rows": int(side > 7)}
    check(body, x, {"e": e, "d": d, "p": p}, block(x, e, d, p), sizes, plan)


def test_dead_channels_behind_a_normalisation():
    random = np.random.RandomState(0)
    x, w = floats(random, 1, 14, 14, 600), floats(random, 1, 1, 600, 128)
    s = abs(floats(random, 600))
    s[:400] *= FAINT
    s[400:] = 0
    w[:, :, ::2] *= FAINT
    body = 'nn.conv2d(nn.relu(%x * %s), %w, data_layout="NHWC", kernel_layout="HWIO")'
    data = np.maximum(x * s, 0).astype("float64")
    sizes = data @ abs(w[0, 0]) + 100 * SMALLEST / 1e-5
    plan = ["normalises its data*faint inputs"]
    check(body, x, {"w": w, "s": s}, data @ w[0, 0], sizes, plan)


def test_a_faint_output_leaves_the_rounding_of_a_scale_and_a_bias_alone():
    x = np.float32([[0.1, 1]])
    weights = {"w": [[1, 0], [0, FAINT]], "s": [10, 1], "b": [-1, 0]}
    weights = {name: np.float32(values) for name, values in weights.items()}
    program = main_of("nn.dense(%x, %w) * %s + %b", {"x": x, **weights})
    assert_planned(plan_of(program, weights), ["faint"])
    np.testing.assert_array_equal(run(program, {"x": x}, weights)[0], [[0, FAINT]])


def test_large_weights_are_not_copied():
    w = floats(np.random.RandomState(0), 1024, 1024)
    w[5] *= FAINT
    program = main_of("nn.dense(%x, %w)", {"x": w[:1], "w": w})
    assert_planned(plan_of(program, {"w": w}), {"[gemm": 1, "faint": 0})
