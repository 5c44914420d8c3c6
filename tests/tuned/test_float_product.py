"""Tuned matrix products and their epilogues, against NumPy in float64."""

import numpy as np
import pytest
from command import main_of
from tuned import assert_planned, check_tuned, floats, plan_of, with_unknown_batch

PACKED, UNPACKED = "[gemm, weights float32", "[gemm, weights unpacked]"
SIZES = [
    (1, 1, 1),
    (1, 64, 64),
    (1, 700, 1000),
    (2, 3, 5),
    (7, 33, 65),
    (16, 1100, 130),
    (230, 50, 600),
]


@pytest.mark.parametrize(("rows", "depth", "columns"), SIZES)
def test_dense_with_an_epilogue(rows, depth, columns):
    random = np.random.RandomState(rows)
    x, skip = floats(random, rows, depth), floats(random, rows, columns)
    w, bias = floats(random, columns, depth), floats(random, columns)
    body = "%0 = nn.bias_add(nn.dense(%x, %w), %bias) + %skip; abs(%0) * %bias - %0"
    total = x.astype("float64") @ w.T + bias + skip
    # The shortest results are not worth post-ops.
    post_ops = "+abs+multiply+subtract" * (rows * columns > 256)
    plan = [f"nn.dense+add+add{post_ops} {PACKED if columns > 1 else UNPACKED}"]
    inputs, weights = {"x": x, "skip": skip}, {"w": w, "bias": bias}
    check_tuned(body, abs(total) * bias - total, inputs, weights, plan)


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
def test_batches(transpose_a, transpose_b):
    random = np.random.RandomState(0)
    a, b = floats(random, 3, 19, 41), floats(random, 3, 41, 70)
    body = f"nn.batch_matmul(%a, %b, transpose_a={transpose_a}, transpose_b={transpose_b})"
    stored_a, stored_b = (
        m.swapaxes(1, 2).copy() if t else m for m, t in ((a, transpose_a), (b, transpose_b))
    )
    plan = {"^nn.batch_matmul  " if transpose_a else UNPACKED: 1, "^transpose": 0}
    check_tuned(body, a.astype("float64") @ b, {"a": stored_a}, {"b": stored_b}, plan)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((2, 1, 5, 9), (3, 9, 20)),
        ((2, 3, 5, 9), (9, 20)),
        ((9,), (4, 9, 20)),
        ((4, 1, 9), (4, 9, 70)),
    ],
)
def test_broadcast_batches(left, right):
    random = np.random.RandomState(0)
    a, b = floats(random, *left), floats(random, *right)
    expected = np.maximum(a.astype("float64") @ b, 0)
    plan = [f"matmul+nn.relu {PACKED if b.ndim == 2 else UNPACKED}"]
    check_tuned("nn.relu(matmul(%a, %b))", expected, {"a": a}, {"b": b}, plan)


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize("narrow", ["float16", "bfloat16"])
def test_weights_that_fit_16_bits(narrow, rows):
    random = np.random.RandomState(0)
    x, w = floats(random, rows, 600), floats(random, 477, 600) ** 5
    w = (
        w.astype("float16").astype("float32")
        if narrow == "float16"
        else (w.view("uint32") & 0xFFFF0000).view("float32")
    )
    plan = [f"[gemm, weights {narrow} "]
    check_tuned("nn.dense(%x, %w)", x.astype("float64") @ w.T, {"x": x}, {"w": w}, plan)


def test_an_empty_sum_still_gets_its_bias():
    x, w, bias = (
        np.zeros((3, 0), "float32"),
        np.zeros((70, 0), "float32"),
        np.arange(70, dtype="float32"),
    )
    check_tuned(
        "nn.bias_add(nn.dense(%x, %w), %bias)",
        np.tile(bias, (3, 1)),
        {"x": x},
        {"w": w, "bias": bias},
        [f"nn.dense+add {UNPACKED}"],
    )


def test_an_unknown_size_may_broadcast_in_the_epilogue():
    random = np.random.RandomState(0)
    x, y, w = floats(random, 1, 8), floats(random, 5, 300), floats(random, 300, 8)
    expected = x.astype("float64") @ w.T * y
    check_tuned("nn.dense(%x, %w) * %y", expected, {"x": x, "y": y}, {"w": w}, [PACKED])


def test_weights_captured_by_a_loop():
    random = np.random.RandomState(0)
    x, w = floats(random, 2, 24), floats(random, 24, 24)
    body = """let %step = fn (%i: int32, %h: Tensor[(2, 24), float32]) -> Tensor[(2, 24), float32] {
        if (%i == 5) { %h } else { %step(%i + 1, tanh(nn.dense(%h, %w) * 0.25f)) }
      };
      %step(0, %x)"""
    state = x.astype("float64")
    for _ in range(5):
        state = np.tanh(state @ w.T * 0.25)
    check_tuned(body, state, {"x": x}, {"w": w}, [f"nn.dense+multiply {PACKED}"])


@pytest.mark.parametrize(
    ("ending", "reference"),
    [
        ("%0", np.positive),
        ("nn.relu(%0)", lambda y: y.clip(0)),
        ("clip(%0, a_min=-1f, a_max=2f)", lambda y: y.clip(-1, 2)),
        ("%0 * %0", np.square),
    ],
)
@pytest.mark.parametrize(("rows", "skipped"), [(9, 9), (9, 1), (1, 9)])
def test_a_residual_of_unknown_shape_may_broadcast(rows, skipped, ending, reference):
    random = np.random.RandomState(0)
    x, skip, w = floats(random, rows, 40), floats(random, skipped, 70), floats(random, 70, 40)
    expected = reference(x.astype("float64") @ w.T + skip)
    body, inputs = f"%0 = %skip + nn.dense(%x, %w); {ending}", {"x": x, "skip": skip}
    unknown = with_unknown_batch(main_of(body, {**inputs, "w": w}), inputs)
    assert_planned(plan_of(unknown, {"w": w}), [f"^nn.dense+add*{PACKED}"])
    check_tuned(body, expected, inputs, {"w": w})
