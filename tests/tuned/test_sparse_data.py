"""Layers whose data is mostly zeros, which their products skip."""

import numpy as np
import pytest
from command import main_of, run
from direct_sums import convolve
from tuned import assert_planned, check_tuned, floats, plan_of, vector_lanes
from windows import written


def rectified(random, *shape):
    return np.maximum(floats(random, *shape) - 0.4, 0)


@pytest.mark.parametrize(
    ("inputs", "outputs", "kernel", "stride", "dilation", "groups"),
    [
        (72, 200, 1, 1, 1, 1),
        (600, 130, 1, 2, 1, 1),
        (70, 128, 3, 2, 1, 1),
        (33, 150, 3, 1, 7, 1),
        (12, 128, 3, 2, 1, 1),
        (80, 256, 3, 2, 1, 2),
    ],
)
def test_convolution(inputs, outputs, kernel, stride, dilation, groups):
    random = np.random.RandomState(inputs)
    x = rectified(random, 2, inputs, 13, 11)
    x[1, 2, 4, 4] = np.nan
    w = floats(random, outputs, inputs // groups, kernel, kernel)
    attrs = {
        "strides": [stride] * 2,
        "dilation": [dilation] * 2,
        "padding": [kernel // 2 * dilation if inputs > 12 else 0] * 4,
        "groups": groups,
    }
    expected = convolve(x, w, **attrs)
    check_tuned(f"nn.conv2d(%x, %w, {written(attrs)})", expected, {"x": x}, {"w": w}, ["[direct,"])


@pytest.mark.parametrize("weight", [1, np.inf])
def test_a_zero_still_meets_an_infinite_weight(weight):
    random = np.random.RandomState(0)
    x, w = rectified(random, 100, 64), floats(random, 160, 64)
    w[7, 3] = weight
    with np.errstate(invalid="ignore"):
        expected = (x[:, None].astype("float64") * w).sum(-1)
    plan = {"may skip zeros": int(weight == 1 and vector_lanes() >= 8)}
    check_tuned("nn.dense(nn.relu(%x), %w)", expected, {"x": x}, {"w": w}, plan)
    image, filters = x.T.reshape(1, 64, 10, 10).copy(), w.reshape(160, 64, 1, 1)
    check_tuned(
        "nn.conv2d(%x, %w)", expected.T.reshape(1, 160, 10, 10), {"x": image}, {"w": filters}
    )


def test_sparse_data_takes_the_direct_method():
    """Only the direct method is exact on these numbers, so the result shows which one ran."""
    random = np.random.RandomState(0)
    w = np.float32(random.randint(-500, 500, (256, 256, 3, 3)) / 512)
    body = "nn.conv2d(%x, %w, padding=[1, 1])"
    for density in 0.08, 1:
        x = np.float32(
            random.randint(1, 4, (1, 256, 16, 16)) * (random.rand(1, 256, 16, 16) < density)
        )
        program = main_of(body, {"x": x, "w": w})
        assert_planned(plan_of(program, {"w": w}), ["[winograd 4x4"])
        [found] = run(program, {"x": x}, {"w": w})
        assert np.array_equal(found, convolve(x, w)) == (density < 1 and vector_lanes() >= 8)
