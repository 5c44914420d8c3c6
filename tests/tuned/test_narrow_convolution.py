"""Direct convolutions with few outputs, and those whose padding is skipped."""

import numpy as np
import pytest
from direct_sums import convolve
from tuned import check_tuned, floats, vector_lanes
from windows import written

LAYOUT = 'data_layout="NHWC", kernel_layout="OHWI"'


def last(array):
    return np.moveaxis(array, 1, -1).copy()


def check_layer(x, w, attrs, plan):
    bias = np.linspace(-1, 1, len(w), dtype="float32")
    body = f"nn.relu(nn.conv2d(%x, %w, {written(attrs)}, {LAYOUT}) + %b)"
    expected = np.maximum(last(convolve(x, w, **attrs)) + bias, 0)
    check_tuned(body, expected, {"x": last(x)}, {"w": last(w), "b": bias}, plan)


@pytest.mark.parametrize(
    ("inputs", "outputs", "kernel"),
    [
        (64, 1, (1, 1)),
        (37, 1, (3, 3)),
        (50, 2, (3, 3)),
        (64, 3, (5, 1)),
        (8, 7, (3, 39)),
        (2500, 2, (1, 2)),
    ],
)
def test_few_outputs_fill_vectors_along_the_depth(inputs, outputs, kernel):
    random = np.random.RandomState(inputs)
    x, w = floats(random, 2, inputs, 7, 41), floats(random, outputs, inputs, *kernel)
    attrs = {"padding": [size // 2 for size in kernel] * 2}
    check_layer(x, w, attrs, {"by depth": 1} if outputs < vector_lanes() // 2 else None)


@pytest.mark.parametrize("outputs", [8, 16, 29, 70])
@pytest.mark.parametrize(("stride", "dilation"), [(2, 1), (1, 6), (1, 18)])
def test_taps_in_the_padding(outputs, stride, dilation):
    random = np.random.RandomState(outputs)
    x, w = floats(random, 2, 70, 15, 17), floats(random, outputs, 70, 3, 3)
    attrs = {"strides": [stride] * 2, "dilation": [dilation] * 2, "padding": [dilation] * 4}
    # Filters without a negative weight never take Winograd's method.
    check_layer(x, np.abs(w), attrs, ["[direct,"])


@pytest.mark.parametrize("outputs", [1, 20])
def test_an_infinite_weight_meets_the_padding(outputs):
    random = np.random.RandomState(0)
    x, w = floats(random, 1, 32, 9, 9), floats(random, outputs, 32, 3, 3)
    w[0, 5, 0, 0] = np.inf
    with np.errstate(invalid="ignore"):
        check_layer(x, w, {"strides": [2, 2], "padding": [1] * 4}, ["[direct,"])
