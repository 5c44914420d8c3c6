"""Squeeze-and-excite, whose gates go into the weights of the convolution that follows."""

import numpy as np
import pytest
from command import main_of, run, type_of
from direct_sums import convolve
from tuned import (
    assert_close,
    assert_fails_as_unoptimised,
    assert_planned,
    check_tuned,
    floats,
    plan_of,
)

SCALES = "scales its weights"


def pointwise(x, w):
    return convolve(x, w, padding=[0] * 4)


@pytest.mark.parametrize(
    ("batch", "side", "outputs", "fuses"), [(1, 28, 40, 1), (3, 14, 70, 1), (2, 7, 70, 0)]
)
def test_block(batch, side, outputs, fuses):
    random = np.random.RandomState(side)
    x, skip = floats(random, batch, 24, side, side), floats(random, batch, outputs, side, side)
    shapes = {"e": (120, 24), "s": (32, 120), "g": (120, 32), "p": (outputs, 120)}
    weights = {name: floats(random, *shape, 1, 1) / 2 for name, shape in shapes.items()}
    body = """
        let %y = nn.relu(nn.conv2d(%x, %e));
        let %pooled = nn.global_avg_pool2d(%y);
        let %gates = sigmoid(nn.conv2d(nn.relu(nn.conv2d(%pooled, %s)), %g));
        abs(nn.conv2d(%gates * %y, %p) + %skip)"""
    y = np.maximum(pointwise(x, weights["e"]), 0)
    squeezed = np.maximum(pointwise(y.mean((2, 3), keepdims=True), weights["s"]), 0)
    gates = 1 / (1 + np.exp(-pointwise(squeezed, weights["g"])))
    expected = abs(pointwise(y * gates, weights["p"]) + skip)
    plan = {SCALES: fuses, "^multiply": 1 - fuses}
    check_tuned(body, expected, {"x": x, "skip": skip}, weights, plan)


def with_given_gates():
    """A program whose images and gates, which are channels-last, have unknown sizes."""
    weights = {"w": floats(np.random.RandomState(1), 1, 1, 48, 20)}
    inputs = {"x": np.zeros((2, 9, 9, 48), "float32"), "g": np.zeros((2, 1, 1, 48), "float32")}
    body = '(nn.conv2d(%x * %g, %w, data_layout="NHWC", kernel_layout="HWIO"), max(%x))'
    program = main_of(body, {**inputs, **weights})
    program = program.replace(type_of(inputs["x"]), "Tensor[(?, ?, ?, 48), float32]")
    return program.replace(type_of(inputs["g"]), "Tensor[(?, 1, 1, 48), float32]"), weights


@pytest.mark.parametrize(
    ("images", "gates", "side", "size"),
    [(2, 2, 9, 1), (2, 2, 2, 1), (1, 3, 9, 1), (3, 1, 9, 1), (2, 2, 9, 3e38), (2, 2, 9, 1e-44)],
)
def test_sizes_and_gates_that_only_the_call_shows(images, gates, side, size):
    random = np.random.RandomState(2)
    program, weights = with_given_gates()
    weights["w"] *= 4
    assert_planned(plan_of(program, weights), [SCALES])
    x = floats(random, images, side, side, 48) * np.float32(min(1 / size, 1e38))
    g = floats(random, gates, 1, 1, 48) * np.float32(size)
    result, _ = run(program, {"x": x, "g": g}, weights)
    assert_close([result], [(x * g).astype("float64") @ weights["w"][0, 0]])


@pytest.mark.parametrize(("data", "gate", "weight"), [(1e-30, 10, 1e38), (1e30, 1e-17, 1e-30)])
def test_weights_that_a_gate_would_take_out_of_range(data, gate, weight):
    random = np.random.RandomState(3)
    program, weights = with_given_gates()
    weights["w"] *= np.float32(weight)
    x, g = floats(random, 2, 9, 9, 48) * np.float32(data), np.full((2, 1, 1, 48), gate, "float32")
    result, _ = run(program, {"x": x, "g": g}, weights)
    assert_close([result], [(x * g).astype("float64") @ weights["w"][0, 0]])


def test_batches_that_do_not_broadcast():
    program, weights = with_given_gates()
    inputs = {"x": np.ones((2, 9, 9, 48), "float32"), "g": np.ones((3, 1, 1, 48), "float32")}
    assert_fails_as_unoptimised(program, inputs, weights)
