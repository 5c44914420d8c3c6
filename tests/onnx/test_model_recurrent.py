"""RNN, GRU and LSTM."""

import numpy as np
import pytest
from command import assert_same
from draws import floats
from onnx_model import check_node, check_node_fails, graph, model, node, run_model, values_like
from quantization import dequantize, dynamic_quantize

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step(cell, given, r, r_bias, h, c, peepholes, functions, options):
    """The next hidden state and memory, from the input's share of each gate."""
    limit = options.get("clip", np.inf)
    f, g = (lambda x, a=a: a(x.clip(-limit, limit)) for a in (functions * 2)[:2])
    recalled = np.split(h @ r.T + r_bias, GATES[cell], -1)
    sums = [a + b for a, b in zip(given, recalled)]
    if cell == "RNN":
        return f(sums[0]), c
    if cell == "GRU":
        update, reset = f(sums[0]), f(sums[1])
        early = np.split((reset * h) @ r.T + r_bias, 3, -1)[2]
        candidate = g(
            given[2] + (reset * recalled[2] if "linear_before_reset" in options else early)
        )
        return update * h + (1 - update) * candidate, c
    admit = f(sums[0] + peepholes[0] * c)
    keep = 1 - admit if "input_forget" in options else f(sums[2] + peepholes[2] * c)
    c = keep * c + admit * g(sums[3])
    return f(sums[1] + peepholes[1] * c) * functions[2](c), c


def reference(cell, inputs, functions=None, **options):
    x, w, r, bias, lengths, h, c, peepholes = inputs + [None] * (8 - len(inputs))
    functions = functions or ([np.tanh] if cell == "RNN" else [sigmoid, np.tanh, np.tanh])
    (steps, batch, _), (directions, _, units) = x.shape, r.shape
    bias = np.zeros((directions, 2 * r.shape[1])) if bias is None else bias
    peepholes = np.zeros((directions, 3 * units)) if peepholes is None else peepholes
    h, c = (np.zeros((directions, batch, units)) if s is None else s.astype(float) for s in (h, c))
    y = np.zeros((steps, directions, batch, units))
    for d, b in np.ndindex(directions, batch):
        w_bias, r_bias = np.split(bias[d], 2)
        times = range(steps if lengths is None else lengths[b])
        for t in reversed(times) if d or options.get("direction") == "reverse" else times:
            given = np.split(x[t, b] @ w[d].T + w_bias, GATES[cell])
            state = h[d, b], c[d, b], np.split(peepholes[d], 3)
            h[d, b], c[d, b] = step(cell, given, r[d], r_bias, *state, functions, options)
            y[t, d, b] = h[d, b]
    return [a.astype(x.dtype) for a in (y, h, c)[: 2 + (cell == "LSTM")]]


def layer(cell, units, batch, directions=1, steps=4):
    """The data, both weights, the bias, no lengths and the initial states."""
    width = GATES[cell] * units
    weights = [floats(directions, width, 3), floats(directions, width, units) / np.float32(units)]
    states = [floats(directions, batch, units) for _ in range(1 + (cell == "LSTM"))]
    return [floats(steps, batch, 3), *weights, floats(directions, 2 * width), None, *states]


def check(cell, inputs, functions=None, **options):
    expected = reference(cell, inputs, functions, **options)
    check_node(cell, inputs, expected, fixed=[1, 2], atol=1e-5, **options)


@pytest.mark.parametrize("cell", GATES)
@pytest.mark.parametrize("units, batch", [(5, 2), (70, 1), (33, 50)])
def test_sizes(cell, units, batch):
    check(cell, layer(cell, units, batch), hidden_size=units)


@pytest.mark.parametrize("cell", GATES)
def test_optional_inputs_are_zeros(cell):
    check(cell, layer(cell, 4, 2)[:3])


@pytest.mark.parametrize("cell", GATES)
@pytest.mark.parametrize("direction", ["reverse", "bidirectional"])
def test_directions_start_from_each_sequences_end(cell, direction):
    inputs = layer(cell, 4, 3, 1 + (direction == "bidirectional"))
    inputs[4] = np.int32([4, 1, 3])
    check(cell, inputs, direction=direction)


def test_batch_first():
    inputs = layer("LSTM", 4, 3, directions=2)
    y, *states = reference("LSTM", inputs)
    for i in (0, 5, 6):
        inputs[i] = inputs[i].swapaxes(0, 1)
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    check_node("LSTM", inputs, expected, atol=1e-5, direction="bidirectional", layout=1)


def test_options():
    check("GRU", layer("GRU", 20, 2), linear_before_reset=1)
    check("GRU", layer("GRU", 4, 2), clip=0.25)
    check("LSTM", layer("LSTM", 4, 2), input_forget=1)
    check("LSTM", [*layer("LSTM", 4, 2), floats(1, 12)])


def test_activations_take_their_parameters_in_turn():
    functions = [
        lambda x: (0.25 * x + 0.5).clip(0, 1),
        lambda x: x / (1 + abs(x)),
        lambda x: np.where(x < 0, 0.125 * x, x),
    ]
    names = ["HardSigmoid", "Softsign", "LeakyRelu"]
    check("LSTM", layer("LSTM", 4, 2), functions, activations=names, activation_alpha=[0.25, 0.125])


@pytest.mark.parametrize("cell", GATES)
def test_float16(cell):
    inputs = [a if a is None else a.astype("float16") for a in layer(cell, 20, 2)]
    expected = reference(cell, [a if a is None else a.astype("float32") for a in inputs])
    check_node(cell, inputs, [x.astype("float16") for x in expected], fixed=[1, 2], atol=1e-2)


def test_float64():
    check("GRU", [a if a is None else a.astype(float) for a in layer("GRU", 4, 2)])


@pytest.mark.parametrize("cell", GATES)
def test_an_empty_sequence_ends_with_zeros(cell):
    inputs = layer(cell, 4, 3, directions=2)
    inputs[4] = np.int32([4, 0, 2])
    y, *states = reference(cell, inputs)
    for state in states:
        state[:, 1] = 0
    check_node(cell, inputs, [y, *states], atol=1e-5, direction="bidirectional")
    inputs[0], inputs[4] = inputs[0][:0], None
    check_node(cell, inputs, [y[:0], *map(np.zeros_like, states)], direction="bidirectional")


@pytest.mark.parametrize("cell", GATES)
def test_threads_and_the_plain_path_agree(cell):
    inputs = layer(cell, 200, 2)[:3]
    arrays = dict(zip("xwr", inputs))
    content = model(graph([node(cell, "x w r", "y")], values_like(arrays), "y"))
    one, three, plain = (
        run_model(content, arrays, flags) for flags in (["--threads=1"], ["--threads=3"], ["-O0"])
    )
    assert_same(three, one, rtol=0, atol=0)
    assert_same(plain, reference(cell, inputs)[0], atol=1e-5)


def test_faults():
    x, w, r, bias, _, h = layer("RNN", 4, 2)
    check_node_fails("RNN", [x, w, r, bias, np.int32([4, 5])], "element [1] is 5")
    check_node_fails("RNN", [x, w, r[:, :3]], "weights of shape (4, 4)")
    check_node_fails("RNN", [x, w, r, bias, None, h[:, :1]], "hidden of shape (2, 4)")
    check_node_fails("RNN", [x, w, r], "2 directions", direction="bidirectional")
    check_node_fails("RNN", [x, w, r], 'no activation "Swish"', activations=["Swish"])
    check_node_fails("RNN", [x, w, r], "hidden_size", hidden_size=5)


@pytest.mark.parametrize("scale_shape", [(2,), (2, 20)])
def test_an_lstm_with_quantised_weights(scale_shape):
    inputs = layer("LSTM", 5, 2, directions=2) + [None]
    quantised = list(inputs)
    inputs[0] = dequantize(*dynamic_quantize(inputs[0]))
    random = np.random.default_rng(0)
    for index in (1, 2):
        steps = random.integers(-128, 128, inputs[index].shape, "int8")
        scale = random.uniform(0.001, 0.01, scale_shape).astype("float32")
        zero = random.integers(-9, 9, scale_shape, "int8")
        inputs[index] = (np.float32(steps) - zero.reshape(2, -1, 1)) * scale.reshape(2, -1, 1)
        quantised[index] = steps.swapaxes(1, 2)
        quantised += [scale, zero]
    options = dict(domain="com.microsoft", direction="bidirectional", atol=1e-5)
    check_node("DynamicQuantizeLSTM", quantised, reference("LSTM", inputs), fixed=[1, 2], **options)
    check_node_fails("DynamicQuantizeLSTM", quantised[:8], "lacks an input", domain="com.microsoft")
