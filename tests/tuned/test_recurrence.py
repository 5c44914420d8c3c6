"""Recurrent layers with packed gates, against NumPy in float64."""

import numpy as np
import pytest
from tuned import check_tuned, floats

SIZES = [(1, 1), (1, 130), (7, 37), (230, 70)]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def layer(batch, units, gates):
    """One sequence has a NaN and another an outlier, which the rest must not notice."""
    random = np.random.RandomState(units)
    inputs = {"x": floats(random, 4, batch, gates * units), "h": floats(random, batch, units)}
    inputs["h"][2:3, 0], inputs["h"][4:5, 0] = np.nan, 1e30 * (gates != 3)
    w = floats(random, gates * units, units) / np.float32(units**0.5)
    return inputs, w, inputs["h"].astype("float64"), floats(random, batch, units)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(("batch", "units"), SIZES)
def test_lstm(batch, units):
    inputs, w, hidden, memory = layer(batch, units, 4)
    inputs["c"], states = memory, []
    for x in inputs["x"]:
        i, o, f, c = np.split(x + hidden @ w.T, 4, 1)
        memory = sigmoid(f) * memory + sigmoid(i) * np.tanh(c)
        hidden = sigmoid(o) * np.tanh(memory)
        states.append(hidden)
    expected, plan = [np.array(states), hidden, memory], ["nn.lstm [gemm, weights float32"]
    check_tuned("nn.lstm(%x, %w, %h, %c)", expected, inputs, {"w": w}, plan)


@pytest.mark.parametrize("linear_before_reset", [False, True])
@pytest.mark.parametrize(("batch", "units"), SIZES)
def test_gru(batch, units, linear_before_reset):
    inputs, w, hidden, _ = layer(batch, units, 3)
    biases = floats(np.random.RandomState(0), 3 * units)
    bz, br, bias = np.split(biases, 3)
    (wz, wr, wc), states = np.split(w.T, 3, 1), []
    for x in inputs["x"]:
        z, r, c = np.split(x, 3, 1)
        z, r = sigmoid(z + hidden @ wz + bz), sigmoid(r + hidden @ wr + br)
        c = c + (r * (hidden @ wc + bias) if linear_before_reset else (r * hidden) @ wc + bias)
        hidden = (1 - z) * np.tanh(c) + z * hidden
        states.append(hidden)
    body = f"nn.gru(%x, %w, %h, %bias, linear_before_reset={linear_before_reset})"
    plan = ["nn.gru [gemm, weights float32"]
    check_tuned(body, [np.array(states), hidden], inputs, {"w": w, "bias": biases}, plan)
