"""Recurrent layers with packed gates, against NumPy in float64."""

import numpy as np
import pytest
from command import run
from tuned import (
    assert_close,
    assert_fails_as_unoptimised,
    assert_planned,
    check_tuned,
    floats,
    plan_of,
)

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


def rnn_states(inputs, w, hidden):
    return np.array([hidden := np.tanh(x + hidden @ w.T) for x in inputs])


@pytest.mark.parametrize(("batch", "units"), [(1, 48), (13, 200), (2, 600)])
def test_the_two_directions_of_a_layer_are_one_step(batch, units):
    random = np.random.RandomState(units)
    x, h = floats(random, 31, batch, units), floats(random, batch, units)
    w, v = floats(random, 2, units, units) / np.float32(units**0.5)
    expected = [rnn_states(x, w, h), rnn_states(x[::-1], v, h)[::-1]]
    body = "let %a = nn.rnn(%x, %w, %h); let %b = nn.rnn(%x, %v, %h, reverse=True); (%a.0, %b.0)"
    plan = {"nn.rnn": 1, "both directions": 1}
    check_tuned(body, expected, {"x": x, "h": h}, {"w": w, "v": v}, plan)


def test_a_reverse_pass_waits_for_the_pass_that_it_reads():
    random = np.random.RandomState(0)
    x, h, w = floats(random, 9, 2, 20), floats(random, 2, 20), floats(random, 20, 20) / 5
    expected = rnn_states(-rnn_states(x, w, h)[::-1], w, h)[::-1]
    body = "nn.rnn(negative(nn.rnn(%x, %w, %h).0), %w, %h, reverse=True).0"
    check_tuned(body, expected, {"x": x, "h": h}, {"w": w}, {"nn.rnn": 2})


OPEN_PAIR = """def @main(%w: Tensor[(20, 20), float32], %x: Tensor[(?, ?, 20), float32],
  %y: Tensor[(?, ?, 20), float32], %g: Tensor[(?, 20), float32], %h: Tensor[(?, 20), float32],
  %m: Tensor[(?), int64], %n: Tensor[(?), int64]) {
  let %a = nn.rnn(%x, %w, %g, %m);
  let %b = nn.rnn(%y, %w, %h, %n, reverse=True);
  (%a.0, %a.1, %b.0, %b.1)
}"""


def pair_operands(first, second):
    """Each pass is given by its steps and its batch."""
    random, inputs = np.random.RandomState(0), {}
    for (data, hidden, lengths), (steps, batch) in zip(["xgm", "yhn"], [first, second]):
        inputs[data], inputs[hidden] = floats(random, steps, batch, 20), floats(random, batch, 20)
        inputs[lengths] = random.randint(0, steps + 1, batch)
    return inputs, {"w": floats(random, 20, 20) / 5}


@pytest.mark.parametrize(
    "sizes", [[(5, 7), (8, 100)], [(0, 2), (3, 1)], [(4, 0), (4, 3)], [(2, 0), (0, 0)]]
)
def test_paired_passes_may_differ_in_size(sizes):
    inputs, weights = pair_operands(*sizes)
    assert_planned(plan_of(OPEN_PAIR, weights), ["both directions"])
    assert_close(*(run(OPEN_PAIR, inputs, weights, flags) for flags in (["--threads", 3], ["-O0"])))


@pytest.mark.parametrize("name", "mn")
@pytest.mark.parametrize("lengths", [[1, 9], [1, 1, 1]])
def test_an_error_names_the_pass_at_fault(name, lengths):
    inputs, weights = pair_operands((3, 2), (3, 2))
    assert_fails_as_unoptimised(OPEN_PAIR, {**inputs, name: np.array(lengths)}, weights)
